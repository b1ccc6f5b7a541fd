"""Our DQN's greedy policy."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from itertools import batched
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sr_agents.dqn.affordability import estimate_action_mask
from sr_agents.networks.q_networks import PaperNetwork, PooledNetwork, QNetwork, QOutput, RegionFeatures, VectorNetwork
from sr_agents.policies.agent import Agent, AgentMetadata
from sr_agents.policies.base import ActionMasks, Actions, RegionObservations
from sr_env.core.observation import Observation
from sr_env.task import check_non_negative
from sr_zoo.devices import resolve_device
from sr_zoo.typing import BoolArray

INFERENCE_BATCH_SIZE = 64


class QAgent(Agent):
    """Selects the first action of the chain with the highest Q.

    Assign `cost_weight` to trade quality for cost without training again. Until then, evaluation gives the agent its
    environment's cost weight.
    """

    network: QNetwork

    def __init__(self, record: AgentMetadata) -> None:
        super().__init__(record)
        chains = self.graph.chains
        self.is_factored: bool = record.settings["factored_q"]
        self.chain_costs = [sum(record.model_costs[action] for action in chain) for chain in chains]
        self.network = self._build_network()
        self._assigned_cost_weight: float | None = None
        self._default_cost_weight = record.cost_weight
        # Shapes (actions, chains) and (tools, chains).
        actions = range(self.graph.action_count)
        self._starts_chain = torch.tensor([[chain[0] == action for chain in chains] for action in actions])
        self._is_tool_in_chain = torch.tensor([[tool in chain for chain in chains] for tool in self.graph.tools])

    @property
    def models_later_regions(self) -> bool:
        """Whether Q includes the action's effect on later regions. A discount in a task of tools alone needs none."""
        if set(self.planes) - {"tools"}:
            return True
        has_coupled_regions = not self.graph.has_tools or self.record.arguments["budget"] is not None
        return has_coupled_regions and bool(self.record.settings["discount"])

    def _build_network(self) -> QNetwork:
        spec = self.observation_spec
        network_name = self.record.settings["network"]
        if spec.kind == "features":
            if network_name != "pooled":
                raise ValueError(f"observation='features' requires network='pooled', got {network_name!r}")
            return VectorNetwork(spec, has_value=self.models_later_regions)
        if network_name == "paper":
            return PaperNetwork(spec, has_value=self.is_factored)
        return PooledNetwork(spec, self.chain_costs, has_planner=self.models_later_regions)

    @property
    def accepts_any_view(self) -> bool:
        return not isinstance(self.network, PaperNetwork)

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def cost_weight(self) -> float:
        """The gain that the agent gives up to save a cost of 1."""
        return self._default_cost_weight if self._assigned_cost_weight is None else self._assigned_cost_weight

    @cost_weight.setter
    def cost_weight(self, cost_weight: float) -> None:
        check_non_negative("cost_weight", cost_weight)
        if not self.is_factored:
            raise ValueError(f"cost_weight={cost_weight} requires an agent trained with factored_q=True")
        self._assigned_cost_weight = cost_weight

    @property
    def has_default_cost_weight(self) -> bool:
        """Whether the user has neither assigned a cost weight nor set one for training."""
        return self._assigned_cost_weight is None and bool(self.record.is_default_cost_weight)

    def with_cost_weight(self, cost_weight: float) -> Self:
        agent = copy.copy(self)
        agent.cost_weight = cost_weight
        return agent

    def with_default_cost_weight(self, cost_weight: float) -> Self:
        agent = copy.copy(self)
        agent._default_cost_weight = cost_weight
        return agent

    def with_sampled_observations(self, device: str) -> Self | None:
        if not isinstance(self.network, PooledNetwork) or self.observation_spec.kind != "image":
            return None
        agent = copy.copy(self)
        network = copy.deepcopy(self.network).to(resolve_device(device))
        network.sampling_stride = 1
        agent.network = network
        return agent

    def compute_net_gains(self, gains: Tensor) -> Tensor:
        """Subtract each chain's weighted cost from `gains` of shape (..., chains)."""
        return gains - self.cost_weight * gains.new_tensor(self.chain_costs) if self.is_factored else gains

    def compute_chain_q(self, output: QOutput, region_counts: Tensor, area_shares: Tensor) -> Tensor:
        """Return Q of shape (..., chains). `region_counts` and `area_shares` broadcast against `output.value`."""
        if not self.is_factored:
            return output.gains
        region_terms = area_shares[..., None] * self.compute_net_gains(output.gains)
        return region_counts[..., None] * (output.value[..., None] + region_terms)

    def reduce_to_actions(self, chain_values: Tensor, tool_flags: Tensor) -> Tensor:
        """Map (N, chains) to (N, actions): the best chain that starts with the action and repeats no applied tool."""
        if not self.graph.has_tools:
            return chain_values
        if tool_flags.shape[1]:
            repeats_tool = tool_flags @ self._is_tool_in_chain.to(tool_flags) > 0
            chain_values = chain_values.masked_fill(repeats_tool, -torch.inf)
        starts_chain = self._starts_chain.to(chain_values.device)
        return torch.where(starts_chain, chain_values[:, None], -torch.inf).amax(2)

    @torch.inference_mode()
    def select_actions(self, regions: Sequence[RegionObservations], action_masks: ActionMasks | None = None) -> Actions:
        features = self._extract_region_features(regions)
        gains = self.network.compute_values(features).gains
        gain_weights = gains.new_tensor([region.gain_weight for region in regions])
        net_gains = self.compute_net_gains(gain_weights[:, None] * gains)
        action_values = self.reduce_to_actions(net_gains, features.tools).cpu().numpy()
        if action_masks is None and self.record.needs_action_masks:
            action_masks = np.array([self._estimate_action_mask(region.windows[0]) for region in regions])
        if action_masks is not None:
            action_values = np.where(action_masks, action_values, -np.inf)
        return np.asarray(action_values.argmax(1))

    def _estimate_action_mask(self, observation: Observation) -> BoolArray:
        record = self.record
        return estimate_action_mask(observation, self.observation_spec, record.model_costs, record.arguments["regions"])

    def _extract_region_features(self, regions: Sequence[RegionObservations]) -> RegionFeatures:
        """Return one row for each region: the mean of its windows' features, weighted by area."""
        windows = [window for region in regions for window in region.windows]
        self._validate_observation(windows[0])
        batches = [
            self.network.extract_features(self.network.stack_observations(batch))
            for batch in batched(windows, INFERENCE_BATCH_SIZE)
        ]
        features = RegionFeatures(*map(torch.cat, zip(*batches, strict=True)))
        if len(windows) == len(regions):
            return features
        areas = [features.region.new_tensor(region.areas) for region in regions]
        weights = torch.block_diag(*(own / own.sum() for own in areas))  # (regions, windows)
        return features.map_fields(weights.matmul)

    def _validate_observation(self, observation: Observation) -> None:
        spec = self.observation_spec
        channel_axis = -1 if spec.channels_last else 0
        if observation.ndim != len(spec.shape) or observation.shape[channel_axis] != spec.shape[channel_axis]:
            raise ValueError(
                f"the agent needs observation={spec.kind!r} with planes={self.planes}, such as shape {spec.shape}, "
                f"got shape {observation.shape}"
            )
