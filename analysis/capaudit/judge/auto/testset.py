"""CapArena-Auto's JSON documents, and the test set in the layout of `caparena_auto_600.json`.

As a table, a test set has `image, baseline, caption, reference`; the last two may be missing.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from capaudit.errors import InputError
from capaudit.overwrite import write_output_file
from capaudit.tables.cells import parse_captions
from capaudit.tables.images import match_images
from capaudit.tables.read import read_captions, read_references
from capaudit.tables.references import join_references
from capaudit.tables.table import InputTable, Source, format_value, format_values, reject_rows

COLUMNS = ["image", "baseline", "caption", "reference"]
# Unlike a run, a test set cannot be rebuilt from a log, so no other command may replace it.
TEST_SET_OWNER = "auto select"
# Keyed by the short names in CapArena's columns and README.
OFFICIAL_BASELINES = {
    "gpt": "GPT-4o-0806",
    "cog": "CogVLM2-llama3-chat-19B",
    "cpm": "MiniCPM-V2.6-8B",
}


def read_document(path: Path) -> Any:
    """Parse the JSON file at `path`."""
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error


def write_document(document: object, path: Path, *, force: bool, owner: str = "") -> None:
    """Write `document` as JSON, with overwrite protection."""
    with write_output_file(
        path, force=force, owner=owner, is_contained=_is_same_document
    ) as temporary_path:
        # ASCII only, since CapArena's scripts open these files in the locale's encoding.
        temporary_path.write_bytes(json.dumps(document, indent=1).encode() + b"\n")


def read_test_set(path: Path) -> pd.DataFrame:
    """Read the test set at `path` as a table of `COLUMNS`."""
    document = read_document(path)
    if not isinstance(document, dict) or not document:
        raise InputError(f"{path} is not a test set: {{file name: {{ref_model, captions}}}}.")
    rows = []
    for image, entry in document.items():
        fields = entry if isinstance(entry, dict) else {}
        baseline = fields.get("ref_model")
        captions = fields.get("captions", {})
        if not (baseline and isinstance(baseline, str) and isinstance(captions, dict)):
            raise InputError(
                f"{path}, image {format_value(image)}: expected ref_model and captions."
            )
        baseline = OFFICIAL_BASELINES.get(baseline, baseline)
        by_model = {OFFICIAL_BASELINES.get(name, name): text for name, text in captions.items()}
        rows.append((image, baseline, by_model.get(baseline), by_model.get("human") or None))
    cells = pd.DataFrame(rows, range(1, len(rows) + 1), COLUMNS, dtype=object)
    texts = {
        name: parse_captions(cells[name], str(path)).where(cells[name].notna()) for name in cells
    }
    return pd.DataFrame(texts).reset_index(drop=True)


def write_test_set(test_set: pd.DataFrame, path: Path, *, force: bool = False) -> None:
    """Write the `COLUMNS` of `test_set` in CapArena's layout."""
    document = {}
    for image, baseline, caption, reference in test_set[COLUMNS].to_numpy():
        texts = {"human": reference, baseline: caption}
        captions = {name: text for name, text in texts.items() if pd.notna(text)}
        document[image] = {"ref_model": baseline, "captions": captions}
    write_document(document, path, force=force, owner=TEST_SET_OWNER)


def read_captions_by_model(source: Source | InputTable, images: pd.Series) -> pd.DataFrame:
    """Read captions with a row for each of `images` and a column for each model.

    A file without models, such as CapArena's `{file name: caption}`, has the one column "".
    """
    table = read_captions(source)
    frame = table.frame.set_index("row").fillna({"model": ""})
    frame = frame.drop_duplicates(["image", "model", "caption"])
    cause = "a second caption for the image {} from one model. A battle takes one."
    reject_rows(table.name, frame.duplicated(["image", "model"]), cause, frame["image"])
    source_ids = images.map(match_images(images, frame["image"], table.name))
    captions = frame.pivot(index="image", columns="model", values="caption")
    return captions.reindex(source_ids.array).set_axis(images.array)


def read_first_references(source: Source | InputTable, images: pd.Series) -> pd.Series:
    """Read the first reference of each of `images`, since CapArena's layout holds one."""
    references, _ = join_references(read_references(source), images)
    references = references.drop_duplicates("image").set_index("image")
    return references["reference"].reindex(images.array)


def fill_test_set(
    test_set: pd.DataFrame, captions: pd.DataFrame | None, references: pd.Series | None
) -> pd.DataFrame:
    """Fill the missing cells of `test_set` from the baselines' `captions` and `references`."""
    test_set = test_set.reindex(columns=COLUMNS).astype("str")
    if captions is not None:
        keys = pd.MultiIndex.from_frame(test_set[["image", "baseline"]])
        texts = captions.stack().reindex(keys).set_axis(test_set.index)
        test_set["caption"] = test_set["caption"].fillna(texts)
    if references is not None:
        test_set["reference"] = test_set["reference"].fillna(test_set["image"].map(references))
    return test_set


def validate_complete(rows: pd.DataFrame, column: str, message: str) -> None:
    """Raise `message`, followed by the affected images, if `column` has a missing value."""
    images = rows.loc[rows[column].isna(), "image"]
    if len(images):
        raise InputError(f"{message} {format_values(images)}.")


def _is_same_document(old_path: Path, new_path: Path) -> bool:
    with suppress(InputError):
        return bool(read_document(old_path) == read_document(new_path))
    return False
