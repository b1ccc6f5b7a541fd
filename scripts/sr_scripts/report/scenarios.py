"""Group a report's policies by the environment in which they play."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sr_agents.evaluation import make_held_out_env
from sr_agents.loading import load_policy
from sr_agents.policies.agent import Agent
from sr_agents.policies.arguments import resolve_arguments
from sr_env.env import SRRegionEnv
from sr_env.task import TASKS, Task

SHIPPED_SCALES = (2, 3, 4)
DEFAULT_SCALE = 4


@dataclass
class Scenario:
    """One environment, and the policies that play it."""

    task: Task
    """The environment's complete arguments."""
    overrides: dict[str, Any]
    """The arguments that replace the policies' own."""
    policies: dict[str, Any] = field(default_factory=dict)
    title: str = ""
    """Unique in a report."""
    is_sweep_only: bool = False
    """Whether it appears only in PSNR against regions."""

    @property
    def title_with_scale(self) -> str:
        """`title` omits the default scale."""
        return f"{self.title} at ×{DEFAULT_SCALE}" if self.task.scale == DEFAULT_SCALE else self.title

    def make_env(self, **arguments: Any) -> SRRegionEnv:
        """Return the environment with these further `arguments`, on images that no policy was trained on."""
        return make_held_out_env(self.policies.values(), **self.overrides | arguments)[0]

    def group_by_seed(self) -> dict[str, list[str]]:
        """Return the policies' names in groups that differ only in their training seed, by the group's label."""
        groups: dict[str, list[str]] = {}
        for name, policy in self.policies.items():
            key = name
            if isinstance(policy, Agent):
                record = policy.record
                key = json.dumps([record.settings | {"seed": 0}, record.arguments], sort_keys=True)
            groups.setdefault(key, []).append(name)
        return {", ".join(names): names for names in groups.values()}


def create_shipped_scenarios(
    tasks: Sequence[str], scales: Sequence[int], env_arguments: Mapping[str, Any]
) -> list[Scenario]:
    """Return a scenario for the shipped agent of each task and scale (default: all)."""
    scales = sorted(set(scales or SHIPPED_SCALES))
    scenarios = []
    for task in dict.fromkeys(tasks or TASKS):
        for scale in scales:
            scenario = _create_scenario("shipped agent", load_policy(task, scale), dict(env_arguments))
            scenario.is_sweep_only = scale != scales[-1]
            scenarios.append(scenario)
    return scenarios


def create_scenarios(
    names: Sequence[str], tasks: Sequence[str], scales: Sequence[int], env_arguments: Mapping[str, Any], trusted: bool
) -> list[Scenario]:
    """Load the named policies, and put those with equal environments into one scenario.

    Args:
        names: What `load_policy` takes.
        tasks: The user's `--task`: what a policy without a record plays, and what the others must have recorded.
        scales: The user's `--scale`, in the same way.
        env_arguments: Arguments that replace the policies' own.
        trusted: Whether archives that can run code may be opened.

    Raises:
        ValueError: If `tasks` or `scales` exclude an agent, or are ambiguous for a policy without a record.
    """
    scenarios: list[Scenario] = []
    for name in dict.fromkeys(names):
        policy = load_policy(name, scales[0] if len(scales) == 1 else None, trusted=trusted)
        overrides = dict(env_arguments)
        for parameter, values in {"task": tasks, "scale": scales}.items():
            if isinstance(policy, Agent):
                recorded = getattr(policy, parameter)
                if values and recorded not in values:
                    raise ValueError(f"{name} was trained with {parameter}={recorded}, which --{parameter} excludes")
            elif len(values) > 1:
                raise ValueError(f"{name} records no {parameter}, so --{parameter} must have one value, got {values}")
            elif values:
                overrides[parameter] = values[0]
        scenario = _create_scenario(name, policy, overrides)
        existing = next((other for other in scenarios if other.task.describe() == scenario.task.describe()), None)
        if existing:
            existing.policies |= scenario.policies
            existing.overrides |= overrides
            continue
        if any(other.title == scenario.title for other in scenarios):
            scenario.title += f", {name}"
        scenarios.append(scenario)
    return scenarios


def _create_scenario(name: str, policy: Any, overrides: dict[str, Any]) -> Scenario:
    task = Task.from_arguments(**resolve_arguments([policy], overrides))
    title = task.task if task.scale == DEFAULT_SCALE else f"{task.task} at ×{task.scale}"
    return Scenario(task, overrides, {name: policy}, title)
