"""Perceptual signatures, which match between re-encoded, resized, flipped and lightly edited copies of an image.

A signature holds the lowest DCT coefficients of the grayscale image, without the mean. Each is multiplied by its
frequency, which flattens the spectrum of natural images, and quantized to four bits. Two images are near-duplicates if
the cosine between their signatures reaches `MIN_SIMILARITY` in any of the eight orientations.
"""

from __future__ import annotations

import base64
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from sr_zoo.typing import ImageArray

SIGNATURE_PREFIX = "sig1:"
"""Records store signatures: a change to `compute_signature` needs a new prefix."""
THUMBNAIL_SIZE = 32
FREQUENCY_COUNT = 8
"""Number of DCT coefficients kept along each axis."""
MAX_LEVEL = 7
"""Coefficients are quantized to the integers from -7 to 7."""
LEVELS_PER_RMS = 2.5
MIN_CONTRAST = 1e-3
"""Below this RMS of the weighted coefficients an image is constant, and its signature is zero."""
MIN_SIMILARITY = 0.93

TABLE_COUNT = 24
CODE_BITS = 32
NEIGHBOR_COUNT = 8
"""Number of references that a query is compared with in each table."""
QUERY_BATCH_SIZE = 2048

type Vectors = NDArray[np.float32]


def compute_signature(image: ImageArray) -> str:
    """Return the signature of an 8-bit RGB image, as ASCII text that starts with `SIGNATURE_PREFIX`."""
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    thumbnail = cv2.resize(gray, (THUMBNAIL_SIZE, THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA)
    frequencies = np.hypot(*np.indices((FREQUENCY_COUNT, FREQUENCY_COUNT)))
    coefficients = (cv2.dct(thumbnail)[:FREQUENCY_COUNT, :FREQUENCY_COUNT] * frequencies).ravel()
    rms = np.sqrt(np.mean(coefficients**2))
    gain = LEVELS_PER_RMS / rms if rms > MIN_CONTRAST else 0
    levels = np.clip(np.round(coefficients * gain), -MAX_LEVEL, MAX_LEVEL)
    nibbles = (levels + MAX_LEVEL).astype(np.uint8)
    packed = nibbles[0::2] << 4 | nibbles[1::2]
    return SIGNATURE_PREFIX + base64.b64encode(packed.tobytes()).decode()


def decode_signatures(signatures: Sequence[str]) -> Vectors:
    """Return the signatures as unit vectors, with shape (signatures, FREQUENCY_COUNT²). Constant images give zero."""
    data = b"".join(base64.b64decode(signature.removeprefix(SIGNATURE_PREFIX)) for signature in signatures)
    packed = np.frombuffer(data, np.uint8)
    nibbles = np.stack([packed >> 4, packed & 0xF], axis=1).reshape(len(signatures), FREQUENCY_COUNT**2)
    levels = nibbles.astype(np.float32) - MAX_LEVEL
    return np.asarray(levels / np.maximum(np.linalg.norm(levels, axis=1, keepdims=True), 1))


def find_near_duplicates(queries: Sequence[str], references: Sequence[str]) -> NDArray[np.intp]:
    """Find matching signatures in O(n log n) time, by locality-sensitive hashing.

    Each table sorts the references by the signs of random projections, and compares a query only with the references
    next to its own position. So a query with many matches is paired with some of them, not with all.

    Returns:
        Distinct (query index, reference index) pairs, with shape (pairs, 2).
    """
    if not queries or not references:
        return np.empty((0, 2), np.intp)
    query_vectors = decode_signatures(queries)
    reference_vectors = decode_signatures(references)
    rng = np.random.default_rng(0)
    pairs = []
    for projection in rng.standard_normal((TABLE_COUNT, FREQUENCY_COUNT**2, CODE_BITS), np.float32):
        reference_codes = _compute_codes(reference_vectors, projection)
        order = np.argsort(reference_codes, kind="stable")
        sorted_codes = reference_codes[order]
        for start in range(0, len(queries), QUERY_BATCH_SIZE):
            for vectors in _iterate_orientations(query_vectors[start : start + QUERY_BATCH_SIZE]):
                positions = np.searchsorted(sorted_codes, _compute_codes(vectors, projection))
                neighbors = positions[:, None] + np.arange(NEIGHBOR_COUNT) - NEIGHBOR_COUNT // 2
                candidates = order[neighbors % len(references)]  # (queries, NEIGHBOR_COUNT)
                similarities = np.einsum("qf,qnf->qn", vectors, reference_vectors[candidates])
                rows, columns = np.nonzero(similarities >= MIN_SIMILARITY)
                pairs.append((start + rows) * len(references) + candidates[rows, columns])
    return np.stack(np.divmod(np.unique(np.concatenate(pairs)), len(references)), axis=1)


def _compute_codes(vectors: Vectors, projection: Vectors) -> NDArray[np.uint32]:
    """Pack the signs of the projections into one integer for each vector."""
    return np.packbits(vectors @ projection > 0, axis=1).view(">u4").ravel().astype(np.uint32)


def _iterate_orientations(vectors: Vectors) -> Iterator[Vectors]:
    """Yield the vectors of the images' eight flips and rotations. A flip negates the odd frequencies of its axis."""
    coefficients = vectors.reshape(-1, FREQUENCY_COUNT, FREQUENCY_COUNT)
    flip_signs = np.resize(np.array([1, -1], np.float32), FREQUENCY_COUNT)
    for horizontal in (coefficients, coefficients * flip_signs):
        for flipped in (horizontal, horizontal * flip_signs[:, None]):
            yield flipped.reshape(vectors.shape)
            yield flipped.swapaxes(1, 2).reshape(vectors.shape)
