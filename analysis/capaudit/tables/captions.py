"""Load models' captions with their references, from one file or one for each model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from capaudit.errors import InputError
from capaudit.study import CAPTION_KEY
from capaudit.tables.cells import parse_ids
from capaudit.tables.columns import find_column, find_reference_columns, find_sentence_columns
from capaudit.tables.images import unpack_images
from capaudit.tables.keys import unify_image_ids
from capaudit.tables.read import read_captions, read_reference_cells, read_references
from capaudit.tables.references import (
    drop_unreferenced_images,
    find_reference_models,
    join_references,
    read_carried_references,
)
from capaudit.tables.sources import load_tables
from capaudit.tables.table import (
    InputTable,
    ReadOptions,
    Source,
    format_value,
    format_values,
    get_stem,
)

# One text on this many and this share of a model's images is reported as a possible failure.
MIN_REPEATED_COUNT = 3
MIN_REPEATED_SHARE = 0.02


@dataclass(frozen=True)
class Captions:
    """The input of `score`, `compare` and `explain`.

    Attributes:
        frame: `image, caption, model, row` in input order, with one spelling of each image.
            `given_image` is the id as the file has it, and `group` the value of `by`, if given.
        references: `image, reference`, if there are any.
        names: What messages call the captions and the references.
        images: The directory of the images that the captions' file embeds, if any.
        run_column: A column, such as `epoch`, that separates one model's captions of an image.
    """

    frame: pd.DataFrame
    references: pd.DataFrame | None
    names: tuple[str, str]
    notes: tuple[str, ...]
    images: Path | None = None
    run_column: str | None = None

    def get_distinct_mask(self) -> NDArray[np.bool_]:
        """Return which rows do not repeat an earlier one."""
        is_candidate = self.frame.duplicated(["image", "model"], keep=False).to_numpy()
        first = np.ones(len(self.frame), dtype=bool)
        first[is_candidate] = ~self.frame[is_candidate].duplicated(list(CAPTION_KEY))
        return first

    def shared(self) -> NDArray[np.bool_]:
        """Return which rows are on an image that every model has a caption of."""
        models = self.frame.groupby("image")["model"].transform("nunique")
        return np.asarray(models == self.frame["model"].nunique())

    def describe_shared_images(self) -> str:
        """Describe the restriction to the images that all models share."""
        images = self.frame["image"]
        return (
            f"Models are compared on the images that all share, {images[self.shared()].nunique():,}"
            f" of {images.nunique():,}: {self.describe_coverage()}."
        )

    def describe_coverage(self) -> str:
        """Describe each model's number of images."""
        counts = self.frame.groupby("model", sort=False)["image"].nunique()
        return ", ".join(f"{format_value(model)} has {count:,}" for model, count in counts.items())


def load_captions(
    sources: Sequence[Source] | Mapping[str, Source],
    references: Source | None,
    options: ReadOptions | None = None,
    by: str | None = None,
) -> Captions:
    """Read and join the files. Of several, each names its model unless it has a `model` column."""
    files = list(sources.values() if isinstance(sources, Mapping) else sources)
    if not files:
        raise InputError("No captions were given.")
    inputs = [("captions", file) for file in files]
    if references is not None:
        inputs.append(("references", references))
    tables = load_tables(inputs, options or ReadOptions())
    caption_sources = tables[: len(files)]
    parts = [_assign_group(read_captions(source), source, by) for source in caption_sources]
    texts = _concatenate_parts(parts, _get_model_names(sources, parts))
    texts = unify_image_ids(texts.assign_columns(given_image=texts.frame["image"]))
    run_column = _find_run_column(parts, caption_sources)

    reference_table: InputTable | None
    if references is not None:
        reference_table = _assign_group(read_references(tables[-1]), tables[-1], by)
    else:
        reference_table = _merge_carried_references(texts, parts, caption_sources)
    joined, reference_notes = None, []
    if reference_table:
        texts = drop_unreferenced_images(texts, reference_table)
        joined, reference_table = join_references(reference_table, texts.frame["image"], texts)
        reference_notes = reference_table.all_notes
        if models := find_reference_models(texts.frame.fillna({"model": texts.name}), joined):
            if len(files) == 1 and len(models) == texts.frame["model"].nunique(dropna=False):
                _validate_caption_column(caption_sources[0], parts[0])
            note = f"The captions of {format_values(models)} are the references themselves."
            reference_notes.append(note)
    if by is not None:
        texts = texts.assign_columns(group=_get_groups(texts.frame, joined, by, tables))

    images = None
    if len(files) == 1 and tables[0].images is not None:
        images = unpack_images(tables[0].images, texts.frame.set_index("row")["image"])
    names = (texts.name, reference_table.name if reference_table else "the references")
    captions = Captions(texts.frame, joined, names, (), images, run_column)
    notes = [note for table in (*parts, texts) for note in table.all_notes] + reference_notes
    is_distinct = captions.get_distinct_mask()
    if repeat_count := int((~is_distinct).sum()):
        share = f"{repeat_count:,} of {len(is_distinct):,}"
        notes.append(f"{share} rows repeat an earlier one, and count once.")
    notes += _describe_repeated_texts(texts.frame[is_distinct])
    return replace(captions, notes=tuple(dict.fromkeys(notes)))


