"""DICOM. The output is a new, derived image of the same anatomy, in the same units."""

from __future__ import annotations

import copy
from functools import partial
from pathlib import Path

import numpy as np
import pydicom
from pydicom import DataElement, Dataset, FileDataset, uid
from pydicom.pixels import apply_color_lut, pack_bits  # type: ignore[attr-defined]

from sr_zoo.formats.dicom_decoder import decode_pixels
from sr_zoo.formats.dicom_geometry import check_geometry, scale_geometry
from sr_zoo.imaging.bands import upsample_nearest
from sr_zoo.imaging.raster import Raster, Upscaled, check_size
from sr_zoo.imaging.resize import quantize
from sr_zoo.typing import BoolArray, ImageArray

OBSOLETE_KEYWORDS = (
    "SmallestImagePixelValue",
    "LargestImagePixelValue",
    "SmallestPixelValueInSeries",
    "LargestPixelValueInSeries",
    "ExtendedOffsetTable",
    "ExtendedOffsetTableLengths",
    "EncapsulatedPixelDataValueTotalLength",
    "IconImageSequence",
    "DigitalSignaturesSequence",
    "MACParametersSequence",
)
"""The elements that describe the source's pixel data or its encoding."""
LOSSY_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
POSSIBLY_LOSSY_SYNTAXES = (uid.JPEGLSNearLossless, uid.JPEG2000, uid.JPEG2000MC, uid.HTJ2K)
WORD_SIZES = {"OW": 2, "OF": 4, "OL": 4, "OD": 8, "OV": 8}
"""By value representation, the word size of the values that pydicom keeps in the file's byte order."""


def read_size(path: Path) -> tuple[int, int]:
    header = _read_header(path)
    return header.Rows, header.Columns


def read_stored_values(path: Path) -> ImageArray:
    return np.atleast_3d(decode_pixels(pydicom.dcmread(path), frame_index=0))


def read_raster(path: Path, scale: int | None) -> Raster:
    header = _read_header(path)
    frame_count = int(header.get("NumberOfFrames") or 1) if scale else 1
    check_size(header.Rows, header.Columns, frame_count, scale=scale)
    dataset = pydicom.dcmread(path)
    pixels = decode_pixels(dataset, frame_index=None if scale else 0)
    photometric = dataset.PhotometricInterpretation
    if photometric == "PALETTE COLOR":
        colors = apply_color_lut(pixels, dataset)[..., :3]
        pixels = quantize(colors / 257, np.dtype(np.uint8)) if colors.itemsize > 1 else colors
    band_count = 3 if photometric == "PALETTE COLOR" else dataset.SamplesPerPixel
    pixels = pixels.reshape(-1, dataset.Rows, dataset.Columns, band_count)
    if scale:
        _parse_elements(dataset, is_big_endian=not dataset.file_meta.TransferSyntaxUID.is_little_endian)
        _check_derivable(dataset, scale)

    is_padding = _match_padding(pixels, dataset)
    has_labels = dataset.get("Modality") == "SEG" or dataset.BitsAllocated == 1
    return Raster(
        pixels,
        rgb_bands=(0, 1, 2) if band_count == 3 and not has_labels else (),
        class_bands=tuple(range(band_count)) if has_labels else (),
        is_inverted=photometric == "MONOCHROME1",
        rescale=(float(dataset.get("RescaleSlope") or 1), float(dataset.get("RescaleIntercept") or 0)),
        nodata_mask=is_padding if is_padding.any() else None,
        encoders={".dcm": partial(_write_derived_image, dataset, pixels)},
        essential_metadata="DICOM header",
    )


def _read_header(path: Path) -> Dataset:
    header = pydicom.dcmread(path, stop_before_pixels=True)
    if "Rows" not in header:
        raise ValueError("this DICOM file holds no image")
    if not isinstance(frame_count := header.get("NumberOfFrames") or 1, int):
        raise ValueError(f"NumberOfFrames must be an integer, got {frame_count!r}")
    return header


def _parse_elements(dataset: Dataset, is_big_endian: bool) -> None:
    """Parse every element, which pydicom defers, so that the data set can be written as explicit little endian."""
    for tag in list(dataset.keys()):
        stored_element = dataset.get_item(tag, keep_deferred=True)
        try:
            element = dataset[tag]
        except Exception as error:  # The exception type depends on the value representation.
            if not tag.is_private:
                raise ValueError(f"the element {tag} is malformed: {error}") from error
            # The vendor's type differs from the one in pydicom's dictionary, so the bytes are kept as they are.
            dataset[tag] = DataElement(tag, "UN", stored_element.value)
            continue
        if element.VR == "SQ":
            for item in element.value:
                _parse_elements(item, is_big_endian)
        elif is_big_endian and element.VR in WORD_SIZES and element.value:
            element.value = np.frombuffer(element.value, f"u{WORD_SIZES[element.VR]}").byteswap().tobytes()


