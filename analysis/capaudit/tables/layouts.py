"""The layouts of other tools and data sets. Each reader converts one to a row per observation."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import UnionType

import numpy as np
import pandas as pd

from capaudit.errors import InputError
from capaudit.tables import exports
from capaudit.tables.cells import (
    get_first_value,
    parse_flags,
    parse_numbers,
    parse_text,
)
from capaudit.tables.column_names import (
    TIME_SPAN,
    get_role_names,
    normalize_name,
)
from capaudit.tables.columns import find_mapped_columns, has_column, has_exact_column
from capaudit.tables.nested import (
    find_judgment_columns,
    find_judgment_list,
    flatten_fields,
    get_objects,
    read_judgment_columns,
    read_judgment_lists,
)
from capaudit.tables.table import InputTable, format_values, reject_rows
from capaudit.tables.winners import parse_label

# Unlike `file_name` or nocaps' `domain`, these fields of an image have no use here.
COCO_UNUSED_FIELD = re.compile("id|license|height|width|date_captured|(coco_|flickr_)?url")
CAPARENA_VERDICTS = {"Caption 1 is better": "left", "Caption 2 is better": "right", "Tie": "draw"}
ONE_HOT_COLUMNS = {"winner_model_a": "left", "winner_model_b": "right", "winner_tie": "draw"}
ORDER_COLUMNS = ("g1_winner", "g2_winner")
SIDE_SUFFIXES = (("1", "2"), ("a", "b"), ("left", "right"), ("first", "second"))
OUTCOME_PAIRS = (
    *(("winner", "loser"), ("winning", "losing"), ("chosen", "rejected")),
    *(("better", "worse"), ("preferred", "other")),
)


@dataclass(frozen=True)
class Layout:
    """A named layout: `matches` tests a table for it, and `read` converts the table."""

    name: str
    matches: Callable[[InputTable], object]
    read: Callable[[InputTable], InputTable]


def select_layout(table: InputTable) -> Layout:
    """Return the first of `LAYOUTS` that matches `table`."""
    return next(layout for layout in LAYOUTS if layout.matches(table))


def _has_columns(table: InputTable, *names: str) -> bool:
    return set(names) <= set(table.frame)


def _has_type(table: InputTable, name: str, expected_type: type | UnionType) -> bool:
    if name not in table.frame or table.frame[name].dtype != object:
        return False
    return isinstance(get_first_value(table.frame[name]), expected_type)


def _has_pairs(table: InputTable) -> bool:
    return table.kind in ("votes", "battles", "verdicts")


def _read_coco(table: InputTable) -> InputTable:
    """Add the fields of each annotation's image, such as `images.file_name`."""
    images = {str(image.get("id")): image for image in get_objects(table.document["images"])}
    row_images = [images.get(str(image_id), {}) for image_id in table.frame["image_id"]]
    columns = {}
    for field in sorted(next(iter(images.values()), {})):
        if not COCO_UNUSED_FIELD.fullmatch(field):
            values = [image.get(field) for image in row_images]
            columns[f"images.{field}"] = pd.Series(values, table.frame.index, dtype=object)
    return table.assign_columns(**columns)


def _find_timed_sentences(table: InputTable) -> tuple[str, str] | None:
    """Return the columns that list each video's time spans and its sentences, if any."""
    names = [name for name in table.frame if _has_type(table, name, list | np.ndarray)]
    spans = [name for name in names if TIME_SPAN.fullmatch(normalize_name(name))]
    texts = [name for name in names if normalize_name(name) in get_role_names("reference")]
    if not spans or not texts:
        return None
    span, text = (get_first_value(table.frame[name])[0] for name in (spans[0], texts[0]))
    is_timed = isinstance(span, list | np.ndarray) and isinstance(text, str)
    return (spans[0], texts[0]) if is_timed else None


def _read_timed_sentences(table: InputTable) -> InputTable:
    """Join a video's consecutive sentences into one paragraph."""
    names = _find_timed_sentences(table)
    assert names is not None
    span_name, text_name = names
    paragraphs = table.frame[text_name].map(
        lambda sentences: " ".join(str(text).strip() for text in sentences), na_action="ignore"
    )
    table = table.assign_columns(**{text_name: paragraphs}).drop_columns([span_name])
    return table.add_note("each video's timed sentences are joined into one paragraph.")