def _merge_carried_references(
    texts: InputTable, parts: Sequence[InputTable], sources: Sequence[InputTable]
) -> InputTable | None:
    """Return the references in the caption files, which must agree on each image."""
    tables, frames, offset = [], [], 0
    for index, (part, source) in enumerate(zip(parts, sources, strict=True)):
        rows = texts.frame.iloc[offset : offset + len(part.frame)].set_index("row")
        offset += len(rows)
        if not (table := read_carried_references(source)):
            continue
        tables.append(table)
        if len(parts) > 1 or rows["model"].nunique() > 1:
            cells = read_reference_cells(source)
            frame = rows.loc[cells.index, ["image", "model"]]
            frame = frame.assign(reference=cells.array, file=index).reset_index(names="row")
            frames.append(frame[frame["reference"] != ""])
    if not frames:
        return next(iter(tables), None)
    combined = pd.concat(frames, ignore_index=True).fillna({"model": ""})
    _validate_equal_references(combined, sources)
    if len(tables) == 1:
        return tables[0]
    # The files agree, so each image needs only its first file's references.
    stacked = pd.concat([t.frame.assign(file=i) for i, t in enumerate(tables)], ignore_index=True)
    stacked["image"] = unify_image_ids(
        InputTable(stacked.assign(model=None, caption=None), texts.name)
    ).frame["image"]
    is_first = stacked["file"] == stacked.groupby("image")["file"].transform("min")
    frame = stacked[is_first].drop(columns="file").reset_index(drop=True)
    empty_ids = {image for table in tables for image in table.unreferenced_images}
    empty_ids -= set(frame["image"])
    return replace(tables[0], frame=frame, unreferenced_images=tuple(sorted(empty_ids)))


def _validate_equal_references(references: pd.DataFrame, sources: Sequence[InputTable]) -> None:
    """Raise unless all models list the same `references` for each image."""
    references = references.drop_duplicates(["image", "model", "reference"])
    model_counts = references.groupby("image")["model"].transform("nunique")
    reference_counts = references.groupby(["image", "reference"])["model"].transform("size")
    conflicts = references[reference_counts < model_counts]
    if conflicts.empty:
        return
    first = conflicts.iloc[0]
    indexes = references["file"][references["image"] == first["image"]].unique()
    names = " and ".join(sources[index].name for index in indexes)
    raise InputError(
        f"{sources[first['file']].name}, row {first['row']}: the references of image "
        f"{format_value(first['image'])} differ between the models in {names}: only some have "
        f"{format_value(first['reference'])}. Give one file of references for all models."
    )


def _find_run_column(parts: Sequence[InputTable], sources: Sequence[InputTable]) -> str | None:
    """Return a column, such as `epoch`, that separates one model's captions of an image."""
    for part, source in zip(parts, sources, strict=True):
        frame = part.frame[part.frame.duplicated(["image", "model"], keep=False)]
        frame = frame.fillna({"model": ""}).drop_duplicates(frame.columns.drop("row"))
        keys = ["model", "image", *frame.filter(["group"])]
        frame = frame[frame.duplicated(keys, keep=False)]
        if frame.empty:
            continue
        used_names = [*part.roles.values(), *find_reference_columns(source)]
        for name in source.frame.columns.drop(used_names):
            values = source.frame.loc[frame["row"], name].map(str).set_axis(frame.index)
            max_count = values.groupby([frame[key] for key in keys]).nunique().max()
            # Unlike an id or a measurement, a run has the same values on every image.
            if max_count > 1 and values.groupby(frame["model"]).nunique().max() <= max_count:
                return str(name)
    return None


