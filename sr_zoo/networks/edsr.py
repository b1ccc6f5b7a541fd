"""EDSR: Lim et al., Enhanced Deep Residual Networks for Single Image Super-Resolution (2017)."""

from __future__ import annotations

from torch import Tensor, nn

from sr_zoo.networks.layers import (
    MeanShift,
    Network,
    Residual,
    make_conv,
    make_feature_upsampler,
    make_image_upsampler,
    make_residual_block,
)


class EDSR(Network):
    """A convolution, a chain of residual blocks and a sub-pixel upsampler.

    Args:
        scale: The upscaling factor.
        width: The number of feature channels.
        blocks: The number of residual blocks.
        residual_weight: The factor on each block's residual branch.
        light: Run every convolution at LR size, and add the output to the bilinear upscaling.
        gain: With `light`, the factor from RGB in [0, 1] to the network's units. Without it the factor is 255.
        activation: A key of `ACTIVATIONS`.
    """

    def __init__(
        self,
        scale: int,
        width: int,
        blocks: int,
        residual_weight: float = 1.0,
        light: bool = False,
        gain: float = 1.0,
        activation: str = "relu",
    ) -> None:
        super().__init__(scale)
        self.colour = MeanShift(skip=light, gain=gain if light else 255)
        self.head = make_conv(3, width)
        residual_blocks = [make_residual_block(width, activation, residual_weight) for _ in range(blocks)]
        if light:
            self.body = nn.Sequential(*residual_blocks)
            self.tail = make_image_upsampler(width, scale)
        else:
            self.body = Residual(*residual_blocks, make_conv(width, width))
            self.tail = nn.Sequential(make_feature_upsampler(width, scale), make_conv(width, 3))

    def forward(self, lr: Tensor) -> Tensor:
        features = self.body(self.head(self.colour.normalize(lr)))
        return self.colour.denormalize(self.tail(features), lr)
