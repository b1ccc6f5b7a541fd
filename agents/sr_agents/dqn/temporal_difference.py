"""Standard Q-learning: ε-greedy actions, and the one-step Bellman target of the action that was taken."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from sr_agents.baselines.untuned import Random
from sr_agents.dqn.agent import QAgent
from sr_agents.dqn.losses import compute_td_loss, compute_td_targets
from sr_agents.dqn.replay_buffer import ReplayBatch
from sr_agents.networks.q_networks import QNetwork
from sr_agents.policies.base import ActionMasks, Actions, BatchPolicy, RegionObservations
from sr_agents.rollout import run_in_lockstep
from sr_env.episode import Episode


class EpsilonGreedy(BatchPolicy):
    """Selects a uniformly random unmasked action with probability `epsilon`, and otherwise the agent's."""

    def __init__(self, agent: QAgent, epsilon: float, rng: np.random.Generator) -> None:
        self.agent = agent
        self.epsilon = epsilon
        self.rng = rng

    def select_actions(self, regions: Sequence[RegionObservations], action_masks: ActionMasks | None = None) -> Actions:
        actions = Random(self.agent.graph.action_count, self.rng).select_actions(regions, action_masks)
        greedy_indices = np.flatnonzero(self.rng.random(len(regions)) >= self.epsilon).tolist()
        if greedy_indices:
            greedy_masks = None if action_masks is None else action_masks[greedy_indices]
            greedy_regions = [regions[index] for index in greedy_indices]
            actions[greedy_indices] = self.agent.select_actions(greedy_regions, greedy_masks)
        return actions


class TemporalDifference:
    """The training objective that uses nothing but the transitions."""

    def __init__(self, agent: QAgent, target_network: QNetwork, discount: float) -> None:
        self.agent = agent
        self.target_network = target_network
        self.discount = discount

    def explore(self, episodes: list[Episode], epsilon: float, rng: np.random.Generator) -> None:
        """Finish new `episodes` with the behavior policy."""
        run_in_lockstep(EpsilonGreedy(self.agent, epsilon, rng), episodes)

    def compute_loss(self, batch: ReplayBatch, rng: np.random.Generator) -> Tensor:
        episodes = batch.episodes
        q = self._compute_q(self.agent.network, episodes)
        targets = self._to_tensor(batch.rewards)
        if self.agent.is_factored and not episodes[0].reward.per_region:
            # The factored Q is in units of a mean region's reward.
            targets = targets * self._to_tensor([len(episode.regions) for episode in episodes])
        if self.discount:
            next_episodes = [episode.copy() for episode in episodes]
            for episode, action in zip(next_episodes, batch.actions.tolist(), strict=True):
                episode.apply_action(action)
            with torch.no_grad():
                next_q = self._compute_q(self.target_network, next_episodes)
            next_masks = self._to_tensor([episode.get_action_mask() for episode in next_episodes]).bool()
            discounts = self._to_tensor([self.discount * self._is_bootstrapped(episode) for episode in next_episodes])
            targets = compute_td_targets(targets, next_q, next_masks, discounts)
        return compute_td_loss(q, torch.as_tensor(batch.actions, device=q.device), targets)

    def _is_bootstrapped(self, next_episode: Episode) -> bool:
        """Whether the target includes the next state's value.

        In a task of tools whose regions are independent, no action changes the value of a later region, so that
        would only add variance.
        """
        if next_episode.done:
            return False
        is_same_region = next_episode.node != self.agent.graph.root
        has_independent_regions = next_episode.reward.region_table is next_episode.reward
        return is_same_region or self.agent.models_later_regions or not has_independent_regions

    def _compute_q(self, network: QNetwork, episodes: Sequence[Episode]) -> Tensor:
        """Return Q of shape (N, actions)."""
        features = network.extract_features(network.stack_observations([episode.observe() for episode in episodes]))
        region_counts = self._to_tensor([len(episode.regions) for episode in episodes])
        area_shares = self._to_tensor([0 if e.done else e.scene.areas[e.region_index] for e in episodes])
        chain_q = self.agent.compute_chain_q(network.compute_values(features), region_counts, area_shares)
        return self.agent.reduce_to_actions(chain_q, features.tools)

    def _to_tensor(self, values: ArrayLike) -> Tensor:
        return convert_to_tensor(values, self.agent.network)


def convert_to_tensor(values: ArrayLike, network: QNetwork) -> Tensor:
    """Return `values` as float32 on the network's device."""
    return torch.from_numpy(np.asarray(values, np.float32)).to(next(network.parameters()).device)
