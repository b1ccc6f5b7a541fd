"""`sr-region upscale`."""

from __future__ import annotations

__lazy_modules__ = [
    "sr_agents.loading",
    "sr_agents.routing",
    "sr_scripts.upscaling.engine",
    "sr_scripts.upscaling.jobs",
    "sr_scripts.upscaling.journal",
    "sr_zoo.models.registry",
]

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from sr_agents.loading import load_policy
from sr_agents.routing import Router
from sr_scripts.commands.base import BaseCommand, CommandResult, Positional
from sr_scripts.options import get_env_flags
from sr_scripts.output.console import show_progress
from sr_scripts.upscaling.engine import Engine, ModelEngine, RoutingEngine
from sr_scripts.upscaling.jobs import Job, JobRunner, plan_jobs
from sr_scripts.upscaling.journal import Journal
from sr_zoo.models.registry import load

DEFAULT_AGENT = "SRRegion-v0"
MODEL_ARGUMENTS = ("scale", "device", "precision")
POLICY_ARGUMENTS = ("task", "models", "observation", "channels_last", "planes", "view", "budget")
ROUTER_OPTIONS = ("regions", "segmenter", "cost_weight")


@dataclass(frozen=True, kw_only=True)
class Command(BaseCommand):
    """Upscale a file or a directory, and keep its bit depth, bands, transparency, color profile and geometry.

    Example: sr-region upscale photo.jpg --output large.png
    """

    input: Positional[Path]
    """An image, or a directory of images."""
    output: Path
    """A file, whose suffix selects the format; or a directory, in which each image keeps its name and format."""
    model: str | None = None
    """Use this one model everywhere: a zoo name or a checkpoint."""
    agent: str | None = None
    """A run directory, an agent file, a task name, or package.module:name. Default: the task's shipped agent."""
    regions: int | None = None
    """The number of regions. Default: one for each grid cell of the router's size."""
    segmenter: str | None = None
    """slic, felzenszwalb, grid, or package.module:name. Default: grid."""
    cost_weight: float | None = None
    """The PSNR in dB that is traded for a cost of 1. A larger weight is faster. Default: the router's."""
    map: bool = False
    """Also write an image of the agent's actions, as NAME.map.png."""
    overwrite: bool = False
    """Replace existing outputs. An input is never replaced."""
    trusted: bool = False
    """Open a Stable-Baselines3 archive, which can run code."""
    env_flags: Annotated[dict[str, Any], get_env_flags(include=MODEL_ARGUMENTS + POLICY_ARGUMENTS)]

    def run(self, command_line: str) -> CommandResult:
        jobs = plan_jobs(self.input, self.output)
        # Nothing shows whether the user's own code would give the same result again, so its outputs are never skipped.
        is_resumable = self.input.is_dir() and not self._get_code_references()
        journal = Journal(self.output) if is_resumable else None
        runner = JobRunner(jobs, self._make_engine(), journal, writes_map=self.map, overwrite=self.overwrite)
        done: list[dict[str, Any]] = []
        failures: list[dict[str, Any]] = []
        with show_progress("upscale") as on_progress:
            for index, job in enumerate(jobs, start=1):
                try:
                    done.append(runner.run(job))
                except Exception as error:  # No failure of one file may stop a directory.
                    if not self.input.is_dir():
                        raise ValueError(_describe_failure(job, error)) from error
                    failures.append({"input": job.input_path, "error": _describe_failure(job, error)})
                on_progress(index / len(jobs), {})
        for failure in failures:
            print(f"failed: {failure['error']}", file=sys.stderr)
        summary = self._summarize(done, len(jobs))
        return CommandResult({"done": done, "failures": failures}, summary, failed=bool(failures))

    def _make_engine(self) -> Engine:
        router_options = {name: value for name in ROUTER_OPTIONS if (value := getattr(self, name)) is not None}
        arguments = self.env_flags | router_options
        if self.model is not None:
            routing_names = [name for name in ("agent", "map") if getattr(self, name)]
            routing_names += [name for name in arguments if name not in MODEL_ARGUMENTS]
            if routing_names:
                flags = ", ".join(f"--{name.replace('_', '-')}" for name in routing_names)
                raise ValueError(f"--model uses one model everywhere, so it cannot be combined with {flags}")
            return ModelEngine(load(self.model, **arguments))

        agent_name = self.agent or arguments.get("task", DEFAULT_AGENT)
        policy = load_policy(agent_name, arguments.get("scale"), trusted=self.trusted)
        return RoutingEngine(Router(policy, **arguments), self.map, self._get_code_references())

    def _get_code_references(self) -> tuple[str, ...]:
        """Return the options' values that have the form `package.module:name`."""
        values = (self.agent, self.segmenter, self.model, *self.env_flags.get("models", ()))
        return tuple(value for value in values if value and ":" in value and not Path(value).exists())

    def _summarize(self, done: list[dict[str, Any]], job_count: int) -> str:
        lines = [
            f"{entry['input']}: bands {entry['class_bands']} hold class labels, whose pixels were repeated."
            for entry in done
            if "class_bands" in entry
        ]
        if not self.input.is_dir():
            return "\n".join([*lines, f"Wrote {done[0]['output']}."])
        summary = f"Upscaled {len(done)} of {job_count} images into {self.output}"
        if skipped_count := sum("skipped" in entry for entry in done):
            summary += f", {skipped_count} of them in an earlier run"
        return "\n".join([*lines, f"{summary}."])


def _describe_failure(job: Job, error: Exception) -> str:
    """Return one line that names the input and the cause."""
    cause = " ".join(str(error).splitlines())
    if isinstance(error, MemoryError):
        cause = f"out of memory ({cause})" if cause else "out of memory"
    elif not isinstance(error, ValueError | OSError | ImportError):
        cause = f"{type(error).__name__}: {cause}"
    return cause if cause.startswith(f"cannot read {job.input_path}") else f"{job.input_path}: {cause}"
