"""Q-learning with hindsight.

A scene holds the result of every chain, so one replayed observation yields a target for every chain, in the current
region and in the next few. That is privileged information, which model-free agents do not get.

A chain's target is its reward until the region is finished, plus the discounted value of the next region. The two
terms are learned separately: the gain head by regression, and the planner, if there is one, by temporal differences.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from sr_agents.config import AgentConfig
from sr_agents.dqn.agent import QAgent
from sr_agents.dqn.losses import center_gains, compute_gain_loss, compute_planner_loss, compute_td_targets
from sr_agents.dqn.replay_buffer import ReplayBatch
from sr_agents.dqn.temporal_difference import TemporalDifference
from sr_agents.networks.q_networks import PaperNetwork, PooledNetwork, QNetwork, RegionFeatures
from sr_agents.rollout import apply_chain
from sr_env.core.budget import is_affordable
from sr_env.core.graph import NO_EDGE, ActionGraph
from sr_env.dataset.pool import EpisodePool
from sr_env.episode import Episode

CURRENT_REGION_WEIGHT = 3.0
"""The loss weight of the current region against a later one, whose surroundings will have changed at its turn."""
RANKING_TEMPERATURE = 0.3
"""In dB; see `compute_gain_loss`."""
TOOL_RANKING_TEMPERATURE = 1.5
"""A wrong tool can lose several dB, so with tools the chain that is most often the best is not the best on average."""
COST_WEIGHT_FACTORS = (1, 1, 1 / 4, 1 / 16)
"""Half of a batch ranks the chains at lower cost weights, so that the agent can serve those too."""
BUDGET_SAMPLE_COUNT = 8
"""The number of hypothetical remaining budgets with which the planner is trained on each observation."""
BUDGET_GAMMA_SHAPE = 2.0
"""Those budgets, per remaining pixel, follow a gamma distribution of this shape whose mean is the task's budget."""


class Lookahead(NamedTuple):
    """The true gains in the current region and in the following ones."""

    gains: NDArray[np.float64]
    """Shape (N, K, chains): the gain per unit of area if that chain completes the region."""
    valid: NDArray[np.bool_]
    """Shape (N, K, chains): false where the chain would repeat a tool."""
    area_shares: NDArray[np.float64]
    """Shape (N, K), with 0 beyond the last region."""


class BudgetSamples(NamedTuple):
    """Hypothetical budgets before the current region, and each chain's consequences."""

    levels: NDArray[np.int64]
    """Shape (N, S): the value of the budget plane."""
    masks: NDArray[np.bool_]
    """Shape (N, S, chains): the chains that the current region can afford."""
    next_levels: NDArray[np.int64]
    """Shape (N, S, chains): the value of the budget plane in the next region."""
    next_masks: NDArray[np.bool_]
    """Shape (N, S, chains, chains): the chains that the next region can then afford."""


def supports_hindsight(agent: QAgent, pool: EpisodePool, discount: float) -> bool:
    """Return whether the reward, the observation and the discount allow targets for every chain."""
    reward = pool.reward
    if reward.region_table is None or isinstance(agent.network, PaperNetwork):
        return False
    # A reward that also depends on earlier actions is known only for the next step.
    if reward.region_table is not reward and (discount or agent.graph.has_tools):
        return False
    # A chain's reward is the undiscounted sum over its steps.
    if agent.graph.has_tools and discount != 1:
        return False
    if isinstance(agent.network, PooledNetwork):
        return pool.task.crop == pool.task.view
    return not agent.models_later_regions


def build_continuation_table(graph: ActionGraph) -> NDArray[np.int64]:
    """Return, as (nodes, chains), the leaf that each chain's actions reach from each inner node, or `NO_EDGE`."""
    leaves = {chain: leaf for leaf, chain in enumerate(graph.chains)}
    return np.array([[leaves.get(path + chain, NO_EDGE) for chain in graph.chains] for path in graph.paths])


