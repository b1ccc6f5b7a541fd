"""The pixel objectives: for one network, for a mixture of experts and for a toolbox."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sr_zoo.metrics.luma import LUMA_WEIGHTS
from sr_zoo.networks.mixture import MixtureOfExperts
from sr_zoo.networks.toolbox import Toolbox
from sr_zoo.training.patch_sampler import Batch

RGB_WEIGHT = 0.3
"""The weight of the RGB error beside the luma error."""
ROUTER_WEIGHT = 0.01
OTHER_ORDER_WEIGHT = 0.3
"""The weight of a chain that has the required tools, but not in the reverse order of the degradations."""
OTHER_TOOLS_WEIGHT = 0.01
"""The weight of a chain that lacks a required tool or has a needless one. It bounds the error of a wrong choice."""


class Objective:
    """The mean absolute error, and the base class of all objectives.

    Args:
        device: The device of the batches.
        favour_luma: Put most of the weight on luma, which is what PSNR measures.
    """

    def __init__(self, device: torch.device, favour_luma: bool = False) -> None:
        projection = torch.eye(3) / 3  # (RGB, error terms)
        if favour_luma:
            luma_column = torch.tensor(LUMA_WEIGHTS / LUMA_WEIGHTS.sum()).float()[:, None]
            projection = torch.cat([RGB_WEIGHT * projection, luma_column], 1)
        self._projection = projection.to(device)

    def compute_loss(self, network: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
        """Run `network` on `batch`, and return its output and the scalar loss."""
        sr = network(batch.lr).float()
        return sr, self.compute_pixel_loss(sr - batch.target)

    def compute_pixel_loss(self, errors: Tensor) -> Tensor:
        """Return the weighted mean of the absolute `errors` (batch, 3, height, width)."""
        with torch.autocast(errors.device.type, enabled=False):
            terms = (errors.permute(0, 2, 3, 1) @ self._projection).abs()
        return terms.mean() * terms.shape[-1]

    def update_parameters(self, sr: Tensor, batch: Batch, learning_rate: float) -> None:
        """Train the objective's own parameters, if it has any, for one step."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class MixtureObjective(Objective):
    """The router's cross-entropy, plus each specialist's pixel loss in the cells that are assigned to it.

    A specialist runs only on the patches with the most such cells, an equal part of the batch for each. A step
    therefore costs little more than that of one network.
    """

    def compute_loss(self, network: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
        assert isinstance(network, MixtureOfExperts)
        logits = network.predict_degradation(batch.lr)
        assignment = network.assign_specialists(logits)
        loss = ROUTER_WEIGHT * F.cross_entropy(logits, batch.degradation_map.long())
        patch_count = max(len(batch.lr) // len(network.specialists), 1)
        for index, specialist in enumerate(network.specialists):
            is_assigned = assignment == index  # (batch, 1, height, width)
            patch_indices = is_assigned.sum((1, 2, 3)).topk(patch_count).indices
            sr = specialist(batch.lr[patch_indices]).float()
            errors = torch.where(is_assigned[patch_indices], sr - batch.target[patch_indices], 0)
            loss = loss + self.compute_pixel_loss(errors)
        return sr, loss


class ChainObjective(Objective):
    """The pixel loss of every chain of tools, weighted towards the pixels whose degradations it matches exactly."""

    def compute_loss(self, network: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
        assert isinstance(network, Toolbox)
        loss = batch.lr.new_zeros(())
        for chain, output in network.apply_chains(batch.lr).items():
            has_required_tools = batch.degradation_map == sum(1 << tool_index for tool_index in chain)
            is_reverse_order = list(chain) == sorted(chain, reverse=True)
            matching_weight = 1.0 if is_reverse_order else OTHER_ORDER_WEIGHT
            pixel_weights = torch.where(has_required_tools, matching_weight, OTHER_TOOLS_WEIGHT)[:, None]
            loss = loss + self.compute_pixel_loss(pixel_weights * (output.float() - batch.target))
        return output, loss
