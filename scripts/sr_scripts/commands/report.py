"""`sr-region report`."""

from __future__ import annotations

__lazy_modules__ = ["sr_scripts.report.scenarios", "sr_scripts.report.sections"]

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from sr_agents.experiment.tables import write_text
from sr_env.task import TaskName
from sr_scripts.commands.base import CommandResult, PolicyCommand
from sr_scripts.options import convert_env_flags, get_env_flags
from sr_scripts.output.console import show_progress
from sr_scripts.output.files import prepare_output_directory
from sr_scripts.report.config import ReportConfig
from sr_scripts.report.scenarios import create_scenarios, create_shipped_scenarios
from sr_scripts.report.sections import SECTIONS, get_file_names
from sr_zoo.storage.serialization import write_json


@dataclass(frozen=True, kw_only=True)
class Command(PolicyCommand, ReportConfig):
    """Make the tables, plots and figures for the agents that you give, or else for the shipped ones.

    Each agent plays its own task at its own scale. Agents that differ only in their seed share a row of scores.

    Example: sr-region report --images B100 --train-images photos/ --output results/b100
    """

    task: tuple[TaskName, ...] = ()
    """The tasks of the shipped agents (default: all), or the task of a policy that records none."""
    scale: tuple[Literal[2, 3, 4], ...] = ()
    """The same for scales. Shipped agents are swept at each, and otherwise reported at the largest."""
    env_flags: Annotated[dict[str, Any], get_env_flags(exclude=["task", "scale", "regions", "episodes"])]

    def run(self, command_line: str) -> CommandResult:
        env_arguments = convert_env_flags(self.env_flags)
        if self.agent:
            scenarios = create_scenarios(self.agent, self.task, self.scale, env_arguments, self.trusted)
        else:
            scenarios = create_shipped_scenarios(self.task, self.scale, env_arguments)
        file_names = ["report.md", "report.json", *get_file_names(self.only, scenarios)]
        data: dict[str, Any] = {}
        texts = []
        with prepare_output_directory("report", file_names, self.output, self.overwrite) as directory:
            with show_progress("report") as progress_callback:
                for index, name in enumerate(self.only):
                    section = SECTIONS[name](scenarios, self, directory)
                    data[name] = section.data
                    texts.append(section.text)
                    progress_callback((index + 1) / len(self.only), {})
            text = "\n\n".join(texts)
            indented_command = "    " + " ".join(command_line.splitlines())
            write_text(directory / "report.md", f"# Report\n\n{indented_command}\n\n{text}")
            write_json(directory / "report.json", data)
        return CommandResult(data | {"output": directory}, f"{text}\n\nSaved in {directory}.")
