"""One reader for each kind of table. Files and DataFrames pass the same checks.

Each reader takes a source and the read options, or a table from `load_tables`. It returns all of
its columns, with missing values where the source has none, and the row number in `row`.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from capaudit.errors import InputError
from capaudit.study import CAPTION_KEY
from capaudit.tables.cells import (
    has_numbers,
    parse_captions,
    parse_numbers,
    split_lists,
)
from capaudit.tables.column_names import (
    START_TIME,
    TIME_SPAN,
    VOTE_COUNT,
    get_field_name,
    normalize_name,
)
from capaudit.tables.columns import (
    add_guess_note,
    create_missing_column_error,
    find_exact_columns,
    find_mapped_columns,
    find_numbered_text_columns,
    find_reference_columns,
    has_column,
    resolve_columns,
    restrict_mappings,
)
from capaudit.tables.rows import validate_rows, validate_scores
from capaudit.tables.sources import load_table
from capaudit.tables.table import (
    InputTable,
    ReadOptions,
    Source,
    format_value,
    format_values,
    reject_rows,
)
from capaudit.tables.winners import parse_winners

CONTESTANTS = ("model_a", "model_b")
BATTLE_DETAILS = ("image", "caption_a", "caption_b", "annotator", "tier")
# Only the arena's export has these, which show that its `probability` is a sampling probability.
ARENA_COLUMNS = {"drawn_probability", "open_pairs"}
# Fewer consecutive numbers than this may be counts, and not row numbers.
MIN_NUMBERED_ROWS = 5
HUMAN_VOTE = re.compile("human(label|preference|vote|choice|winner|verdict)")
FAILED_STATUS = "error|fail|refus|invalid|timeout|length|filter|no.?verdict"
SUMMARY_LABELS = ("total", "sum", "mean", "average", "avg", "overall")
# A list of single words that is longer than this, on average, is one tokenized reference.
MAX_SINGLE_WORD_REFERENCES = 5
# How pandas, R and spreadsheets pad the reference columns of an image that has fewer.
PADDING = ("nan", "NaN", "NA", "N/A", "n/a", "#N/A", "<NA>", "None", "null", "NULL")
# A position in a video. A date or a Unix time is instead when the annotator started.
VIDEO_OFFSET = r"[0-9]{1,8}(?:[:.,][0-9]+)*s?"


def read_captions(source: Source | InputTable, options: ReadOptions | None = None) -> InputTable:
    """Read `image, caption, model`. An empty caption is kept as empty text."""
    table = load_table(source, "captions", options)
    return _finalize_table(_read_roles(table, ("image", "caption"), ("model",)))


def read_references(source: Source | InputTable, options: ReadOptions | None = None) -> InputTable:
    """Read `image, reference`, one reference a row. Empty references are dropped and counted."""
    source_table = restrict_mappings(load_table(source, "references", options))
    texts = read_reference_cells(source_table)
    names = _resolve_reference_columns(source_table)
    table = add_guess_note(source_table, (("reference", name) for name in names))
    table = _read_roles(table, ["image"], ())
    _validate_time_spans(source_table, table.frame["image"])
    frame = table.frame.loc[texts.index].assign(reference=texts.array)
    has_other_roles = any(has_column(source_table, r) for r in ("caption", "model", "model_a"))
    if has_other_roles and find_reference_columns(source_table):
        # Each row on an image repeats its references, but one row may list a text twice.
        occurrence = frame.groupby([frame.index, "reference"], sort=False).cumcount()
        frame = frame[~frame.assign(occurrence=occurrence.array).duplicated().to_numpy()]
    table = replace(table, frame=frame)
    is_empty = frame["reference"] == ""
    if is_empty.any():
        images = set(frame["image"][is_empty]) - set(frame["image"][~is_empty])
        table = replace(table, unreferenced_images=tuple(sorted(images)))
    return _finalize_table(table.drop_rows(is_empty, "empty reference"))


def read_reference_cells(table: InputTable) -> pd.Series:
    """Return each reference in `table`, indexed by row. A row without any has an empty one."""
    names = _resolve_reference_columns(table)
    columns = [parse_captions(split_lists(table.frame[name]), table.name) for name in names]
    _validate_not_tokenized(columns[0], table)
    if len(columns) == 1:
        return columns[0]
    texts = pd.concat(columns).sort_index(kind="stable")
    # Images may have different numbers of references, which leaves some columns empty.
    texts = texts.mask(texts.isin(PADDING), "")
    is_filled = texts != ""
    is_empty_row = ~is_filled.groupby(level=0).transform("any")
    return texts[is_filled | (is_empty_row & ~texts.index.duplicated())]


def read_battles(source: Source | InputTable, options: ReadOptions | None = None) -> InputTable:
    """Read `model_a, model_b, winner, image, caption_a, caption_b, annotator, tier, probability`.

    Rows without a winner are dropped and counted. `probability` is read only where it is known to
    be the sampling probability of the battle, and not a judge's confidence.
    """
    table = _drop_unmapped_weights(_map_human_vote(load_table(source, "battles", options)))
    _validate_no_vote_counts(table)
    table = _read_roles(table, (*CONTESTANTS, "winner"), (*BATTLE_DETAILS, "probability"))
    table = table.drop_rows(table.frame["winner"].isna(), "no winner")
    probability = table.frame["probability"]
    if probability.notna().any():
        cause = "probability must be above 0 and at most 1, on every row or on none."
        reject_rows(table.name, ~((probability > 0) & (probability <= 1)), cause)
    table = table.assign_columns(winner=parse_winners(table, table.options.winners))
    table = table.drop_rows(table.frame["winner"].isna(), "winner's name is on both sides")
    return _finalize_table(table)


def read_pairs(source: Source | InputTable, options: ReadOptions | None = None) -> InputTable:
    """Read battles that are yet to be judged: `model_a, model_b` and `BATTLE_DETAILS`."""
    table = load_table(source, "battles", options)
    return _finalize_table(_read_roles(table, CONTESTANTS, BATTLE_DETAILS))


def read_verdicts(source: Source | InputTable, options: ReadOptions | None = None) -> InputTable:
    """Read the columns of battles, `rater` and `status`. Without a verdict, `winner` is missing."""
    table = restrict_mappings(load_table(source, "verdicts", options))
    names = find_exact_columns(table, "winner")
    if len(names) > 1 and not find_mapped_columns(table, "winner"):
        # One of them may be the human vote.
        raise InputError(
            f"{table.name}: the verdict could be any of the columns {format_values(names)}. "
            "Keep only the judge's."
        )
    table = _read_roles(table, (*CONTESTANTS, "winner"), ("rater", "status", *BATTLE_DETAILS))
    # Other tools record a tie when the judge failed.
    has_failed = table.frame["status"].str.contains(FAILED_STATUS, case=False)
    table = table.assign_columns(winner=table.frame["winner"].mask(has_failed))
    labels = parse_winners(table, table.options.winners)
    return _finalize_table(table.assign_columns(winner=labels))


def read_ratings(source: Source | InputTable, options: ReadOptions | None = None) -> InputTable:
    """Read `image, caption, rating, model, annotator, aspect`. Drop rows without a rating."""
    table = load_table(source, "ratings", options)
    table = _read_roles(table, ("image", "caption", "rating"), ("model", "annotator", "aspect"))
    table = _drop_summary_row(table, "image")
    return _finalize_table(table.drop_rows(table.frame["rating"].isna(), "no rating"))


def read_scores(source: Source | InputTable, options: ReadOptions | None = None) -> InputTable:
    """Read `image, model, caption` and a column for each metric."""
    table = restrict_mappings(load_table(source, "scores", options))
    required = [] if has_column(table, "caption") else ["image"]
    if required and not has_column(table, "image"):
        raise create_missing_column_error(table, "image or caption")
    optional = [role for role in CAPTION_KEY if role not in required]
    table = validate_scores(table, resolve_columns(table, required, optional), required, optional)
    return _finalize_table(_drop_summary_row(table, "image"))


def read_model_scores(
    source: Source | InputTable, options: ReadOptions | None = None
) -> InputTable:
    """Read `model`, which must be unique, and a column for each benchmark."""
    table = restrict_mappings(load_table(source, "benchmarks", options))
    table = validate_scores(table, resolve_columns(table, ["model"], ()), ["model"], ())
    models = table.frame["model"]
    reject_rows(table.name, models.duplicated(), "the model {} is listed twice.", models)
    return _finalize_table(_drop_summary_row(table, "model"))


def read_columns(
    source: Source | InputTable,
    kind: str,
    required: Sequence[str],
    options: ReadOptions | None = None,
) -> InputTable:
    """Read the `required` columns of any other `kind` of table, as text."""
    table = load_table(source, kind, options, (required[0], required[-1]))
    return _finalize_table(_read_roles(table, required, ()))


def get_score_columns(table: InputTable) -> list[str]:
    """Return the metric names of a table from `read_scores` or `read_model_scores`."""
    return [name for name in table.frame if name not in (*CAPTION_KEY, "row")]


def _read_roles(table: InputTable, required: Sequence[str], optional: Sequence[str]) -> InputTable:
    return validate_rows(table, resolve_columns(table, required, optional), required, optional)


def _resolve_reference_columns(table: InputTable) -> list[str]:
    names = find_reference_columns(table)
    if not names and not has_column(table, "model_a"):
        names = find_numbered_text_columns(table)
    return names or [resolve_columns(table, ["reference"], ())["reference"]]


def _validate_not_tokenized(texts: pd.Series, table: InputTable) -> None:
    is_long = len(texts) > MAX_SINGLE_WORD_REFERENCES * len(table.frame)
    if is_long and not texts.str.contains(" ").any() and texts.str.isascii().mean() > 0.5:
        raise InputError(
            f"{table.name}: {format_value(texts.name)} holds lists of single words. "
            "Join the words of each reference with spaces."
        )


def _validate_time_spans(table: InputTable, images: pd.Series) -> None:
    """Raise if the texts of one video describe different time spans."""
    for name, cells in table.frame.items():
        field = get_field_name(str(name))
        if not (TIME_SPAN.fullmatch(field) or START_TIME.fullmatch(field)):
            continue
        spans = cells.map(str, na_action="ignore").astype("str")
        # A scalar `timestamp` is when the row was saved.
        is_offset = field != "timestamp" and spans.str.fullmatch(VIDEO_OFFSET).mean() >= 0.5
        if is_offset or spans.str.match(r"[\[(]").any():
            cause = (
                f"the texts of {{}} differ in {format_value(name)}, so they are consecutive events "
                "and not alternative references. Join them into a paragraph, or give each an id."
            )
            reject_rows(table.name, spans.groupby(images).transform("nunique") > 1, cause, images)


def _map_human_vote(table: InputTable) -> InputTable:
    """Map a column such as `human_label` to `winner`; a `verdict` beside it is a judge's."""
    names = [name for name in table.frame if HUMAN_VOTE.fullmatch(normalize_name(name))]
    if not names or "winner" in table.frame:
        return table
    columns = {"winner": names, **(table.options.columns or {})}
    return replace(table, options=replace(table.options, columns=columns))


