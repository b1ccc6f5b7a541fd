"""Q-networks. Attribute names are keys of stored weights.

Costs and areas are known exactly, so no network has to learn them. Each predicts a gain per unit of area for every
chain that can complete the region (without tools, a chain is one model), and

    Q = region_count × (value + area_share × (gain − cost_weight × cost)).

The best chain depends on neither `area_share` nor `region_count`, so one agent serves any regions and any cost weight.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from sr_agents.networks.encoders import POOLED_WIDTH, MaskPooledEncoder, PaperEncoder, pool_maps
from sr_env.core.observation import MASK_CHANNEL, Observation, ObservationSpec, get_chain_level

HIDDEN_WIDTH = 96
PAPER_HIDDEN_WIDTH = 256
GEOMETRY_WIDTH = 4
TOOL_FLAG_GAIN = 8
"""Keeps the few tool flags from being outweighed by the embedding's many inputs."""
BUDGET_LEVEL_UNIT = 64
"""The value of the budget plane that the planner's inputs are normalized by."""


class RegionFeatures(NamedTuple):
    """What a network extracts from an observation. All fields share their leading axes; an unused one has width 0."""

    region: Tensor
    """The embedding of the region."""
    tools: Tensor
    """For each tool, 1 if it was applied to the region."""
    remaining: Tensor
    """The embedding of the image rows from the region's first row on."""
    geometry: Tensor
    """The region's size, the share of remaining rows, and the region's centroid."""
    border: Tensor
    """For each chain, the length of the region's border with finished regions that got it."""
    budget: Tensor
    """The value of the budget plane."""

    @classmethod
    def from_embedding(cls, region: Tensor, tools: Tensor) -> RegionFeatures:
        unused = region[..., :0].detach()
        return cls(region, tools, unused, unused, unused, unused)

    def map_fields(self, function: Callable[[Tensor], Tensor]) -> RegionFeatures:
        return RegionFeatures(*map(function, self))

    def select(self, *index: int | slice | None) -> RegionFeatures:
        """Index the leading axes of every field."""
        return self.map_fields(lambda field: field[index])


class QOutput(NamedTuple):
    gains: Tensor
    """Shape (..., chains): each chain's gain, plus its effect on later regions where the network models that."""
    value: Tensor
    """Shape (...): the part of Q that no action changes."""


class QNetwork(nn.Module):
    def __init__(self, spec: ObservationSpec) -> None:
        super().__init__()
        self.spec = spec

    def stack_observations(self, observations: Sequence[Observation]) -> Tensor:
        """Return the input of `extract_features`, on the network's device."""
        inputs = np.stack([self._preprocess(observation) for observation in observations])
        return torch.from_numpy(inputs).to(next(self.parameters()).device)

    def _preprocess(self, observation: Observation) -> NDArray[np.generic]:
        return np.moveaxis(observation, -1, 0) if self.spec.channels_last and observation.ndim == 3 else observation

    def extract_features(self, inputs: Tensor) -> RegionFeatures:
        """Return features with the leading axis (N,). A large region's are the area-weighted mean of its windows'."""
        raise NotImplementedError

    def compute_values(self, features: RegionFeatures) -> QOutput:
        raise NotImplementedError

    def _read_tool_flags(self, inputs: Tensor) -> Tensor:
        """Map (N, channels, H, W) to (N, tools)."""
        channels = self.spec.tool_channels
        return (inputs[:, channels.start : channels.stop].amax((2, 3)) > 0).float()


class PaperNetwork(QNetwork):
    """The region paper's three convolutions and two fully connected layers."""

    def __init__(self, spec: ObservationSpec, has_value: bool) -> None:
        super().__init__(spec)
        self.encoder = PaperEncoder(spec.channel_count)
        encoder_width = self.encoder(torch.zeros(1, spec.channel_count, spec.side, spec.side)).shape[1]
        self.hidden = nn.Linear(encoder_width, PAPER_HIDDEN_WIDTH)
        self.output = nn.Linear(PAPER_HIDDEN_WIDTH, spec.chain_count + has_value)

    def extract_features(self, inputs: Tensor) -> RegionFeatures:
        embedding = F.relu(self.hidden(self.encoder(inputs / 255)))
        return RegionFeatures.from_embedding(embedding, self._read_tool_flags(inputs))

    def compute_values(self, features: RegionFeatures) -> QOutput:
        return _split_output(self.output(features.region), self.spec.chain_count)


class VectorNetwork(QNetwork):
    """A perceptron on the environment's `observation="features"`."""

    def __init__(self, spec: ObservationSpec, has_value: bool) -> None:
        super().__init__(spec)
        self.head = build_perceptron(spec.shape[0], spec.chain_count + has_value)

    def extract_features(self, inputs: Tensor) -> RegionFeatures:
        tools = inputs[:, self.spec.feature_slices.get("tools", slice(0))] > 0
        return RegionFeatures.from_embedding(inputs, tools.float())

    def compute_values(self, features: RegionFeatures) -> QOutput:
        return _split_output(self.head(features.region), self.spec.chain_count)


