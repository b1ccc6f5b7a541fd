"""From an episode's number to its HR crop and its degraded LR image."""

from __future__ import annotations

import dataclasses
import threading
from functools import partial
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from sr_env.cache import compute_key
from sr_env.task import Task, resolve_callable
from sr_zoo.data.image_set import ImageSet
from sr_zoo.imaging.degradation import DEGRADATIONS, Degradation, make_degradation
from sr_zoo.imaging.resize import apply_orientation, downsample, modcrop
from sr_zoo.imaging.tiling import Box
from sr_zoo.typing import ImageArray

ORIENTATION_COUNT = 8
DECODED_BYTES = 128_000_000
"""The decoded images that are kept for later crops. The most recent one is kept whatever its size."""


class Crop(NamedTuple):
    lr: ImageArray
    hr: ImageArray
    box: Box
    orientation: int
    annotations: ImageArray | None
    degradation_map: ImageArray | None


class _DecodedImage(NamedTuple):
    hr: ImageArray
    lr: ImageArray | None
    annotations: ImageArray | None


class CropSampler:
    """Crop `k` depends only on the task, the images and `k`, which seeds its random generator."""

    def __init__(self, task: Task, images: ImageSet) -> None:
        self.episode_count = task.episodes if task.crop else min(task.episodes, len(images))
        self._images = images
        self._scale = task.scale
        self._crop = task.crop
        self._decoded_images: LRUCache[int, _DecodedImage] = LRUCache(DECODED_BYTES, _get_charged_bytes)
        self._lock = threading.Lock()

        self._degradation: Degradation | partial[ImageArray] | None = None
        if isinstance(task.degradation, str) and task.degradation in DEGRADATIONS:
            self._degradation = make_degradation(task.degradation, **task.degradation_kwargs)
        elif isinstance(task.degradation, Degradation) and not task.degradation_kwargs:
            self._degradation = task.degradation
        elif task.degradation is not None:
            function = resolve_callable("degradation", task.degradation, DEGRADATIONS)
            if not callable(function):
                raise ValueError(f"degradation must be a name or a function f(lr, rng), got {function!r}")
            self._degradation = partial(function, **task.degradation_kwargs)

    @property
    def settings(self) -> tuple[object, ...] | None:
        """All that decides a crop beside its image and number, or None if a user's code has a part in it."""
        if self._degradation is None:
            return self._scale, self._crop
        if isinstance(self._degradation, Degradation) and type(self._degradation).__module__ == Degradation.__module__:
            return self._scale, self._crop, type(self._degradation).__name__, dataclasses.asdict(self._degradation)
        return None

    def compute_image_keys(self) -> list[str]:
        """Returns, for each image, a hash of its name and of all files that its crops may be read from."""
        images = self._images
        annotations_key = compute_key([(entry.name, entry.file_hash) for entry in images.annotation_entries])
        keys = []
        for index, entry in enumerate(images.entries):
            lr_entry = images.find_lr_entry(index, self._scale)
            keys.append(compute_key(entry.name, entry.file_hash, lr_entry and lr_entry.file_hash, annotations_key))
        return keys

    def get_image_index(self, number: int) -> int:
        """Episodes take the images in turn. With fewer episodes than images, crops are spread evenly over them."""
        image_count = len(self._images)
        if self._crop and image_count > self.episode_count:
            return number * image_count // self.episode_count
        return number % image_count

    def sample_crop(self, number: int) -> Crop:
        scale = self._scale
        rng = np.random.default_rng(number)
        image = self._decode_image(self.get_image_index(number))
        lr_height = image.hr.shape[0] // scale
        lr_width = image.hr.shape[1] // scale

        lr_box = Box(0, 0, lr_height, lr_width)
        orientation = 0
        if self._crop:
            lr_side = self._crop // scale
            top = int(rng.integers(lr_height - lr_side + 1))
            left = int(rng.integers(lr_width - lr_side + 1))
            lr_box = Box(top, left, top + lr_side, left + lr_side)
            orientation = int(rng.integers(ORIENTATION_COUNT))
        hr_box = Box(*(scale * edge for edge in lr_box))

        def extract(array: ImageArray, box: Box) -> ImageArray:
            return np.array(apply_orientation(array[box.to_slices()], orientation), order="C")

        hr = extract(image.hr, hr_box)
        lr = downsample(hr, scale) if image.lr is None else extract(image.lr, lr_box)
        annotations = None if image.annotations is None else extract(image.annotations, hr_box)
        lr, degradation_map = self._degrade(lr, rng)
        return Crop(lr, hr, hr_box, orientation, annotations, degradation_map)

    def _degrade(self, lr: ImageArray, rng: np.random.Generator) -> tuple[ImageArray, ImageArray | None]:
        if self._degradation is None:
            return lr, np.zeros(lr.shape[:2], np.uint8)
        if isinstance(self._degradation, Degradation):
            return self._degradation(lr, rng)
        degraded = np.array(self._degradation(lr.copy(), rng), order="C")
        if degraded.shape != lr.shape or degraded.dtype != np.uint8:
            raise ValueError(
                f"the degradation must return uint8 of shape {lr.shape}, got {degraded.dtype} of shape {degraded.shape}"
            )
        return degraded, None

    def _decode_image(self, index: int) -> _DecodedImage:
        with self._lock:
            image = self._decoded_images.get(index)
        if image is None:
            hr = self._images.read_hr(index)
            lr = self._images.read_lr(index, self._scale, hr) if self._images.lr_entries else None
            image = _DecodedImage(modcrop(hr, self._scale), lr, self._images.read_annotations(index))
            if self._crop:
                with self._lock:
                    self._decoded_images[index] = image
        return image


def _get_charged_bytes(image: _DecodedImage) -> int:
    return min(sum(array.nbytes for array in image if array is not None), DECODED_BYTES)
