"""Write upscaled images, in a format that can hold all of their content."""

from __future__ import annotations

__lazy_modules__ = ["sr_zoo.formats.tiff"]

from functools import partial
from pathlib import Path

import sr_zoo.formats.tiff as tiff
from sr_zoo.formats import pillow
from sr_zoo.imaging.raster import Encoder, Raster, Upscaled
from sr_zoo.storage.atomic import write_atomically
from sr_zoo.typing import ImageArray

TIFF_SUFFIXES = (".tif", ".tiff")


def list_output_suffixes(raster: Raster, scale: int) -> list[str]:
    """Return the suffixes of the formats that can hold `raster` at `scale`, starting with a lossless one."""
    if raster.essential_metadata:
        return list(raster.encoders)
    suffixes = [suffix for suffix in pillow.OUTPUT_FORMATS if not _find_format_conflict(suffix, raster, scale)]
    return [*suffixes, *TIFF_SUFFIXES] if ".png" in suffixes else [*TIFF_SUFFIXES, *suffixes]


def check_output_format(path: Path, raster: Raster, scale: int) -> None:
    """Raise ValueError unless the format that the suffix of `path` selects can hold `raster` at `scale`."""
    if conflict := _find_format_conflict(path.suffix.lower(), raster, scale):
        raise ValueError(f"cannot write {path}: {conflict}; use {' or '.join(list_output_suffixes(raster, scale))}")


def write_raster(path: Path, raster: Raster, upscaled: Upscaled) -> None:
    """Write `upscaled`, with the metadata of its source `raster`, in the format that the suffix of `path` selects.

    The caller makes the write atomic.

    Raises:
        ValueError: The format cannot hold the image, or its encoder failed.
        OSError: The file could not be written.
    """
    check_output_format(path, raster, upscaled.scale)
    suffix = path.suffix.lower()
    encode: Encoder = raster.encoders.get(suffix) or partial(
        tiff.write_image if suffix in TIFF_SUFFIXES else pillow.write_image, raster
    )
    try:
        encode(upscaled, path)
    except (OSError, MemoryError):
        raise
    except Exception as error:  # Each encoding library has its own exception types.
        first_line = str(error).partition("\n")[0]  # pydicom appends a traceback.
        raise ValueError(f"cannot encode the {suffix} file: {first_line}") from error


def write_rgb(path: Path, image: ImageArray) -> None:
    """Write `image` of shape (height, width, 3) atomically, in the format that the suffix of `path` selects."""
    raster = Raster.from_array(image)
    check_output_format(path, raster, scale=1)
    with write_atomically(path) as temporary_path:
        write_raster(temporary_path, raster, Upscaled(raster.pixels, scale=1))


def _find_format_conflict(suffix: str, raster: Raster, scale: int) -> str | None:
    """Return why the format with `suffix` cannot hold `raster` at `scale`, or None if it can."""
    if raster.essential_metadata:
        return None if suffix in raster.encoders else f"the format would lose the {raster.essential_metadata}"
    if suffix in TIFF_SUFFIXES:
        return None
    if suffix not in pillow.OUTPUT_FORMATS:
        return f"{suffix!r} is not the suffix of an output format for this image"
    return pillow.find_format_conflict(pillow.OUTPUT_FORMATS[suffix], raster, scale)
