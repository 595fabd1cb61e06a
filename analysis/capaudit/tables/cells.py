"""Convert a column of cells to text, ids, flags or numbers, whatever type the source stored."""

import ast
import json
import re
import warnings
from contextlib import suppress
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from capaudit.errors import InputError
from capaudit.tables.limits import MAX_CAPTION_CHARACTERS
from capaudit.tables.table import InputTable, format_value, get_header_hint, reject_rows

NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?"
MISSING_NUMBER = (
    r"|[-–—?]+|[+-]?(?:nan|inf|infinity)|n/?a|<na>|null|none|#n/a|#(?:div/0|num|value)!"
)
NUMBER_LIKE = "[-+−(]?[.,]?[0-9][0-9.,'’ \u00a0\u202f]*(?:e[+-]?[0-9]+)?[-)%]?"
THOUSANDS = r"[+-]?[1-9][0-9]{0,2}(?:%s[0-9]{3})+"
QUOTED = re.compile(r"""[bu]?(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')""")
LIST_OF_QUOTED = re.compile(rf"\[\s*(?:(?:{QUOTED.pattern})[\s,]*)+\]")
# The start of a printed list, tuple, dict, bytes, call such as `np.str_('...')`, or code block.
LITERAL_START = r"""[\[({]|```|[bu]['"]|[A-Za-z_.]+\("""
CODE_BLOCK = re.compile(r"```\w*\s*([\[{\"].*?)(?:```)?", re.DOTALL)
# Printed objects that are not literals: a message's fields, a tensor, a call, a pandas Series.
PRINTED_OBJECT = r"""^(?:\w+=['"]|<\w+\.[\w.]+[: ]|\w+\(\w+=)|\n(?:Name: .*, )?dtype: \w+$"""
SEQUENCE_TYPES = (list, tuple, np.ndarray)
SAMPLE_ROWS = 100
TEXT_FIELDS = ("raw", "caption", "reference", "text", "sentence", "generated_text", "content")
LIST_SEPARATORS = (r"\|+", r"[\r\n]+")
FLAGS = {
    **dict.fromkeys(("true", "1", "1.0", "yes", "y", "t", "x"), True),
    **dict.fromkeys(("false", "0", "0.0", "no", "n", "f"), False),
}


def parse_text(cells: pd.Series, name: str) -> pd.Series:
    """Return `cells` as stripped NFC text. A missing cell is empty, and a singleton its item."""
    cell_type = pd.api.types.infer_dtype(cells)
    is_integer = cell_type == "integer" and not isinstance(get_first_value(cells), Enum)
    if cell_type != "string" and not is_integer:
        cells = pd.Series(map(_unwrap_cell, cells), cells.index, dtype=object, name=cells.name)
        cause = f"{cells.name} holds {{}}, where one value is expected."
        reject_rows(name, is_container(cells), cause, cells)
        if pd.api.types.infer_dtype(cells) != "string":
            cells = cells.map(format_cell, na_action="ignore")
    try:
        text = cells.astype("str").fillna("").str.strip()
    except UnicodeEncodeError as error:
        cause = f"{cells.name} holds half of a Unicode character (a lone surrogate)."
        reject_rows(name, cells.isin([error.object]), cause)
        raise InputError(f"{name}: {cause}") from error
    if not text.str.isascii().all():
        # Every character below U+0300 is in NFC, and combines with no other.
        needs_normalizing = text.str.contains("[^\x01-\u02ff\u2010-\u2027]").to_numpy()
        text[needs_normalizing] = text[needs_normalizing].str.normalize("NFC").array
    return text


def parse_ids(cells: pd.Series, name: str) -> pd.Series:
    """Return `cells` as text in which `42.0`, as in a numeric column with gaps, is `42`."""
    text = parse_text(cells, name)
    if not text.str.endswith(".0").any():
        return text
    return text.str.replace(r"^([0-9]+)\.0$", r"\1", regex=True)


def parse_captions(cells: pd.Series, name: str) -> pd.Series:
    """Return `cells` as text within the length limit, without printed wrappers."""
    text = _unwrap_literals(parse_text(cells, name), name)
    if text.head(SAMPLE_ROWS).str.contains(PRINTED_OBJECT).mean() > 0.5:
        cause = f"{cells.name} holds the printed object {{}}. Save the object's text instead."
        reject_rows(name, text.str.contains(PRINTED_OBJECT), cause, text)
    cause = f"{cells.name} is longer than the limit of {MAX_CAPTION_CHARACTERS:,} characters."
    reject_rows(name, text.str.len() > MAX_CAPTION_CHARACTERS, cause)
    return text