def _describe_repeated_texts(frame: pd.DataFrame) -> Iterator[str]:
    """Yield a note for each model that has one text, such as an error message, on many images."""
    for model, rows in frame.groupby("model", dropna=False, sort=False):
        counts = rows["caption"][rows["caption"] != ""].value_counts()
        if len(counts) and counts.iloc[0] >= max(
            MIN_REPEATED_COUNT, MIN_REPEATED_SHARE * len(rows)
        ):
            owner = f" of {format_value(model)}" if isinstance(model, str) else ""
            yield (
                f"{counts.iloc[0]:,} of {len(rows):,} captions{owner} are one text, "
                f"{format_value(counts.index[0])}. They are scored; "
                "check whether generation failed."
            )


def _assign_group(table: InputTable, source: InputTable, by: str | None) -> InputTable:
    """Add the column `by` of `source` to `table` as `group`, if it exists."""
    if by is None or (name := find_column(source, by)) is None:
        return table
    values = parse_ids(source.frame[name], source.name)
    return table.assign_columns(group=table.frame["row"].map(values.mask(values == "")))


def _validate_caption_column(source: InputTable, table: InputTable) -> None:
    """Raise if the caption column holds the references, and another column holds sentences."""
    used = [*table.roles.values(), *find_reference_columns(source)]
    other_names = find_sentence_columns(source, source.frame.columns.drop(used))
    if other_names and not source.options.get_mapped_names("caption"):
        raise InputError(
            f"{source.name}: the column {format_value(table.roles['caption'])} "
            "holds the references "
            f"themselves. Say which column to score, as in --column caption={other_names[0]}."
        )


def _get_model_names(
    sources: Sequence[Source] | Mapping[str, Source], parts: Sequence[InputTable]
) -> list[str | None]:
    """Return each file's model name, or None where its `model` column has several."""
    file_models = [part.frame["model"].dropna().unique().tolist() for part in parts]
    if isinstance(sources, Mapping):
        return [
            None if len(models) > 1 else str(name)
            for name, models in zip(sources, file_models, strict=True)
        ]
    if len(parts) == 1:
        return [None]
    stems = [get_stem(source, f"model {number}") for number, source in enumerate(sources, 1)]
    paths = [Path(part.name).absolute().parent for part in parts]
    # Checkpoints often share a file name across directories, or a model name across files.
    choices = [
        [models[0] if models else name for models, name in zip(file_models, stems, strict=True)],
        stems,
    ]
    for depth in range(1, max(len(path.parts) for path in paths)):
        directories = ["/".join(path.parts[-depth:]) for path in paths]
        choices.append(
            [f"{directory}/{name}" for directory, name in zip(directories, stems, strict=True)]
        )
    names = next((names for names in choices if len(set(names)) == len(names)), stems)
    return [
        None if len(models) > 1 else name for name, models in zip(names, file_models, strict=True)
    ]


def _concatenate_parts(parts: Sequence[InputTable], models: Sequence[str | None]) -> InputTable:
    """Concatenate the rows of `parts` under the names `models`, without their notes."""
    frames = [
        part.frame if model is None else part.frame.assign(model=model)
        for part, model in zip(parts, models, strict=True)
    ]
    names = pd.concat([frame["model"].dropna().drop_duplicates() for frame in frames])
    if len(duplicates := names[names.duplicated()].unique()):
        raise InputError(f"More than one file has captions by {format_values(duplicates)}.")
    name = " or ".join(dict.fromkeys(part.name for part in parts))
    frame = pd.concat(frames, ignore_index=True)
    return replace(parts[0], frame=frame, name=name, notes=(), dropped={})


def _get_groups(
    captions: pd.DataFrame, references: pd.DataFrame | None, by: str, sources: Sequence[InputTable]
) -> pd.Series:
    """Return each caption's group, or else the group of its image in `references`."""
    tables = [rows for rows in (captions, references) if rows is not None and "group" in rows]
    if not tables:
        names = dict.fromkeys(name for source in sources for name in source.frame)
        raise InputError(
            f"No file has a column {format_value(by)}. They have {format_values(names, 12)}."
        )
    image_groups = tables[0][["image", "group"]].dropna().drop_duplicates()
    is_ambiguous = image_groups["image"].duplicated(keep=False)
    if is_ambiguous.any() and "group" not in captions:
        image = format_value(image_groups["image"][is_ambiguous].iloc[0])
        raise InputError(
            f"{sources[-1].name}: the image {image} has more than one {format_value(by)}."
        )
    groups = (
        captions["image"].map(image_groups[~is_ambiguous].set_index("image")["group"]).astype("str")
    )
    return captions["group"].fillna(groups) if "group" in captions else groups
