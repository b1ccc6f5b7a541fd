"""MDCN: Li et al., Multi-scale Dense Cross Network for Image Super-Resolution (2020), as its authors released it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from sr_zoo.networks.layers import (
    ChannelAttention,
    MeanShift,
    Network,
    make_activation,
    make_attention_block,
    make_conv,
    make_feature_upsampler,
    make_image_upsampler,
    make_residual_block,
)
from sr_zoo.networks.mrdn import DenseBlock

type BlockType = Literal["mdcb", "resblock", "rdb", "rcab", "msrb"]

LOCAL_POOLING_WINDOW = 5


class CrossBlock(nn.Module):
    """The multi-scale dense cross block (MDCB): one dense path per kernel size, which exchange features halfway."""

    def __init__(
        self, width: int, narrow: int, kernels: Sequence[int], exchange: bool, residual: bool, activation: str
    ) -> None:
        super().__init__()
        self.activation = make_activation(activation)
        self.exchange = exchange
        self.residual = residual
        path_count = len(kernels)
        mix_width = width * (1 + path_count if exchange else 2)
        self.first = nn.ModuleList(make_conv(width, width, size) for size in kernels)
        self.second = nn.ModuleList(make_conv(narrow, narrow, size) for size in kernels)
        self.mix = nn.ModuleList(make_conv(mix_width, narrow, 1) for _ in kernels)
        self.close = make_conv(width + path_count * (width + narrow), width, 1)

    def forward(self, input: Tensor) -> Tensor:
        first_outputs = [self.activation(convolution(input)) for convolution in self.first]
        concatenated = torch.cat([input, *first_outputs], 1)
        second_outputs = []
        for first_output, mix, convolution in zip(first_outputs, self.mix, self.second, strict=True):
            path_input = concatenated if self.exchange else torch.cat([input, first_output], 1)
            second_outputs.append(self.activation(convolution(mix(path_input))))
        output: Tensor = self.close(torch.cat([concatenated, *second_outputs], 1))
        return input + output if self.residual else output


class MultiScaleBlock(nn.Module):
    """The multi-scale residual block (MSRB) of Li et al. (2018): two rounds of parallel 3×3 and 5×5 convolutions."""

    def __init__(self, width: int, activation: str) -> None:
        super().__init__()
        self.activation = make_activation(activation)
        self.first = nn.ModuleList(make_conv(width, width, size) for size in (3, 5))
        self.second = nn.ModuleList(make_conv(2 * width, 2 * width, size) for size in (3, 5))
        self.close = make_conv(4 * width, width, 1)

    def forward(self, input: Tensor) -> Tensor:
        features = input
        for convolutions in (self.first, self.second):
            features = torch.cat([self.activation(convolution(features)) for convolution in convolutions], 1)
        return torch.add(input, self.close(features))


class MDCN(Network):
    """A chain of blocks, hierarchical feature distillation (HFDB), and one upsampler for each of the scales 2, 3, 4.

    Args:
        scale: The upscaling factor.
        width: The number of feature channels.
        narrow: The number of channels in the second half of a cross block and in the HFDB.
        blocks: The number of blocks.
        kernels: The kernel size of each path of a cross block.
        exchange: Whether the paths of a cross block exchange features.
        distil: Whether the network has an HFDB.
        residual: Whether a cross block adds its input to its output.
        light: Pool locally so that tiles agree, run every convolution at LR size, and add the output to the
            bilinear upscaling.
        gain: With `light`, the factor from RGB in [0, 1] to the network's units. Without it the factor is 255.
        activation: A key of `ACTIVATIONS`.
        block: The type of the blocks. The paper compares its own, `"mdcb"`, with the others.
    """

    def __init__(
        self,
        scale: int,
        width: int,
        narrow: int,
        blocks: int,
        kernels: Sequence[int] = (3, 5),
        exchange: bool = True,
        distil: bool = True,
        residual: bool = True,
        light: bool = False,
        gain: float = 1.0,
        activation: str = "relu",
        block: BlockType = "mdcb",
    ) -> None:
        super().__init__(scale, (2, 3, 4))
        window = LOCAL_POOLING_WINDOW if light else None
        block_factories: dict[BlockType, Callable[[], nn.Module]] = {
            "mdcb": lambda: CrossBlock(width, narrow, kernels, exchange, residual, activation),
            "resblock": lambda: make_residual_block(width, activation),
            "rdb": lambda: DenseBlock(width, growth=width // 2, layers=6, multi_residual=False, activation=activation),
            "rcab": lambda: make_attention_block(width, activation, window),
            "msrb": lambda: MultiScaleBlock(width, activation),
        }
        self.colour = MeanShift(skip=light, gain=gain if light else 255)
        self.head = make_conv(3, width)
        self.blocks = nn.ModuleList(block_factories[block]() for _ in range(blocks))
        self.distil = None
        if distil:
            attention = ChannelAttention(narrow, max(narrow // 16, 4), window)
            self.distil = nn.Sequential(
                make_conv(width * (blocks - 1), narrow, 1), attention, make_conv(narrow, width, 1)
            )
        self.merge = make_conv(width, width)
        self.enlarge = nn.ModuleList(
            make_image_upsampler(width, factor) if light else make_feature_upsampler(width, factor, bias=False)
            for factor in self.scales
        )
        self.tail = nn.Identity() if light else make_conv(width, 3)

    def forward(self, lr: Tensor) -> Tensor:
        shallow_features = self.head(self.colour.normalize(lr))
        features = shallow_features
        block_outputs = []
        for block in self.blocks:
            features = block(features)
            block_outputs.append(features)
        features = shallow_features + features
        if self.distil is not None:
            features = features + self.distil(torch.cat(block_outputs[:-1], 1))
        upsampler = self.enlarge[self.scales.index(self.scale)]
        return self.colour.denormalize(self.tail(upsampler(self.merge(features))), lr)
