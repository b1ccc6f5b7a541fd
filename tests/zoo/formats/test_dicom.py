"""DICOM. The sample files are those installed with pydicom; nothing is downloaded."""

import json
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.pixels import apply_color_lut, apply_modality_lut, pixel_array

from helpers import assert_consistent_with_input, compute_max_difference
from sr_scripts.main import main
from sr_zoo.formats import is_image_file, read_intensity_window, read_raster, read_rgb
from sr_zoo.imaging.resize import upsample

SAMPLE_DIRECTORY = Path(pydicom.__file__).parent / "data"
TEST_FILES = SAMPLE_DIRECTORY / "test_files"
REFUSED_SAMPLES = {
    "JPEG2000-embedded-sequence-delimiter.dcm": "Unable to decode",
    "MR_truncated.dcm": "less than expected",
    "badVR.dcm": "NumberOfFrames must be an integer, got '1A'",
}
"""The samples that have pixel data and are refused, with a part of the message. pydicom cannot decode them either."""

pytestmark = pytest.mark.filterwarnings("ignore:::pydicom")


def make_dataset(pixels, photometric="MONOCHROME2", syntax=uid.ExplicitVRLittleEndian, **elements):
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    dataset.update(elements)
    return dataset


def save_dataset(dataset, path):
    dataset.save_as(path, enforce_file_format=True)
    return path


def get_values(dataset):
    """Return shape (height, width, frames * bands), in the file's units."""
    pixels = dataset.pixel_array
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return (apply_color_lut(pixels, dataset) / 257).round()
    frames = apply_modality_lut(pixels, dataset).reshape(-1, dataset.Rows, dataset.Columns, dataset.SamplesPerPixel)
    return np.moveaxis(frames, 0, 2).reshape(dataset.Rows, dataset.Columns, -1).astype(float)


def assert_derived(result, source):
    assert result.ImageType[0] == "DERIVED"
    assert result.SOPInstanceUID == result.file_meta.MediaStorageSOPInstanceUID != source.SOPInstanceUID
    assert result.SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
    assert result.SeriesInstanceUID != source.get("SeriesInstanceUID")
    assert result.get("StudyInstanceUID") == source.get("StudyInstanceUID")


@pytest.fixture
def upscale_dataset(tmp_path, upscale_file):
    return lambda dataset: pydicom.dcmread(upscale_file(save_dataset(dataset, tmp_path / "a.dcm")))


def test_every_pydicom_sample_is_upscaled_or_refused_with_its_cause(tmp_path, capsys):
    main(["upscale", str(SAMPLE_DIRECTORY), "--output", str(tmp_path), "--model", "bicubic", "--scale", "2", "--json"])
    report = json.loads(capsys.readouterr().out)
    for failure in report["failures"]:
        path = Path(failure["input"])
        assert failure["error"].startswith(f"cannot read {path}: ")
        if path.name in REFUSED_SAMPLES:
            assert REFUSED_SAMPLES[path.name] in failure["error"]
        else:
            with pytest.raises(Exception):  # noqa: B017, PT011
                pydicom.dcmread(path).pixel_array  # noqa: B018

    assert len(report["done"]) > 90
    for entry in report["done"]:
        source = pydicom.dcmread(entry["input"])
        result = pydicom.dcmread(entry["output"])
        assert_derived(result, source)
        raster = read_raster(Path(entry["input"]), scale=2)
        pixels = result.pixel_array.reshape(len(raster.pixels), 2 * source.Rows, 2 * source.Columns, -1)
        if raster.class_bands:
            assert np.array_equal(pixels, raster.pixels.repeat(2, 1).repeat(2, 2))
        elif raster.nodata_mask is None:
            expected = upsample(raster.pixels[-1], 2)
            assert np.abs(pixels[-1] - expected.astype(float)).mean() <= 0.5 + 0.01 * np.ptp(raster.pixels * 1.0)
        else:
            is_padding = raster.nodata_mask.repeat(2, 1).repeat(2, 2)
            assert np.array_equal(pixels == source.PixelPaddingValue, is_padding)


