"""`sr-region train-agent`."""

from __future__ import annotations

__lazy_modules__ = ["sr_agents.training"]

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from sr_agents.config import AgentConfig
from sr_agents.training import train
from sr_scripts.commands.base import BaseCommand, CommandResult
from sr_scripts.flags import FlagGroup, get_dataclass_flags
from sr_scripts.options import convert_env_flags, get_env_flags
from sr_scripts.output.console import show_progress

AGENT_FLAGS = FlagGroup("agent", get_dataclass_flags(AgentConfig))


@dataclass(frozen=True, kw_only=True)
class Command(BaseCommand):
    """Train an agent, by default on the training split of the images.

    Example: sr-region train-agent --images photos/ --output runs/agent
    """

    output: Path
    """The run's directory. Repeating the command resumes the run."""
    validation: tuple[str, ...] | None = None
    """Images on which to track the score during the run."""
    agent_flags: Annotated[dict[str, Any], AGENT_FLAGS]
    env_flags: Annotated[dict[str, Any], get_env_flags()]

    def run(self, command_line: str) -> CommandResult:
        with show_progress("train") as progress_callback:
            agent = train(
                output=self.output,
                validation=self.validation,
                progress_callback=progress_callback,
                command=command_line,
                **self.agent_flags,
                **convert_env_flags(self.env_flags),
            )
        path = self.output / "agent.safetensors"
        final = agent.record.curve[-1]
        score = f", validation score {final['score']:.3f}" if "score" in final else ""
        text = f"Wrote {path}: {final['steps']} steps in {final['seconds']:.0f} s{score}."
        return CommandResult({"agent": path, **final}, text)
