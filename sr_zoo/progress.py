"""Progress bars that appear on standard error only if the work takes long."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable
from typing import Any

from tqdm import tqdm

DELAY_SECONDS = 2
BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


class ProgressBar(tqdm):  # type: ignore[misc]
    """Starts no monitor thread and creates no multiprocessing lock, which would fix the process's start method."""

    monitor_interval = 0

    def __init__(self, description: str, total: int, iterable: Iterable[Any] | None = None) -> None:
        super().__init__(
            iterable, description, total, leave=False, position=0, delay=DELAY_SECONDS, bar_format=BAR_FORMAT
        )

    def advance(self, count: float) -> None:
        """Adds `count`, which may be fractional. Rounding never exceeds the total."""
        self.update(min(count, self.total - self.n))


ProgressBar.set_lock(threading.RLock())


def track_progress[T](description: str, items: Collection[T]) -> Iterable[T]:
    """Returns `items`, with a progress bar if there are several."""
    return ProgressBar(description, len(items), items) if len(items) > 1 else items
