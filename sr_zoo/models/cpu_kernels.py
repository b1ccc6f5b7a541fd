"""Faster float32 kernels for the zoo's networks on CPUs, where torch's default choice is slow."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from sr_zoo.devices import autocast, resolve_precision
from sr_zoo.models.winograd import OUTPUT_ROWS, convolve_winograd
from sr_zoo.models.winograd_autograd import WinogradConvolution
from sr_zoo.typing import Precision

MIN_CHANNEL_PRODUCT = {3: 48 * 48, 5: 24 * 24}
"""By kernel size: below this product of input and output channels, Winograd's transforms cost more than they save."""
MIN_CHANNELS = 24
MIN_MACS_PER_THREAD = 160_000_000
"""Below this many multiply-adds in a direct convolution, Winograd's additional calls cost more than they save."""
MIN_TRAINING_PIXELS_PER_THREAD = 2000
"""The same limit in training, where every step transforms the kernels and their gradients in both dimensions."""
MAX_THREAD_COUNT = 4
"""Winograd's transforms are bound by memory bandwidth, which more threads share, and each call is a barrier."""


class CpuKernelMode(TorchFunctionMode):
    """A context manager that replaces slow calls of `conv2d` and `interpolate`. It applies to the current thread.

    The choice depends only on the arguments' shapes and the thread count. Nothing is derived from a module ahead of
    time, so an edit to its weights takes effect at once.
    """

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Sequence[type],
        arguments: Sequence[Any] = (),
        options: dict[str, Any] | None = None,
    ) -> Any:
        options = options or {}
        # `nn.Conv2d` passes all seven arguments by position.
        if function is torch.conv2d and len(arguments) == 7:
            return _convolve(*arguments)
        if function is F.interpolate and (scale := _get_bilinear_scale(arguments[0], options)):
            return upsample_bilinear(arguments[0], scale)
        return function(*arguments, **options)


def select_kernels(precision: Precision, device: torch.device, allow_cpu_kernels: bool) -> AbstractContextManager[Any]:
    """Return the context manager for a forward pass: `CpuKernelMode` where it applies, and otherwise `autocast`."""
    if allow_cpu_kernels and device.type == "cpu" and resolve_precision(precision, device) == "float32":
        return CpuKernelMode()
    return autocast(precision, device)


def upsample_bilinear(images: Tensor, scale: int) -> Tensor:
    """Return the bilinear upsampling of RGB `images`, as a 3 × 3 convolution and a pixel shuffle."""
    padded = F.pad(images, (1, 1, 1, 1), "replicate")
    return F.pixel_shuffle(F.conv2d(padded, _build_bilinear_kernel(scale)), scale)


def _convolve(
    input: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any, dilation: Any, groups: int
) -> Tensor:
    out_channels, in_channels, kernel_height, kernel_width = weight.shape
    if kernel_height == kernel_width == 1:
        # Dilation does not change a 1 × 1 kernel. Without it, one thread gets torch's fallback instead of oneDNN.
        return torch.conv2d(input, weight, bias, stride, padding, 2, groups)
    thread_count = torch.get_num_threads()
    if (
        kernel_height == kernel_width
        and in_channels * out_channels >= MIN_CHANNEL_PRODUCT.get(kernel_height, math.inf)
        and min(in_channels, out_channels) >= MIN_CHANNELS
        and (stride, padding, dilation, groups) == ((1, 1), (kernel_height // 2,) * 2, (1, 1), 1)
        and thread_count <= MAX_THREAD_COUNT
    ):
        batch_size, _, height, width = input.shape
        pixels_per_thread = batch_size * height * width / thread_count
        if not torch.is_grad_enabled():
            if pixels_per_thread * weight.numel() >= MIN_MACS_PER_THREAD:
                return convolve_winograd(input, weight, bias)
        elif (
            weight.requires_grad
            and height % OUTPUT_ROWS == width % OUTPUT_ROWS == 0
            and pixels_per_thread >= MIN_TRAINING_PIXELS_PER_THREAD
        ):
            output: Tensor = WinogradConvolution.apply(input, weight, bias)
            return output
    return torch.conv2d(input, weight, bias, stride, padding, dilation, groups)


def _get_bilinear_scale(images: Tensor, options: dict[str, Any]) -> int | None:
    """Return the integer scale of a bilinear `interpolate` that `upsample_bilinear` does faster, or None.

    On channels-last RGB, torch's own kernel is slower with several threads than with one.
    """
    is_plain_bilinear = options["mode"] == "bilinear" and not (options["align_corners"] or options["antialias"])
    if not is_plain_bilinear or options["size"] is None or images.shape[1] != 3 or torch.get_num_threads() == 1:
        return None
    height, width = images.shape[2:]
    scale: int = options["size"][0] // height
    return scale if tuple(options["size"]) == (scale * height, scale * width) else None


@cache
@torch.inference_mode(False)  # Training saves the kernel for the backward pass.
def _build_bilinear_kernel(scale: int) -> Tensor:
    """Return (3 × scale², 3, 3, 3): for each color and output phase, the weights of the 3 × 3 input pixels."""
    offsets = (torch.arange(scale) + 0.5) / scale - 0.5  # Of each phase from its input pixel's center.
    taps = (1 - (offsets[:, None] - torch.tensor([-1, 0, 1])).abs()).clamp(min=0)  # (scale, 3)
    kernel = torch.einsum("oi,ay,bx->oabiyx", torch.eye(3), taps, taps)
    return kernel.reshape(-1, 3, 3, 3).contiguous(memory_format=torch.channels_last)