def _get_unmapped_columns(table: InputTable) -> list[str]:
    roles = table.options.columns or {}
    mapped = {name for role in roles for name in find_mapped_columns(table, role)}
    return [name for name in table.frame if name not in mapped]


def _drop_unmapped_weights(table: InputTable) -> InputTable:
    if table.options.get_mapped_names("probability") or set(table.frame) >= ARENA_COLUMNS:
        return table
    for name in _get_unmapped_columns(table):
        if normalize_name(name) in ("probability", "weight"):
            table = table.drop_columns([name]).add_note(
                f"the {name} column is not used; each row is one vote. To weight votes by their "
                "sampling probability, use --column probability=NAME."
            )
    return table


def _validate_no_vote_counts(table: InputTable) -> None:
    for name in _get_unmapped_columns(table):
        cells = table.frame[name]
        if not (VOTE_COUNT.fullmatch(normalize_name(name)) and has_numbers(cells, table.name)):
            continue
        counts = parse_numbers(cells, table).fillna(1)
        is_row_number = len(counts) >= MIN_NUMBERED_ROWS and (counts - counts.index).nunique() == 1
        cause = (
            f"{name} is {{}}, but each row is read as one vote. Give a row for each vote, "
            "or rename the column if it counts something else."
        )
        reject_rows(table.name, (counts != 1) & (not is_row_number), cause, cells)


def _drop_summary_row(table: InputTable, key: str) -> InputTable:
    """Drop a last row that has one of `SUMMARY_LABELS` in `key`, and no other text."""
    frame = table.frame
    last_row = frame.tail(1)
    texts = last_row.filter(CAPTION_KEY).drop(columns=key).fillna("")
    is_summary = last_row[key].str.lower().isin(SUMMARY_LABELS) & (texts == "").all(axis=1)
    is_summary &= (frame[key] == last_row[key].max()).sum() == 1
    mask = is_summary.reindex(frame.index, fill_value=False)
    return table.drop_rows(mask, "a closing total or average")


def _finalize_table(table: InputTable) -> InputTable:
    """Move the row numbers from the index to `row`. Raise if no row remains."""
    if table.frame.empty:
        reasons = ", ".join(f"{reason} ({count:,})" for reason, count in table.dropped.items())
        raise InputError(f"{table.name} has no rows that can be used: {reasons}.")
    return replace(table, frame=table.frame.assign(row=table.frame.index).reset_index(drop=True))