def _unwrap_literals(text: pd.Series, name: str) -> pd.Series:
    """Replace each printed container of one text, such as `['a dog']`, with that text.

    Other containers are an error if most cells are containers, and otherwise a model's output.
    """
    is_candidate = text.str.match(LITERAL_START).to_numpy()
    if not is_candidate.any():
        return text
    originals = text[is_candidate].astype(object)
    values = originals.map(parse_literal)
    if is_container(values).sum() <= (text != "").sum() / 2:
        is_text = [isinstance(_unwrap_cell(value), str) for value in values]
        values = values.where(is_text, originals)
    text[is_candidate] = parse_text(values, name).array
    return text


def split_lists(cells: pd.Series) -> pd.Series:
    """Return each item of the lists in `cells`, printed or not, under the index of its cell."""
    if pd.api.types.infer_dtype(cells) == "string":
        if not cells.str.match(LITERAL_START).any():
            return _split_joined_texts(cells)
        cells = cells.astype(object).map(parse_literal, na_action="ignore")
    # `explode` would return the keys of a record.
    return cells.map(lambda cell: [cell] if isinstance(cell, dict) else cell).explode()


def _split_joined_texts(cells: pd.Series) -> pd.Series:
    """Split the cells of a column with a plural name, if all have equally many separators."""
    for separator in LIST_SEPARATORS if str(cells.name).endswith("s") and len(cells) > 2 else ():
        counts = cells.str.count(separator)
        if counts.min() == counts.max() > 0:
            return cells.str.split(separator, regex=True).explode()
    return cells


def parse_literal(text: str) -> Any:
    """Return the container that JSON, Python or NumPy printed as `text`, or else `text`."""
    if not re.match(LITERAL_START, text):
        return text
    if block := CODE_BLOCK.fullmatch(text):
        content = block[1].rstrip()
        value = parse_literal(f"[{content}]" if content.startswith('"') else content)
        return text if isinstance(value, str) else value
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    # NumPy prints no commas, and Python would concatenate the items.
    source = f"[{','.join(QUOTED.findall(text))}]" if LIST_OF_QUOTED.fullmatch(text) else text
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        tree = ast.parse(source, mode="eval")
        # Without a constant, as in `[sic]`, the brackets are punctuation.
        has_constant = any(isinstance(node, ast.Constant) for node in ast.walk(tree))
        value = _evaluate_literal(tree.body) if has_constant else None
        if isinstance(value, list | dict):
            return value
        if isinstance(value, str):
            return [value]
    return text


def _evaluate_literal(node: ast.expr) -> Any:
    """Evaluate `node` as data. A call stands for its arguments, and is never executed."""
    match node:
        case ast.Name() | ast.Attribute():
            return None
        case ast.Dict(keys=keys, values=values):
            fields = (_evaluate_literal(key) if key else None for key in keys)
            return dict(zip(fields, map(_evaluate_literal, values), strict=True))
        case ast.Call(args=[argument]):
            return _evaluate_literal(argument)
        case ast.Call(args=[_, *_] as arguments):
            return [_evaluate_literal(argument) for argument in arguments]
        case ast.Call(keywords=keywords) if keywords:
            return {keyword.arg: _evaluate_literal(keyword.value) for keyword in keywords}
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            return [_evaluate_literal(item) for item in items]
        case ast.Constant(value=bytes() as data):
            return data.decode()
    return ast.literal_eval(node)


def _unwrap_cell(cell: Any) -> Any:
    """Return the item of a singleton, or the text field of a record, recursively."""
    if isinstance(cell, dict):
        for field in TEXT_FIELDS:
            if field in cell:
                return _unwrap_cell(cell[field])
        return _unwrap_cell(next(iter(cell.values()))) if len(cell) == 1 else cell
    if isinstance(cell, SEQUENCE_TYPES) and len(cell) <= 1:
        return _unwrap_cell(next(iter(cell), None))
    return cell


def get_first_value(cells: pd.Series) -> Any:
    """Return the first value in `SAMPLE_ROWS` of `cells` that is not missing or an empty list."""
    values = cells.head(SAMPLE_ROWS).dropna()
    return next((v for v in values if not isinstance(v, SEQUENCE_TYPES) or len(v)), None)


