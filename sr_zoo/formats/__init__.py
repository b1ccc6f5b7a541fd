"""Read and write image files. A file's content, not its name, selects the decoder."""

from sr_zoo.formats.detection import IMAGE_SUFFIXES, is_image_file
from sr_zoo.formats.reading import (
    check_image_file,
    read_image_size,
    read_intensity_window,
    read_label_image,
    read_legacy_rgb,
    read_raster,
    read_rgb,
)
from sr_zoo.formats.writing import check_output_format, list_output_suffixes, write_raster, write_rgb

__all__ = [
    "IMAGE_SUFFIXES",
    "check_image_file",
    "check_output_format",
    "is_image_file",
    "list_output_suffixes",
    "read_image_size",
    "read_intensity_window",
    "read_label_image",
    "read_legacy_rgb",
    "read_raster",
    "read_rgb",
    "write_raster",
    "write_rgb",
]
