"""The mapping of other dtypes to 8 bits, and back after upscaling."""

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from helpers import compute_max_difference
from sr_zoo.formats import read_intensity_window, read_legacy_rgb, read_rgb
from sr_zoo.imaging.bands import upscale_array, upscale_raster
from sr_zoo.imaging.raster import Raster, convert_to_legacy_rgb, convert_to_rgb
from sr_zoo.imaging.resize import downsample, upsample

WIDENINGS = {
    "int64": lambda image: image.astype(np.int64),
    "int16": lambda image: image.astype(np.int16),
    "big-endian uint16": lambda image: (image.astype(np.uint16) * 257).astype(">u2"),
    "float to 255": lambda image: image.astype(np.float32),
    "float to 1": lambda image: image.astype(np.float32) / 255,
}


def repeat_pixels(image):
    return image.repeat(2, axis=0).repeat(2, axis=1)


@pytest.mark.parametrize("widen", WIDENINGS.values(), ids=WIDENINGS)
@given(pixels=arrays(np.uint8, st.tuples(st.integers(1, 12), st.integers(1, 12), st.just(3))))
def test_8_bit_levels_in_a_wider_dtype_are_not_stretched(widen, pixels):
    pixels[0, 0, 0] = max(2, pixels[0, 0, 0])  # Floats that are all 0 or 1 are taken to span 0 to 1.
    assert np.array_equal(convert_to_rgb(widen(pixels)), pixels)


@pytest.mark.parametrize("widen", WIDENINGS.values(), ids=WIDENINGS)
def test_alpha_in_a_wider_dtype_has_the_range_of_the_colors(image, widen):
    rgba = np.dstack([image, np.linspace(0, 255, image[..., 0].size, dtype=np.uint8).reshape(image.shape[:2])])
    assert compute_max_difference(convert_to_rgb(widen(rgba)), convert_to_rgb(rgba)) <= 1


def test_resampling_overshoot_is_clipped_and_not_stretched(photo):
    pixels = photo / 230 - 0.05
    assert compute_max_difference(convert_to_rgb(pixels), (pixels * 255).clip(0, 255)) <= 0.5


def test_12_bits_in_16_are_stretched(photo):
    pixels = photo.astype(np.uint16) * 13 + 500
    expected = (pixels - pixels.min()) * (255 / np.ptp(pixels))
    assert compute_max_difference(convert_to_rgb(pixels), expected) <= 0.5


@pytest.mark.parametrize(("dtype", "outlier"), [("uint16", 65535), ("int16", -32768), ("float32", 1e9)])
def test_outliers_do_not_change_the_window(photo, dtype, outlier):
    pixels = photo[..., 1].astype(dtype) * 2 + 100
    expected = convert_to_rgb(pixels)
    pixels[0, :3] = outlier
    assert np.array_equal(convert_to_rgb(pixels)[1:], expected[1:])


def test_outlier_keeps_its_magnitude_and_the_model_sees_the_rest(photo):
    pixels = photo[..., 1].astype(np.float32) * 2 + 100
    pixels[50, 50] = 30_000
    level_counts = []

    def upscale_rgb(lr):
        assert 0 <= lr.min() <= lr.max() <= 1
        level_counts.append(len(np.unique((lr * 255).round())))
        return upsample(lr, 2)

    result = upscale_array(pixels, upscale_rgb, 2)
    assert level_counts[0] > 150
    assert compute_max_difference(result, upsample(pixels, 2).clip(0)) < 0.01


def test_all_frames_share_one_window(gray_image):
    frames = np.stack([gray_image.astype(np.uint16) * factor for factor in (3, 12)])[..., None]
    maxima = []
    upscale_raster(Raster(frames), lambda lr: maxima.append(lr.max()) or repeat_pixels(lr), 2)
    assert maxima == pytest.approx([(frames[0].max() - frames.min()) / np.ptp(frames), 1])


@given(
    pixels=st.sampled_from(["u1", "u2", "i2", "i4"]).flatmap(
        lambda dtype: arrays(dtype, (5, 4, 3), elements=st.integers(-(2**15) * ("i" in dtype), 127))
    )
)
def test_mapping_to_the_model_and_back_is_exact(pixels):
    """The images are too small to have outliers, whose excess is interpolated."""
    result = upscale_array(pixels, repeat_pixels, 2)
    assert result.dtype == pixels.dtype
    assert np.array_equal(result, repeat_pixels(pixels))


def test_lr_file_is_read_through_the_hr_window(photo, tmp_path):
    hr = photo[..., 1].astype(np.uint16) * 8
    hr[100:102, 100:102] = 2600
    Image.fromarray(hr).save(hr_path := tmp_path / "hr.png")
    Image.fromarray(downsample(hr, 4)).save(lr_path := tmp_path / "lr.png")
    window = read_intensity_window(hr_path)
    assert window == (hr.min(), 2600)
    assert np.array_equal(read_rgb(hr_path, window), read_rgb(hr_path))
    assert compute_max_difference(read_rgb(lr_path, window), downsample(read_rgb(hr_path), 4)) <= 2


def test_legacy_rule_stretches_from_the_minimum_to_the_maximum(photo, tmp_path):
    pixels = photo.astype(np.uint16) * 2 + 100
    assert convert_to_legacy_rgb(photo) is None
    assert convert_to_legacy_rgb(pixels) is None
    pixels[0, 0] = 9000
    tifffile.imwrite(path := tmp_path / "a.tif", pixels)
    expected = np.floor((pixels - pixels.min()) * (255 / np.ptp(pixels)) + 0.5)
    assert np.array_equal(read_legacy_rgb(path), expected)


@pytest.mark.parametrize("mode", ["1", "L", "P", "CMYK", "YCbCr", "HSV", "RGBX", "RGBa"])
def test_pillow_image_is_converted_by_its_mode(image, mode):
    source = Image.fromarray(image).convert("RGBA" if mode == "RGBa" else "RGB").convert(mode)
    assert compute_max_difference(convert_to_rgb(source), np.asarray(source.convert("RGB"))) <= 1


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (np.zeros((3, 8, 8)), r"shape .* got \(3, 8, 8\)"),
        (np.zeros((0, 8)), r"shape .* got \(0, 8\)"),
        (np.zeros((8, 8), complex), "got dtype complex128"),
        (np.full((8, 8), np.nan), "NaN"),
    ],
)
def test_array_that_is_not_an_image_is_refused(pixels, cause):
    with pytest.raises(ValueError, match=cause):
        convert_to_rgb(pixels)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_back_projection_corrects_a_bias_and_leaves_a_consistent_result_unchanged(photo, dtype):
    hr = (photo // 2 + 60).astype(dtype) / (1 if dtype == "uint8" else 255)
    hr = hr.astype(dtype)
    lr = downsample(hr, 4)
    level = 1 if dtype == "uint8" else 1 / 255

    def upscale(result):
        return upscale_raster(Raster.from_array(lr), lambda _: result.copy(), 4, back_project=True)[0]

    assert compute_max_difference(upscale(hr), hr) <= 1e-6
    assert np.abs(upscale((hr + 9 * level).astype(dtype)).astype(float) - hr).mean() < 0.5 * level