def parse_flags(cells: pd.Series) -> pd.Series:
    """Return `cells` as True, False or missing. All are missing if most are not boolean."""
    text = cells.astype("str").fillna("").str.strip().str.lower()
    flags = text.map(FLAGS)
    is_boolean = flags.count() > (text != "").sum() / 2
    return flags if is_boolean else pd.Series(None, cells.index, dtype=object)


def format_cell(cell: object) -> str:
    """Format `cell` as a spreadsheet displays it. evalica's winners are enum members."""
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, Enum):
        return f"{type(cell).__name__}.{cell.name}"
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def is_container(cells: pd.Series) -> pd.Series:
    """Return which of `cells` hold a list, tuple, dict or array."""
    if cells.dtype != object:
        return pd.Series(False, index=cells.index)
    return cells.map(type).isin([list, tuple, dict, np.ndarray])


def parse_numbers(cells: pd.Series, table: InputTable) -> pd.Series:
    """Return `cells` as floats, missing where a cell is empty, infinite or a text like `NA`."""
    if not pd.api.types.is_numeric_dtype(cells) and pd.api.types.infer_dtype(cells) != "floating":
        original = parse_text(cells, table.name)
        text = original.str.lower()
        if not text.str.fullmatch(NUMBER).all():
            text = _normalize_numbers(text.mask(text.str.fullmatch(MISSING_NUMBER)), table)
            cause = f"{{}} in column {format_value(cells.name)} is not a number."
            is_invalid = text.notna() & ~text.str.fullmatch(NUMBER)
            reject_rows(table.name, is_invalid, cause + get_header_hint(is_invalid), original)
        cells = text.astype("float64[pyarrow]")
    numbers = pd.Series(cells.to_numpy(float, na_value=np.nan), cells.index, name=cells.name)
    return numbers.where(np.isfinite(numbers))


def has_numbers(cells: pd.Series, name: str) -> bool:
    """Return whether at least half of the values in `cells` resemble numbers."""
    if pd.api.types.is_numeric_dtype(cells) or pd.api.types.infer_dtype(cells) == "floating":
        return not pd.api.types.is_bool_dtype(cells) and bool(cells.notna().any())
    if is_container(cells).any():
        return False
    text = parse_text(cells, name).str.lower()
    values = text[~text.str.fullmatch(MISSING_NUMBER)]
    return bool(values.str.fullmatch(NUMBER_LIKE).mean() >= 0.5)


def _normalize_numbers(text: pd.Series, table: InputTable) -> pd.Series:
    """Rewrite a column's minus signs, decimal commas, digit groups and percentages."""
    text = text.str.replace("−", "-").str.replace("[ \u00a0\u202f'’]([0-9]{3})", r"\1", regex=True)
    has_percent = text.str.endswith("%")
    text = text.str.removesuffix("%").str.strip()
    has_comma = text.str.contains(",", regex=False)
    if has_comma.any():
        is_grouped = text.str.fullmatch(THOUSANDS % "," + r"(?:\.[0-9]+)?")
        if (
            is_grouped[has_comma].all()
            and text.str.contains(r"\.|,.*,").any()
            and not table.decimal_comma
        ):
            text = text.str.replace(",", "")
        else:
            ambiguity = f"{{}} in column {format_value(text.name)} can be read in two ways. "
            hint = "Write numbers with a decimal point and no thousands separator."
            if is_grouped[has_comma].all() and not table.decimal_comma:
                reject_rows(table.name, has_comma, ambiguity + hint, text)
            is_dot_grouped = text.str.fullmatch(THOUSANDS % r"\." + ",[0-9]+")
            conflict = (
                f"{{}} has a point, but column {format_value(text.name)} has decimal commas. "
            )
            reject_rows(
                table.name,
                text.str.contains(".", regex=False) & ~is_dot_grouped,
                conflict + hint,
                text,
            )
            text = text.str.replace(".", "").str.replace(",", ".")
    if has_percent.any():
        cause = f"{{}} has no % sign, unlike others in column {format_value(text.name)}."
        reject_rows(table.name, text.notna() & ~has_percent, cause, text)
        text = text.mask(text.str.fullmatch(NUMBER), text + "e-2")
    return text
