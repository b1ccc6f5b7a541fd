"""What identifies an image's content, and an on-disk cache that saves decoding a file to get it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sr_zoo.data.signature import compute_signature
from sr_zoo.storage.atomic import write_atomically
from sr_zoo.storage.directories import get_cache_directory
from sr_zoo.typing import ImageArray

HASH_LENGTH = 32
CACHE_NAME = "fingerprints"
CACHE_VERSION = 1
"""Increment whenever a file decodes to other pixels, or a field of `Fingerprint` changes."""


class Fingerprint(NamedTuple):
    """The identifiers of one image."""

    pixel_hash: str
    legacy_pixel_hash: str
    """The hash in records of release 0.1.0, which mapped deep images to 8 bits by another rule."""
    signature: str


def hash_pixels(pixels: ImageArray) -> str:
    """Return 32 hexadecimal digits that identify an array's shape, dtype and values."""
    hasher = hashlib.sha256(f"{pixels.shape} {pixels.dtype}".encode())
    hasher.update(np.ascontiguousarray(pixels).data)
    return hasher.hexdigest()[:HASH_LENGTH]


def compute_fingerprint(pixels: ImageArray, legacy_pixels: ImageArray | None) -> Fingerprint:
    """Return the fingerprint of 8-bit RGB `pixels`. `legacy_pixels` is None if 0.1.0 read the same values."""
    pixel_hash = hash_pixels(pixels)
    legacy_pixel_hash = pixel_hash if legacy_pixels is None else hash_pixels(legacy_pixels)
    return Fingerprint(pixel_hash, legacy_pixel_hash, compute_signature(pixels))


def load_or_compute_fingerprint(file_hash: str, compute: Callable[[], Fingerprint]) -> Fingerprint:
    """Return the fingerprint cached for a file's bytes, or else call `compute` and cache its result.

    A cache that is corrupt, full or read-only costs time and changes no result.
    """
    file_name = f"{file_hash}-v{CACHE_VERSION}.json"
    with suppress(OSError, ValueError, TypeError):
        return Fingerprint(**json.loads((get_cache_directory(CACHE_NAME) / file_name).read_bytes()))
    fingerprint = compute()
    with suppress(OSError), write_atomically(get_cache_directory(CACHE_NAME) / file_name, durable=False) as path:
        path.write_text(json.dumps(fingerprint._asdict()), encoding="utf-8")
    return fingerprint
