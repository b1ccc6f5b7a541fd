"""The inference interface that every model implements."""

from __future__ import annotations

__lazy_modules__ = ["torch.utils.flop_counter"]

import copy
import math
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from sr_zoo.devices import describe_device, resolve_device, resolve_precision
from sr_zoo.imaging.bands import upscale_array
from sr_zoo.imaging.resize import upsample
from sr_zoo.imaging.tiling import Box, tile_image, upscale_tiles
from sr_zoo.models.cpu_kernels import select_kernels
from sr_zoo.models.fingerprint import compute_module_fingerprint, hash_values, is_builtin
from sr_zoo.models.weights_file import hash_weights
from sr_zoo.networks.layers import validate_scale
from sr_zoo.presets import Design
from sr_zoo.storage.serialization import hash_tensors
from sr_zoo.typing import ImageArray, Precision

CPU_TILE_SIZE = 160
GPU_TILE_SIZE = 768


class Upscaler:
    """Runs a copy of a torch module on images of any size, dtype and channel count.

    Args:
        module: Maps RGB in [0, 1] of shape (batch, 3, height, width) to (batch, 3, scale * height, scale * width).
        scale: The upscaling factor. A model of scale 1 restores an image without resizing it.
        name: The model's name in results. Default: the module's class name.
        macs_per_pixel: Multiply-adds per LR pixel. Default: counted by torch, which misses FFTs and `grid_sample`.
        context: The margin around a tile that the module needs, in LR pixels. None disables tiling.
        multiple: The input is padded by reflection so that its height and width are multiples of this.
        tile_size: The maximum side of a tile in LR pixels, without its context. Default: by device.
        device: A torch device, or `"auto"` for CUDA where available.
        precision: `"auto"` is bfloat16 where the hardware implements it. That suits modules which add their output
            to an interpolated image; others degrade visibly. Images deeper than 8 bits always run in float32.
        faithful: Whether downsampling the output should give the input. It is false for a model that also denoises.
        training_image_hashes: Identifiers of the module's training images (`ImageSet.identifiers`), which
            evaluation excludes.
        design: The design in the module's weight file, if it has one.
        copy_module: Run a copy, so that `module` stays as it is. Otherwise it is frozen and moved to `device`.

    Raises:
        TypeError: `module` is not a `torch.nn.Module`.
        ValueError: Another argument is out of range.
    """

    def __init__(
        self,
        module: nn.Module,
        scale: int,
        name: str | None = None,
        *,
        macs_per_pixel: float | None = None,
        context: int | None = 16,
        multiple: int = 1,
        tile_size: int | None = None,
        device: str | torch.device = "auto",
        precision: Precision = "float32",
        faithful: bool = False,
        training_image_hashes: Iterable[str] = (),
        design: Design | None = None,
        copy_module: bool = True,
    ) -> None:
        if not isinstance(module, nn.Module):
            raise TypeError(f"module must be a torch.nn.Module, got {type(module).__name__}")
        validate_scale(scale)
        if context is not None and context < 0:
            raise ValueError(f"context must be None or at least 0, got {context!r}")
        if multiple < 1:
            raise ValueError(f"multiple must be a positive integer, got {multiple!r}")
        if tile_size is not None and tile_size < 1:
            raise ValueError(f"tile_size must be None or a positive integer, got {tile_size!r}")
        if macs_per_pixel is not None:
            if not 0 <= macs_per_pixel < math.inf:
                raise ValueError(f"macs_per_pixel must be finite and at least 0, got {macs_per_pixel!r}")
            self.macs_per_pixel = round(macs_per_pixel)
        self.scale = int(scale)
        self.name = name or type(module).__name__
        self.context = context
        self.multiple = multiple
        self.device = resolve_device(device)
        self.precision = resolve_precision(precision, self.device)
        self.faithful = faithful
        self.training_image_hashes = frozenset(training_image_hashes)
        self.design = design
        self.tile_size = tile_size or (CPU_TILE_SIZE if self.device.type == "cpu" else GPU_TILE_SIZE)
        owned_module = copy.deepcopy(module) if copy_module else module
        self.module = owned_module.eval().requires_grad_(False).to(self.device)

    def __repr__(self) -> str:
        return f"Upscaler({self.name!r}, scale={self.scale})"

    @property
    def parameter_count(self) -> int:
        """The number of the module's parameters."""
        return sum(parameter.numel() for parameter in self.module.parameters())

    @cached_property
    def macs_per_pixel(self) -> int:
        """Multiply-adds per LR pixel."""
        side = math.ceil(32 / self.multiple) * self.multiple
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            self.module(torch.zeros(1, 3, side, side, device=self.device))
        return round(int(counter.get_total_flops()) / 2 / side**2)

    def compute_weights_hash(self) -> str:
        """Hash the current weights. The result is independent of the device, and identifies the model in records."""
        tensors = self.module.state_dict()
        return hash_tensors(tensors) if self.design is None else hash_weights(self.design, tensors)

    def compute_fingerprint(self) -> str | None:
        """Hash everything that currently determines the output, for use as a cache key.

        Returns:
            The hash, or None if the model runs user code, whose changes cannot be detected.
        """
        module_fingerprint = compute_module_fingerprint(self.module)
        if module_fingerprint is None or not is_builtin(self):
            return None
        geometry = (self.scale, self.context, self.multiple, self.tile_size)
        arithmetic = (self.precision, self._is_channels_last, describe_device(self.device), torch.__version__)
        return hash_values(type(self).__name__, module_fingerprint, geometry, arithmetic)

    def upscale(self, lr: ImageArray) -> ImageArray:
        """Upscale an image.

        Args:
            lr: Shape (height, width) or (height, width, channels): grey or RGB, with or without alpha.

        Returns:
            The upscaled image, with the dtype and channels of `lr`.

        Raises:
            ValueError: `lr` is not an image, or the module returned a wrong shape or non-finite values.
        """
        return upscale_array(lr, self.upscale_rgb, self.scale)

    def upscale_rgb(self, lr: ImageArray) -> ImageArray:
        """Upscale an image of shape (height, width, 3) that is uint8, or float32 in [0, 1], tile by tile."""
        height, width = lr.shape[:2]
        sr = np.empty((height * self.scale, width * self.scale, 3), lr.dtype)
        for box, pixels in self.upscale_boxes(lr, tile_image(height, width, self.tile_size)):
            sr[box.to_slices(self.scale)] = pixels
        return sr

    def upscale_boxes(
        self, lr: ImageArray, boxes: Iterable[Box], context: int | None = None
    ) -> Iterator[tuple[Box, ImageArray]]:
        """Yield each of `boxes` with its part of the upscaled RGB image. `context` overrides the model's own."""
        if self.context is None:
            sr = self.upscale_batch(lr[None])[0]
            return ((box, sr[box.to_slices(self.scale)]) for box in boxes)
        margin = self.context if context is None else context
        return upscale_tiles(self.upscale_batch, lr, boxes, self.scale, margin, self.tile_size**2)

    def upscale_batch(self, batch: ImageArray) -> ImageArray:
        """Upscale images of shape (batch, height, width, 3), uint8 or float32, in one forward pass.

        Rounding can depend on the batch size, but an image's output does not depend on the other images.
        """
        is_8_bit = batch.dtype == np.uint8
        batch_size, height, width, _ = batch.shape
        memory_format = torch.channels_last if self._is_channels_last else torch.contiguous_format
        with torch.inference_mode():
            lr = torch.tensor(batch, device=self.device).permute(0, 3, 1, 2)  # (batch, 3, height, width)
            if is_8_bit:
                lr = lr / 255
            if self.multiple > 1:
                lr = _pad_to_multiple(lr, self.multiple)
            precision = self.precision if is_8_bit else "float32"
            # Winograd's rounding error, about 1e-5, is invisible in 8 bits but not in 16.
            with select_kernels(precision, self.device, allow_cpu_kernels=self._is_channels_last and is_8_bit):
                sr = self.module(lr.contiguous(memory_format=memory_format))
            self._validate_output(sr, (batch_size, 3, lr.shape[2] * self.scale, lr.shape[3] * self.scale))
            sr = sr[..., : height * self.scale, : width * self.scale].float().permute(0, 2, 3, 1)
            if is_8_bit:
                sr = sr.mul(255).add_(0.5).clamp_(0, 255).to(torch.uint8)
            return np.asarray(sr.contiguous().cpu())

    @property
    def _is_channels_last(self) -> bool:
        """Channels-last is faster, but a user's module may call `view` in a way that does not support it."""
        return self.design is not None

    def _validate_output(self, sr: object, expected_shape: tuple[int, ...]) -> None:
        if not isinstance(sr, Tensor) or sr.shape != expected_shape:
            actual = f"shape {tuple(sr.shape)}" if isinstance(sr, Tensor) else f"a {type(sr).__name__}"
            raise ValueError(
                f"model {self.name!r} returned {actual}; expected shape {expected_shape} for scale={self.scale}"
            )
        if not sr.sum(dtype=torch.float32).isfinite():
            raise ValueError(f"model {self.name!r} returned NaN or infinite pixels")


def _pad_to_multiple(images: Tensor, multiple: int) -> Tensor:
    """Pad the bottom and the right by reflection, as far as the image's size allows, and then by replication."""
    height, width = images.shape[-2:]
    bottom = -height % multiple
    right = -width % multiple
    reflected_bottom = min(bottom, height - 1)
    reflected_right = min(right, width - 1)
    reflected = F.pad(images, (0, reflected_right, 0, reflected_bottom), "reflect")
    return F.pad(reflected, (0, right - reflected_right, 0, bottom - reflected_bottom), "replicate")


class Bicubic(Upscaler):
    """MATLAB's bicubic interpolation. Its cost is 0, since every episode starts from its output."""

    def __init__(self, scale: int) -> None:
        super().__init__(nn.Identity(), scale, "bicubic", macs_per_pixel=0, context=2, device="cpu", faithful=True)

    def compute_weights_hash(self) -> str:
        return "bicubic"

    def upscale_rgb(self, lr: ImageArray) -> ImageArray:
        return upsample(lr, self.scale)

    def upscale_batch(self, batch: ImageArray) -> ImageArray:
        return np.stack([self.upscale_rgb(lr) for lr in batch])
