"""Training batches. A batch depends only on its random generator, so a run can be resumed or distributed."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, chain
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sr_zoo.data.image_set import ImageSet
from sr_zoo.imaging.degradation import Degradation
from sr_zoo.imaging.resize import modcrop
from sr_zoo.networks.layers import resize_bicubic
from sr_zoo.storage.atomic import name_path_in_errors
from sr_zoo.storage.directories import get_cache_directory
from sr_zoo.typing import ImageArray

CANDIDATES_PER_PATCH = 4
"""Sampling by detail draws this many candidates for each patch that it keeps."""
BICUBIC_RADIUS = 2
"""The radius of the downsampling kernel in LR pixels."""
DECODE_CHUNK_SIZE = 32
"""The number of decoded images in memory at a time."""


class Batch(NamedTuple):
    """Aligned patches."""

    lr: Tensor
    """The input: (batch, 3, size, size), in [0, 1]."""
    target: Tensor
    """The expected output: (batch, 3, scale * size, scale * size), in [0, 1]."""
    degradation_map: Tensor
    """Each LR pixel's value in the degradation's map: (batch, size, size), uint8."""


class PatchSampler:
    """Samples aligned patches from an image set of any size.

    The images are decoded once into an anonymous file in the cache directory, which the operating system pages in and
    out, and are copied to the GPU if they fit. The file is a flat array with one 32-bit word per pixel, whose bytes are
    (red, green, blue, degradation). A patch in any orientation is therefore three integers, and a batch is one gather:

        pixel(row, column) = words[start + row * row_stride + column * column_stride]

    Without LR images or a degradation, only HR images are stored. A patch is then cropped at any HR position and
    downsampled, which gives scale² times as many distinct examples as cropping one LR image.

    Args:
        images: The training images.
        patch_sizes: The side of a patch in LR pixels, by scale.
        device: The device of the batches.
        degradation: Applied once to each LR image.
        restore_only: Make the target the clean LR image instead of the HR image.
    """

    def __init__(
        self,
        images: ImageSet,
        patch_sizes: Mapping[int, int],
        device: torch.device,
        degradation: Degradation | None = None,
        restore_only: bool = False,
    ) -> None:
        self._images = images
        self._patch_sizes = dict(sorted(patch_sizes.items()))
        self._device = device
        self._degradation = degradation
        self._restore_only = restore_only
        self._stores_lr = degradation is not None or bool(images.lr_entries)
        with ThreadPoolExecutor() as executor:
            chunks = batched(range(len(images)), DECODE_CHUNK_SIZE)
            decoded = chain.from_iterable(executor.map(self._decode_image, chunk) for chunk in chunks)
            self._words, self._layout = _store_images(chain.from_iterable(decoded))
        if device.type == "cuda" and self._words.nbytes < torch.cuda.mem_get_info(device)[0] / 3:
            self._words = self._words.to(device)

    def sample_batch(self, scale: int, batch_size: int, rng: np.random.Generator, favour_detail: bool) -> Batch:
        """Sample patches in random orientations; with `favour_detail`, in proportion to their high-frequency energy."""
        size = self._patch_sizes[scale]
        target_scale = 1 if self._restore_only else scale
        candidate_count = batch_size * CANDIDATES_PER_PATCH if favour_detail else batch_size
        views = self._copy_to_store_device(self._sample_views(scale, candidate_count, rng))
        if favour_detail:
            # The top k of weight / Exp(1) is a weighted sample without replacement.
            exponential_noise = self._copy_to_store_device(rng.exponential(size=candidate_count))
            green = self._gather_patches(views[:, 0], size, step=target_scale)[:, 1].float()
            detail = green.diff(dim=1).diff(dim=2).square().sum((1, 2)).sqrt() + 1
            views = views[(detail / exponential_noise).topk(batch_size).indices]

        if self._stores_lr:
            target = self._gather_patches(views[:, 0], size * target_scale).to(self._device)
            lr = self._gather_patches(views[:, 1], size).to(self._device)
            return Batch(lr[:, :3] / 255, target[:, :3] / 255, lr[:, 3])

        padded_size = size + 2 * BICUBIC_RADIUS
        hr = self._gather_patches(views[:, 0], padded_size * scale).to(self._device)[:, :3].float()
        # As in MATLAB: the height first, and rounding after each pass.
        lr = resize_bicubic(hr, (padded_size, padded_size * scale)).round_().clamp_(0, 255)
        lr = resize_bicubic(lr, (padded_size, padded_size)).round_().clamp_(0, 255)
        lr = _crop_border(lr, BICUBIC_RADIUS)
        hr = _crop_border(hr, BICUBIC_RADIUS * scale)
        return Batch(lr / 255, hr / 255, torch.zeros_like(lr[:, 0], dtype=torch.uint8))

    def _decode_image(self, index: int) -> list[ImageArray]:
        """Return the arrays to store for one image: either its HR image, or a target and an LR image for each scale."""
        hr = self._images.read_hr(index)
        if not self._stores_lr:
            min_size = max((size + 2 * BICUBIC_RADIUS) * scale for scale, size in self._patch_sizes.items())
            return [_pack_pixels(hr, min_size)]
        arrays = []
        for scale, size in self._patch_sizes.items():
            lr = self._images.read_lr(index, scale, hr)
            target = _pack_pixels(lr, size) if self._restore_only else _pack_pixels(modcrop(hr, scale), size * scale)
            degradation_map = None
            if self._degradation is not None:
                lr, degradation_map = self._degradation(lr, np.random.default_rng([index, scale]))
            arrays += [target, _pack_pixels(lr, size, degradation_map)]
        return arrays

    def _sample_views(self, scale: int, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """Return (count, arrays, 3): each patch's start, row stride and column stride in each stored array."""
        if self._stores_lr:
            scale_index = list(self._patch_sizes).index(scale)
            layout = self._layout.reshape(len(self._images), -1, 2, 3)[:, scale_index]  # (images, arrays, 3)
            size = self._patch_sizes[scale]
            factors = np.array([[1 if self._restore_only else scale], [1]])  # (arrays, 1)
        else:
            layout = self._layout[:, None]
            size = (self._patch_sizes[scale] + 2 * BICUBIC_RADIUS) * scale
            factors = np.array([[1]])

        # Sample images proportionally to sqrt(height * width): uniform sampling overfits the small images, and sampling
        # by area neglects them.
        weights = np.sqrt(layout[:, 0, 1] * layout[:, 0, 2])
        image_indices = rng.choice(len(layout), count, p=weights / weights.sum())
        offset, height, width = layout[image_indices].T  # Each (arrays, count).
        top = rng.integers(height[-1] - size + 1)
        left = rng.integers(width[-1] - size + 1)
        flip_rows, flip_columns, transpose = rng.integers(2, size=(3, count))

        last_index = size * factors - 1
        first_row = top * factors + flip_rows * last_index
        first_column = left * factors + flip_columns * last_index
        start = offset + first_row * width + first_column
        strides = np.stack(np.broadcast_arrays(width * (1 - 2 * flip_rows), 1 - 2 * flip_columns))  # (2, arrays, count)
        row_stride, column_stride = np.where(transpose, strides[::-1], strides)
        return np.stack([start, row_stride, column_stride]).T.copy()

    def _gather_patches(self, views: Tensor, size: int, step: int = 1) -> Tensor:
        """Return every `step`-th pixel of `views` (count, 3) as uint8 of shape (count, 4, size, size)."""
        start, row_stride, column_stride = views.T[..., None]  # Each (count, 1).
        positions = torch.arange(0, size * step, step, device=views.device)
        word_indices = (start + row_stride * positions)[:, :, None] + (column_stride * positions)[:, None, :]
        words = self._words.index_select(0, word_indices.flatten())
        return words.view(torch.uint8).view(-1, size, size, 4).movedim(3, 1)

    def _copy_to_store_device(self, array: NDArray[np.number]) -> Tensor:
        return torch.from_numpy(array).to(self._words.device, non_blocking=True)


def _crop_border(images: Tensor, border: int) -> Tensor:
    return images[..., border:-border, border:-border]


def _pack_pixels(image: ImageArray, min_size: int, degradation_map: NDArray[np.uint8] | None = None) -> ImageArray:
    """Return uint8 of shape (height, width, 4), padded by reflection to at least `min_size` on each side."""
    packed = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)
    packed[..., 3] = 0 if degradation_map is None else degradation_map
    bottom, right = (max(0, min_size - length) for length in image.shape[:2])
    return cv2.copyMakeBorder(packed, 0, bottom, 0, right, cv2.BORDER_REFLECT)


def _store_images(images: Iterable[ImageArray]) -> tuple[Tensor, NDArray[np.int64]]:
    """Return the memory-mapped words of all `images`, and (images, 3) with each one's offset, height and width."""
    directory = get_cache_directory("patches")
    layout = []
    with name_path_in_errors(directory), tempfile.TemporaryFile(dir=directory) as file:
        for image in images:
            layout.append((file.tell() // 4, *image.shape[:2]))
            file.write(image.data)
        file.flush()
        return torch.from_numpy(np.memmap(file, np.int32)), np.array(layout)
