"""Faster float32 convolutions on CPUs, by Winograd's minimal filtering along the height (Lavin and Gray, 2016).

oneDNN's direct convolution already runs near the CPU's peak rate, so only fewer multiplications make it faster. A
k × k kernel yields `OUTPUT_ROWS` rows from `OUTPUT_ROWS + k - 1` convolutions of size 1 × k instead of
`OUTPUT_ROWS * k`, which is 2.25 times fewer for k = 3 and 3 times fewer for k = 5:

    input rows --(input transform)--> one row per point --(1 × k convolution)--> --(output transform)--> output rows

Transforming the width as well saves more multiplications, but costs more in memory traffic. That pays off in training
only: see `winograd_autograd`.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

OUTPUT_ROWS = 6
INTERPOLATION_POINTS = (1, 0, -1, 2, -2, 0.5, -0.5, 1.5, -1.5)
"""Small points keep the transforms well conditioned. The point at infinity is implicit."""
CHUNK_BYTES = 8 << 20
"""The input is processed in bands of this size. glibc maps arrays over 32 MB afresh, at a page fault per 4 kB."""


class Transforms(NamedTuple):
    """The matrices of the algorithm F(OUTPUT_ROWS, kernel size)."""

    input: Tensor
    """(points, points)"""
    kernel: Tensor
    """(points, kernel size)"""
    output: Tensor
    """(OUTPUT_ROWS, points)"""


def convolve_winograd(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return the zero-padded, size-preserving convolution of `input`, in channels-last layout."""
    batch_size, _, height, width = input.shape
    out_channels, _, kernel_size, _ = weight.shape
    radius = kernel_size // 2
    transforms = build_transforms(kernel_size)
    point_count = len(transforms.input)
    # (points, out_channels, in_channels, 1, kernel_size), in channels-last layout.
    kernels = torch.einsum("pr,oirc->poci", transforms.kernel, weight).contiguous().mT.unsqueeze(3)

    images = input.permute(0, 2, 3, 1)  # (batch, height, width, in_channels)
    strip_count = math.ceil(height / OUTPUT_ROWS)
    output = input.new_empty(batch_size, strip_count, OUTPUT_ROWS, width * out_channels)
    chunk_count = math.ceil(input.nbytes / CHUNK_BYTES)
    first_row = -radius
    for output_chunk in output.chunk(chunk_count, dim=1):
        strips = _gather_strips(images, first_row, output_chunk.shape[1], point_count)
        transformed = (transforms.input @ strips.flatten(1)).view_as(strips).permute(0, 1, 4, 2, 3)
        products = []
        for index, (rows, kernel) in enumerate(zip(transformed, kernels, strict=True)):
            # The first point is 1, whose product enters every output row with weight 1, so it carries the bias.
            product = F.conv2d(rows, kernel, bias if index == 0 else None, padding=(0, radius))
            products.append(product.permute(0, 2, 3, 1).flatten(2))  # (batch, strips, width * out_channels)
        torch.matmul(transforms.output, torch.stack(products, 2), out=output_chunk)
        first_row += output_chunk.shape[1] * OUTPUT_ROWS
    return output.view(batch_size, -1, width, out_channels)[:, :height].permute(0, 3, 1, 2)


def _gather_strips(images: Tensor, first_row: int, strip_count: int, strip_height: int) -> Tensor:
    """Return (strip_height, batch, strip_count, width, channels) from `images` (batch, height, width, channels).

    Row i of strip s is the image's row `first_row + s * OUTPUT_ROWS + i`, or zero outside the image.
    """
    batch_size, _, width, channel_count = images.shape
    strips = images.new_empty(strip_height, batch_size, strip_count, width, channel_count)
    for row, target in enumerate(strips, first_row):
        start = int(row < 0)
        source = images[:, row + start * OUTPUT_ROWS :: OUTPUT_ROWS][:, : strip_count - start]
        stop = start + source.shape[1]
        target[:, start:stop] = source
        if start > 0:
            target[:, :start] = 0
        if stop < strip_count:
            target[:, stop:] = 0
    return strips


@cache
def build_transforms(kernel_size: int) -> Transforms:
    """Derive the matrices from polynomial evaluation and interpolation (Toom-Cook)."""
    point_count = OUTPUT_ROWS + kernel_size - 1
    finite_points = INTERPOLATION_POINTS[: point_count - 1]

    def build_vandermonde(column_count: int) -> Any:
        leading_coefficient = np.eye(column_count)[-1]
        return np.vstack([np.vander(finite_points, column_count, increasing=True), leading_coefficient])

    matrices = (
        np.linalg.inv(build_vandermonde(point_count)).T,
        build_vandermonde(kernel_size),
        build_vandermonde(OUTPUT_ROWS).T,
    )
    return Transforms(*(torch.from_numpy(np.ascontiguousarray(matrix, np.float32)) for matrix in matrices))