def _check_derivable(dataset: Dataset, scale: int) -> None:
    """Raise ValueError if a correct derived image cannot be written."""
    for keyword in ("SOPClassUID", "SOPInstanceUID"):
        if not dataset.get(keyword):
            raise ValueError(f"it has no {keyword}, to which the derived image must refer")
    is_monochrome = dataset.PhotometricInterpretation.startswith("MONOCHROME")
    if is_monochrome and "RedPaletteColorLookupTableDescriptor" in dataset:
        raise ValueError("it has a supplemental palette, whose color indices cannot be interpolated with gray values")
    check_geometry(dataset, scale)


def _match_padding(pixels: ImageArray, dataset: Dataset) -> BoolArray:
    prefix = {"float32": "Float", "float64": "DoubleFloat"}.get(pixels.dtype.name, "")
    padding_value = dataset.get(f"{prefix}PixelPaddingValue")
    if padding_value is None or pixels.shape[3] > 1:
        return np.zeros(pixels.shape, bool)
    if np.isnan(padding_value):
        return np.asarray(np.isnan(pixels))
    range_limit = dataset.get(f"{prefix}PixelPaddingRangeLimit")
    bounds = np.array([padding_value, padding_value if range_limit is None else range_limit])
    low, high = np.sort(bounds.astype(pixels.dtype))  # Scanners often store a negative value as unsigned.
    return np.asarray((low <= pixels) & (pixels <= high))


def _write_derived_image(source: Dataset, source_pixels: ImageArray, upscaled: Upscaled, path: Path) -> None:
    derived = FileDataset("", copy.deepcopy(Dataset(source)), file_meta=copy.deepcopy(source.file_meta))
    derived.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    for element in list(derived):
        if element.keyword in OBSOLETE_KEYWORDS or "PaletteColor" in element.keyword:
            del derived[element.tag]
    scale_geometry(derived, upscaled.scale)
    _store_pixels(derived, source_pixels, upscaled)
    _mark_as_derived(derived, source, upscaled)
    derived.save_as(path, enforce_file_format=True)


def _store_pixels(derived: Dataset, source_pixels: ImageArray, upscaled: Upscaled) -> None:
    pixels = upscaled.pixels
    frame_count, derived.Rows, derived.Columns, derived.SamplesPerPixel = pixels.shape
    if frame_count > 1:
        derived.NumberOfFrames = frame_count
    if derived.PhotometricInterpretation == "PALETTE COLOR":
        derived.BitsAllocated = derived.BitsStored = 8
        derived.PixelRepresentation = 0
    if derived.SamplesPerPixel == 3:
        derived.PhotometricInterpretation = "RGB"
        derived.PlanarConfiguration = 0
    if pixels.dtype.kind != "f":
        derived.HighBit = derived.BitsStored - 1
        level_count = 2**derived.BitsStored
        lowest = -level_count // 2 if pixels.dtype.kind == "i" else 0
        pixels = pixels.clip(lowest, lowest + level_count - 1)
    if (is_padding := _match_padding(pixels, derived)).any():
        # A valid pixel that the model has mapped to a padding value takes its source pixel's value.
        pixels = np.where(is_padding, upsample_nearest(source_pixels, upscaled.scale), pixels)

    if pixels.dtype.kind == "f":
        derived["FloatPixelData" if pixels.itemsize == 4 else "DoubleFloatPixelData"].value = pixels.tobytes()
    else:
        data = pack_bits(pixels.ravel()) if derived.BitsAllocated == 1 else pixels.tobytes()
        derived.add_new("PixelData", "OW" if pixels.itemsize > 1 else "OB", data)


def _mark_as_derived(derived: Dataset, source: Dataset, upscaled: Upscaled) -> None:
    derived.SOPInstanceUID = derived.file_meta.MediaStorageSOPInstanceUID = uid.generate_uid()
    # Slices that are upscaled with the same settings stay in one series, even if separate runs write them.
    source_series = source.get("SeriesInstanceUID") or source.SOPInstanceUID
    series_key = f"sr-region {source_series} {upscaled.scale} {upscaled.settings_digest}"
    derived.SeriesInstanceUID = uid.generate_uid(entropy_srcs=[series_key])

    derived.setdefault("ImageType", ["DERIVED", "SECONDARY"])
    for element in derived.iterall():
        if element.keyword in ("ImageType", "FrameType"):
            element.value = ["DERIVED", *(element.value[1:] if element.VM > 1 else ["SECONDARY"])]
    derived.DerivationDescription = f"Upscaled by a factor of {upscaled.scale} with sr-region"
    reference = Dataset()
    reference.ReferencedSOPClassUID = source.SOPClassUID
    reference.ReferencedSOPInstanceUID = source.SOPInstanceUID
    derived.SourceImageSequence = [reference]

    # The output is uncompressed, so only this element can record that the source lost detail.
    syntax = source.file_meta.TransferSyntaxUID
    if syntax in LOSSY_SYNTAXES or (syntax in POSSIBLY_LOSSY_SYNTAXES and not source.get("LossyImageCompression")):
        derived.LossyImageCompression = "01"
