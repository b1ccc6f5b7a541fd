"""The registry of training algorithms."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import torch

from sr_agents.config import AgentConfig
from sr_agents.policies.agent import Agent, AgentMetadata
from sr_env.dataset.pool import EpisodePool
from sr_zoo.validation import check_choice


class Learner(Protocol):
    """What `train` needs of an algorithm."""

    def __init__(self, pool: EpisodePool, config: AgentConfig, record: AgentMetadata, device: torch.device) -> None: ...

    @property
    def agent(self) -> Agent:
        """The current policy."""

    @property
    def steps(self) -> int:
        """The number of environment steps so far."""

    def learn(self, callback: Callable[[dict[str, float]], None]) -> None:
        """Train until `config.steps`. Pass metrics to `callback` where a checkpoint can be taken, and at the end."""

    def state_dict(self) -> dict[str, Any]:
        """Return JSON-ready data and tensors from which training can resume."""

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class Algorithm(NamedTuple):
    """The `package.module:name` of an algorithm's classes, which are imported on first use."""

    learner: str
    agent: str

    def import_learner(self) -> type[Learner]:
        learner_class: type[Learner] = pkgutil.resolve_name(self.learner)
        return learner_class

    def import_agent(self) -> type[Agent]:
        agent_class: type[Agent] = pkgutil.resolve_name(self.agent)
        return agent_class


ALGORITHMS = {
    "dqn": Algorithm("sr_agents.dqn:DQN", "sr_agents.dqn:QAgent"),
    "sb3-dqn": Algorithm("sr_agents.sb3.learner:SB3Learner", "sr_agents.sb3.agent:SB3Agent"),
    "sb3-ppo": Algorithm("sr_agents.sb3.learner:SB3Learner", "sr_agents.sb3.agent:SB3Agent"),
}


def get_algorithm(name: str) -> Algorithm:
    """Return the registry's entry, or raise ValueError."""
    check_choice("algorithm", name, ALGORITHMS)
    return ALGORITHMS[name]
