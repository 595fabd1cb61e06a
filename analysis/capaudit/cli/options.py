"""Options that several commands share."""

from pathlib import Path

import click

FILE = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
OUTPUT_DIRECTORY = click.Path(file_okay=False, path_type=Path)


Arguments = tuple[str, ...]


def parse_multiple_values(
    context: click.Context, option: click.Parameter, arguments: Arguments
) -> dict[str, str | list[str]]:
    """Parse `NAME=VALUE` arguments. A repeated name gets a list of values."""
    values: dict[str, list[str]] = {}
    for pair in dict.fromkeys(arguments):
        # A winner label, such as A=B, may itself contain the separator.
        name, separator, value = (
            pair.rpartition("=") if option.name == "winners" else pair.partition("=")
        )
        if not separator:
            raise click.BadParameter(f"{pair!r} is not of the form {option.metavar}.")
        values.setdefault(name.strip(), []).append(value)
    return {name: parsed if len(parsed) > 1 else parsed[0] for name, parsed in values.items()}


def parse_single_values(
    context: click.Context, option: click.Parameter, arguments: Arguments
) -> dict[str, str]:
    """Parse `NAME=VALUE` arguments, in which each name has one value."""
    parsed = parse_multiple_values(context, option, arguments)
    if duplicates := [name for name, value in parsed.items() if isinstance(value, list)]:
        raise click.BadParameter(f"{duplicates[0]!r} is given more than one value.")
    return {name: str(value) for name, value in parsed.items()}


as_json = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
columns = click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="OURS=YOURS",
    callback=parse_multiple_values,
    help="Map a canonical column name to yours, as in caption=hyp. Repeatable.",
)
encoding = click.option(
    "--encoding", metavar="NAME", help="For text that is not UTF-8 and has no BOM, as in cp1252."
)
where = click.option(
    "--where",
    multiple=True,
    metavar="COLUMN=VALUE",
    callback=parse_multiple_values,
    help="Keep only these rows, in each file that has the column. Repeatable.",
)
objects = click.option(
    "--objects", type=FILE, help="For CHAIR: image, object rows, or COCO's instances file."
)
force = click.option(
    "--force", is_flag=True, help="Replace the output file even if capaudit did not write it."
)
winners = click.option(
    "--winner",
    "winners",
    multiple=True,
    metavar="LABEL=MEANING",
    callback=parse_single_values,
    help="Map a winner label to a, b, tie, both_bad or skip, as in 0=a. Repeatable.",
)
frequencies = click.option(
    "--frequencies",
    default="images",
    metavar="CORPUS",
    help="CIDEr's corpus: images (default), rows, coco-val2014 or a file.",
)
images = click.option("--images", type=DIRECTORY, help="The images, for metrics that use them.")
lower_is_better = click.option(
    "--lower-is-better",
    multiple=True,
    metavar="NAME",
    help="A column of --scores, or your function, where lower is better. Repeatable.",
)
template = click.option(
    "--template", type=OUTPUT_FILE, help="Only write the captions to be scored."
)
metrics = click.option(
    "--metrics",
    metavar="A,B",
    help="Names of metrics, FILE.py:FUNCTION, or the sets classic (default), all and none.",
)
metric_options = click.option(
    "--option",
    "options",
    multiple=True,
    metavar="NAME=VALUE",
    callback=parse_single_values,
    help="A setting of a metric, such as the model that it uses. Repeatable.",
)
models = click.option("--models", metavar="A,B", help="Use only the votes among these models.")
protocol_fields = click.option(
    "--protocol-field",
    "protocol_fields",
    multiple=True,
    metavar="NAME=VALUE",
    callback=parse_single_values,
    help="Change one field of the protocol, as in ties=exact or tier_count=3. Repeatable.",
)
protocol = click.option(
    "--protocol",
    default="default",
    metavar="NAME",
    help="default, or caparena for the rules of that paper's released code.",
)
