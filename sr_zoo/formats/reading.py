"""Read image files with the codec module for their format."""

from __future__ import annotations

__lazy_modules__ = ["sr_zoo.formats.tiff"]

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, cast

import numpy as np

import sr_zoo.formats.tiff as tiff
from sr_zoo.extras import import_extra
from sr_zoo.formats import pillow
from sr_zoo.formats.detection import SUPPORTED_FORMATS, detect_format, find_sidecar_files
from sr_zoo.imaging.intensity import IntensityWindow
from sr_zoo.imaging.raster import Raster, check_size
from sr_zoo.typing import ImageArray, StrPath

END_MARKERS = {"PNG": b"IEND\xaeB`\x82", "JPEG": b"\xff\xd9"}
"""The last bytes of a complete file."""


class Codec(Protocol):
    """The functions of the modules `pillow`, `tiff`, `geotiff` and `dicom`."""

    def read_size(self, path: Path) -> tuple[int, int]:
        """Return the upright height and width, from the header."""

    def read_raster(self, path: Path, scale: int | None) -> Raster:
        """See the public `read_raster`."""

    def read_stored_values(self, path: Path) -> ImageArray:
        """Return the first frame with shape (height, width, bands), without applying a palette or a range."""


def read_raster(path: Path, scale: int | None = None) -> Raster:
    """Read an image file at its own bit depth, upright.

    Args:
        path: The file.
        scale: The factor by which the image will be upscaled and written. With it, all frames are read, and a file
            whose result would be too large or would have wrong metadata is refused. Without it, only the first is read.

    Raises:
        ValueError: The file is corrupt, unsupported or too large. The message names the file and the cause.
        ImportError: The format needs an extra that is not installed.
        OSError: The file is missing or may not be read.
    """
    with _name_file_in_errors(path):
        return _select_codec(path, is_for_upscaling=scale is not None).read_raster(path, scale)


def read_rgb(path: StrPath, window: IntensityWindow | None = None) -> ImageArray:
    """Read the first frame of an image file as upright RGB, on white where it is transparent.

    Args:
        path: A PNG, JPEG, WebP, AVIF, BMP, GIF, TIFF, GeoTIFF or DICOM file.
        window: The values that map to 0 and 255 if the file is not 8-bit. Default: computed from the image.

    Returns:
        A uint8 array of shape (height, width, 3).

    Raises:
        ValueError: The file is corrupt, unsupported or too large. The message names the file and the cause.
        ImportError: The format needs an extra that is not installed.
        OSError: The file is missing or may not be read.
    """
    return read_raster(Path(path)).to_rgb(window)


def read_intensity_window(path: Path) -> IntensityWindow | None:
    """Return the window that `read_rgb` computes for the file, or None if the file is 8-bit."""
    with _name_file_in_errors(path):
        codec = _select_codec(path)
        if codec is pillow and not pillow.is_16_bit(path):
            return None
        return codec.read_raster(path, None).compute_window()


def read_legacy_rgb(path: Path) -> ImageArray | None:
    """Return the RGB image that release 0.1.0 hashed for the file, or None if `read_rgb` returns the same."""
    return read_raster(path).to_legacy_rgb()


def read_label_image(path: Path) -> ImageArray:
    """Read a label image as an integer array of shape (height, width).

    Gray values and palette indices are returned unchanged, and the colors of an RGB image as `0xRRGGBB`.

    Raises:
        ValueError: The file cannot be read, or does not hold one integer for each pixel.
    """
    with _name_file_in_errors(path):
        codec = _select_codec(path)
        check_size(*codec.read_size(path))
        values = codec.read_stored_values(path)
        if values.dtype.kind in "bf":
            if not (np.isfinite(values) & (values == np.round(values, 0))).all():
                raise ValueError(f"labels must be integers, got fractional {values.dtype} values")
            values = values.astype(np.uint8 if values.dtype.kind == "b" else np.int64)
        band_count = values.shape[2]
        if band_count <= 2:
            return np.ascontiguousarray(values[..., 0])
        if band_count > 4 or values.dtype != np.uint8:
            raise ValueError(f"labels must be one band or 8-bit RGB, got {band_count} bands of {values.dtype}")
        return np.asarray(values[..., :3] @ np.array([1 << 16, 1 << 8, 1], np.int32))


def read_image_size(path: Path) -> tuple[int, int]:
    """Return the upright height and width from the file's header. It raises what `read_raster` does."""
    with _name_file_in_errors(path):
        height, width = _select_codec(path).read_size(path)
        check_size(height, width)
        return height, width


def check_image_file(path: Path) -> tuple[int, int]:
    """Return what `read_image_size` does, after checking that the file is not truncated.

    A PNG or JPEG file that ends with its end marker is not decoded.
    """
    size = read_image_size(path)
    if end_marker := END_MARKERS.get(detect_format(path) or ""):
        with path.open("rb") as file:
            file.seek(-len(end_marker), os.SEEK_END)
            if file.read() == end_marker:
                return size
    read_raster(path)
    return size


def _select_codec(path: Path, is_for_upscaling: bool = False) -> Codec:
    format_name = detect_format(path)
    if format_name is None and path.suffix.lower() == ".dcm":
        raise ValueError("it lacks the preamble and the `DICM` prefix of a DICOM file")
    if format_name not in SUPPORTED_FORMATS:
        cause = f"{format_name} files are not supported" if format_name else "its content is not a known image format"
        raise ValueError(f"{cause}; the supported formats are {', '.join(SUPPORTED_FORMATS)}")
    if format_name == "DICOM":
        return cast(Codec, import_extra("sr_zoo.formats.dicom", "dicom"))
    is_tiff = format_name == "TIFF"
    has_geotiff_tags = is_tiff and tiff.has_geotiff_tags(path)
    # The sidecar files of other formats do not change how their pixels are displayed.
    if has_geotiff_tags or ((is_tiff or is_for_upscaling) and find_sidecar_files(path)):
        geotiff = import_extra("sr_zoo.formats.geotiff", "geotiff")
        if has_geotiff_tags or geotiff.is_georeferenced(path):
            return cast(Codec, geotiff)
    return tiff if is_tiff else pillow


@contextmanager
def _name_file_in_errors(path: Path) -> Iterator[None]:
    """Convert the decoders' many exception types, none of which names the file, to a ValueError that does."""
    try:
        yield
    except (FileNotFoundError, PermissionError, MemoryError):
        raise
    except ImportError as error:
        raise ImportError(f"cannot read {path}: {error}") from None
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise ValueError(f"cannot read {path}: {cause}") from error
