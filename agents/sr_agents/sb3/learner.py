"""Stable-Baselines3's algorithms behind the `Learner` protocol."""

from __future__ import annotations

from collections.abc import Callable
from statistics import fmean
from typing import Any

import torch
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from sr_agents.config import AgentConfig
from sr_agents.policies.agent import AgentMetadata
from sr_agents.sb3.agent import SB3Agent, resolve_algorithm
from sr_agents.sb3.hyperparameters import ENV_COUNTS
from sr_agents.sb3.vec_env import VecAdapter
from sr_env.dataset.pool import EpisodePool
from sr_env.vector.env import SRRegionVectorEnv

CALLBACK_INTERVAL_STEPS = 1024


class SB3Learner:
    def __init__(self, pool: EpisodePool, config: AgentConfig, record: AgentMetadata, device: torch.device) -> None:
        algorithm_class, policy_name, hyperparameters = resolve_algorithm(record)
        envs = VecAdapter(SRRegionVectorEnv(ENV_COUNTS[pool.task.observation], AutoresetMode.SAME_STEP, pool=pool))
        self.config = config
        self.model = algorithm_class(policy_name, envs, seed=config.seed, device=device, **hyperparameters)
        self.model.set_logger(Logger(None, []))
        self.agent = SB3Agent(record, self.model.policy)

    @property
    def steps(self) -> int:
        return int(self.model.num_timesteps)

    def learn(self, callback: Callable[[dict[str, float]], None]) -> None:
        if self.steps < self.config.steps:
            # Without the reset, the schedules run over `config.steps` also when the run is resumed.
            self.model.learn(self.config.steps - self.steps, _MetricsCallback(callback), reset_num_timesteps=False)

    def state_dict(self) -> dict[str, Any]:
        """Return the checkpoint, whose keys are part of the stored format. It omits DQN's replay buffer."""
        policy = self.model.policy
        return {"policy": policy.state_dict(), "optimiser": policy.optimizer.state_dict(), "steps": self.steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.policy.load_state_dict(state["policy"])
        self.model.policy.optimizer.load_state_dict(state["optimiser"])
        self.model.num_timesteps = state["steps"]
        # With the original seed, the resumed run would repeat the first episodes.
        self.model.set_random_seed((self.config.seed + self.steps) % 2**32)


class _MetricsCallback(BaseCallback):
    """Passes the mean episode return to `callback` after an update, at intervals and at the end."""

    def __init__(self, callback: Callable[[dict[str, float]], None]) -> None:
        super().__init__()
        self._callback = callback
        self._last_step = 0

    def _on_training_start(self) -> None:
        self._last_step = self.model.num_timesteps

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps - self._last_step >= CALLBACK_INTERVAL_STEPS:
            self._report_metrics()

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        self._report_metrics()

    def _report_metrics(self) -> None:
        self._last_step = self.model.num_timesteps
        returns = [episode["r"] for episode in self.model.ep_info_buffer or ()]
        self._callback({"return": fmean(returns)} if returns else {})
