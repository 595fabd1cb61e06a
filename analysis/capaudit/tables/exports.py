"""Read the exports of annotation tools. An annotation replaces a pre-filled field."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from capaudit.tables.cells import (
    parse_flags,
)
from capaudit.tables.column_names import (
    VALUE_ROLES,
    get_role_names,
    normalize_name,
)
from capaudit.tables.json_records import create_table
from capaudit.tables.nested import get_items, get_objects
from capaudit.tables.table import InputTable, format_values
from capaudit.tables.winners import parse_label

MTURK_TASK_COLUMNS = ("Title", "Description", "Keywords")
# The value of a pairwise or rating control in Label Studio's flat exports.
CONTROL_VALUE = r"""^\[?\{["'](selected|rating)["']: ?["']?([^"'{}]*)["']?\}\]?$"""
CONTROL_TYPES = {
    "caption": {"textarea"},
    "reference": {"textarea"},
    "winner": {"pairwise", "choices"},
    "rating": {"rating", "number", "choices"},
}
# Qualtrics' numeric codes for previews, tests and spam.
QUALTRICS_EXCLUDED_CODES = ("1", "2", "8", "9", "12", "17")


def _replace_records(table: InputTable, records: Iterable[dict[str, Any]]) -> InputTable:
    frame = create_table(dict(enumerate(records, 1)), table.name).frame
    return replace(table, frame=frame, row_count=len(frame))


def get_annotation_key(table: InputTable) -> str:
    """Return the field of a Label Studio task that lists its annotations, by the tool's version."""
    return "annotations" if "annotations" in table.frame else "completions"


def read_label_studio(table: InputTable) -> InputTable:
    """Create a row for each annotation, with each control's value under its name and its type."""
    annotations = []
    for data, task_annotations in table.frame[["data", get_annotation_key(table)]].to_numpy():
        task_data = data if isinstance(data, dict) else {}
        annotations += [(task_data, item) for item in get_objects(task_annotations) or [{}]]
    results = [result for _, item in annotations for result in get_objects(item.get("result"))]
    control_types = {str(result.get("type")) for result in results}
    prefilled = {str(result.get("from_name")) for result in results}
    prefilled |= _find_prefilled_fields(table, annotations[0][0], control_types)
    records = []
    for data, annotation in annotations:
        author = annotation.get("completed_by")
        record = {name: value for name, value in data.items() if name not in prefilled}
        record["annotator"] = author.get("id") if isinstance(author, dict) else author
        record["was_cancelled"] = annotation.get("was_cancelled")
        for result in get_objects(annotation.get("result")):
            control, value = str(result.get("from_name")), result.get("value")
            if isinstance(value, dict) and len(value) == 1:
                [value] = value.values()
            record[f"{control}.{result.get('type')}"] = value
            record.setdefault(control, value)
        records.append(record)
    return _replace_records(_add_prefill_note(table, prefilled & set(annotations[0][0])), records)


def _find_prefilled_fields(
    table: InputTable, fields: Iterable[str], control_types: set[str]
) -> set[str]:
    """Return those of a task's `fields` whose role one of the `control_types` also fills."""
    aliases: set[str] = set()
    for role in VALUE_ROLES.get(table.kind, ()):
        if control_types & CONTROL_TYPES[role] and not table.options.get_mapped_names(role):
            aliases |= get_role_names(role)
    return {name for name in fields if normalize_name(name) in aliases}


def _add_prefill_note(table: InputTable, names: set[str]) -> InputTable:
    if not names:
        return table
    return table.add_note(f"the annotations replace the pre-filled {format_values(sorted(names))}.")


def read_label_studio_flat(table: InputTable) -> InputTable:
    """Extract each control's value from the JSON in its cells."""
    for name, cells in table.frame.items():
        parts = cells.astype("str").str.extract(CONTROL_VALUE)
        if parts[0].notna().any():
            field = f"{name}.{parts[0].dropna().iloc[0]}"
            table = table.assign_columns(**{str(name): parts[1], field: parts[1]})
    return table


def read_argilla(table: InputTable) -> InputTable:
    """Create a row for each user's `responses`. `suggestions` are a model's, and are not read."""
    tasks = []
    for record in table.frame.to_dict("records"):
        fields, metadata, responses = (
            value if isinstance(value := record.get(key), dict) else {}
            for key in ("fields", "metadata", "responses")
        )
        tasks.append((metadata | fields, responses))
    return _read_argilla_tasks(table, tasks)


def find_argilla_questions(table: InputTable) -> list[str]:
    """Return the questions of Argilla's flat export, which has columns such as `Q.responses`."""
    suffix = ".responses.users"
    return [name.removesuffix(suffix) for name in table.frame if name.endswith(suffix)]


def read_argilla_flat(table: InputTable) -> InputTable:
    """Create a row for each user, from the parallel lists of each question."""
    questions = find_argilla_questions(table)
    prefixes = tuple(f"{question}." for question in questions)
    tasks = []
    for record in table.frame.to_dict("records"):
        responses = {}
        for question in questions:
            lists = (record.get(f"{question}.responses{key}") for key in ("", ".users", ".status"))
            responses[question] = [
                {"value": value, "user_id": user, "status": status}
                for value, user, status in zip_longest(*map(get_items, lists))
            ]
        data = {str(key): cell for key, cell in record.items() if not str(key).startswith(prefixes)}
        tasks.append((data, responses))
    return _read_argilla_tasks(table, tasks)


def _read_argilla_tasks(
    table: InputTable, tasks: list[tuple[dict[str, Any], dict[str, Any]]]
) -> InputTable:
    """Create a row for each user of each task, given as its fields and its responses."""
    # The export has no question types, so the values show which control was used.
    control_types: dict[str, str] = {}
    answers = []
    for data, responses in tasks:
        by_user: dict[str, dict[str, Any]] = {}
        for question, question_responses in responses.items():
            for index, response in enumerate(get_objects(question_responses)):
                user, value = response.get("user_id"), response.get("value")
                answer = by_user.setdefault(str(user or index), {"annotator": user})
                answer |= {question: value, "status": response.get("status")}
                if isinstance(value, str) and value.count(" ") > 1 and not parse_label(value):
                    control_types[question] = "textarea"
                control_types.setdefault(question, "choices")
        answers += [(data, answer) for answer in by_user.values() or [{}]]
    fields = {name for data, _ in tasks for name in data}
    prefilled = _find_prefilled_fields(table, fields, set(control_types.values()))
    prefilled |= fields & set(control_types)
    text_questions = [name for name, control in control_types.items() if control == "textarea"]
    records = [
        {name: value for name, value in data.items() if name not in prefilled}
        | answer
        | {f"{question}.textarea": answer.get(question) for question in text_questions}
        for data, answer in answers
    ]
    return _replace_records(_add_prefill_note(table, prefilled), records)


def read_prodigy(table: InputTable) -> InputTable:
    """Drop the tasks whose `answer` is `reject` or `ignore`."""
    is_excluded = table.frame["answer"].isin(["reject", "ignore"])
    return table.drop_columns(["answer"]).drop_rows(is_excluded, "not accepted in Prodigy")


def read_mturk(table: InputTable) -> InputTable:
    """Drop rejected assignments, and the columns that describe the task."""
    is_rejected = table.frame["AssignmentStatus"].astype("str").str.lower() == "rejected"
    if "Reject" in table.frame:
        is_rejected |= table.frame["Reject"].astype("str").fillna("") != ""
    return table.drop_columns(MTURK_TASK_COLUMNS).drop_rows(is_rejected, "rejected on MTurk")


def count_qualtrics_headers(table: InputTable) -> int:
    """Return the number of extra header rows, the last of which has the import ids."""
    if not table.has_text_rows:
        return 0
    is_import_id = table.frame.iloc[:2, 0].str.startswith('{"ImportId"')
    if is_import_id.any():
        return int(is_import_id.to_numpy().argmax()) + 1
    # Workbook exports have the row of labels only.
    return int("ResponseId" in table.frame and table.frame["ResponseId"].iloc[0] == "Response ID")


def read_qualtrics(table: InputTable) -> InputTable:
    """Skip the extra header rows, and drop unfinished responses."""
    frame = table.frame.iloc[count_qualtrics_headers(table) :]
    table = replace(table, frame=frame, row_count=len(frame))
    if "Status" in frame:
        is_excluded = frame["Status"].isin(QUALTRICS_EXCLUDED_CODES)
        table = table.drop_rows(is_excluded, "a preview, test or spam in Qualtrics")
    if "Finished" not in frame:
        return table
    return table.drop_rows(
        parse_flags(table.frame["Finished"]).eq(False), "unfinished in Qualtrics"
    )