class Hindsight(TemporalDifference):
    """The training objective that reads the scenes' reward tables."""

    def __init__(self, agent: QAgent, target_network: QNetwork, config: AgentConfig, pool: EpisodePool) -> None:
        super().__init__(agent, target_network, config.discount or 0.0)
        assert pool.reward.region_table is not None
        self._table_reward = pool.reward.region_table
        self._cost_model = pool.config.cost_model
        self._continuations = build_continuation_table(agent.graph)
        # A feature vector describes only the current region, and the planner needs the next one.
        self._lookahead_count = max(config.hindsight_regions, 2) if isinstance(agent.network, PooledNetwork) else 1

    @torch.inference_mode()
    def explore(self, episodes: list[Episode], epsilon: float, rng: np.random.Generator) -> None:
        """Finish new `episodes` with ε-greedy chains, all computed from each episode's first observation.

        The targets do not depend on the actions, so this only has to produce realistic images to replay.
        """
        network = self.agent.network
        if not isinstance(network, PooledNetwork):
            super().explore(episodes, epsilon, rng)
            return
        region_count = max(len(episode.regions) for episode in episodes)
        features = self._extract_features(episodes, region_count)
        for region in range(region_count):
            region_features = features.select(slice(None), region)
            if network.spec.budget_channel is not None:
                budget = self._to_tensor([[episode.budget_level] for episode in episodes])
                region_features = region_features._replace(budget=budget)
            net_gains = self.agent.compute_net_gains(network.compute_values(region_features).gains)
            random_chains = rng.integers(self.agent.graph.chain_count, size=len(episodes))
            chains = np.where(rng.random(len(episodes)) < epsilon, random_chains, net_gains.argmax(1).cpu().numpy())
            for episode, chain in zip(episodes, chains.tolist(), strict=True):
                if not episode.done:
                    apply_chain(episode, chain)

    def compute_loss(self, batch: ReplayBatch, rng: np.random.Generator) -> Tensor:
        network = self.agent.network
        episodes = batch.episodes
        features = self._extract_features(episodes, self._lookahead_count)
        if isinstance(network, PooledNetwork):
            predicted_gains = network.predict_gains(features.region, features.tools)  # (N, K, chains)
        else:
            predicted_gains = network.compute_values(features).gains

        lookahead = self._read_lookahead(episodes)
        valid = self._to_tensor(lookahead.valid).bool()
        true_gains = center_gains(self._to_tensor(lookahead.gains), valid)
        cost_weights = self.agent.cost_weight * np.resize(COST_WEIGHT_FACTORS, len(episodes))
        charges = self._to_tensor(np.outer(cost_weights, self.agent.chain_costs))[:, None]  # (N, 1, chains)
        weights = self._to_tensor(lookahead.area_shares)
        weights[:, 0] *= CURRENT_REGION_WEIGHT
        temperature = TOOL_RANKING_TEMPERATURE if self.agent.graph.has_tools else RANKING_TEMPERATURE
        loss = compute_gain_loss(predicted_gains - charges, true_gains - charges, valid, weights, temperature)
        if not self.agent.models_later_regions:
            return loss
        constant_features = features.map_fields(Tensor.detach)
        return loss + self._compute_planner_loss(episodes, constant_features, predicted_gains.detach(), lookahead, rng)

    def _extract_features(self, episodes: Sequence[Episode], region_count: int) -> RegionFeatures:
        """Return features with the leading axes (N, region_count), from each episode's current region on."""
        network = self.agent.network
        inputs = network.stack_observations([episode.observe() for episode in episodes])
        if not isinstance(network, PooledNetwork):
            return network.extract_features(inputs).select(slice(None), None)
        offsets = np.stack([episode.regions.labels.astype(np.int32) - episode.region_index for episode in episodes])
        masks = offsets[:, None] == np.arange(region_count, dtype=np.int32)[:, None, None]  # (N, region_count, H, W)
        return network.extract_region_features(inputs, self._to_tensor(masks))

    def _read_lookahead(self, episodes: Sequence[Episode]) -> Lookahead:
        gains = np.zeros((len(episodes), self._lookahead_count, self.agent.graph.chain_count))
        area_shares = np.zeros(gains.shape[:2])
        for index, episode in enumerate(episodes):
            regions = slice(episode.region_index, episode.region_index + self._lookahead_count)
            shares = episode.scene.areas[regions]
            area_shares[index, : len(shares)] = shares
            quality = self._table_reward.get_quality(episode.scene)[regions]
            gains[index, : len(shares)] = quality / (len(episode.regions) * shares[:, None])
        # Only the current region can have had tools, after which a chain reaches another leaf.
        leaves = self._continuations[[episode.node for episode in episodes]]  # (N, chains)
        gains[:, 0] = np.take_along_axis(gains[:, 0], leaves, axis=1)
        valid = np.ones(gains.shape, bool)
        valid[:, 0] = leaves != NO_EDGE
        return Lookahead(gains, valid, area_shares)

    def _compute_planner_loss(
        self,
        episodes: Sequence[Episode],
        features: RegionFeatures,
        gains: Tensor,
        lookahead: Lookahead,
        rng: np.random.Generator,
    ) -> Tensor:
        """Return the temporal-difference loss of every affordable chain under several budgets.

        The predicted `gains` (N, K, chains) stand in for the rewards, whose noise would hide the value of the budget.
        The next state is the next region in the same observation.
        """
        samples = self._sample_budgets(episodes, rng)
        region_counts = self._to_tensor([len(episode.regions) for episode in episodes])
        area_shares = self._to_tensor(lookahead.area_shares)

        def compute_q(network: QNetwork, region: int, levels: ArrayLike) -> Tensor:
            """Map budget levels (N, alternatives) to Q of shape (N, alternatives, chains)."""
            assert isinstance(network, PooledNetwork)
            budget = self._to_tensor(levels)[..., None] * (network.spec.budget_channel is not None)
            region_features = features.select(slice(None), region, None)._replace(budget=budget)
            output = network.apply_planner(gains[:, region, None], region_features)
            # The value is per unit of the later regions' area, which an observation shows only roughly. If the network
            # had to estimate that area, bootstrapping would amplify its errors into too high a price for the budget.
            later_shares = [[e.scene.areas[e.region_index + region + 1 :].sum()] for e in episodes]
            output = output._replace(value=output.value * self._to_tensor(later_shares))
            return self.agent.compute_chain_q(output, region_counts[:, None], area_shares[:, region, None])

        q = compute_q(self.agent.network, 0, samples.levels)  # (N, S, chains)
        with torch.no_grad():
            rewards = (region_counts * area_shares[:, 0])[:, None] * self.agent.compute_net_gains(gains[:, 0])
            if episodes[0].reward is not self._table_reward:
                rewards += self._to_tensor([self._compute_interaction_rewards(episode) for episode in episodes])
            targets = rewards[:, None].expand_as(q)
            if self.discount:
                next_q = compute_q(self.target_network, 1, samples.next_levels.reshape(len(episodes), -1))
                next_masks = self._to_tensor(samples.next_masks).bool()
                discounts = self.discount * (area_shares[:, 1, None, None] > 0)
                targets = compute_td_targets(targets, next_q.view(next_masks.shape), next_masks, discounts)
        valid = self._to_tensor(lookahead.valid[:, :1] & samples.masks).bool()
        return compute_planner_loss(q.flatten(1), targets.flatten(1), valid.flatten(1))

    def _compute_interaction_rewards(self, episode: Episode) -> NDArray[np.float64]:
        """Return the part of each action's reward that depends on earlier actions, such as `neighbour`'s charge."""
        qualities = [episode.compute_vector_reward(action)[0] for action in range(self.agent.graph.action_count)]
        return np.asarray(qualities - self._table_reward.get_quality(episode.scene)[episode.region_index])

    def _sample_budgets(self, episodes: Sequence[Episode], rng: np.random.Generator) -> BudgetSamples:
        cost_model = self._cost_model
        chain_count = self.agent.graph.chain_count
        if cost_model.budget is None:
            levels = np.zeros((len(episodes), 1, chain_count), np.int64)
            next_masks = np.ones((*levels.shape, chain_count), bool)
            return BudgetSamples(levels[..., 0], next_masks[..., 0], levels, next_masks)

        # Shapes (N, 1, 1), which broadcast over the samples and the chains.
        later_sizes = [[*episode.regions.sizes[episode.region_index :], 0] for episode in episodes]
        size, next_size, pixels = np.array([(own[0], own[1], sum(own)) for own in later_sizes]).T[..., None, None]
        ratios = rng.gamma(BUDGET_GAMMA_SHAPE, 1 / BUDGET_GAMMA_SHAPE, (len(episodes), BUDGET_SAMPLE_COUNT, 1))
        chain_macs = np.array(cost_model.chain_budgeted_macs)
        pixel_budget = min(cost_model.budget * cost_model.unit, int(chain_macs.max()))
        macs = (ratios * pixel_budget * pixels).astype(np.int64)  # (N, S, 1)

        next_macs = np.maximum(macs - size * chain_macs, 0)
        return BudgetSamples(
            levels=cost_model.compute_level(macs, pixels)[..., 0],
            masks=is_affordable(macs, size, chain_macs),
            next_levels=cost_model.compute_level(next_macs, pixels - size),
            next_masks=is_affordable(next_macs[..., None], next_size[..., None], chain_macs),
        )
