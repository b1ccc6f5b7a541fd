"""One member of an image set: a file, or an array in memory."""

from __future__ import annotations

__lazy_modules__ = ["concurrent.futures", "sr_zoo.progress"]

import hashlib
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from sr_zoo.data.fingerprint import (
    HASH_LENGTH,
    Fingerprint,
    compute_fingerprint,
    hash_pixels,
    load_or_compute_fingerprint,
)
from sr_zoo.formats import check_image_file, read_intensity_window, read_label_image, read_legacy_rgb, read_rgb
from sr_zoo.imaging.intensity import IntensityWindow
from sr_zoo.imaging.raster import convert_to_legacy_rgb, convert_to_rgb, get_intensity_window
from sr_zoo.progress import ProgressBar
from sr_zoo.typing import ImageArray

MIN_DISK_CACHED_PIXELS = 256 * 256
"""Smaller files decode about as fast as their cached fingerprint loads."""
MAX_THREADS = 8


@dataclass(frozen=True, eq=False)
class ImageEntry:
    """A named image that is decoded on demand.

    Attributes:
        name: The path relative to the set's directory, or a label for an array.
        source: An absolute path, or an array of any dtype that `convert_to_rgb` accepts.
    """

    name: str
    source: Path | ImageArray

    def read_pixels(self, window: IntensityWindow | None = None) -> ImageArray:
        """Return the image as 8-bit RGB, mapped through `window` or else through its own intensity window.

        Raises:
            ValueError: If the file cannot be decoded, or has changed since `file_hash` was read.
        """
        if not isinstance(self.source, Path):
            return convert_to_rgb(self.source, window)
        self._check_unchanged(self.source)
        return read_rgb(self.source, window)

    @cached_property
    def size(self) -> tuple[int, int]:
        """The height and width. Raises ValueError for a file that is truncated or in an unsupported format."""
        if isinstance(self.source, Path):
            return _inspect_file(self.source, check_image_file)
        return self.source.shape[0], self.source.shape[1]

    @cached_property
    def intensity_window(self) -> IntensityWindow | None:
        """The values that map to black and white, or None for an 8-bit image."""
        if isinstance(self.source, Path):
            return _inspect_file(self.source, read_intensity_window)
        return get_intensity_window(self.source)

    @cached_property
    def file_hash(self) -> str:
        """A hash of the stored bytes: it changes whenever the pixels do, and needs no decoding."""
        if isinstance(self.source, Path):
            return _inspect_file(self.source, _hash_file)
        return hash_pixels(self.source)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """The identifiers of the decoded image."""
        if isinstance(self.source, Path):
            return _inspect_file(self.source, _fingerprint_file)
        return compute_fingerprint(self.read_pixels(), convert_to_legacy_rgb(self.source))

    @property
    def pixel_hash(self) -> str:
        """A hash of the 8-bit RGB pixels, independent of the file's name and format."""
        return self.fingerprint.pixel_hash

    @property
    def signature(self) -> str:
        """The perceptual signature, which near-duplicates approximately share."""
        return self.fingerprint.signature

    def _check_unchanged(self, path: Path) -> None:
        """Refuse a modified file once its hash may be part of a cache key."""
        if "file_hash" in vars(self) and self.file_hash != _inspect_file(path, _hash_file):
            raise ValueError(f"{path} changed while it was in use")


class AnnotationEntry(ImageEntry):
    """An image of integer labels, which no intensity mapping may touch."""

    def read_pixels(self, window: IntensityWindow | None = None) -> ImageArray:
        """Return the stored labels, with shape (height, width)."""
        if not isinstance(self.source, Path):
            return self.source
        self._check_unchanged(self.source)
        return read_label_image(self.source)

    @property
    def pixel_hash(self) -> str:
        """A hash of the labels."""
        return hash_pixels(self.read_pixels())


def map_entries[T](function: Callable[[ImageEntry], T], entries: Sequence[ImageEntry], description: str) -> list[T]:
    """Apply `function` to every entry in threads, with a progress bar if that takes long."""
    if len(entries) < MAX_THREADS:
        return [function(entry) for entry in entries]
    executor = ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1))
    try:
        results = executor.map(function, entries)
        return list(ProgressBar(description, len(entries), results))
    finally:
        executor.shutdown(cancel_futures=True)


def _inspect_file[T](path: Path, inspect: Callable[[Path], T]) -> T:
    """Return `inspect(path)`, computed once in this process for each state of the file."""
    status = path.stat()
    result: T = _call_memoized(inspect, path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return result


@lru_cache(maxsize=1 << 18)
def _call_memoized[T](inspect: Callable[[Path], T], path: Path, _file_state: tuple[int, ...]) -> T:
    return inspect(path)


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:HASH_LENGTH]


def _fingerprint_file(path: Path) -> Fingerprint:
    def decode_and_fingerprint() -> Fingerprint:
        return compute_fingerprint(read_rgb(path), read_legacy_rgb(path))

    if math.prod(_inspect_file(path, check_image_file)) < MIN_DISK_CACHED_PIXELS:
        return decode_and_fingerprint()
    return load_or_compute_fingerprint(_inspect_file(path, _hash_file), decode_and_fingerprint)
