"""A mixture of experts, used to train the mixed task's specialists jointly with a router."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from sr_zoo.networks.layers import Network, make_conv, make_residual_block

DEFAULT_CELL_SIZES = (8, 4, 11, 6, 9, 3, 13, 5)
"""The cell sizes of stored designs that have no `cells` key."""


class MixtureOfExperts(Network):
    """Assigns each cell of a grid to the specialist whose degradation the router predicts there.

    Regions do not follow the degradation zones, and policies misclassify some. A specialist trained behind a router
    is therefore trained on the input distribution that it meets in the environment.

    Args:
        specialists: One network for each kind of degradation.
        cells: The sides of the grid cells in LR pixels. The images of a batch cycle through them.
        width: The router's number of feature channels.
        blocks: The router's number of residual blocks.
    """

    def __init__(self, specialists: Iterable[Network], cells: Sequence[int], width: int = 24, blocks: int = 2) -> None:
        networks = list(specialists)
        super().__init__(networks[0].scale)
        self.cell_sizes = tuple(cells)
        self.specialists = nn.ModuleList(networks)
        self.router = nn.Sequential(
            make_conv(3, width),
            nn.ReLU(inplace=True),
            *(make_residual_block(width) for _ in range(blocks)),
            make_conv(width, len(networks), 1),
        )

    def predict_degradation(self, lr: Tensor) -> Tensor:
        """Return the logits of each LR pixel's kind of degradation: (batch, specialists, height, width)."""
        logits: Tensor = self.router(4 * (lr - 0.5))
        return logits.float()

    def assign_specialists(self, logits: Tensor) -> Tensor:
        """Return each HR pixel's specialist index: (batch, 1, scale * height, scale * width)."""
        batch_size, _, height, width = logits.shape
        row_matrix = _build_cell_matrix(batch_size, height, self.cell_sizes, logits.device)
        column_matrix = _build_cell_matrix(batch_size, width, self.cell_sizes, logits.device)
        with torch.autocast(logits.device.type, enabled=False):
            cell_sums = row_matrix @ logits.detach().softmax(1) @ column_matrix
        assignment = cell_sums.argmax(1, keepdim=True)
        return assignment.repeat_interleave(self.scale, 2).repeat_interleave(self.scale, 3)

    def forward(self, lr: Tensor) -> Tensor:
        assignment = self.assign_specialists(self.predict_degradation(lr))
        sr: Tensor = self.specialists[0](lr)
        for index in range(1, len(self.specialists)):
            sr = torch.where(assignment == index, self.specialists[index](lr), sr)
        return sr


def _build_cell_matrix(batch_size: int, length: int, cell_sizes: Sequence[int], device: torch.device) -> Tensor:
    """Return (batch, 1, length, length), which is 1 where two rows share a cell. A product with it sums over cells."""
    # `torch.tensor` would copy from the host, which CUDA graph capture forbids.
    size_table = torch.cat([torch.full((1,), size, device=device) for size in cell_sizes])
    image_indices = torch.arange(batch_size, device=device)
    positions = torch.arange(length, device=device) + image_indices[:, None]  # (batch, length), offset per image
    cell_indices = positions // size_table[image_indices % len(cell_sizes), None]
    return (cell_indices[:, None, :, None] == cell_indices[:, None, None, :]).float()
