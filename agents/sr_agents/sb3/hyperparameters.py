"""Stable-Baselines3 hyperparameters that suit these tasks."""

from __future__ import annotations

from typing import Any

import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.utils import LinearSchedule

from sr_agents.config import NetworkName
from sr_agents.sb3.extractors import MaskPooledExtractor, PaperExtractor
from sr_zoo.soap import SOAP
from sr_zoo.validation import check_choice

ALGORITHM_CLASSES: dict[str, Any] = {"dqn": DQN, "ppo": PPO}
ENV_COUNTS = {"image": 16, "lr": 16, "features": 64}
"""For each observation kind, the number of environments that the hyperparameters were chosen for."""
DISCOUNTS = {"SRRegion-v0": 0.0, "SRRegionMixed-v0": 0.0, "SRRegionBudget-v0": 1.0, "SRRegionChain-v0": 0.99}
LEARNING_RATES = {"dqn": 1.5e-3, "ppo": 3e-3}
PAPER_NETWORK_LEARNING_RATE = 5e-4

_DQN_EXPLORATION = {"learning_starts": 512, "exploration_fraction": 0.5, "exploration_final_eps": 0.3}
IMAGE_HYPERPARAMETERS: dict[str, dict[str, Any]] = {
    "ppo": {"n_steps": 64, "batch_size": 64, "n_epochs": 2, "ent_coef": 0.02, "vf_coef": 0.1},
    # The default buffer of a million observations would need 74 GB.
    "dqn": {"buffer_size": 20_000, "batch_size": 64, "train_freq": 2, "target_update_interval": 1000}
    | _DQN_EXPLORATION,
}
FEATURE_HYPERPARAMETERS: dict[str, dict[str, Any]] = {
    "ppo": {"n_steps": 32, "batch_size": 256, "n_epochs": 3},
    "dqn": {"buffer_size": 200_000, "batch_size": 256, "train_freq": 1, "target_update_interval": 1000}
    | _DQN_EXPLORATION,
}
CHAIN_GAE_LAMBDA = 0.5
"""A tool's effect is rewarded within three steps; the rewards of later regions only add variance."""


def settings(
    algorithm: str,
    scale: int = 4,
    network: NetworkName = "pooled",
    learning_rate: float | None = None,
    *,
    observation: str = "image",
    task: str = "SRRegion-v0",
) -> dict[str, Any]:
    """Return keyword arguments for Stable-Baselines3's `PPO` or `DQN`.

    Args:
        algorithm: "ppo" or "dqn".
        scale: the environment's scale.
        network: the feature extractor for image observations.
        learning_rate: the initial rate, which decays to 0 over `learn`. Default: the algorithm's.
        observation: the environment's. Use `CnnPolicy` and 16 environments for "image" and "lr", and `MlpPolicy`
            and 64 environments for "features".
        task: the task's name, which determines the discount.

    Raises:
        ValueError: an argument has an unknown value.
    """
    for name, value, choices in (
        ("algorithm", algorithm, ALGORITHM_CLASSES),
        ("observation", observation, ENV_COUNTS),
        ("task", task, DISCOUNTS),
        ("network", network, ("pooled",) if observation == "features" else ("pooled", "paper")),
    ):
        check_choice(name, value, choices)

    is_pooled = network == "pooled"
    arguments: dict[str, Any]
    if observation == "features":
        arguments = FEATURE_HYPERPARAMETERS[algorithm] | {"policy_kwargs": {}}
    else:
        policy_kwargs = {
            "features_extractor_class": MaskPooledExtractor if is_pooled else PaperExtractor,
            "features_extractor_kwargs": {"scale": scale if observation == "image" else 1},
            "net_arch": [96, 96] if is_pooled else [256],
            "activation_fn": torch.nn.SiLU,
            "optimizer_class": SOAP,
        }
        arguments = IMAGE_HYPERPARAMETERS[algorithm] | {"policy_kwargs": policy_kwargs}
    if (algorithm, task) == ("ppo", "SRRegionChain-v0"):
        arguments["gae_lambda"] = CHAIN_GAE_LAMBDA
    initial_rate = learning_rate or (LEARNING_RATES[algorithm] if is_pooled else PAPER_NETWORK_LEARNING_RATE)
    return arguments | {"gamma": DISCOUNTS[task], "learning_rate": LinearSchedule(initial_rate, 0, 1)}


def get_policy_name(observation: str) -> str:
    return "MlpPolicy" if observation == "features" else "CnnPolicy"
