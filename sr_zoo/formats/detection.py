"""Identify an image file's format from its first bytes, and find its sidecar files."""

from __future__ import annotations

import os
import re
from pathlib import Path

SIGNATURES = {
    # The preamble of a DICOM file can be a TIFF header, so DICOM comes first.
    "DICOM": rb".{128}DICM",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "WebP": rb"RIFF....WEBP",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "GIF": rb"GIF8[79]a",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "AVIF": rb"....ftyp(....){0,8}avi[fs]",
    "HEIC": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG 2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "Netpbm": rb"P[1-6Ff]\s+(#|\d+\s+\d)",
    "OpenEXR": rb"\x76\x2f\x31\x01",
    "Photoshop": rb"8BPS\0",
}
"""A regular expression for the first `HEADER_SIZE` bytes of each format that is recognized."""
HEADER_SIZE = 132
SUPPORTED_FORMATS = ("PNG", "JPEG", "WebP", "AVIF", "BMP", "GIF", "TIFF", "DICOM")

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff", ".dcm"})
"""The usual suffixes of the supported formats."""
CAMERA_RAW_SUFFIXES = frozenset({".arw", ".cr2", ".cr3", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2"})
"""Most of these are TIFF files whose first page is a thumbnail."""
AUXILIARY_SUFFIXES = (".ovr", ".msk", ".thm", ".map.png")
"""Images that describe another image: overviews, masks, thumbnails, and the action maps of `upscale`."""


def detect_format(path: Path) -> str | None:
    """Return the name of the file's image format, whether or not it is supported, or None if it has none."""
    with path.open("rb") as file:
        header = file.read(HEADER_SIZE)
    if path.suffix.lower() in CAMERA_RAW_SUFFIXES:
        return "camera raw"
    return next((name for name, pattern in SIGNATURES.items() if re.match(pattern, header, re.DOTALL)), None)


def is_image_file(path: Path) -> bool:
    """Return whether a directory scan should include `path`, judging by its content or its suffix.

    Corrupt files and unsupported formats are included, so that reading them reports the cause.
    """
    name = path.name.lower()
    if name.startswith(".") or name == "dicomdir" or name.endswith(AUXILIARY_SUFFIXES) or path.is_dir():
        return False
    if not path.is_file():  # A dangling link, or a special file, on which `open` could block.
        return path.suffix.lower() in IMAGE_SUFFIXES and not path.exists()
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return True
    try:
        return detect_format(path) is not None
    except PermissionError:
        return not path.suffix[1:].isalpha()  # Scanners name DICOM files `IM0001`, or with a dotted number.


def find_world_files(path: Path) -> list[Path]:
    """Return the world files beside `path`, such as `a.tfw`, `a.tifw` or `a.wld` for `a.tif`."""
    suffix = path.suffix
    return _find_siblings(path, [f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"]) if suffix else []


def find_sidecar_files(path: Path) -> list[Path]:
    """Return the files beside `path` from which GDAL can read georeferencing or a mask."""
    endings = [f"{path.suffix}.aux.xml", f"{path.suffix}.msk", ".aux", ".tab", ".rpb", "_rpc.txt", ".prj"]
    return find_world_files(path) + _find_siblings(path, endings)


def _find_siblings(path: Path, endings: list[str]) -> list[Path]:
    """Return the existing files that are named by the stem of `path` and one of `endings`, in either case."""
    prefix = str(path).removesuffix(path.suffix)
    candidates = {prefix + variant for ending in endings for variant in (ending, ending.lower(), ending.upper())}
    return [Path(candidate) for candidate in sorted(candidates) if os.access(candidate, os.F_OK)]
