"""Georeferenced images, through GDAL. The output is a GeoTIFF with the same footprint, bands and nodata."""

from __future__ import annotations

import re
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.rpc import RPC

from sr_zoo.formats import tiff
from sr_zoo.formats.detection import detect_format, find_sidecar_files, find_world_files
from sr_zoo.imaging.bands import upsample_nearest
from sr_zoo.imaging.intensity import find_nominal_white
from sr_zoo.imaging.raster import Raster, Upscaled, check_size
from sr_zoo.typing import BoolArray, ImageArray

BAND_PROPERTIES = ("colorinterp", "descriptions", "units", "scales", "offsets")
RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
CREATION_OPTIONS = {"driver": "GTiff", "tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
WORLD_FILE_PATTERN = re.compile(rb"(\s*[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?(?!\S)){6}")
MAX_CLASS_COUNT = 64
"""The most distinct values in a band that is taken for class labels."""


def is_georeferenced(path: Path) -> bool:
    """Return whether GDAL finds georeferencing, a nodata value or a mask for the file, which includes its sidecars.

    Raises:
        ValueError: The file has a malformed world file.
    """
    world_files = find_world_files(path)
    with _open_dataset(path) as dataset:
        has_location = _has_transform(dataset) or bool(dataset.gcps[0] or dataset.rpcs)
        for world_file in world_files:
            # GDAL reads a line that is not a number, such as one with a byte order mark, as 0.
            if not has_location or not WORLD_FILE_PATTERN.match(world_file.read_bytes()):
                raise ValueError(
                    f"its world file {world_file.name} must be ASCII text with one number on each of 6 lines"
                )
        has_sidecar_mask = detect_format(path) == "TIFF" and (dataset.nodata is not None or _has_own_mask(dataset))
        return has_location or has_sidecar_mask


def read_size(path: Path) -> tuple[int, int]:
    with _open_dataset(path) as dataset:
        return dataset.height, dataset.width


def read_stored_values(path: Path) -> ImageArray:
    with _open_dataset(path) as dataset:
        return _read_bands(dataset)


def read_raster(path: Path, scale: int | None) -> Raster:
    with _open_dataset(path) as dataset:
        check_size(dataset.height, dataset.width, band_count=dataset.count, scale=scale)
        if scale and dataset.subdatasets:
            raise ValueError(
                f"a GeoTIFF must have one page, got {len(dataset.subdatasets)}; save them as separate files"
            )
        pixels = _read_bands(dataset)[None]  # (1, height, width, bands)
        if pixels.dtype.kind == "c":
            raise ValueError(f"its samples must be integers or floats, got {pixels.dtype}")
        nodata_mask = _match_nodata(pixels, dataset.nodata)
        if _has_own_mask(dataset):
            nodata_mask |= dataset.dataset_mask()[..., None] == 0

        meanings = list(dataset.colorinterp)
        rgb_bands = tuple(map(meanings.index, RGB)) if set(RGB) <= set(meanings) else ()
        alpha_band = meanings.index(ColorInterp.alpha) if ColorInterp.alpha in meanings else None
        if alpha_band is not None and not _is_opacity(pixels[..., alpha_band]):
            alpha_band = None
        palette = None
        if ColorInterp.palette in meanings:
            palette = np.array([color[:3] for color in dataset.colormap(1).values()], np.uint8)
        other_bands = [band for band in range(dataset.count) if band not in (*rgb_bands, alpha_band)]
        class_bands = tuple(
            band
            for band in (other_bands if scale else ())
            if meanings[band] == ColorInterp.palette
            or dataset.tags(band + 1).get("LAYER_TYPE") == "thematic"
            or _has_class_values(pixels[0, ..., band], ~nodata_mask[0, ..., band])
        )
    return Raster(
        pixels,
        rgb_bands,
        alpha_band,
        class_bands,
        nodata_mask=nodata_mask if nodata_mask.any() else None,
        palette=palette,
        encoders=dict.fromkeys(tiff.SUFFIXES, partial(_write_geotiff, path, pixels)),
        essential_metadata="georeferencing",
    )


def _open_dataset(path: Path) -> Any:
    # Naming the driver keeps GDAL from opening formats that refer to other files or to URLs.
    format_name = detect_format(path) or ""
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        return rasterio.open(path.absolute(), driver="GTiff" if format_name == "TIFF" else format_name.upper())


def _read_bands(dataset: Any) -> ImageArray:
    """Return all bands, with shape (height, width, bands)."""
    try:
        bands: ImageArray = dataset.read()
    except RasterioIOError as error:  # Its own message only refers to its cause.
        raise ValueError(f"its pixel data is truncated or corrupt: {error.__cause__ or error}") from error
    return np.moveaxis(bands, 0, -1)


def _has_transform(dataset: Any) -> bool:
    return not dataset.transform.is_identity


def _has_own_mask(dataset: Any) -> bool:
    return list(dataset.mask_flag_enums[0]) == [MaskFlags.per_dataset]


def _match_nodata(pixels: ImageArray, nodata: float | None) -> BoolArray:
    if nodata is None:
        return np.zeros(pixels.shape, bool)
    return np.asarray(np.isnan(pixels) if np.isnan(nodata) else pixels == nodata)


def _is_opacity(band: ImageArray) -> bool:
    """Return whether a band that is tagged as alpha is mostly opaque wherever it is not transparent.

    GDAL tags the fourth band of an 8-bit image as alpha by default, although it is often near infrared.
    """
    is_opaque = band == find_nominal_white(band.dtype, float(band.max()))
    return bool(2 * np.count_nonzero(is_opaque) >= np.count_nonzero(band))


def _has_class_values(band: ImageArray, is_valid: BoolArray) -> bool:
    """Return whether `band` looks like class labels: a few integers, in areas of one value or very few in all."""
    values = band[is_valid]
    if len(np.unique(values[:: values.size // 4096 | 1])) > MAX_CLASS_COUNT:  # A sample rules out most bands.
        return False
    classes = np.unique(values)
    if not 1 < len(classes) <= MAX_CLASS_COUNT or (classes % 1).any():
        return False
    equals_neighbor = (band[:, 1:] == band[:, :-1]) & is_valid[:, 1:]
    return bool(len(classes) <= MAX_CLASS_COUNT // 4 or 2 * np.count_nonzero(equals_neighbor) > values.size)


def _write_geotiff(source_path: Path, source_pixels: ImageArray, upscaled: Upscaled, path: Path) -> None:
    scale = upscaled.scale
    _, height, width, _ = upscaled.pixels.shape
    # GDAL only logs a failed write, so the file is built in memory and written by Python, which raises.
    with _open_dataset(source_path) as source, rasterio.MemoryFile() as memory_file:
        profile = source.meta | CREATION_OPTIONS | _scale_georeferencing(source, scale)
        profile |= {"height": height, "width": width, "num_threads": "all_cpus"}
        profile["crs"] = profile["crs"] or _read_projection_file(source_path)
        if source.colorinterp[0] == ColorInterp.gray:
            profile["photometric"] = "minisblack"  # GDAL would tag three or four 8-bit bands as RGB(A).
        with rasterio.Env(GDAL_PAM_ENABLED=False):
            with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
                target = memory_file.open(**profile)
            with target:
                _copy_metadata(source, target)
                pixels = upscaled.pixels
                if source.nodata is not None:
                    # A valid pixel that the model has mapped to the nodata value takes its source pixel's value.
                    is_nodata = _match_nodata(pixels, source.nodata)
                    pixels = np.where(is_nodata, upsample_nearest(source_pixels, scale), pixels)
                target.write(np.moveaxis(pixels[0], -1, 0))
                if _has_own_mask(source):
                    target.write_mask(upsample_nearest(source.dataset_mask()[..., None], scale)[..., 0])
        path.write_bytes(memory_file.getbuffer())


def _read_projection_file(path: Path) -> Any:
    """Return the coordinate system in the `.prj` file that often accompanies a world file, which GDAL ignores."""
    for sidecar in find_sidecar_files(path):
        if sidecar.suffix.lower() == ".prj":
            return rasterio.CRS.from_wkt(sidecar.read_text(encoding="utf-8-sig"))
    return None


def _scale_georeferencing(source: Any, scale: int) -> dict[str, Any]:
    """Return the entries of a rasterio profile that locate the upscaled image."""
    georeferencing = {"transform": None}
    if source.rpcs:  # Their lines and samples count from the center of the first pixel.
        coefficients = source.rpcs.to_dict()
        for axis in ("line", "samp"):
            coefficients[f"{axis}_off"] = (coefficients[f"{axis}_off"] + 0.5) * scale - 0.5
            coefficients[f"{axis}_scale"] *= scale
        georeferencing["rpcs"] = RPC(**coefficients)
    points, crs = source.gcps
    if points:
        scaled_points = [
            GroundControlPoint(point.row * scale, point.col * scale, point.x, point.y, point.z, point.id)
            for point in points
        ]
        return georeferencing | {"gcps": scaled_points, "crs": crs}
    if source.crs or _has_transform(source):
        georeferencing["transform"] = source.transform @ rasterio.Affine.scale(1 / scale)
    return georeferencing


def _copy_metadata(source: Any, target: Any) -> None:
    if ColorInterp.palette in source.colorinterp:
        target.write_colormap(1, source.colormap(1))
    for name in BAND_PROPERTIES:
        setattr(target, name, getattr(source, name))
    for band in (0, *source.indexes):  # Band 0 is the dataset.
        tags = {key: value for key, value in source.tags(band).items() if not key.startswith("STATISTICS_")}
        if source.gcps[0]:
            # GDAL gives control points in the `Area` convention, and shifts them wrongly when it writes `Point`.
            tags.pop("AREA_OR_POINT", None)
        target.update_tags(band, **tags)
    if color_profile := source.tags(ns="COLOR_PROFILE"):
        target.update_tags(ns="COLOR_PROFILE", **color_profile)
