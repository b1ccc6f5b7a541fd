"""`sr-region evaluate`."""

from __future__ import annotations

__lazy_modules__ = ["sr_agents.evaluation"]

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from sr_agents.evaluation import compare, make_held_out_env
from sr_agents.experiment.tables import format_table, write_csv, write_text
from sr_scripts.commands.base import CommandResult, PolicyCommand
from sr_scripts.options import convert_env_flags, get_env_flags
from sr_scripts.output.console import show_progress
from sr_scripts.output.files import prepare_output_directory
from sr_zoo.storage.serialization import write_json

FILE_NAMES = ("evaluation.md", "evaluation.csv", "episodes.csv", "evaluation.json")


@dataclass(frozen=True, kw_only=True)
class Command(PolicyCommand):
    """Compare agents with the baselines and the oracle, on images that they were not trained on.

    Example: sr-region evaluate --agent runs/agent --images photos/
    """

    train_images: tuple[str, ...] | None = None
    """Images on which to tune the pacing rule, under a budget. Default: bundled photographs."""
    env_flags: Annotated[dict[str, Any], get_env_flags()]

    def run(self, command_line: str) -> CommandResult:
        with prepare_output_directory("evaluate", FILE_NAMES, self.output, self.overwrite) as directory:
            policies = self.load_policies(self.env_flags)
            return write_evaluation(directory, policies, convert_env_flags(self.env_flags), self.train_images)


def write_evaluation(
    directory: Path,
    policies: Mapping[str, Any],
    env_arguments: Mapping[str, Any],
    tuning_images: tuple[str, ...] | None = None,
) -> CommandResult:
    """Compare `policies` with the baselines, and write `FILE_NAMES` into `directory`."""
    env, left_out_count = make_held_out_env(policies.values(), **env_arguments)
    with show_progress("evaluate") as progress_callback:
        results = compare(policies, env, tuning_images=tuning_images, progress_callback=progress_callback)
    rows = [{"policy": name, **result.summary()} for name, result in results.items()]
    episode_rows = [{"policy": name, **row} for name, result in results.items() for row in result.rows]
    data = {"policies": rows, "episodes": env.episode_count, "left_out": left_out_count, "manifest": env.manifest()}
    note = f"{env.episode_count} episodes on {len(env.pool.images)} images; {left_out_count} training images left out."
    text = f"{format_table(rows, {'ssim': '.4f'})}\n\n{note}"
    write_text(directory / "evaluation.md", text)
    write_csv(directory / "evaluation.csv", rows)
    write_csv(directory / "episodes.csv", episode_rows)
    write_json(directory / "evaluation.json", data)
    return CommandResult(data | {"output": directory}, f"{text} Saved in {directory}.")
