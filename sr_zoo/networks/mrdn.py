"""SRRDN and MRDN: Purohit, Mandal and Rajagopalan's scale-recurrent (multi-)residual dense networks."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from sr_zoo.networks.layers import MeanShift, Network, make_activation, make_conv, make_output_conv, resize_bicubic


class DenseBlock(nn.Module):
    """A residual dense block (RDB): each layer takes the outputs of all earlier layers.

    With `multi_residual`, each layer also adds a 1×1 convolution of its input to the concatenated features.
    """

    def __init__(self, width: int, growth: int, layers: int, multi_residual: bool, activation: str) -> None:
        super().__init__()
        self.activation = make_activation(activation)
        input_widths = [width + growth * index for index in range(layers)]
        self.grow = nn.ModuleList(make_conv(channels, growth) for channels in input_widths)
        self.widen = None
        if multi_residual:
            self.widen = nn.ModuleList(make_conv(channels, channels + growth, 1) for channels in input_widths)
            for parameter in self.widen.parameters():
                nn.init.zeros_(parameter)  # The block starts as a plain RDB, so MRDN can start from SRRDN's weights.
        self.close = make_conv(width + growth * layers, width, 1)

    def forward(self, input: Tensor) -> Tensor:
        features = input
        for index, convolution in enumerate(self.grow):
            concatenated = torch.cat([features, self.activation(convolution(features))], 1)
            features = concatenated if self.widen is None else self.widen[index](features).add_(concatenated)
        return torch.add(input, self.close(features))


class Stage(nn.Module):
    """Upscales an RGB image by 2."""

    def __init__(
        self, width: int, blocks: int, growth: int, layers: int, multi_residual: bool, gain: float, activation: str
    ) -> None:
        super().__init__()
        self.colour = MeanShift(skip=True, gain=gain)
        self.head = make_conv(3, width)
        self.blocks = nn.ModuleList(
            DenseBlock(width, growth, layers, multi_residual, activation) for _ in range(blocks)
        )
        self.tail = nn.Sequential(
            make_conv(blocks * width, width, 1),
            make_conv(width, width),
            nn.PixelShuffle(2),
            make_output_conv(width // 4, 3),
        )

    def forward(self, lr: Tensor) -> Tensor:
        features = self.head(self.colour.normalize(lr))
        block_outputs = []
        for block in self.blocks:
            features = block(features)
            block_outputs.append(features)
        return self.colour.denormalize(self.tail(torch.cat(block_outputs, 1)), lr)


class MRDN(Network):
    """One ×2 stage, applied twice for ×4 and three times for ×8. ×3 is the ×4 output, downsampled bicubically.

    Args:
        scale: The upscaling factor: 2, 3, 4 or 8.
        width: The number of feature channels.
        blocks: The number of dense blocks in a stage.
        growth: The number of channels that each layer of a block adds.
        layers: The number of layers in a block.
        multi_residual: Whether the blocks are multi-residual. Without it, the network is SRRDN.
        shared: Whether all stages share their weights.
        gain: The factor from RGB in [0, 1] to the network's units.
        activation: A key of `ACTIVATIONS`.
    """

    def __init__(
        self,
        scale: int,
        width: int,
        blocks: int,
        growth: int,
        layers: int,
        multi_residual: bool = True,
        shared: bool = True,
        gain: float = 1.0,
        activation: str = "relu",
    ) -> None:
        stage_count = 1 if shared else _count_doublings(scale)
        scales = [factor for factor in (2, 3, 4, 8) if shared or _count_doublings(factor) <= stage_count]
        super().__init__(scale, scales)
        self.stages = nn.ModuleList(
            Stage(width, blocks, growth, layers, multi_residual, gain, activation) for _ in range(stage_count)
        )

    def forward(self, lr: Tensor) -> Tensor:
        image = lr
        for index in range(_count_doublings(self.scale)):
            image = self.stages[index % len(self.stages)](image)
        if self.scale == 3:
            height, width = lr.shape[-2:]
            image = resize_bicubic(image, (3 * height, 3 * width))
        return image


def _count_doublings(scale: int) -> int:
    """Return ceil(log2(scale))."""
    return (scale - 1).bit_length()
