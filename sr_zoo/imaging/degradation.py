"""Noise, blur and JPEG compression that vary between the Voronoi zones of an LR image."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal, get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from sr_zoo.imaging.resize import quantize
from sr_zoo.imaging.tiling import Box
from sr_zoo.typing import FloatArray, ImageArray
from sr_zoo.validation import check_choice

DegradationKind = Literal["clean", "noise", "blur", "jpeg"]
DEGRADATION_KINDS: tuple[DegradationKind, ...] = get_args(DegradationKind)

BLUR_BIT = 1
NOISE_BIT = 2
JPEG_BIT = 4
STACKED_BITS: dict[DegradationKind, int] = {"blur": BLUR_BIT, "noise": NOISE_BIT, "jpeg": JPEG_BIT}
"""The stages of the stacked degradation in order of application, with their bits in its map."""

MACROBLOCK_SIZE = 16
"""Zones are compressed in boxes that start on this grid, so they share the block grid of a saved JPEG file."""
JITTER = 0.35
"""Maximum displacement of a zone's center along each axis, in lattice pitches."""
MAX_ZONE_RADIUS = math.hypot(0.5 + JITTER, 0.5 + JITTER)
"""Maximum distance from a pixel to the nearest center, in lattice pitches."""
MIN_PITCH = 4
MAX_BLUR_SIGMA = 32


@dataclass(frozen=True, kw_only=True)
class Degradation(ABC):
    """A random degradation of 8-bit RGB images whose strength is drawn for each zone.

    Each range is an inclusive `(low, high)` that is sampled uniformly. A single number fixes the strength.

    Args:
        noise_sigma: Standard deviation of the Gaussian noise, in 8-bit levels.
        blur_sigma: Standard deviation of the Gaussian blur, in LR pixels.
        jpeg_quality: JPEG quality, from 1 to 100.
        pitch: Distance between the lattice points around which zones form, in LR pixels.

    Raises:
        ValueError: If a parameter is outside its domain.
    """

    noise_sigma: tuple[float, float] = (5, 15)
    blur_sigma: tuple[float, float] = (0.6, 0.9)
    jpeg_quality: tuple[int, int] = (40, 70)
    pitch: int = 32

    def __post_init__(self) -> None:
        self._normalize_range("noise_sigma", float, 0, 255)
        self._normalize_range("blur_sigma", float, 0, MAX_BLUR_SIGMA)
        self._normalize_range("jpeg_quality", int, 1, 100)
        if not _is_number(self.pitch, int) or self.pitch < MIN_PITCH:
            raise ValueError(f"pitch must be an integer of at least {MIN_PITCH}, got {self.pitch!r}")
        object.__setattr__(self, "pitch", int(self.pitch))

    @abstractmethod
    def __call__(self, lr: ImageArray, rng: np.random.Generator) -> tuple[ImageArray, NDArray[np.uint8]]:
        """Return a degraded copy of `lr` and a (height, width) map of each pixel's degradation."""

    def apply_kind(self, lr: ImageArray, kind: DegradationKind, rng: np.random.Generator) -> ImageArray:
        """Apply one kind of degradation to the whole of `lr`, at one random strength."""
        match kind:
            case "clean":
                return lr
            case "noise":
                sigma = rng.uniform(*self.noise_sigma)
                return quantize(lr + sigma * rng.standard_normal(lr.shape, np.float32), lr.dtype)
            case "blur":
                sigma = rng.uniform(*self.blur_sigma)
                if sigma == 0:  # OpenCV would derive a sigma from the kernel size.
                    return lr
                kernel_size = 2 * self._blur_radius + 1
                return cv2.GaussianBlur(lr, (kernel_size, kernel_size), sigma, borderType=cv2.BORDER_REFLECT)
            case "jpeg":
                quality = int(rng.integers(*self.jpeg_quality, endpoint=True))
                bgr = cv2.cvtColor(lr, cv2.COLOR_RGB2BGR)
                _, encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
                return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))

    @property
    def _blur_radius(self) -> int:
        return max(3, math.ceil(3 * self.blur_sigma[1]))

    def _normalize_range(self, name: str, number_type: type, minimum: float, maximum: float) -> None:
        """Validate the field `name` and store it as a tuple of two `number_type`."""
        value = getattr(self, name)
        bounds = tuple(value) if isinstance(value, tuple | list) else (value, value)
        is_pair = len(bounds) == 2 and all(_is_number(bound, number_type) for bound in bounds)
        if not (is_pair and minimum <= bounds[0] <= bounds[1] <= maximum):
            raise ValueError(
                f"{name} must be one {number_type.__name__} or a range (low, high) "
                f"with {minimum} <= low <= high <= {maximum}, got {value!r}"
            )
        object.__setattr__(self, name, tuple(map(number_type, bounds)))


