"""Resolve which of a table's columns has which role.

The precedence is: the user's mapping, the role's name, a common alias, a guess. A guess is a vague
name or a nested field. It is reported in a note, and skipped if the cells contradict it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import mean

import pandas as pd

from capaudit.errors import InputError
from capaudit.tables.cells import NUMBER, is_container, parse_ids
from capaudit.tables.column_names import (
    NUMBERED_REFERENCE,
    NUMBERED_TEXT,
    PREDICTION_NAMES,
    SUGGESTION,
    TEXT_ROLES,
    UNNAMED,
    get_aliases,
    get_field_name,
    normalize_name,
)
from capaudit.tables.images import IMAGE_NAME
from capaudit.tables.table import InputTable, format_value, format_values

SAMPLE_ROWS = 1000
SENTENCE_START = re.compile(r"[^[{\s]\S* \S+ ")
FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*")


def resolve_columns(
    table: InputTable, required: Sequence[str], optional: Sequence[str]
) -> dict[str, str]:
    """Return the table's column for each role in `required`, and in `optional` if it has one."""
    roles = (*required, *optional)
    resolved: dict[str, str] = {}
    for role in roles:
        if mapped_names := table.options.get_mapped_names(role):
            if not (names := find_mapped_columns(table, role)):
                description = f"{format_values(mapped_names)}, which was given for {role}"
                raise create_missing_column_error(table, description)
            if len(names) > 1:
                raise InputError(f"{table.name}: {role} is one column, not {format_values(names)}.")
            resolved[role] = names[0]
    reference_names = find_mapped_columns(table, "reference")
    # The image is resolved last, since its cells can identify it among the remaining columns.
    for role in sorted((role for role in roles if role not in resolved), key="image".__eq__):
        unused = [name for name in table.frame if name not in resolved.values()]
        non_references = [name for name in unused if name not in reference_names]
        names = _find_candidates(table, role, non_references, is_required=role in required)
        if not names and reference_names and role in required:
            # The mapping of `reference` may be meant for another file.
            names = _find_candidates(table, role, unused, is_required=True)
        if names:
            resolved[role] = _get_unique_column(table, role, names)
    if missing := [role for role in required if role not in resolved]:
        raise create_missing_column_error(table, " or ".join(missing))
    if ("caption_a" in resolved) != ("caption_b" in resolved):
        missing_side = "caption_b" if "caption_a" in resolved else "caption_a"
        raise create_missing_column_error(table, missing_side)
    return {role: resolved[role] for role in roles if role in resolved}


def has_exact_column(table: InputTable, role: str) -> bool:
    """Return whether a column has `role` by a mapping or a common name."""
    return bool(find_mapped_columns(table, role) or find_exact_columns(table, role))


def has_column(table: InputTable, role: str) -> bool:
    """Return whether any column could have `role`."""
    if has_exact_column(table, role):
        return True
    return bool(_find_candidates(table, role, list(table.frame), is_required=True))


def get_vote_kind(table: InputTable) -> str:
    """Return whether `table` holds `battles` or `ratings`."""
    if has_column(table, "model_a") or has_column(table, "model_b"):
        return "battles"
    if has_column(table, "rating"):
        return "ratings"
    description = "battles (model_a, model_b, winner) or ratings (rating)"
    raise create_missing_column_error(table, description)


def find_column(table: InputTable, name: str) -> str | None:
    """Return the column that the user calls `name`: exactly, normalized, or as a nested field."""
    if name in table.frame:
        return name
    for normalize in (normalize_name, get_field_name):
        for column in table.frame:
            if normalize(column) == normalize_name(name):
                return str(column)
    return None


def find_mapped_columns(table: InputTable, role: str) -> list[str]:
    """Return the table's columns that the user mapped to `role`."""
    names: list[str] = []
    for mapped_name in table.options.get_mapped_names(role):
        key = normalize_name(mapped_name)
        matches = [name for name in table.frame if normalize_name(name) == key]
        names += [mapped_name] if mapped_name in matches else matches
    return list(dict.fromkeys(names))


def restrict_mappings(table: InputTable) -> InputTable:
    """Remove the mappings that name no column of `table`, as they may be for another file."""
    mappings = {role: find_mapped_columns(table, role) for role in table.options.columns or {}}
    columns = {role: names for role, names in mappings.items() if names}
    return replace(table, options=replace(table.options, columns=columns))


def find_exact_columns(table: InputTable, role: str) -> list[str]:
    """Return the columns that have the name of `role` or a common alias, in order of precedence."""
    canonical, common, *_ = get_aliases(role)
    keys = {name: normalize_name(name) for name in table.frame}
    names = [name for alias in canonical + common for name in keys if keys[name] == alias]
    if role == "caption" and len(names) > 1:
        sentences = find_sentence_columns(table, names)
        predictions = [name for name in sentences if keys[name] in PREDICTION_NAMES]
        return list(dict.fromkeys(predictions + names))
    return names


