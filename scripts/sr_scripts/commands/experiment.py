"""`sr-region experiment`."""

from __future__ import annotations

__lazy_modules__ = ["concurrent.futures", "sr_agents.experiment", "sr_agents.experiment.conditions"]

import inspect
import signal
import tomllib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sr_agents.experiment import Experiment, run_experiment, run_suite
from sr_agents.experiment.conditions import validate_keys
from sr_scripts.commands.base import BaseCommand, CommandResult, Positional
from sr_scripts.output.console import show_progress
from sr_scripts.output.files import RESULTS_DIRECTORY
from sr_zoo.devices import configure_allocator

PYTHON_ONLY_PARAMETERS = ("executor", "progress_callback")


@dataclass(frozen=True, kw_only=True)
class Command(BaseCommand):
    """Train and test agents × conditions × seeds, and write tables and learning curves. Repeat it to resume.

    Example: sr-region experiment ablation.toml --workers 4
    Example: sr-region experiment --suite standard-v1 --agent my_agent:train
    """

    config: Positional[tuple[Path, ...]] = ()
    """A TOML file with the arguments of sr_agents.run_experiment. Flags override it."""
    suite: str | None = None
    """A frozen suite, standard-v1, which fixes conditions, steps and seeds. Without agents, its references train."""
    agent: tuple[str, ...] = ()
    """More agents: dqn, sb3-dqn, sb3-ppo or package.module:name."""
    train_images: tuple[str, ...] | None = None
    """The training images; for a suite, a local copy of its set."""
    validation_images: tuple[str, ...] | None = None
    """The validation images; for a suite, a local copy of its set."""
    test_images: tuple[str, ...] | None = None
    """The test images; for a suite, a local copy of its set."""
    references: bool = True
    """Leave out the suite's reference results."""
    workers: int = 1
    """The number of processes. Each run uses one thread."""
    output: Path | None = None
    """The directory for the runs and results. Default: results/ and the name of the file or the suite."""

    def run(self, command_line: str) -> CommandResult:
        if len(self.config) > 1 or not (self.config or self.suite):
            raise ValueError(f"pass one CONFIG file or --suite, got {len(self.config)} files (see --help)")
        if self.workers < 1:
            raise ValueError(f"--workers must be positive, got {self.workers}")
        run: Callable[..., Experiment] = partial(run_suite, self.suite) if self.suite else run_experiment
        settings = self._collect_settings(list(inspect.signature(run).parameters))
        pool = ProcessPoolExecutor(self.workers, initializer=_initialize_worker) if self.workers > 1 else nullcontext()
        with pool as executor, show_progress("experiment") as progress_callback:
            experiment = run(**settings, executor=executor, progress_callback=progress_callback)
        output = settings["output"]
        text = f"{experiment}\n\nSaved in {output}."
        return CommandResult(experiment.describe() | {"output": output}, text, failed=bool(experiment.failures))

    def _collect_settings(self, parameter_names: list[str]) -> dict[str, Any]:
        """Return the file's settings, with the flags that were given in their place."""
        settings: dict[str, Any] = {"agents": {}, "output": RESULTS_DIRECTORY / (self.suite or self.config[0].stem)}
        settings |= {} if self.suite else {"conditions": {}}
        for path in self.config:
            try:
                settings |= tomllib.loads(path.read_text(encoding="utf-8-sig"))
            except ValueError as error:
                raise ValueError(f"{path} is not valid TOML: {error}") from None
            validate_keys(str(path), settings, [name for name in parameter_names if name not in PYTHON_ONLY_PARAMETERS])
        if not isinstance(settings["agents"], dict):
            raise ValueError(f"agents must be a table of names, got {settings['agents']!r}")
        settings["agents"] |= {name: name for name in self.agent}
        for name in ("train_images", "validation_images", "test_images", "output"):
            if getattr(self, name) is not None:
                settings[name] = getattr(self, name)
        if self.suite and not self.references:
            settings["references"] = False
        return settings


def _initialize_worker() -> None:
    # Ctrl-C then ends the worker. As an exception, it would end only the current run, and the next would start.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    configure_allocator()
