"""A Stable-Baselines3 policy as one of our agents, which is stored without pickle."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy

from sr_agents.policies.agent import Agent, AgentMetadata
from sr_agents.policies.base import ActionMasks, Actions, RegionObservations
from sr_agents.sb3.hyperparameters import ALGORITHM_CLASSES, get_policy_name, settings


class SB3Agent(Agent):
    """The policy's deterministic action. It was trained without action masks, so it ignores them."""

    network: BasePolicy

    def __init__(self, record: AgentMetadata, policy: BasePolicy | None = None) -> None:
        super().__init__(record)
        if policy is None:
            algorithm_class, policy_name, hyperparameters = resolve_algorithm(record)
            policy = algorithm_class.policy_aliases[policy_name](
                # Stable-Baselines3 transposes images to channels first.
                replace(self.observation_spec, channels_last=False).space,
                spaces.Discrete(len(self.model_names)),
                hyperparameters["learning_rate"],
                **hyperparameters["policy_kwargs"],
            )
        self.network = policy

    def select_actions(self, regions: Sequence[RegionObservations], action_masks: ActionMasks | None = None) -> Actions:
        windows = np.stack([window for region in regions for window in region.windows])
        if self.observation_spec.channels_last and windows.ndim == 4:
            windows = np.moveaxis(windows, 3, 1)
        actions = iter(self.network.predict(windows, deterministic=True)[0].tolist())
        return np.array([region.get_majority_action(list(islice(actions, len(region.windows)))) for region in regions])


def resolve_algorithm(record: AgentMetadata) -> tuple[Any, str, dict[str, Any]]:
    """Return the Stable-Baselines3 class, the name of its policy and its keyword arguments."""
    algorithm = record.settings["algorithm"].removeprefix("sb3-")
    observation = record.arguments["observation"]
    hyperparameters = settings(
        algorithm,
        record.arguments["scale"],
        record.settings["network"],
        record.settings["learning_rate"],
        observation=observation,
        task=record.arguments["task"],
    )
    hyperparameters["gamma"] = record.settings["discount"]
    return ALGORITHM_CLASSES[algorithm], get_policy_name(observation), hyperparameters