class PooledNetwork(QNetwork):
    """Gains from the features under the mask. Where regions affect each other, a planner corrects them."""

    chain_costs: Tensor
    chain_levels: Tensor

    def __init__(self, spec: ObservationSpec, chain_costs: Sequence[float], has_planner: bool) -> None:
        super().__init__(spec)
        chain_count = spec.chain_count
        chain_levels = [get_chain_level(chain, chain_count) for chain in range(chain_count)]
        # Tools are cheap, so their costs are normalized to keep the planner's shadow price near 1.
        cost_unit = (max(chain_costs) or 1) if spec.tool_count else 1
        self.register_buffer("chain_costs", torch.tensor(chain_costs) / cost_unit, persistent=False)
        self.register_buffer("chain_levels", torch.tensor(chain_levels), persistent=False)
        self.sampling_stride = spec.zoom
        """Observation pixels for each LR pixel. Routing sets it to 1, and renders only those samples."""
        self.encoder = MaskPooledEncoder()
        self.head = build_perceptron(POOLED_WIDTH + len(spec.tool_channels), chain_count)
        # Inputs: two sets of gains, the geometry, the border, two budget terms. Outputs: see `apply_planner`.
        planner_width = 2 * chain_count + GEOMETRY_WIDTH + chain_count + 2
        self.planner = build_perceptron(planner_width, chain_count + 2) if has_planner else None

    def _preprocess(self, observation: Observation) -> NDArray[np.generic]:
        samples = slice(self.sampling_stride // 2, None, self.sampling_stride)
        return super()._preprocess(observation)[:, samples, samples]

    def extract_features(self, inputs: Tensor) -> RegionFeatures:
        return self.extract_region_features(inputs, inputs[:, MASK_CHANNEL, None] / 255).select(slice(None), 0)

    def extract_region_features(self, inputs: Tensor, masks: Tensor) -> RegionFeatures:
        """Return features with the leading axes (N, K), in one pass of the encoder.

        Args:
            inputs: observations of shape (N, channels, H, W), from `stack_observations`.
            masks: shape (N, K, H, W), with values 0 and 1: the current region and then later ones.
        """
        mask_count = masks.shape[1]
        maps = self.encoder.compute_maps(inputs[:, :MASK_CHANNEL])
        # No tool has been applied to the later regions.
        tools = F.pad(self._read_tool_flags(inputs)[:, None], (0, 0, 0, mask_count - 1))
        if self.planner is None:
            return RegionFeatures.from_embedding(pool_maps(maps, masks), tools)

        remaining_rows = masks.amax(3, keepdim=True).cummax(2).values.expand_as(masks)
        region, remaining = pool_maps(maps, torch.cat([masks, remaining_rows], dim=1)).split(mask_count, dim=1)
        areas = masks.sum((2, 3)).clamp(min=1)
        height, width = masks.shape[2:]
        size = (areas / (height * width)).sqrt()
        centroid_y = masks.sum(3) @ torch.linspace(-1, 1, height, device=masks.device) / areas
        centroid_x = masks.sum(2) @ torch.linspace(-1, 1, width, device=masks.device) / areas
        geometry = torch.stack([size, remaining_rows.mean((2, 3)), centroid_y, centroid_x], dim=2)

        border = masks.new_zeros(*areas.shape, self.spec.chain_count)
        if self.spec.models_channel is not None:
            finished = inputs[:, self.spec.models_channel, None] == self.chain_levels[:, None, None]  # (N, C, H, W)
            dilated = F.max_pool2d(masks, kernel_size=3, stride=1, padding=1)
            # A default region is 6 LR pixels wide, so one side of it measures about 1.
            border = dilated.flatten(2) @ finished.flatten(2).float().mT * 6 / areas[..., None]
        budget = masks.new_zeros(*areas.shape, 1)
        if self.spec.budget_channel is not None:
            budget += inputs[:, self.spec.budget_channel, :1, :1]
        return RegionFeatures(region, tools, remaining, geometry, border, budget)

    def predict_gains(self, embedding: Tensor, tools: Tensor) -> Tensor:
        """Return each chain's gain in the region itself, up to a constant."""
        gains: Tensor = self.head(torch.cat([embedding, TOOL_FLAG_GAIN * tools], dim=-1))
        return gains

    def compute_values(self, features: RegionFeatures) -> QOutput:
        gains = self.predict_gains(features.region, features.tools)
        if self.planner is None:
            return _split_output(gains, self.spec.chain_count)
        return self.apply_planner(gains, features)

    def apply_planner(self, gains: Tensor, features: RegionFeatures) -> QOutput:
        """Add each chain's effect on later regions. `features.budget` may be broadcast against the other fields."""
        assert self.planner is not None
        with torch.no_grad():
            remaining_gains = self.predict_gains(features.remaining, torch.zeros_like(features.tools))
        budget = features.budget
        # Gains are fractions of a decibel; the factor brings them to the range of the other inputs.
        context = torch.cat([4 * gains.detach(), 4 * remaining_gains, features.geometry, features.border], dim=-1)
        budget_terms = [budget / BUDGET_LEVEL_UNIT - 1, ((budget + 2) / BUDGET_LEVEL_UNIT).log()]
        outputs = self.planner(torch.cat([context.expand(*budget.shape[:-1], -1), *budget_terms], dim=-1))
        correction, shadow_price, value = outputs.tensor_split([-2, -1], dim=-1)
        return QOutput(gains + correction - shadow_price * self.chain_costs, value[..., 0])


def build_perceptron(input_width: int, output_width: int) -> nn.Sequential:
    """Return a perceptron with two hidden layers, whose initial output is 0."""
    output_layer = nn.Linear(HIDDEN_WIDTH, output_width)
    for parameter in output_layer.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(
        nn.Linear(input_width, HIDDEN_WIDTH),
        nn.SiLU(),
        nn.Linear(HIDDEN_WIDTH, HIDDEN_WIDTH),
        nn.SiLU(),
        output_layer,
    )


def _split_output(output: Tensor, chain_count: int) -> QOutput:
    """Read the gains from the first `chain_count` columns. The value is the next column, or 0 without one."""
    return QOutput(output[..., :chain_count], output[..., chain_count:].sum(-1))
