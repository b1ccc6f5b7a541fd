"""Our DQN's training loop: ε-greedy episodes, a replay buffer and a target network."""

from __future__ import annotations

import copy
from collections.abc import Callable
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np
import torch

from sr_agents.config import AgentConfig
from sr_agents.dqn.agent import QAgent
from sr_agents.dqn.hindsight import Hindsight, supports_hindsight
from sr_agents.dqn.replay_buffer import ReplayBuffer
from sr_agents.dqn.temporal_difference import TemporalDifference
from sr_agents.policies.agent import AgentMetadata
from sr_agents.rollout import get_group_size
from sr_env.dataset.pool import EpisodePool
from sr_env.episode import Episode
from sr_zoo.soap import SOAP
from sr_zoo.training.schedule import set_learning_rate

EPISODES_PER_ROUND = 32
MIN_EPSILON = 0.05
EXPLORATION_FRACTION = 0.5
"""The share of the run over which ε would fall linearly from 1 to 0."""
LEARNING_RATES = {"pooled": 7e-3, "paper": 5e-4}
WARMUP_ROUNDS = 4
WEIGHT_DECAY = 0.1
MAX_GRADIENT_NORM = 1.0


class DQN:
    """Trains `agent`. A round depends only on the seed and on its index, so a resumed run continues exactly."""

    def __init__(self, pool: EpisodePool, config: AgentConfig, record: AgentMetadata, device: torch.device) -> None:
        self.config = config
        self.discount = config.discount or 0.0
        self.agent = QAgent(record)
        self.network = self.agent.network.to(device)
        self.target_network = copy.deepcopy(self.network).requires_grad_(False)
        self._parameters = list(self.network.parameters())
        self.optimizer = SOAP(self._parameters, lr=0, weight_decay=WEIGHT_DECAY)

        region_counts = (pool.task.regions, *config.more_regions)
        segmenters = (None, *config.more_segmenters)
        self.pools = [pool.with_regions(count, segmenter) for count, segmenter in product(region_counts, segmenters)]
        self.replay_buffer = ReplayBuffer(self.pools, min(config.replay, config.steps))
        self.round_index = 0
        self._episode_order = np.random.default_rng(config.seed).permutation(pool.episode_count)
        self._round_episode_count = min(EPISODES_PER_ROUND, get_group_size(pool), pool.episode_count)

        self.objective = TemporalDifference(self.agent, self.target_network, self.discount)
        if config.hindsight and supports_hindsight(self.agent, pool, self.discount):
            self.objective = Hindsight(self.agent, self.target_network, config, pool)

    @property
    def steps(self) -> int:
        """The number of environment steps so far."""
        return self.replay_buffer.total_count

    def learn(self, callback: Callable[[dict[str, float]], None]) -> None:
        while self.steps < self.config.steps:
            callback(self.advance())

    def advance(self) -> dict[str, float]:
        """Run one round of episodes and its updates, and return its metrics.

        Raises:
            FloatingPointError: the loss is not finite.
        """
        config = self.config
        rng = np.random.default_rng([config.seed, self.round_index])
        first_step = self.steps
        progress = first_step / config.steps

        epsilon = max(MIN_EPSILON, 1 - progress / EXPLORATION_FRACTION)
        pool_indices, episodes = self._start_episodes(rng)
        self.objective.explore(episodes, epsilon, rng)
        for pool_index, episode in zip(pool_indices, episodes, strict=True):
            self.replay_buffer.add_episode(pool_index, episode)

        peak_rate = config.learning_rate or LEARNING_RATES[config.network]
        warmup = min(1, (self.round_index + 1) / WARMUP_ROUNDS)
        set_learning_rate(self.optimizer, peak_rate * warmup * (1 - progress))
        update_count = max(1, round((self.steps - first_step) / config.steps_per_update))
        losses = [self._update_network(rng) for _ in range(update_count)]
        self.round_index += 1
        return {"loss": fmean(losses), "return": fmean(sum(e.rewards) for e in episodes), "epsilon": epsilon}

    def _start_episodes(self, rng: np.random.Generator) -> tuple[list[int], list[Episode]]:
        """Return the pool index and the new episode for each of the round's episode numbers."""
        count = self._round_episode_count
        numbers = self._episode_order.take(self.round_index * count + np.arange(count), mode="wrap")
        assignments = rng.integers(len(self.pools), size=count)
        if len(self.pools) > 1:
            self.pools[0].get_scenes(numbers.tolist())  # Runs the models on full batches; the pools share the outputs.
        episodes = []
        for pool_index, pool in enumerate(self.pools):
            episodes += pool.get_episodes(numbers[assignments == pool_index].tolist())
        return np.sort(assignments).tolist(), episodes

    def _update_network(self, rng: np.random.Generator) -> float:
        loss = self.objective.compute_loss(self.replay_buffer.sample_batch(self.config.batch, rng), rng)
        if not loss.isfinite():
            raise FloatingPointError(f"the loss is {loss.item()} after {self.steps} steps: lower learning_rate")
        self.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM, foreach=True)
        self.optimizer.step()
        if self.discount:
            for target, online in zip(self.target_network.parameters(), self._parameters, strict=True):
                target.lerp_(online.detach(), self.config.target_update_rate)
        return loss.item()

    def state_dict(self) -> dict[str, Any]:
        """Return the checkpoint, whose keys are part of the stored format."""
        return {
            "network": self.network.state_dict(),
            "target": self.target_network.state_dict(),
            "optimiser": self.optimizer.state_dict(),
            "replay": torch.from_numpy(self.replay_buffer.transitions.view(np.uint8)),
            "steps": self.steps,
            "rounds": self.round_index,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.target_network.load_state_dict(state["target"])
        self.optimizer.load_state_dict(state["optimiser"])
        self.replay_buffer.transitions.view(np.uint8)[:] = state["replay"].numpy()
        self.replay_buffer.total_count = state["steps"]
        self.round_index = state["rounds"]