@pytest.mark.parametrize(
    "name",
    [
        "SC_jpeg_no_color_transform",
        "SC_rgb_dcmtk_+eb+cr",
        "SC_rgb_dcmtk_+eb+cy+np",
        "SC_rgb_jpeg_lossy_gdcm",
        "examples_jpeg2k",
        "J2K_pixelrep_mismatch",
        "693_J2KI",
    ],
)
def test_decoding_matches_pillow(name):
    path = TEST_FILES / f"{name}.dcm"
    expected = np.atleast_3d(pixel_array(pydicom.dcmread(path), decoding_plugin="pillow"))
    assert np.array_equal(read_raster(path).pixels[0], expected)


@pytest.mark.parametrize(
    ("name", "uncompressed_name"),
    [
        ("SC_rgb_jpeg_gdcm", "SC_rgb_rle"),
        ("MR_small_jpeg_ls_lossless", "MR_small"),
        ("MR_small_jp2klossless", "MR_small"),
        ("MR_small_bigendian", "MR_small"),
    ],
)
def test_lossless_encodings_match_their_original(upscale_file, name, uncompressed_name):
    expected = pydicom.dcmread(TEST_FILES / f"{uncompressed_name}.dcm")
    path = TEST_FILES / f"{name}.dcm"
    assert np.array_equal(read_raster(path).pixels[0], np.atleast_3d(expected.pixel_array))
    result = pydicom.dcmread(upscale_file(path))
    assert_consistent_with_input(get_values(result), get_values(expected))
    assert result.get("LossyImageCompression") != "01"


def test_ct_keeps_its_units_and_its_position(upscale_dataset):
    source = pydicom.dcmread(TEST_FILES / "CT_small.dcm")
    source.PixelSpacing = [0.5, 0.8]
    source.ImageOrientationPatient = [0, 1, 0, 0, 0, -1]
    source.ImagePositionPatient = [10, 20, 30]
    result = upscale_dataset(source)
    assert_derived(result, source)
    assert_consistent_with_input(get_values(result), get_values(source))
    assert list(result.PixelSpacing) == [0.125, 0.2]
    # The corner of the image is at y = 20 - 0.4 and z = 30 + 0.25.
    assert list(result.ImagePositionPatient) == pytest.approx([10, 19.6 + 0.1, 30.25 - 0.0625])


def test_series_stays_whole_across_runs_and_splits_by_model(gray_image, tmp_path, run_upscale):
    series = []
    for index, model in enumerate(["edsr-xs", "edsr-xs", "bicubic"]):
        path = save_dataset(make_dataset(gray_image, SeriesInstanceUID="1.2.3"), tmp_path / f"{index}.dcm")
        series.append(pydicom.dcmread(run_upscale(path, None, "--model", model)).SeriesInstanceUID)
    assert series[0] == series[1] != series[2]


