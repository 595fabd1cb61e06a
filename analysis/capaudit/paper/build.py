"""The last stage: check the claims, then typeset the paper from the results."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import typst

from capaudit.errors import InputError
from capaudit.filesystem import write_atomically
from capaudit.paper import (  # noqa: F401  Importing them registers their claims.
    claims_beliefs,
    claims_caparena,
    claims_facts,
    claims_ours,
    claims_replications,
)
from capaudit.paper.claim import CLAIMS
from capaudit.paper.claims_caparena import format_table_2
from capaudit.paper.contents import (
    REBUILT,
    collect_numbers,
    describe_study,
    index_records,
    read_tables_and_figures,
)
from capaudit.paper.latex import export_latex
from capaudit.pipeline.output import get_project_path, is_available
from capaudit.pipeline.params import read_params
from capaudit.report.stored import GENERAL, RECORD, ResultStore
from capaudit.report.writer import write_json
from capaudit.studies.registry import DEFAULT_STUDIES

# Typst's embedded fonts cover the Latin, Greek and Cyrillic letters, which end here.
LAST_EMBEDDED_LETTER = "\u052f"


def build_paper() -> list[str]:
    """Build the project's paper, and return messages about its studies and metrics."""
    available = {study: is_available(study) for study in read_params().studies}
    return write_paper(get_project_path(), available)


def write_paper(root: Path, available: Mapping[str, bool]) -> list[str]:
    """Write the paper of the project at `root`; `available` says whose data is present.

    paper.typ needs most of the built-in studies. With fewer, own.typ is typeset instead.
    """
    store = ResultStore(root)
    paper_directory = root / "paper"
    is_full_project = 2 * len(available.keys() & set(DEFAULT_STUDIES)) > len(DEFAULT_STUDIES)
    uses_own_source = (paper_directory / "own.typ").is_file() and not is_full_project
    source = paper_directory / ("own.typ" if uses_own_source else "paper.typ")

    studies = {name: describe_study(store, name, available[name]) for name in available}
    included = studies | (
        {GENERAL: describe_study(store, GENERAL, True)} if is_full_project else {}
    )
    skipped_metrics = sorted({name for study in included.values() for name in study["left_out"]})
    index = index_records(store, list(included))
    tables, figures = read_tables_and_figures(store, index)
    # This table combines quoted and recomputed values, so no analysis has a record of it.
    inline_tables = {}
    if {GENERAL, "caparena"} & set(included):
        inline_tables[f"{GENERAL}/table_2"] = format_table_2(store)
    claims = [claim.check(store) for claim in sorted(CLAIMS, key=lambda claim: claim.id)]
    numbers = collect_numbers(claims, studies)

    output_directory = paper_directory / "generated"
    write_json(claims, output_directory / "claims.json")
    write_json(numbers, output_directory / "numbers.json")
    contents = {"studies": studies, "left_out": skipped_metrics, **index}
    contents["inline_tables"] = {key: asdict(table) for key, table in inline_tables.items()}
    write_json(contents, output_directory / "contents.json", indent=None)
    export_latex(tables | inline_tables, figures, numbers, root)
    compile_paper(source, root)

    states = {name: study["state"] for name, study in studies.items()}
    messages = [f"{name}: {state}." for name, state in states.items() if state != REBUILT]
    if skipped_metrics:
        messages.append(f"Left out: {', '.join(skipped_metrics)}. The paper says so.")
    return [*messages, f"Wrote paper/paper.pdf from paper/{source.name}."]


def compile_paper(source: Path, root: Path) -> None:
    """Compile `source` to paper.pdf beside it.

    System fonts differ between machines, so they are used only if the embedded ones lack a letter.
    """
    files = (
        source,
        source.parent / "generated" / "contents.json",
        *root.glob(f"figures/*/*/{RECORD}"),
    )
    letters = {letter for file in files for letter in file.read_text("utf-8") if letter.isalpha()}
    is_embedded = max(letters) <= LAST_EMBEDDED_LETTER
    try:
        pdf = typst.compile(str(source), root=str(root), ignore_system_fonts=is_embedded)
    except typst.TypstError as error:
        raise InputError(f"paper/{source.name}: {error.message}") from error
    with write_atomically(source.with_name("paper.pdf")) as temporary_path:
        temporary_path.write_bytes(pdf)