def _is_caparena(table: InputTable) -> bool:
    if not _has_pairs(table):
        return False
    if "source1" in table.frame or "judge" not in table.frame:
        return "source1" in table.frame
    return bool(table.frame["judge"].astype("str").str.match("Caption [12] is better").any())


def _read_caparena(table: InputTable) -> InputTable:
    """Use `judge` as the winner of verdicts. It is never the annotator, as in Chatbot Arena."""
    if table.kind == "verdicts" and not find_mapped_columns(table, "winner"):
        if "judge" not in table.frame:
            raise InputError(f"{table.name} has CapArena's layout but no judge field to read.")
        verdicts = parse_text(table.frame["judge"], table.name).str.removesuffix(".")
        table = table.assign_columns(winner=verdicts.map(CAPARENA_VERDICTS))
    roles = table.options.columns or {}
    is_mapped = any("judge" in table.options.get_mapped_names(role) for role in roles)
    return table if is_mapped else table.drop_columns(["judge"])


def _is_one_hot(table: InputTable) -> bool:
    return _has_columns(table, *ONE_HOT_COLUMNS) and not has_exact_column(table, "winner")


def _read_one_hot(table: InputTable) -> InputTable:
    """Convert Chatbot Arena's three indicator columns to `winner`."""
    indicators = pd.DataFrame(
        {label: parse_numbers(table.frame[name], table) for name, label in ONE_HOT_COLUMNS.items()}
    )
    is_valid = indicators.isin([0, 1]).all(axis=1) & (indicators.sum(axis=1) == 1)
    reject_rows(table.name, ~is_valid, f"exactly one of {', '.join(ONE_HOT_COLUMNS)} must be 1.")
    return table.assign_columns(winner=indicators.idxmax(axis=1))


def _has_turns(table: InputTable) -> bool:
    has_models = "model_a" in table.frame or "model_1" in table.frame
    return has_models and _has_columns(table, "question_id", "turn")


def _read_mt_bench(table: InputTable) -> InputTable:
    """Give each turn of a question an id, and combine the verdicts of both orders."""
    frame = table.frame
    if _has_turns(table) and not has_exact_column(table, "image"):
        question, turn = frame["question_id"].astype("str"), frame["turn"].astype("str")
        turn_ids = question.where(turn == "1", question + " turn " + turn)
        table = table.assign_columns(**{"question and turn": turn_ids})
    if not _has_columns(table, *ORDER_COLUMNS) or has_exact_column(table, "winner"):
        return table
    first, second = (parse_text(frame[name], table.name) for name in ORDER_COLUMNS)
    has_failed = first.isin(["error", ""]) | second.isin(["error", ""])
    if "judge" in frame:
        judges = [cell[0] if isinstance(cell, list) else cell for cell in frame["judge"]]
        table = table.assign_columns(judge=pd.Series(judges, frame.index))
    return table.assign_columns(winner=first.where(first == second, "tie").mask(has_failed, ""))


def _find_outcome_columns(table: InputTable, *nouns: str) -> tuple[str, str] | None:
    """Return a pair of columns such as `winner_model` and `loser_model`, for one of `nouns`."""
    names = {normalize_name(name): name for name in table.frame}
    for noun in nouns:
        for winner, loser in OUTCOME_PAIRS:
            for pair in ((winner + noun, loser + noun), (noun + winner, noun + loser)):
                if set(pair) <= set(names):
                    return names[pair[0]], names[pair[1]]
    return None


def _find_winner_and_loser(table: InputTable) -> tuple[str, str] | None:
    if not _has_pairs(table) or has_exact_column(table, "model_a"):
        return None
    table = flatten_fields(table)
    pair = _find_outcome_columns(table, "model", "system", "name")
    # A bare `chosen` and `rejected` are texts, not models.
    names = {normalize_name(name): name for name in table.frame}
    if not pair and {"winner", "loser"} <= set(names):
        pair = names["winner"], names["loser"]
    return pair if pair and not has_column(table, "model_a") else None