def test_frames_are_kept(gray_image, upscale_dataset):
    source = make_dataset(np.stack([gray_image, gray_image[::-1] // 2]))
    assert_consistent_with_input(get_values(upscale_dataset(source)), get_values(source))


@pytest.mark.parametrize("name", ["IM0001", "slice.IMA", "1.2.840.1"])
def test_file_is_found_by_content(gray_image, tmp_path, name):
    assert is_image_file(save_dataset(make_dataset(gray_image), tmp_path / name))


@pytest.mark.parametrize(("dtype", "factor"), [(np.uint8, 1), (np.uint16, 9)])
def test_monochrome1_reads_like_monochrome2(gray_image, tmp_path, dtype, factor):
    pixels = gray_image.astype(dtype) * factor
    expected = read_rgb(save_dataset(make_dataset(pixels), tmp_path / "2.dcm"))
    actual = read_rgb(save_dataset(make_dataset(255 * factor - pixels, "MONOCHROME1"), tmp_path / "1.dcm"))
    assert compute_max_difference(actual, expected) <= (dtype != np.uint8)


def test_window_is_shared_in_rescaled_units(gray_image, tmp_path):
    pixels = gray_image.astype(np.uint16)
    first = save_dataset(make_dataset(pixels * 4, RescaleSlope=1, RescaleIntercept=0), tmp_path / "1.dcm")
    second = save_dataset(make_dataset(pixels * 8 + 200, RescaleSlope=0.5, RescaleIntercept=-100), tmp_path / "2.dcm")
    assert np.array_equal(read_rgb(second, read_intensity_window(first)), read_rgb(first))


def test_private_element_of_an_unexpected_type_keeps_its_bytes(gray_image, upscale_dataset):
    source = make_dataset(gray_image, syntax=uid.ImplicitVRLittleEndian)
    source.private_block(0x01F1, "ELSCINT1", create=True).add_new(0x26, "DS", "1.375")
    assert upscale_dataset(source).get_item(0x01F11026).value == b"1.375 "


def test_pixel_coordinates_are_converted(gray_image, upscale_dataset):
    conversions = {
        "ShutterLeftVerticalEdge": (3, 9),
        "ShutterRightVerticalEdge": (20, 80),
        "CollimatorLowerHorizontalEdge": (31, 124),
        "CenterOfCircularShutter": ([16, 13], [62, 50]),
        "RadiusOfCircularShutter": (10, 40),
        "ImagerPixelSpacing": ([0.2, 0.4], [0.05, 0.1]),
    }
    result = upscale_dataset(make_dataset(gray_image, **{name: pair[0] for name, pair in conversions.items()}))
    assert {name: result.get(name) for name in conversions} == {name: pair[1] for name, pair in conversions.items()}


def test_overlay_is_upscaled(run_upscale):
    path = TEST_FILES / "examples_overlay.dcm"
    result = pydicom.dcmread(run_upscale(path, None, "--model", "bicubic", "--scale", "3"))
    expected = pydicom.dcmread(path).overlay_array(0x6000).repeat(3, 0).repeat(3, 1)
    assert np.array_equal(result.overlay_array(0x6000), expected)


def test_binary_segmentation_stays_binary(upscale_file):
    result = pydicom.dcmread(upscale_file(TEST_FILES / "liver_1frame.dcm"))
    assert (result.BitsAllocated, result.BitsStored, len(result.PixelData)) == (1, 1, 2048**2 // 8)


@pytest.mark.parametrize("padding_value", [-5000.0, float("nan")])
def test_float_padding_does_not_affect_its_neighbors(gray_image, upscale_dataset, padding_value):
    pixels = gray_image.astype(np.float32)
    pixels[:8] = padding_value
    source = make_dataset(gray_image, BitsAllocated=32, FloatPixelPaddingValue=padding_value)
    for keyword in ("PixelData", "BitsStored", "HighBit", "PixelRepresentation"):
        delattr(source, keyword)
    source.FloatPixelData = pixels.tobytes()
    result = upscale_dataset(source).pixel_array
    assert np.array_equal(result[:32], np.full((32, 100), padding_value), equal_nan=True)
    assert_consistent_with_input(result[32:], pixels[8:])


def test_lossy_source_is_recorded(upscale_dataset):
    source = pydicom.dcmread(TEST_FILES / "SC_rgb_jpeg_dcmtk.dcm")
    source.pop("LossyImageCompression", None)
    assert upscale_dataset(source).LossyImageCompression == "01"


@pytest.mark.parametrize(
    ("elements", "cause"),
    [
        ({"RedPaletteColorLookupTableDescriptor": [128, 128, 16]}, "supplemental palette"),
        ({"TotalPixelMatrixColumns": 1000}, "TotalPixelMatrixColumns"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "MOSAIC"]}, "mosaic"),
    ],
)
def test_file_whose_result_would_be_wrong_is_refused(gray_image, tmp_path, get_refusal, elements, cause):
    assert cause in get_refusal(save_dataset(make_dataset(gray_image, **elements), tmp_path / "a.dcm"))


@pytest.mark.parametrize("name", ["CT_small", "SC_rgb_jpeg", "JPEG2000", "MR_small_jpeg_ls_lossless", "MR_small_RLE"])
def test_truncated_file_is_refused(tmp_path, name):
    (path := tmp_path / "a.dcm").write_bytes((TEST_FILES / f"{name}.dcm").read_bytes()[:-300])
    with pytest.raises(ValueError, match=r"cannot read .*a\.dcm"):
        read_rgb(path)


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydicom", None)
    monkeypatch.delitem(sys.modules, "sr_zoo.formats.dicom", raising=False)
    with pytest.raises(ImportError, match=r"CT_small\.dcm: this needs the `dicom` extra"):
        read_rgb(TEST_FILES / "CT_small.dcm")


def test_dicom_samples(data_directory, upscale_file):
    for path in (data_directory / "formats/dicom").iterdir():
        source = pydicom.dcmread(path)
        result = pydicom.dcmread(upscale_file(path))
        assert_derived(result, source)
        assert_consistent_with_input(get_values(result), get_values(source))
