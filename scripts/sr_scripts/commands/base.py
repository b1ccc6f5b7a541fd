"""What every subcommand has in common. A command's fields are its flags, and its docstring is its help text."""

from __future__ import annotations

__lazy_modules__ = ["sr_agents.loading"]

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sr_agents.loading import load_policy
from sr_scripts.flags import Positional

__all__ = ["BaseCommand", "CommandResult", "PolicyCommand", "Positional", "WritingCommand"]


@dataclass(frozen=True)
class CommandResult:
    data: Mapping[str, Any]
    """What `--json` prints."""
    text: str
    """What is printed otherwise."""
    failed: bool = False
    """Whether the exit status is 1."""


@dataclass(frozen=True, kw_only=True)
class BaseCommand(ABC):
    json: bool = False
    """Print only JSON."""

    @abstractmethod
    def run(self, command_line: str) -> CommandResult:
        """Do the work. `command_line` is stored in the records of what the command makes."""


@dataclass(frozen=True, kw_only=True)
class WritingCommand(BaseCommand):
    output: Path | None = None
    """The directory for the results. Default: a new one under results/."""
    overwrite: bool = False
    """Replace earlier results in that directory."""


@dataclass(frozen=True, kw_only=True)
class PolicyCommand(WritingCommand):
    agent: tuple[str, ...] = ()
    """Run directories, agent files, task names or package.module:name. Default: the task's shipped agent."""
    trusted: bool = False
    """Open Stable-Baselines3 archives, which can run code."""

    def load_policies(self, env_arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the policies of `--agent` by name, or else the shipped agent for `env_arguments`."""
        names = self.agent or [env_arguments.get("task") or "SRRegion-v0"]
        return {name: load_policy(name, env_arguments.get("scale"), trusted=self.trusted) for name in names}
