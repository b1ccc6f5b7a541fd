"""Encoders from an image observation to features of its region. Attribute names are keys of stored weights."""

from __future__ import annotations

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sr_env.core.spectrum import (
    BAND_COUNT,
    FILTER_SIZE,
    LEVEL_OFFSET,
    OPPONENT_COLORS,
    build_band_matrix,
    build_dct_filters,
)

FINE_WIDTH = 24
COARSE_WIDTH = 48
CELL_SIZE = 4
"""The side of a coarse feature, in LR pixels."""
POOLED_WIDTH = 2 * BAND_COUNT + FINE_WIDTH + COARSE_WIDTH


class PaperEncoder(nn.Sequential):
    """The region paper's convolutions of 8×8, 4×4 and 3×3, with max-pooling after the first two."""

    def __init__(self, channel_count: int) -> None:
        super().__init__(
            nn.Conv2d(channel_count, 32, kernel_size=8, stride=4, padding=2),
            nn.ReLU(),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.Conv2d(32, 64, kernel_size=4, padding=2),
            nn.ReLU(),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.Conv2d(64, 64, kernel_size=3, padding=1),
            nn.ReLU(),
            nn.Flatten(),
        )


class FeatureMaps(NamedTuple):
    fine: list[Tensor]
    """Maps of shape (N, channels, H, W) at LR size."""
    coarse: Tensor
    """Shape (N, COARSE_WIDTH, H / CELL_SIZE, W / CELL_SIZE)."""


class MaskPooledEncoder(nn.Module):
    """The image's local spectrum, and small convolutions on it, averaged under a mask.

    The input has one sample for each LR pixel: an unfinished region is a bicubic upscaling, which holds no more.
    Gains are in decibels, and blur, noise and JPEG show as ratios between frequency bands, so the first layer
    computes the bands' logarithms. It is fixed: learning it takes ten times as long and ends no better. The maps
    do not depend on the mask, so one forward pass serves many regions.
    """

    colors: Tensor
    filters: Tensor
    bands: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("colors", torch.tensor(OPPONENT_COLORS), persistent=False)
        self.register_buffer("filters", torch.tensor(build_dct_filters()).float(), persistent=False)
        self.register_buffer("bands", torch.tensor(build_band_matrix()).float(), persistent=False)
        self.learnt = nn.Linear(BAND_COUNT, FINE_WIDTH)
        self.mix = nn.Conv2d(POOLED_WIDTH - COARSE_WIDTH, COARSE_WIDTH, kernel_size=1)
        self.coarse = nn.ModuleList(
            nn.Conv2d(COARSE_WIDTH, COARSE_WIDTH, kernel_size=3, padding=dilation, dilation=dilation)
            for dilation in (1, 1, 2)
        )

    def compute_spectrum(self, rgb: Tensor) -> Tensor:
        """Map (N, 3, H, W) in [0, 255] to the log amplitudes of the bands, (N, H, W, BAND_COUNT)."""
        count, _, height, width = rgb.shape
        opponents = (self.colors @ rgb.float().flatten(2)).view(count, 3, height, width)
        padded = F.pad(opponents, [FILTER_SIZE // 2] * 4, "replicate")
        patches = padded.unfold(2, height, 1).unfold(3, width, 1).reshape(3 * count, FILTER_SIZE**2, height * width)
        amplitudes = (self.filters @ patches).abs_().view(count, -1, height * width)  # (N, 3 × filters, H × W)
        band_means = torch.bmm(amplitudes.mT, self.bands.expand(count, -1, -1))
        return band_means.add_(LEVEL_OFFSET).log_().view(count, height, width, BAND_COUNT)

    def compute_maps(self, rgb: Tensor) -> FeatureMaps:
        """Compute the feature maps of (N, 3, H, W) in [0, 255]."""
        spectrum = self.compute_spectrum(rgb)
        # The mean of the squares distinguishes a uniform noise floor from a few strong edges.
        squares = spectrum.square().mul_(0.3).sub_(0.4)
        learned = F.relu(self.learnt(spectrum))
        fine = [maps.movedim(3, 1) for maps in (spectrum, squares, learned)]
        cells = torch.cat([F.avg_pool2d(maps, CELL_SIZE, ceil_mode=True) for maps in fine], dim=1)
        coarse = F.silu(self.mix(cells))
        for layer in self.coarse:
            coarse = coarse + F.silu(layer(coarse))
        return FeatureMaps(fine, coarse)


def pool_maps(maps: FeatureMaps, masks: Tensor) -> Tensor:
    """Average the maps under each of the (N, K, H, W) masks, giving (N, K, POOLED_WIDTH)."""
    cell_masks = F.avg_pool2d(masks, CELL_SIZE, ceil_mode=True, divisor_override=1)
    sums = [masks.flatten(2) @ fine.flatten(2).mT for fine in maps.fine]
    sums.append(cell_masks.flatten(2) @ maps.coarse.flatten(2).mT)
    areas = masks.sum((2, 3)).clamp(min=1)
    return torch.cat(sums, dim=2) / areas[..., None]
