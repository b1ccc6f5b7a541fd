"""What every benchmark shares: its inputs, the timing of interleaved rounds, and the rows of the result."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from sr_env.cache import SceneCache
from sr_env.dataset.pool import EpisodePool
from sr_env.dataset.sources import get_bundled_images
from sr_env.task import Task
from sr_zoo.data.image_set import ImageSet

type Runner = Callable[[], object]

ROUNDS_TIMEOUT_SECONDS = 12
"""No further round starts if it would end after this time. There is always one."""


@dataclass(frozen=True)
class Measurement:
    case: str
    baseline: str
    package_time: float | None
    baseline_time: float | None
    """Both are times in `unit`, or `None` if they could not be measured."""
    unit: str
    note: str = ""

    @property
    def speed(self) -> float | None:
        """The baseline's time divided by the package's."""
        return self.baseline_time / self.package_time if self.package_time and self.baseline_time else None


@dataclass(frozen=True)
class BenchmarkContext:
    image_sources: Sequence[str] | None
    """The user's `--images`."""
    repeats: int
    device: str
    dqn_timeout: float
    cache_directory: Path
    """An empty temporary directory. Benchmarks neither read nor write the user's cached scenes."""

    def open_images(self) -> ImageSet:
        return ImageSet.open(self.image_sources) if self.image_sources else get_bundled_images("test")

    def create_pool(self, cache: SceneCache | None = None, **arguments: Any) -> EpisodePool:
        """Return a pool with `cache`, by default an empty one in memory."""
        task = Task.from_arguments(device=self.device, **arguments)
        return EpisodePool(task, cache=cache or SceneCache(task.cache_memory, 0))

    def measure(self, *runners: Runner, warm_up: bool = True) -> list[float]:
        """Return each runner's median seconds over interleaved rounds, after an untimed round if `warm_up`."""
        start = time.perf_counter()
        if warm_up:
            for runner in runners:
                runner()
        rounds: list[list[float]] = []
        while len(rounds) < self.repeats:
            rounds.append([measure_seconds(runner) for runner in runners])
            if time.perf_counter() - start + sum(rounds[-1]) > ROUNDS_TIMEOUT_SECONDS:
                break
        return [median(seconds) for seconds in zip(*rounds, strict=True)]


def measure_seconds(runner: Runner) -> float:
    start = time.perf_counter()
    runner()
    return time.perf_counter() - start
