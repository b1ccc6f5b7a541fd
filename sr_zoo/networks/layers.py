"""The base class and the layers that several architectures share.

In all architectures, constructor parameters are design keys and module attributes are tensor names. Weight files store
both, so renaming either breaks them.
"""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral

import torch
import torch.nn.functional as F
from torch import Tensor, nn

DIV2K_MEAN = (0.4488, 0.4371, 0.4040)

ACTIVATIONS: dict[str, type[nn.ReLU | nn.SiLU]] = {"relu": nn.ReLU, "silu": nn.SiLU}


class Network(nn.Module):
    """Maps RGB in [0, 1] of shape (batch, 3, height, width) to (batch, 3, scale * height, scale * width).

    Args:
        scale: The current scale. The attribute may later be set to any of `scales`.
        scales: The scales that one set of weights supports. Default: only `scale`.
    """

    def __init__(self, scale: int, scales: Sequence[int] | None = None) -> None:
        super().__init__()
        self.scale = scale
        self.scales = tuple(scales or [scale])


class MeanShift(nn.Module):
    """Converts between RGB in [0, 1] and a network's internal units.

    Args:
        skip: Whether the network predicts the difference from the bilinear upscaling, rather than from the mean.
        gain: The factor from RGB in [0, 1] to the internal units.
    """

    mean: Tensor

    def __init__(self, skip: bool, gain: float = 1.0) -> None:
        super().__init__()
        self.skip = skip
        self.gain = gain
        self.register_buffer("mean", torch.tensor(DIV2K_MEAN).view(3, 1, 1), persistent=False)

    def normalize(self, lr: Tensor) -> Tensor:
        return (lr - self.mean) * self.gain

    def denormalize(self, output: Tensor, lr: Tensor) -> Tensor:
        base = resize_bilinear(lr, output.shape[-2:]) if self.skip else self.mean
        return torch.add(base, output, alpha=1 / self.gain)


class Residual(nn.Sequential):
    """Computes `input + weight * layers(input)`."""

    def __init__(self, *layers: nn.Module, weight: float = 1.0) -> None:
        super().__init__(*layers)
        self.residual_weight = weight

    def forward(self, input: Tensor) -> Tensor:
        output = input
        for layer in self:
            output = layer(output)
        return torch.add(input, output, alpha=self.residual_weight)


class ChannelAttention(nn.Module):
    """Scales each channel by a function of the channel means.

    Args:
        width: The number of channels.
        bottleneck_width: The number of hidden units.
        window: The side of the pooling window around each pixel, which makes a tile's output independent of the rest
            of the image. None pools globally.
    """

    def __init__(self, width: int, bottleneck_width: int, window: int | None = None) -> None:
        super().__init__()
        self.window = window
        self.squeeze = make_conv(width, bottleneck_width, 1)
        self.excite = make_conv(bottleneck_width, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        if self.window is None:
            pooled = self.squeeze(features.mean((2, 3), keepdim=True))
        else:  # Pooling commutes with a 1×1 convolution, and is cheaper after it.
            pooled = F.avg_pool2d(self.squeeze(features), self.window, 1, self.window // 2, count_include_pad=False)
        return features * torch.sigmoid(self.excite(F.relu(pooled)))


def make_activation(name: str) -> nn.Module:
    """Return the in-place activation `ACTIVATIONS[name]`."""
    return ACTIVATIONS[name](inplace=True)


def make_conv(in_channels: int, out_channels: int, kernel_size: int = 3, bias: bool = True) -> nn.Conv2d:
    """Return a convolution that preserves the height and width."""
    return nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=bias)


def make_output_conv(in_channels: int, out_channels: int) -> nn.Conv2d:
    """Return a convolution initialized near zero, so that training starts near the skip connection."""
    layer = make_conv(in_channels, out_channels)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.mul_(0.1)
    return layer


def make_residual_block(width: int, activation: str = "relu", weight: float = 1.0) -> Residual:
    """Return EDSR's block: two 3×3 convolutions around an activation."""
    return Residual(make_conv(width, width), make_activation(activation), make_conv(width, width), weight=weight)


def make_attention_block(width: int, activation: str = "relu", window: int | None = None) -> Residual:
    """Return RCAN's block (RCAB): a residual block that ends in channel attention."""
    attention = ChannelAttention(width, width // 16, window)
    return Residual(*make_residual_block(width, activation), attention)


def make_feature_upsampler(width: int, scale: int, bias: bool = True) -> nn.Sequential:
    """Return EDSR's sub-pixel upsampler of `width` feature maps. Scale 4 takes two stages of 2."""
    upsampler = nn.Sequential()
    for factor in [2, 2] if scale == 4 else [scale]:
        upsampler.extend([make_conv(width, width * factor**2, bias=bias), nn.PixelShuffle(factor)])
    return upsampler


def make_image_upsampler(width: int, scale: int) -> nn.Sequential:
    """Return a sub-pixel upsampler from feature maps directly to RGB, with no convolution at HR size."""
    return nn.Sequential(make_output_conv(width, 3 * scale**2), nn.PixelShuffle(scale))


def resize_bilinear(image: Tensor, size: Sequence[int]) -> Tensor:
    resized: Tensor = F.interpolate(image, size, mode="bilinear")
    return resized


def resize_bicubic(image: Tensor, size: Sequence[int]) -> Tensor:
    """Resize differentiably with MATLAB's kernel. Only the border differs from `sr_zoo.imaging.resize`."""
    resized: Tensor = F.interpolate(image, size, mode="bicubic", antialias=True)
    return resized


def validate_scale(scale: object) -> None:
    """Raise `ValueError` unless `scale` is a positive integer."""
    if not isinstance(scale, Integral) or isinstance(scale, bool) or int(scale) < 1:
        raise ValueError(f"scale must be a positive integer, got {scale!r}")
