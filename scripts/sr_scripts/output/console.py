"""Progress bars on standard error."""

from __future__ import annotations

__lazy_modules__ = ["tqdm"]

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tqdm import tqdm

from sr_zoo.typing import ProgressCallback

BAR_FORMAT = "{desc} {percentage:3.0f}% |{bar:20}| {elapsed}<{remaining}{postfix}"


@contextmanager
def show_progress(title: str) -> Iterator[ProgressCallback]:
    """Yield a callback that drives a progress bar, which appears after two seconds."""
    refresh_seconds = 0.2 if sys.stderr.isatty() else 15
    with tqdm(desc=title, total=1.0, bar_format=BAR_FORMAT, delay=2, mininterval=refresh_seconds, miniters=0) as bar:

        def update_bar(progress: float, metrics: Mapping[str, float]) -> None:
            if not bar.n:  # A resumed run starts above 0, and that part must not count towards the rate.
                bar.initial = bar.n = bar.last_print_n = progress
            bar.set_postfix({name: f"{value:.5g}" for name, value in metrics.items()}, refresh=False)
            bar.update(progress - bar.n)

        yield update_bar