@dataclass(frozen=True, kw_only=True)
class ZonedDegradation(Degradation):
    """Each zone is clean, noisy, blurred or compressed, with equal probability.

    The map holds indices into `DEGRADATION_KINDS`.
    """

    def __call__(self, lr: ImageArray, rng: np.random.Generator) -> tuple[ImageArray, NDArray[np.uint8]]:
        centers, zone_map = _sample_zones(lr.shape[0], lr.shape[1], self.pitch, rng)
        kind_indices = rng.integers(len(DEGRADATION_KINDS), size=len(centers)).astype(np.uint8)
        # Noise is drawn for a whole box, so the boxes' sizes are part of the random stream of recorded episodes.
        radius = max(self.pitch + MACROBLOCK_SIZE, MAX_ZONE_RADIUS * self.pitch + self._blur_radius + 1)
        starts = np.maximum((centers - radius) // MACROBLOCK_SIZE, 0).astype(int) * MACROBLOCK_SIZE
        stops = np.maximum(centers + radius, 1).astype(int)
        result = lr.copy()
        for zone in _list_zones(zone_map):
            slices = Box(*starts[zone], *stops[zone]).to_slices()
            degraded = self.apply_kind(lr[slices], DEGRADATION_KINDS[kind_indices[zone]], rng)
            _paste_zone(result[slices], degraded, zone_map[slices], zone)
        return result, kind_indices[zone_map]


@dataclass(frozen=True, kw_only=True)
class StackedDegradation(Degradation):
    """Each zone is blurred, then made noisy, then compressed, each independently with `probability`.

    The map holds bit masks of `BLUR_BIT`, `NOISE_BIT` and `JPEG_BIT`.
    """

    pitch: int = 24
    probability: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (_is_number(self.probability, float) and 0 <= self.probability <= 1):
            raise ValueError(f"probability must be a number from 0 to 1, got {self.probability!r}")
        object.__setattr__(self, "probability", float(self.probability))

    def __call__(self, lr: ImageArray, rng: np.random.Generator) -> tuple[ImageArray, NDArray[np.uint8]]:
        centers, zone_map = _sample_zones(lr.shape[0], lr.shape[1], self.pitch, rng)
        is_applied = rng.random((len(centers), len(STACKED_BITS))) < self.probability
        bit_masks = (is_applied @ list(STACKED_BITS.values())).astype(np.uint8)
        result = lr.copy()
        for zone in _list_zones(zone_map):
            kinds = [kind for kind, bit in STACKED_BITS.items() if bit_masks[zone] & bit]
            if not kinds:
                continue
            slices = self._find_support(zone_map, zone, centers[zone]).to_slices()
            degraded = lr[slices]
            for kind in kinds:
                degraded = self.apply_kind(degraded, kind, rng)
            _paste_zone(result[slices], degraded, zone_map[slices], zone)
        return result, bit_masks[zone_map]

    def _find_support(self, zone_map: NDArray[np.int32], zone: int, center: FloatArray) -> Box:
        """Return the whole macroblocks that contain the zone and the pixels that its blur reads."""
        search_box = _get_zone_bounds(center, self.pitch, *zone_map.shape)
        is_inside = zone_map[search_box.to_slices()] == zone
        left, top, width, height = cv2.boundingRect(is_inside.view(np.uint8))
        box = Box(top, left, top + height, left + width).translate(search_box.top, search_box.left)
        box = box.expand(self._blur_radius, *zone_map.shape)
        return Box(
            top=box.top - box.top % MACROBLOCK_SIZE,
            left=box.left - box.left % MACROBLOCK_SIZE,
            bottom=box.bottom + -box.bottom % MACROBLOCK_SIZE,
            right=box.right + -box.right % MACROBLOCK_SIZE,
        )


DEGRADATIONS: dict[str, type[Degradation]] = {"zones": ZonedDegradation, "stacked": StackedDegradation}


def make_degradation(name: str, /, **parameters: Any) -> Degradation:
    """Construct a registered degradation.

    Args:
        name: A key of `DEGRADATIONS`.
        **parameters: Fields of that degradation, such as `noise_sigma=(15, 25)`.

    Raises:
        ValueError: If the name or a parameter is unknown, or a value is outside its domain.
    """
    check_choice("degradation", name, DEGRADATIONS)
    known_names = [field.name for field in fields(DEGRADATIONS[name])]
    if unknown_names := sorted(parameters.keys() - known_names):
        raise ValueError(
            f"degradation_kwargs for {name!r} accepts {', '.join(known_names)}, got {', '.join(unknown_names)}"
        )
    return DEGRADATIONS[name](**parameters)


def _is_number(value: object, number_type: type) -> bool:
    return isinstance(value, Integral if number_type is int else Real) and not isinstance(value, bool)


def _sample_zones(
    height: int, width: int, pitch: int, rng: np.random.Generator
) -> tuple[FloatArray, NDArray[np.int32]]:
    """Return a jittered lattice, of shape (zones, 2), and the (height, width) indices of the nearest points."""
    lattice = np.indices((height // pitch + 3, width // pitch + 3)).reshape(2, -1).T - 1
    lattice_offset = rng.uniform(0, 1, 2)
    jitter = rng.uniform(-JITTER, JITTER, lattice.shape)
    centers = pitch * (lattice + lattice_offset + jitter)

    rows = np.arange(height, dtype=np.float64)[:, None]
    columns = np.arange(width, dtype=np.float64)
    zone_map = np.zeros((height, width), np.int32)
    min_distances = np.full((height, width), np.inf)
    for zone, center in enumerate(centers.tolist()):
        box = _get_zone_bounds(center, pitch, height, width)
        if box.height <= 0 or box.width <= 0:
            continue
        row_slice, column_slice = slices = box.to_slices()
        distances = (rows[row_slice] - center[0]) ** 2 + (columns[column_slice] - center[1]) ** 2
        np.putmask(zone_map[slices], distances < min_distances[slices], zone)
        np.minimum(min_distances[slices], distances, out=min_distances[slices])
    return centers, zone_map


def _get_zone_bounds(center: FloatArray, pitch: int, height: int, width: int) -> Box:
    """Return a box that contains every pixel that can be nearest to `center`. It is empty outside the image."""
    row = math.floor(center[0])
    column = math.floor(center[1])
    return Box(row, column, row + 1, column + 1).expand(math.ceil(MAX_ZONE_RADIUS * pitch), height, width)


def _list_zones(zone_map: NDArray[np.int32]) -> list[int]:
    """Return the zones that have at least one pixel, in ascending order."""
    zones: list[int] = np.flatnonzero(np.bincount(zone_map.ravel())).tolist()
    return zones


def _paste_zone(target: ImageArray, source: ImageArray, zone_map: NDArray[np.int32], zone: int) -> None:
    """Copy `source` into the view `target` where `zone_map` equals `zone`."""
    cv2.copyTo(source, (zone_map == zone).view(np.uint8), target)
