"""TIFF without georeferencing: any bit depth, any bands, any number of pages, and ImageJ and OME stacks."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from sr_zoo.imaging.intensity import get_full_scale
from sr_zoo.imaging.raster import Raster, Upscaled, check_size, rotate_upright, swaps_axes
from sr_zoo.imaging.resize import quantize
from sr_zoo.typing import ImageArray

SUFFIXES = (".tif", ".tiff")
GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 42113, 50844)
"""Pixel scale, tie points, transformation, GeoTIFF keys, nodata, rational polynomial coefficients."""
MAX_CLASSIC_TIFF_BYTES = 2**32 - 2**25
"""The range of 32-bit offsets, less a reserve for metadata."""
IMAGEJ_LAYOUT_KEYS = ("ImageJ", "images", "channels", "slices", "frames", "hyperstack")
"""The metadata that tifffile derives from the array."""
IMAGEJ_ANNOTATION_KEYS = ("ROI", "Overlays")
OME_PIXEL_KEYS = ("PhysicalSize", "TimeIncrement")
"""The prefixes of the attributes that give the sampling intervals and their units."""
OME_CHANNEL_KEYS = ("Name", "Color", "Fluor", "EmissionWavelength", "ExcitationWavelength")

# GDAL reads this tag correctly. tifffile only logs a warning about it.
tifffile.logger().addFilter(lambda record: "GDAL_NODATA" not in record.getMessage())


class Layout(NamedTuple):
    """How to write an upscaled image so that it keeps its axes and its physical size."""

    frame_shape: tuple[int, ...]
    """The lengths of the axes before height and width, such as time, depth and channel."""
    write_options: dict[str, Any]
    """Arguments of `tifffile.imwrite`."""


def has_geotiff_tags(path: Path) -> bool:
    with tifffile.TiffFile(path) as file:
        return any(tag in file.pages.first.tags for tag in GEOTIFF_TAGS)


def read_size(path: Path) -> tuple[int, int]:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        height, width = page.imagelength, page.imagewidth
        return (width, height) if swaps_axes(_get_orientation(page)) else (height, width)


def read_stored_values(path: Path) -> ImageArray:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        return np.asarray(_arrange_axes(page.asarray(), page)[0])


def read_raster(path: Path, scale: int | None) -> Raster:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        size = page.imagelength, page.imagewidth
        if scale is None:
            check_size(*size, page.imagedepth, page.samplesperpixel)
            return _interpret_samples(_arrange_axes(page.asarray(), page), page)

        all_series = [series for series in file.series if not series.keyframe.is_reduced] or file.series[:1]
        if any((series.keyframe.shape, series.dtype) != (page.shape, page.dtype) for series in all_series):
            raise ValueError("its pages differ in size or type; save them as separate files")
        _check_complete(file, all_series)
        sample_count = sum(math.prod(series.shape) for series in all_series)
        check_size(*size, sample_count // (math.prod(size) * page.samplesperpixel), page.samplesperpixel, scale)
        layout = _read_layout(file, all_series, scale)
        samples = np.concatenate([series.asarray().reshape(-1, *page.shape) for series in all_series])
        raster = _interpret_samples(_arrange_axes(samples, page), page)
        # ImageJ marks every file that it saves, including photographs without a calibration.
        is_calibrated = file.is_ome or "unit" in (file.imagej_metadata or {})
    return replace(
        raster,
        encoders=dict.fromkeys(SUFFIXES, partial(write_image, raster, layout=layout)),
        essential_metadata="axes and pixel size" if is_calibrated else None,
    )


def write_image(raster: Raster, upscaled: Upscaled, path: Path, layout: Layout | None = None) -> None:
    frame_count, height, width, band_count = upscaled.pixels.shape
    frame_shape, write_options = layout or Layout((frame_count,) if frame_count > 1 else (), {})
    if raster.is_cmyk:
        photometric, color_count = PHOTOMETRIC.SEPARATED, 4
    elif raster.rgb_bands:
        photometric, color_count = PHOTOMETRIC.RGB, 3
    else:
        photometric, color_count = PHOTOMETRIC.MINISBLACK, 1
    pixels = upscaled.pixels.reshape(*frame_shape, height, width, band_count)
    storage_options: dict[str, Any] = {"ome": False}
    if not write_options.get("imagej"):  # ImageJ expects the planes of its stacks to be contiguous and uncompressed.
        has_predictor = pixels.dtype.kind in "iu" and pixels.itemsize <= 2
        storage_options |= {"compression": "zlib", "compressionargs": {"level": 1}, "predictor": has_predictor}
    tifffile.imwrite(
        path,
        pixels if band_count > 1 else pixels[..., 0],
        photometric=photometric,
        planarconfig="contig" if band_count > 1 else None,
        extrasamples=[
            EXTRASAMPLE.UNASSALPHA if band == raster.alpha_band else EXTRASAMPLE.UNSPECIFIED
            for band in range(color_count, band_count)
        ],
        iccprofile=raster.icc_profile,
        bigtiff=pixels.nbytes > MAX_CLASSIC_TIFF_BYTES,
        **(storage_options | write_options),
    )


def _check_complete(file: tifffile.TiffFile, all_series: list[tifffile.TiffPageSeries]) -> None:
    """Raise ValueError if pages are missing, which tifffile would only log, and omit or fill with zeros."""
    has_next_page = False
    if (link_position := file.pages.next_page_offset) is not None:  # The last page links to offset 0.
        file.filehandle.seek(link_position)
        has_next_page = any(file.filehandle.read(file.tiff.offsetsize))
    imagej_plane_count = (file.imagej_metadata or {}).get("images", 0)
    plane_count = sum(series.size for series in all_series) // file.pages.first.size
    has_missing_planes = file.is_ome and any(page is None for series in all_series for page in series)
    if has_next_page or has_missing_planes or plane_count < imagej_plane_count:
        raise ValueError("some of its pages are missing; the file is truncated, or is a part of a multi-file stack")


def _get_orientation(page: tifffile.TiffPage) -> int:
    return int(page.tags.valueof("Orientation", 1))


def _arrange_axes(samples: ImageArray, page: tifffile.TiffPage) -> ImageArray:
    """Convert one or more pages to upright frames of shape (frames, height, width, bands)."""
    # `page.shaped` is (planar bands, depth, height, width, interleaved bands), and one of the band counts is 1.
    samples = np.moveaxis(samples.reshape(-1, *page.shaped), 1, -1)
    frames = samples.reshape(-1, page.imagelength, page.imagewidth, page.samplesperpixel)
    return rotate_upright(frames, _get_orientation(page))


def _interpret_samples(pixels: ImageArray, page: tifffile.TiffPage) -> Raster:
    """Convert the stored samples to gray, RGB or CMYK, with straight alpha."""
    photometric = PHOTOMETRIC(page.photometric)
    bit_depth = int(np.max(page.bitspersample))
    if photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        # The standard asks for 16-bit colors, but some programs write 8-bit ones.
        colors = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        extra_samples = pixels[..., 1:]
        pixels = colors.astype(np.uint8)[pixels[..., 0].astype(np.intp)]
        if extra_samples.size:
            pixels = np.concatenate([pixels, extra_samples], axis=3)
        photometric = PHOTOMETRIC.RGB
    elif isinstance(page.bitspersample, int) and bit_depth < 8:
        pixels = quantize(pixels * (255 / (2**bit_depth - 1)), np.dtype(np.uint8))
    if pixels.dtype.kind not in "iuf":
        raise ValueError(f"its samples must be integers or floats, got {pixels.dtype}")

    if photometric == PHOTOMETRIC.YCBCR and page.compression == tifffile.COMPRESSION.JPEG:
        photometric = PHOTOMETRIC.RGB  # The JPEG decoder has converted it.
    if photometric == PHOTOMETRIC.MINISWHITE:
        # The sum of the lowest and the highest value, by dtype kind.
        range_sum = {"u": 2 ** max(bit_depth, 8) - 1, "i": -1, "f": 1}[pixels.dtype.kind]
        pixels[..., 0] = range_sum - pixels[..., 0]
    elif photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.SEPARATED):
        raise ValueError(f"its color space {photometric.name} is not supported; save it as RGB")

    color_count = pixels.shape[3] - len(page.extrasamples)
    alpha_band = next((color_count + index for index, meaning in enumerate(page.extrasamples) if meaning), None)
    if alpha_band is not None and EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        opacity = pixels[..., alpha_band, None] / get_full_scale(pixels.dtype)
        straight_colors = pixels[..., :color_count] / np.where(opacity > 0, opacity, 1)
        pixels[..., :color_count] = quantize(straight_colors, pixels.dtype)
    is_cmyk = photometric == PHOTOMETRIC.SEPARATED
    rgb_bands = (0, 1, 2) if is_cmyk or photometric == PHOTOMETRIC.RGB else ()
    return Raster(pixels, rgb_bands, alpha_band, is_cmyk=is_cmyk, icc_profile=page.iccprofile)


def _read_layout(file: tifffile.TiffFile, all_series: list[tifffile.TiffPageSeries], scale: int) -> Layout:
    page = file.pages.first
    series = all_series[0]
    options: dict[str, Any] = {}
    if "XResolution" in page.tags and "YResolution" in page.tags:
        resolution = [value * scale for value in page.resolution]
        options["resolution"] = resolution[::-1] if swaps_axes(_get_orientation(page)) else resolution
        options["resolutionunit"] = page.resolutionunit
    if not (file.is_ome or file.is_imagej):
        frame_count = sum(math.prod(item.shape) for item in all_series) * page.imagedepth // page.size
        frame_shape = series.shape[: -page.ndim]
        return Layout(frame_shape if math.prod(frame_shape) == frame_count else (frame_count,), options)

    if len(all_series) > 1 or series.is_multifile or _get_orientation(page) != 1 or not series.axes.endswith(page.axes):
        raise ValueError("a stack must be one unrotated image series in one file; export each series separately")
    has_bands = page.samplesperpixel > 1 or page.photometric == PHOTOMETRIC.PALETTE
    axes = series.axes.removesuffix(page.axes) + ("YXS" if has_bands else "YX")
    if file.is_ome:
        options |= {"ome": True, "metadata": _scale_ome_metadata(file.ome_metadata or "", scale) | {"axes": axes}}
    else:
        metadata = _scale_imagej_metadata(file.imagej_metadata or {}, scale)
        options |= {"imagej": True, "metadata": metadata | {"axes": axes.replace("I", "Z")}}
    return Layout(series.shape[: -page.ndim], options)


def _scale_imagej_metadata(metadata: dict[str, Any], scale: int) -> dict[str, Any]:
    if any(key in metadata for key in IMAGEJ_ANNOTATION_KEYS):
        raise ValueError("its ImageJ selection or overlay would not match the new pixel grid; save it without them")
    origin = {key: metadata[key] * scale for key in ("xorigin", "yorigin") if key in metadata}
    return {key: value for key, value in metadata.items() if key not in IMAGEJ_LAYOUT_KEYS} | origin


def _scale_ome_metadata(xml: str, scale: int) -> dict[str, Any]:
    """Return the sampling intervals and the channels of an OME-XML document, for `tifffile.imwrite`."""
    root = ElementTree.fromstring(xml)
    if root.find("{*}ROI") is not None:
        raise ValueError("its OME regions of interest would not match the new pixel grid; save it without them")
    (pixels,) = root.findall("{*}Image/{*}Pixels")
    metadata: dict[str, Any] = {key: value for key, value in pixels.items() if key.startswith(OME_PIXEL_KEYS)}
    for key in metadata.keys() & {"PhysicalSizeX", "PhysicalSizeY"}:
        metadata[key] = float(metadata[key]) / scale
    metadata["Channel"] = [
        {key: value for key, value in channel.items() if key.startswith(OME_CHANNEL_KEYS)}
        for channel in pixels.findall("{*}Channel")
    ]
    return metadata
