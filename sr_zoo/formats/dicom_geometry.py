"""Convert the DICOM elements that refer to the pixel grid to the upscaled grid."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np
from pydicom import Dataset
from pydicom.pixels import pack_bits  # type: ignore[attr-defined]
from pydicom.valuerep import DSfloat

from sr_zoo.imaging.bands import upsample_nearest
from sr_zoo.typing import FloatArray

MAX_SIDE = 65535
UNSUPPORTED_KEYWORDS = ("TotalPixelMatrixColumns", "ImagePositionVolume", "GraphicData", "AnchorPoint")
"""Tiled slides, ultrasound volumes and annotations have pixel coordinates that are not converted."""

CONVERSIONS: dict[str, Callable[[FloatArray, int], FloatArray]] = {
    # The size of a pixel.
    r"(|Imager|NominalScanned|ImagePlane)PixelSpacing|PhysicalDelta[XY]": lambda value, scale: value / scale,
    # Lengths, and positions that count from 0.
    r"RegionLocationMin[XY]0|ReferencePixel[XY]0|DopplerSampleVolume[XY]Position|TMLinePosition[XY][01]"
    r"|RadiusOfCircular\w+": lambda value, scale: value * scale,
    # The last pixel of a range that counts from 0.
    r"RegionLocationMax[XY]1": lambda value, scale: (value + 1) * scale - 1,
    # The first and the last pixel of a range that counts from 1: shutters, collimators and sensing regions.
    r"\w+(LeftVertical|UpperHorizontal)Edge": lambda value, scale: (value - 1) * scale + 1,
    r"\w+(RightVertical|LowerHorizontal)Edge": lambda value, scale: value * scale,
    # The center of a pixel that counts from 1.
    r"CenterOfCircular\w+|VerticesOfThePolygonal\w+": lambda value, scale: (value - 1) * scale + (scale + 1) // 2,
}
"""By a regular expression for the keyword, the conversion of an element's values."""
CONVERSION_PATTERNS = {re.compile(pattern): convert for pattern, convert in CONVERSIONS.items()}

OVERLAY_GROUPS = range(0x6000, 0x6020, 2)
OVERLAY_ROWS = 0x0010
OVERLAY_COLUMNS = 0x0011
OVERLAY_ORIGIN = 0x0050
OVERLAY_DATA = 0x3000


def check_geometry(dataset: Dataset, scale: int) -> None:
    """Raise ValueError if `scale_geometry` could not make the geometry of `dataset` correct."""
    if (side := max(dataset.Rows, dataset.Columns) * scale) > MAX_SIDE:
        raise ValueError(f"DICOM holds at most {MAX_SIDE} pixels a side, got {side} at scale {scale}")
    if "MOSAIC" in (dataset.get("ImageType") or ()):
        raise ValueError("it is a mosaic, whose slice positions are in private elements; split it into slices")
    for element in dataset.iterall():
        if element.keyword in UNSUPPORTED_KEYWORDS:
            raise ValueError(f"its element {element.keyword} would not match the new pixel grid")
    for group in OVERLAY_GROUPS:
        if (group, OVERLAY_ROWS) in dataset and (group, OVERLAY_DATA) not in dataset:
            raise ValueError(f"its overlay in group {group:#x} is embedded in the pixel data, a retired encoding")


def scale_geometry(dataset: Dataset, scale: int) -> None:
    """Convert positions, spacings, pixel coordinates and overlays in place. `Rows` and `Columns` are not changed."""
    _shift_positions(dataset, scale)  # It reads the source's spacing, so it comes first.
    for element in dataset.iterall():
        for pattern, convert in CONVERSION_PATTERNS.items():
            if pattern.fullmatch(element.keyword) and not element.is_empty:
                values = convert(np.array(element.value, float, ndmin=1), scale)
                element.value = _to_element_values(values, element.VR)
    for group in OVERLAY_GROUPS:
        if (group, OVERLAY_DATA) in dataset:
            _scale_overlay(dataset, group, scale)


def _shift_positions(dataset: Dataset, scale: int) -> None:
    """Move each position, which is the center of the first pixel, so that the image's corner stays where it is."""
    shift_in_pixels = (1 / scale - 1) / 2
    shared_groups = list(dataset.get("SharedFunctionalGroupsSequence") or ())
    frame_groups = list(dataset.get("PerFrameFunctionalGroupsSequence") or ())
    detectors = list(dataset.get("DetectorInformationSequence") or ())
    for scope in [dataset, *shared_groups, *frame_groups, *detectors]:
        enclosing_scopes = [scope, *shared_groups, dataset, *frame_groups[:1]]
        position = _find_dataset([scope], "PlanePositionSequence", "ImagePositionPatient")
        orientation = _find_dataset(enclosing_scopes, "PlaneOrientationSequence", "ImageOrientationPatient")
        measures = _find_dataset(enclosing_scopes, "PixelMeasuresSequence", "PixelSpacing")
        if position and orientation and measures:
            row_direction, column_direction = np.array(orientation.ImageOrientationPatient, float).reshape(2, 3)
            row_spacing, column_spacing = measures.PixelSpacing
            diagonal = row_direction * column_spacing + column_direction * row_spacing
            shifted = np.array(position.ImagePositionPatient, float) + diagonal * shift_in_pixels
            position.ImagePositionPatient = _to_element_values(shifted, "DS")
    if dataset.get("RTImagePosition") and dataset.get("ImagePlanePixelSpacing"):
        row_spacing, column_spacing = dataset.ImagePlanePixelSpacing
        directions = np.array(dataset.get("RTImageOrientation") or [1, 0, 0, 0, -1, 0], float).reshape(2, 3)
        diagonal = directions[0, :2] * column_spacing + directions[1, :2] * row_spacing
        shifted = np.array(dataset.RTImagePosition, float) + diagonal * shift_in_pixels
        dataset.RTImagePosition = _to_element_values(shifted, "DS")


def _find_dataset(scopes: list[Dataset], sequence_keyword: str, keyword: str) -> Dataset | None:
    """Return the first of `scopes`, or of the items of their `sequence_keyword`, that has a value for `keyword`."""
    candidates = (candidate for scope in scopes for candidate in (scope, *(scope.get(sequence_keyword) or ())))
    return next((candidate for candidate in candidates if candidate.get(keyword)), None)


def _scale_overlay(dataset: Dataset, group: int, scale: int) -> None:
    overlay = upsample_nearest(dataset.overlay_array(group)[..., None], scale)
    dataset[group, OVERLAY_DATA].value = pack_bits(overlay.ravel())
    dataset[group, OVERLAY_ROWS].value *= scale
    dataset[group, OVERLAY_COLUMNS].value *= scale
    origin = dataset[group, OVERLAY_ORIGIN]  # The first pixel's row and column, counted from 1.
    origin.value = [(coordinate - 1) * scale + 1 for coordinate in origin.value]


def _to_element_values(values: FloatArray, value_representation: str) -> list[float]:
    if value_representation == "DS":  # A decimal string of at most 16 characters.
        return [DSfloat(value, auto_format=True) for value in values.tolist()]
    return [value if value_representation in ("FL", "FD") else round(value) for value in values.tolist()]
