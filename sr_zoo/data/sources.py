"""Convert what a user passes as images (paths, globs, set names, arrays, Pillow images) to entries."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from sr_zoo.data.discovery import find_images, glob_images
from sr_zoo.data.download import NAMED_SETS, download_set
from sr_zoo.data.entry import AnnotationEntry, ImageEntry, map_entries
from sr_zoo.imaging.raster import convert_to_rgb
from sr_zoo.typing import ImageArray, StrPath

type ImageSource = StrPath | ImageArray | Image.Image

DEEP_PILLOW_MODES = ("I", "F")
"""Prefixes of the Pillow modes with more than 8 bits a sample."""


def collect_entries(
    sources: ImageSource | Iterable[ImageSource], parameter_name: str, entry_type: type[ImageEntry] = ImageEntry
) -> list[ImageEntry]:
    """Return an entry for every image in `sources`, in order.

    Unreadable files in a directory or a glob are skipped with one warning that gives each cause.

    Args:
        sources: One source or several. An array with one axis more than an image is a stack of images.
        parameter_name: The user's argument, for error messages.
        entry_type: `AnnotationEntry` for label images.

    Raises:
        FileNotFoundError: If a path does not exist or holds no images.
        TypeError: If a source has an unsupported type.
        ValueError: If `sources` is empty, an array is not an image, or a source has no readable image.
    """
    is_annotation = issubclass(entry_type, AnnotationEntry)
    entries: list[ImageEntry] = []
    for source in _list_sources(sources, stack_ndim=3 if is_annotation else 4):
        if isinstance(source, str | os.PathLike):
            files = [entry_type(name, path) for name, path in _find_files(os.fspath(source))]
            entries += _skip_unreadable(files)
        elif isinstance(source, Image.Image) or np.ndim(source) >= 2:
            array = _copy_labels(source) if is_annotation else _copy_image(source)
            entries.append(entry_type(f"image {len(entries)}", array))
        else:
            raise TypeError(f"{parameter_name} must hold paths, arrays or Pillow images, got {type(source).__name__}")
    if not entries:
        raise ValueError(f"{parameter_name} must hold at least one image, got an empty list")
    return entries


def _list_sources(sources: ImageSource | Iterable[ImageSource], stack_ndim: int) -> list[ImageSource]:
    if isinstance(sources, np.ndarray):
        is_single = sources.ndim < stack_ndim or sources.shape[2:] == (1,)
        return [sources] if is_single else list(sources)
    if isinstance(sources, str | os.PathLike | Image.Image) or not isinstance(sources, Iterable):
        return [sources]
    return list(sources)


def _copy_image(image: ImageArray | Image.Image) -> ImageArray:
    """Return a private copy. Deep images keep their values, so that a pair can share one intensity window."""
    if isinstance(image, Image.Image) and not image.mode.startswith(DEEP_PILLOW_MODES):
        return convert_to_rgb(image)
    array = np.array(image)
    rgb = convert_to_rgb(array)  # Also validates the shape and the values.
    return rgb if array.dtype == np.uint8 else array


def _copy_labels(image: ImageArray | Image.Image) -> ImageArray:
    labels = np.array(image)
    if labels.shape[2:] == (1,):
        labels = labels[..., 0]
    if labels.ndim != 2 or labels.dtype.kind not in "biu":
        raise ValueError(
            f"annotations must be integer arrays of shape (height, width), got {labels.dtype} of shape {labels.shape}"
        )
    return labels.astype(np.uint8) if labels.dtype == bool else labels


def _find_files(source: str) -> list[tuple[str, Path]]:
    """Return the name within the set and the absolute path of each image file."""
    root = Path(source).expanduser()
    if root.is_file():
        return [(root.name, root.absolute())]
    if root.is_dir():
        paths = find_images(root)
    elif source in NAMED_SETS:
        root = download_set(source)
        paths = find_images(root)
    elif re.search(r"[*?[]", source):
        paths = glob_images(str(root))
        if paths:
            root = Path(os.path.commonpath([path.parent for path in paths]))
    else:
        raise FileNotFoundError(f"{source} does not exist, and is not a named set ({', '.join(NAMED_SETS)})")
    if not paths:
        raise FileNotFoundError(f"there are no images in {source}")
    return [(path.relative_to(root).as_posix(), path.absolute()) for path in paths]


def _skip_unreadable(entries: Sequence[ImageEntry]) -> list[ImageEntry]:
    errors = map_entries(_find_read_error, entries, "Checking images")
    failures = [error for error in errors if error is not None]
    causes = "; ".join(map(str, failures))
    if len(failures) == len(entries):
        raise failures[0] if len(failures) == 1 else ValueError(f"none of {len(entries)} images is readable: {causes}")
    if failures:
        warnings.warn(f"skipped {len(failures)} of {len(entries)} image files: {causes}", stacklevel=4)
    return [entry for entry, error in zip(entries, errors, strict=True) if error is None]


def _find_read_error(entry: ImageEntry) -> Exception | None:
    try:
        _ = entry.size
    except (ValueError, OSError, ImportError) as error:
        return error
    return None
