"""`sr-region sweep`."""

from __future__ import annotations

__lazy_modules__ = ["sr_agents.evaluation", "sr_scripts.output.plots"]

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from sr_agents.config import REGION_COUNTS
from sr_agents.evaluation import sweep_policies
from sr_agents.experiment.tables import format_table, write_csv
from sr_scripts.commands.base import CommandResult, PolicyCommand
from sr_scripts.options import convert_env_flags, get_env_flags
from sr_scripts.output.console import show_progress
from sr_scripts.output.files import get_figure_names, prepare_output_directory
from sr_scripts.output.plots import plot_sweeps
from sr_zoo.storage.serialization import write_json

FILE_NAMES = ("sweep.csv", "sweep-images.csv", "sweep.json", *get_figure_names("sweep"))
PRINTED_COLUMNS = ("policy", "regions", "psnr", "cost", "return", "best_model_psnr", "blind_psnr", "oracle_psnr")


@dataclass(frozen=True, kw_only=True)
class Command(PolicyCommand):
    """Plot PSNR and cost against the number of regions, on whole images that the agents were not trained on.

    Example: sr-region sweep --agent runs/agent --images photos/ --regions 3 16 200
    """

    regions: tuple[int, ...] = REGION_COUNTS
    """The region counts."""
    env_flags: Annotated[dict[str, Any], get_env_flags(exclude=["regions"])]

    def run(self, command_line: str) -> CommandResult:
        with prepare_output_directory("sweep", FILE_NAMES, self.output, self.overwrite) as directory:
            policies = self.load_policies(self.env_flags)
            return write_sweep(directory, policies, self.regions, convert_env_flags(self.env_flags))


def write_sweep(
    directory: Path, policies: Mapping[str, Any], region_counts: Sequence[int], env_arguments: Mapping[str, Any]
) -> CommandResult:
    """Sweep `policies` over `region_counts`, and write `FILE_NAMES` into `directory`."""
    with show_progress("sweep") as progress_callback:
        curves = sweep_policies(policies, region_counts, progress_callback=progress_callback, **env_arguments)
    rows = [{"policy": name, **row} for name, curve in curves.items() for row in curve.rows]
    image_rows = [{"policy": name, **row} for name, curve in curves.items() for row in curve.image_rows]
    curve = next(iter(curves.values()))  # All curves share the environment and the best single model.
    data = asdict(curve) | {"rows": rows, "image_rows": image_rows}
    arguments = curve.manifest["arguments"]
    image_count = len(curve.manifest["images"])

    write_csv(directory / "sweep.csv", rows)
    write_csv(directory / "sweep-images.csv", image_rows)
    write_json(directory / "sweep.json", data)
    plot_sweeps(
        directory / "sweep.png", {f"{arguments['task']} at ×{arguments['scale']}, {image_count} images": curves}
    )
    table = format_table([{column: row[column] for column in PRINTED_COLUMNS if column in row} for row in rows])
    note = f"{image_count} images; {curve.left_out} training images left out. The best model is {curve.best_model}."
    return CommandResult(data | {"output": directory}, f"{table}\n\n{note} Saved in {directory}.")
