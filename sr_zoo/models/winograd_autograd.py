"""A differentiable float32 convolution for training on CPUs, by Winograd's minimal filtering in both dimensions.

The image is cut into overlapping tiles, and each tile is evaluated at a grid of points. The convolution is then one
matrix product over the channels for each point. That is 5 (3 × 3) or 9 (5 × 5) times fewer multiplications, and the
two gradients reuse the transformed tiles and kernels of the forward pass.
"""

from __future__ import annotations

from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from sr_zoo.models.winograd import OUTPUT_ROWS, build_transforms


class WinogradConvolution(torch.autograd.Function):
    """A zero-padded, size-preserving convolution. The height and the width must be multiples of `OUTPUT_ROWS`."""

    @staticmethod
    def forward(context: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        kernel_size = weight.shape[-1]
        transforms = build_transforms(kernel_size)
        padded = F.pad(input, [kernel_size // 2] * 4)
        tiles = _split_into_tiles(padded, len(transforms.input))

        input_values = _transform_tiles(transforms.input, tiles).flatten(0, 1).flatten(1, 3)  # (points², tiles, inputs)
        kernel_values = _transform_tiles(transforms.kernel, weight.permute(2, 3, 1, 0)).flatten(0, 1)
        context.save_for_backward(input_values, kernel_values)
        context.kernel_size = kernel_size
        output_values = torch.bmm(input_values, kernel_values).view(*tiles.shape[:-1], -1)

        output = _merge_tiles(_transform_tiles(transforms.output, output_values))
        return output if bias is None else output.add_(bias[:, None, None])

    @staticmethod
    @once_differentiable
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Apply the adjoint of each linear step of `forward`, in reverse order."""
        input_values, kernel_values = context.saved_tensors
        transforms = build_transforms(context.kernel_size)
        tile_gradients = _transform_tiles(transforms.output.T, _split_into_tiles(output_gradient, OUTPUT_ROWS))
        value_gradients = tile_gradients.flatten(0, 1).flatten(1, 3)  # (points², tiles, outputs)

        kernel_gradients = torch.bmm(input_values.mT, value_gradients).unflatten(0, tile_gradients.shape[:2])
        weight_gradient = _transform_tiles(transforms.kernel.T, kernel_gradients).permute(3, 2, 0, 1)
        # The first point is 1, whose product enters every output pixel with weight 1, as the bias does.
        bias_gradient = value_gradients[0].sum(0) if context.needs_input_grad[2] else None

        input_gradients = torch.bmm(value_gradients, kernel_values.mT).view(*tile_gradients.shape[:-1], -1)
        padded_gradient = _add_overlapping_tiles(_transform_tiles(transforms.input.T, input_gradients))
        radius = context.kernel_size // 2
        height, width = output_gradient.shape[2:]
        return padded_gradient[..., radius : radius + height, radius : radius + width], weight_gradient, bias_gradient


def _transform_tiles(matrix: Tensor, tiles: Tensor) -> Tensor:
    """Multiply each of the first two axes of `tiles` by `matrix`."""
    output_side, input_side = matrix.shape
    rows = (matrix @ tiles.reshape(input_side, -1)).view(output_side, input_side, -1)
    return torch.bmm(matrix.expand(output_side, -1, -1), rows).view(output_side, output_side, *tiles.shape[2:])


def _split_into_tiles(images: Tensor, side: int) -> Tensor:
    """View (batch, channels, height, width) as (side, side, batch, tile rows, tile columns, channels)."""
    return images.unfold(2, side, OUTPUT_ROWS).unfold(3, side, OUTPUT_ROWS).permute(4, 5, 0, 2, 3, 1)


def _merge_tiles(tiles: Tensor) -> Tensor:
    """Invert `_split_into_tiles` for tiles that do not overlap. The result is in channels-last layout."""
    images = _allocate_images(tiles, extra_tile_count=0)
    _split_into_tiles(images, OUTPUT_ROWS).copy_(tiles)
    return images


def _add_overlapping_tiles(tiles: Tensor) -> Tensor:
    """The adjoint of `_split_into_tiles`. Each quadrant of a tile lies within one cell of a grid without overlaps."""
    images = _allocate_images(tiles, extra_tile_count=1).zero_()
    cells = _split_into_tiles(images, OUTPUT_ROWS)
    row_count, column_count = tiles.shape[3:5]
    for row, column in product(range(2), repeat=2):
        quadrant = tiles.split(OUTPUT_ROWS, 0)[row].split(OUTPUT_ROWS, 1)[column]
        height, width = quadrant.shape[:2]
        cells[:height, :width, :, row : row + row_count, column : column + column_count].add_(quadrant)
    return images


def _allocate_images(tiles: Tensor, extra_tile_count: int) -> Tensor:
    _, _, batch_size, row_count, column_count, channel_count = tiles.shape
    height, width = (OUTPUT_ROWS * (count + extra_tile_count) for count in (row_count, column_count))
    return torch.empty(batch_size, channel_count, height, width, memory_format=torch.channels_last)
