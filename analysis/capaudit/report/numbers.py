"""The formatting of numbers and lists in tables and sentences."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

MISSING = "–"


@dataclass(frozen=True)
class NumberFormat:
    """Multiplies by `scale` and rounds to `digits` decimals. `signed` adds a plus sign."""

    digits: int = 3
    scale: float = 1
    signed: bool = False

    def format_value(self, value: float) -> str:
        if pd.isna(value):
            return MISSING
        sign = "+" if self.signed and round(value * self.scale, self.digits) else ""
        return f"{value * self.scale:{sign}z,.{self.digits}f}".replace("-", "−")

    def format_interval(self, row: Mapping[str, Any]) -> str:
        """Format `[low, high]`; empty if `row` has no interval."""
        if pd.isna(row.get("low")) or pd.isna(row.get("high")) or pd.isna(row["value"]):
            return ""
        return f"[{self.format_value(row['low'])}, {self.format_value(row['high'])}]"

    def format_estimate(self, row: Mapping[str, Any]) -> str:
        return f"{self.format_value(row['value'])} {self.format_interval(row)}".strip()


SHARE = NumberFormat()
HUNDREDTHS = NumberFormat(digits=2)
WHOLE = NumberFormat(digits=0)
TENTHS = NumberFormat(digits=1)
PERCENT = NumberFormat(digits=1, scale=100)
POINTS = NumberFormat(digits=1, scale=100, signed=True)


def format_list(names: Iterable[object], limit: int = 6) -> str:
    """Format `a, b and c`, truncated to `limit` items."""
    items = [str(name) for name in names]
    if len(items) > limit:
        items = [*items[: limit - 1], f"{len(items) - limit + 1} more"]
    if len(items) < 2:
        return items[0] if items else "none"
    return f"{', '.join(items[:-1])} and {items[-1]}"
