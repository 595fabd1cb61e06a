"""Progress of long work, on standard error."""

from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def progress[Item](
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterable[Item]:
    """Iterate over `items`, with a bar that appears only once the work has proved long."""
    if total == 1:
        return items
    from tqdm import tqdm

    return tqdm(items, desc=description, total=total, delay=2, mininterval=1, leave=False)
