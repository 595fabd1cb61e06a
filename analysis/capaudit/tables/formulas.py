"""Escape text that a spreadsheet would evaluate as a formula when it opens a CSV file.

An apostrophe goes before text that starts like a formula. Text that already has apostrophes there
gets one more, so that reading can always take exactly one away.
"""

import pandas as pd

# Spelt without \s, for which pandas leaves its fast regular expressions.
FORMULA = "[' \t\r\n]*[-=+@]"
PLAIN_NUMBER = r"[+-]?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?"


def escape_formulas(text: pd.Series) -> pd.Series:
    """Mark as text the cells that a spreadsheet would evaluate."""
    is_formula = text.str.match(FORMULA)
    return (
        text.mask(is_formula & ~text.str.fullmatch(PLAIN_NUMBER), "'" + text)
        if is_formula.any()
        else text
    )


def unescape_formulas(text: pd.Series) -> pd.Series:
    """Undo `escape_formulas`."""
    if not text.str.startswith("'").any():
        return text
    escaped = text.str.match("'" + FORMULA)
    return text.mask(escaped, text.str.slice(1)) if escaped.any() else text