def find_image_columns(
    table: InputTable, names: Sequence[str], *, is_required: bool = True
) -> list[str]:
    """Return those of the columns `names` that could identify the image, most likely first."""
    canonical, common, paths, vague_ids = get_aliases("image")
    fields = {name: get_field_name(name) for name in names}
    aliases = canonical + common + paths
    guesses = [name for alias in aliases for name in names if fields[name] == alias]
    file_columns = [name for name in names if _has_only_matches(table, name, IMAGE_NAME)]
    # Several columns of file names, such as one for each side, are ambiguous.
    if len(file_columns) == 1:
        guesses += file_columns
    for alias in vague_ids:
        matches = [name for name in names if fields[name] == alias]
        guesses += [name for name in matches if _can_identify_images(table, name, is_required)]
    exact = [name for name in find_exact_columns(table, "image") if name in names]
    plausible = [name for name in guesses if _is_plausible(table, "image", name)]
    return list(dict.fromkeys(exact + plausible))


def is_vague_id(name: str) -> bool:
    """Return whether a column called `name` may identify something other than images."""
    return get_field_name(name) in get_aliases("image")[-1]


def find_reference_columns(table: InputTable) -> list[str]:
    """Return the columns that hold references beside the table's captions or votes."""
    if table.options.get_mapped_names("reference"):
        return find_mapped_columns(table, "reference")
    exact = all_exact = find_exact_columns(table, "reference")
    if find_exact_columns(table, "model_a") or find_exact_columns(table, "rating"):
        # Beside votes, a `ground_truth` of single words or numbers is a label.
        exact = [
            name
            for name in exact
            if normalize_name(name).startswith("ref")
            or not _has_only_matches(table, name, "[!-~]+")
        ]
    numbered = [name for name in table.frame if NUMBERED_REFERENCE.fullmatch(get_field_name(name))]
    if numbered:
        return [name for name in table.frame if name in exact or name in numbered]
    canonical, common, *_ = get_aliases("reference")
    guesses = [canonical + common]
    captions = [*find_exact_columns(table, "caption")[:1], *find_mapped_columns(table, "caption")]
    if captions and not has_column(table, "model_a"):
        # Beside a column that is certainly the prediction, these names mean its references.
        guesses += [["answer", "answers", "captions", "sentences"], ["target", "caption"]]
        if not exact and (texts := find_numbered_text_columns(table)):
            # A `caption` beside `caption2, caption3` is the first of them, not a prediction.
            has_first = any(normalize_name(name).endswith("1") for name in texts)
            if captions[0] in texts and not has_first:
                return []
            return [name for name in texts if name not in captions]
    unused = [name for name in table.frame if name not in (*captions, *all_exact)]
    groups = ([name for name in unused if get_field_name(name) in group] for group in guesses)
    names = exact or _find_first_plausible(table, "reference", groups)
    return [_get_unique_column(table, "reference", names)] if names else []


def find_numbered_text_columns(table: InputTable) -> list[str]:
    """Return columns such as `caption_1, caption_2`, with `caption` itself if it exists."""
    matches = {name: NUMBERED_TEXT.fullmatch(normalize_name(name)) for name in table.frame}
    stem = next((match[1] for match in matches.values() if match), None)
    stems = {name: match[1] if match else normalize_name(name) for name, match in matches.items()}
    names = [name for name in stems if stems[name] == stem]
    return [name for name in names if not _has_only_matches(table, name, NUMBER)]


def find_sentence_columns(table: InputTable, names: Iterable[str]) -> list[str]:
    """Return those of the columns `names` whose text varies and mostly has several words."""
    return [
        name
        for name in names
        if _is_plausible(table, "caption", name)
        and mean(bool(SENTENCE_START.match(cell)) for cell in _sample_cells(table, name)) > 0.5
    ]


def add_guess_note(table: InputTable, roles: Iterable[tuple[str, str]]) -> InputTable:
    """Add a note that names each `(role, column)` in `roles` that is a guess."""
    guesses = []
    for role, name in roles:
        if table.options.get_mapped_names(role) or NUMBERED_REFERENCE.fullmatch(
            normalize_name(name)
        ):
            continue
        exact = find_exact_columns(table, role)
        if name not in exact or (len(exact) > 1 and role in TEXT_ROLES):
            guesses.append(f"{format_value(name)} as {role}")
    if not guesses:
        return table
    return table.add_note(f"read {', '.join(guesses)}. If that is wrong, use --column OURS=YOURS.")