def _read_winner_and_loser(table: InputTable) -> InputTable:
    """Assign the sides in the order of model names, so that position is not the outcome."""
    table = flatten_fields(table)
    models = _find_winner_and_loser(table)
    assert models is not None
    winners, losers = (parse_text(table.frame[name], table.name) for name in models)
    reject_rows(
        table.name, (winners == "") | (losers == ""), f"{format_values(models)} need a model."
    )
    is_left = winners <= losers
    labels = is_left.map({True: "left", False: "right"})
    for name, cells in table.frame.items():
        if re.fullmatch("(is)?(tie|tied|draw)", normalize_name(name)):
            labels = labels.mask(parse_flags(cells).eq(True), "draw")
        elif normalize_name(name) in ("result", "outcome"):
            outcomes = parse_text(cells, table.name).map(parse_label)
            labels = outcomes.where(outcomes.isin(["tie", "both_bad", "skip"]), labels)
    pairs = {"model": models, "caption": _find_outcome_columns(table, "caption", "text", "")}
    columns, used_names = {"winner": labels}, list[str]()
    for role, pair in pairs.items():
        if pair and (role == "model" or pair != models):
            winning, losing = table.frame[pair[0]], table.frame[pair[1]]
            columns[f"{role}_a"] = winning.where(is_left, losing)
            columns[f"{role}_b"] = losing.where(is_left, winning)
            used_names += pair
    return table.drop_columns(used_names).assign_columns(**columns)


def _find_side_objects(table: InputTable) -> dict[str, tuple[str, str]]:
    """Return the column and field for each side's role, given objects such as `answer1`."""
    if not _has_pairs(table) or table.options.get_mapped_names("model_a"):
        return {}
    names = {normalize_name(name): name for name in table.frame if _has_type(table, name, dict)}
    pairs = [
        (name, names[other])
        for key, name in names.items()
        for first, second in SIDE_SUFFIXES
        if key.endswith(first) and (other := key.removesuffix(first) + second) in names
    ]
    if len(pairs) != 1:
        return {}
    fields = list(get_first_value(table.frame[pairs[0][0]]))
    role_names = {"model": get_role_names("model") | {"name"}, "caption": get_role_names("caption")}
    paths = {}
    for role, aliases in role_names.items():
        matches = [field for field in fields if normalize_name(field) in aliases]
        if len(matches) == 1:
            paths[f"{role}_a"] = (pairs[0][0], matches[0])
            paths[f"{role}_b"] = (pairs[0][1], matches[0])
    return paths if "model_a" in paths else {}


def _read_side_objects(table: InputTable) -> InputTable:
    """Read each side's model and caption from its object."""
    paths = {role: ".".join(path) for role, path in _find_side_objects(table).items()}
    table = flatten_fields(table)
    renames = {path: role for role, path in paths.items() if role not in table.frame}
    table = replace(table, frame=table.frame.rename(columns=renames))
    return table.add_note(f"read {format_values(renames)} as {', '.join(renames.values())}.")


LAYOUTS = (
    Layout("COCO", lambda t: "images" in t.document and "image_id" in t.frame, _read_coco),
    Layout("ActivityNet Captions", _find_timed_sentences, _read_timed_sentences),
    Layout(
        "Label Studio",
        lambda t: _has_type(t, "data", dict) and _has_type(t, exports.get_annotation_key(t), list),
        exports.read_label_studio,
    ),
    Layout(
        "Label Studio, flat", lambda t: "annotation_id" in t.frame, exports.read_label_studio_flat
    ),
    Layout(
        "Argilla",
        lambda t: _has_type(t, "fields", dict) and _has_type(t, "responses", dict),
        exports.read_argilla,
    ),
    Layout("Argilla, flat", exports.find_argilla_questions, exports.read_argilla_flat),
    Layout("Prodigy", lambda t: _has_columns(t, "_task_hash", "answer"), exports.read_prodigy),
    Layout("MTurk", lambda t: "AssignmentStatus" in t.frame, exports.read_mturk),
    Layout("Qualtrics", exports.count_qualtrics_headers, exports.read_qualtrics),
    Layout("CapArena", _is_caparena, _read_caparena),
    Layout("Chatbot Arena, one-hot", _is_one_hot, _read_one_hot),
    Layout("MT-Bench", lambda t: _has_turns(t) or _has_columns(t, *ORDER_COLUMNS), _read_mt_bench),
    Layout("winner and loser", _find_winner_and_loser, _read_winner_and_loser),
    Layout("an object for each side", _find_side_objects, _read_side_objects),
    Layout(
        "lists of judgments", lambda t: find_judgment_list(flatten_fields(t)), read_judgment_lists
    ),
    Layout("columns of judgments", find_judgment_columns, read_judgment_columns),
    Layout("flat", lambda _: True, lambda table: table),
)
