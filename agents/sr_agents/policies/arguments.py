"""The one resolution of an agent's environment arguments, for Python and for every command."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gymnasium import spaces

from sr_agents.policies.agent import Agent
from sr_agents.policies.base import BasePolicy, Policy
from sr_env.task import Task
from sr_zoo.models.upscaler import Upscaler

INHERITED_ARGUMENTS = (
    "task",
    "scale",
    "models",
    "regions",
    "segmenter",
    "reward",
    "reward_kwargs",
    "cost_weight",
    "crop",
    "view",
    "planes",
    "observation",
    "channels_last",
    "budget",
    "degradation",
    "degradation_kwargs",
)
DEPENDENT_ARGUMENTS = {
    "task": ("cost_weight", "budget", "degradation", "degradation_kwargs"),
    "reward": ("cost_weight", "reward_kwargs"),
    "degradation": ("degradation_kwargs",),
}
"""For an argument, the recorded arguments that no longer apply once it is changed."""
NULLABLE_ARGUMENTS = ("crop", "split")
"""The arguments for which None is a value, and not a request for the default."""


def resolve_arguments(
    policies: Iterable[Policy], overrides: Mapping[str, Any], ignored: Iterable[str] = ()
) -> dict[str, Any]:
    """Complete `overrides` with the arguments that the first trained agent among `policies` was trained with.

    Args:
        policies: the policies that will run in the environment.
        overrides: the arguments that the user passed.
        ignored: the names of recorded arguments that the caller has no use for.

    Returns:
        Keyword arguments for `Task.from_arguments`.

    Raises:
        ValueError: the agent was trained with user code that `overrides` lacks. A file never names code to run.
    """
    given = {name: value for name, value in overrides.items() if value is not None or name in NULLABLE_ARGUMENTS}
    agent = next((policy for policy in policies if isinstance(policy, Agent)), None)
    if agent is None:
        return given

    recorded = agent.record.arguments
    excluded = {*given, *ignored}
    for name, dependents in DEPENDENT_ARGUMENTS.items():
        if name in given and given[name] != recorded[name] and not _names_user_code(recorded[name]):
            excluded.update(dependents)
    if agent.accepts_any_view and given.get("crop"):
        excluded.add("view")
    inherited = {name: recorded[name] for name in INHERITED_ARGUMENTS if name not in excluded}

    user_code = [name for name in ("segmenter", "reward", "degradation") if _names_user_code(inherited.get(name))]
    if any(model.startswith("<") for model in inherited.get("models", ())):
        user_code.append("models")
    if user_code:
        name = user_code[0]
        raise ValueError(f"the agent was trained with the user-defined {name}={recorded[name]!r}: pass {name} again")
    return inherited | given


def validate_policy(
    policy: Policy, task: Task, models: Sequence[Upscaler], action_space: spaces.Space[Any] | None = None
) -> None:
    """Raise ValueError if `policy` was made for other actions or observations.

    Args:
        action_space: the environment's after its wrappers. Default: one action for each of `models`.
    """
    if isinstance(policy, BasePolicy):
        policy.validate_task(task, models)
    expected_space = getattr(policy, "action_space", None)
    actual_space = spaces.Discrete(len(models)) if action_space is None else action_space
    if isinstance(expected_space, spaces.Space) and expected_space != actual_space:
        raise ValueError(
            f"the policy's action space is {expected_space}, but {task.task} has {actual_space}: "
            "pass the task and the models that the policy was trained with"
        )


def _names_user_code(recorded_value: str | None) -> bool:
    """A record holds a user's object as `<name>`, and an import path as `package.module:name`."""
    return recorded_value is not None and (":" in recorded_value or "<" in recorded_value)