def create_missing_column_error(table: InputTable, description: str) -> InputError:
    """Return the error for a table that has no column for `description`."""
    names = list(table.frame)
    if table.has_text_rows and any(_is_data_value(table, name) for name in names):
        return InputError(
            f"{table.name} seems to have no header row: it begins with {format_values(names, 12)}. "
            f"Add a first row that names the columns; it needs one for {description}."
        )
    return InputError(
        f"{table.name} has no column for {description}. Its "
        f"columns are {format_values(names, 12)}. "
        "Rename one, or map it (--column OURS=YOURS)."
    )


def _is_data_value(table: InputTable, name: str) -> bool:
    """Return whether the column `name` resembles a cell: a number, file name or sentence."""
    if re.fullmatch(f"{NUMBER}|{IMAGE_NAME}", name.lower()):
        return True
    return name in _sample_cells(table, name) or (name.count(" ") > 2 and name.endswith("."))


def _find_candidates(
    table: InputTable, role: str, unused: list[str], *, is_required: bool
) -> list[str]:
    """Return those of the `unused` columns that have the highest precedence for `role`."""
    exact = [name for name in find_exact_columns(table, role) if name in unused]
    canonical = [name for name in exact if normalize_name(name) == normalize_name(role)]
    if canonical and canonical[0] == exact[0]:
        exact = canonical
    else:
        exact = [name for name in exact if name not in canonical]
    if role == "image":
        names = exact or find_image_columns(table, unused, is_required=is_required)[:1]
        return names[:1] if _is_one_to_one(table, names) else names
    names = exact or _find_first_plausible(table, role, _iterate_guesses(role, unused))
    if not names and role == "model" and is_required and UNNAMED in unused:
        return [] if _has_only_matches(table, UNNAMED, NUMBER) else [UNNAMED]
    return names


def _iterate_guesses(role: str, names: list[str]) -> Iterator[list[str]]:
    """Yield groups of `names` by precedence. A nested field ranks one below the same bare name."""
    canonical, common, *vague = get_aliases(role)
    nested_aliases = canonical + common
    for aliases in (*vague, []):
        yield [
            name
            for name in names
            if normalize_name(name) in aliases or get_field_name(name) in nested_aliases
        ]
        nested_aliases = aliases


def _find_first_plausible(table: InputTable, role: str, groups: Iterable[list[str]]) -> list[str]:
    for group in groups:
        if names := [name for name in group if _is_plausible(table, role, name)]:
            return names
    return []


def _is_plausible(table: InputTable, role: str, name: str) -> bool:
    """Return whether the cells of the column `name` are consistent with `role`."""
    if role in ("winner", "rating", "probability"):
        return table.kind == "verdicts" or not SUGGESTION.match(name)
    cells = _sample_cells(table, name)
    if not cells:
        return False
    if role in TEXT_ROLES:
        is_constant = (
            len(set(cells)) == 1 < len(cells) and len(set(map(str, table.frame[name]))) == 1
        )
        return not is_constant and not _has_only_matches(table, name, NUMBER)
    has_fractions = any(map(FRACTION.fullmatch, cells))
    return not has_fractions and not is_container(table.frame[name].head(1)).any()


def _can_identify_images(table: InputTable, name: str, is_required: bool) -> bool:
    field = get_field_name(name)
    if field in ("index", "docid"):
        # Evaluation harnesses number their items, and store the references beside them.
        return is_required and any(get_field_name(n) in ("answer", "target") for n in table.frame)
    if name == UNNAMED:
        return is_required and not _has_only_matches(table, name, NUMBER)
    return is_required or field != "id" or not _is_row_number(table.frame[name])


def _is_row_number(cells: pd.Series) -> bool:
    texts = list(map(str, cells))
    if not all(map(str.isdecimal, texts)):
        return False
    numbers = pd.Index(map(int, texts))
    return bool(numbers.is_unique and numbers.max() <= 2 * len(numbers))


def _is_one_to_one(table: InputTable, names: list[str]) -> bool:
    if len(names) < 2:
        return True
    ids = pd.DataFrame({name: parse_ids(table.frame[name], table.name) for name in names})
    return bool((ids.nunique() == len(ids.drop_duplicates())).all())


def _sample_cells(table: InputTable, name: str) -> list[str]:
    cells = table.frame[name]
    sample = cells.iloc[:: len(cells) // SAMPLE_ROWS + 1].dropna()
    return [text for text in map(str, sample) if text]


def _has_only_matches(table: InputTable, name: str, pattern: str) -> bool:
    cells = _sample_cells(table, name)
    return bool(cells) and all(re.fullmatch(pattern, cell.lower()) for cell in cells)


def _get_unique_column(table: InputTable, role: str, names: list[str]) -> str:
    if len(names) > 1 and len({tuple(map(str, table.frame[name])) for name in names}) > 1:
        raise InputError(
            f"{table.name}: {role} could be any of the columns {format_values(names)}. "
            f"Rename one, or say which (--column {role}=NAME)."
        )
    return names[0]
