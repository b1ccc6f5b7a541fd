"""`sr-region bench`."""

from __future__ import annotations

__lazy_modules__ = ["sr_scripts.benchmarks.timing"]

import pkgutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from sr_agents.experiment.tables import format_table
from sr_scripts.benchmarks.registry import BENCHMARKS
from sr_scripts.benchmarks.timing import BenchmarkContext, Measurement
from sr_scripts.commands.base import BaseCommand, CommandResult
from sr_scripts.output.console import show_progress
from sr_zoo.devices import describe_device, resolve_device

COLUMNS = ("case", "baseline", "package_time", "baseline_time", "unit", "speed", "note")


@dataclass(frozen=True, kw_only=True)
class Command(BaseCommand):
    """Time the package against its baselines, as the median of interleaved repeats.

    Example: sr-region bench --only env vector route --images DIV2K-val
    """

    only: tuple[str, ...] = tuple(BENCHMARKS)
    """The benchmarks to run."""
    images: tuple[str, ...] | None = None
    """HR images for the benchmarks of inference and of agents. Default: bundled photographs."""
    repeats: int = 5
    """The most timed rounds. A slow benchmark stops earlier, after at least one."""
    dqn_timeout: float = 120
    """Seconds that each algorithm gets in the benchmark dqn."""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""

    def __post_init__(self) -> None:
        if self.repeats < 1:
            raise ValueError(f"--repeats must be at least 1, got {self.repeats}")
        if unknown := [name for name in self.only if name not in BENCHMARKS]:
            raise ValueError(f"--only must be among {', '.join(BENCHMARKS)}, got {unknown[0]!r}")

    def run(self, command_line: str) -> CommandResult:
        hardware = describe_device(resolve_device(self.device))
        measurements: list[Measurement] = []
        with tempfile.TemporaryDirectory() as cache_directory, show_progress("bench") as progress_callback:
            context = BenchmarkContext(self.images, self.repeats, self.device, self.dqn_timeout, Path(cache_directory))
            for index, name in enumerate(self.only):
                measurements += pkgutil.resolve_name(BENCHMARKS[name])(context)
                progress_callback((index + 1) / len(self.only), {})
        rows = [{column: getattr(measurement, column) for column in COLUMNS} for measurement in measurements]
        table = format_table(rows, {"package_time": ".3g", "baseline_time": ".3g", "speed": ".2f"})
        text = f"{table}\n\nspeed is baseline_time ÷ package_time, on {hardware}."
        return CommandResult({"hardware": hardware, "lines": rows}, text)
