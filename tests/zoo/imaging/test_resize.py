"""Bicubic resizing, against Pillow, exact rational arithmetic and MATLAB's own output."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sr_zoo.data.image_set import ImageSet
from sr_zoo.imaging.resize import apply_orientation, downsample, quantize, resize, upsample, upsample_phase


def resample_exactly(samples, output_size):
    """Resample integers by the definition of `imresize`, in rational arithmetic."""
    input_size = len(samples)
    step = Fraction(input_size, output_size)
    kernel_width = max(step, 1)
    outputs = []
    for index in range(output_size):
        center = (index + Fraction(1, 2)) * step - Fraction(1, 2)
        total = weight_sum = 0
        for tap in range(math.ceil(center - 2 * kernel_width), math.floor(center + 2 * kernel_width) + 1):
            distance = abs(tap - center) / kernel_width
            if distance <= 1:
                weight = (distance - 1) * (3 * distance**2 - 2 * distance - 2) / 2
            else:
                weight = (1 - distance) * (distance - 2) ** 2 / 2
            wrapped = tap % (2 * input_size)
            total += weight * int(samples[min(wrapped, 2 * input_size - 1 - wrapped)])
            weight_sum += weight
        outputs.append(min(max(math.floor(total / weight_sum + Fraction(1, 2)), 0), 255))
    return outputs


@pytest.mark.parametrize("size", [(12, 18), (8, 12), (6, 9), (48, 72), (96, 144)])
def test_resize_rounds_after_each_pass_like_imresize(size):
    image = np.random.default_rng(0).integers(0, 256, (24, 36), np.uint8)
    intermediate = np.apply_along_axis(resample_exactly, 0, image, size[0])
    expected = np.apply_along_axis(resample_exactly, 1, intermediate, size[1])
    # At a factor of 3 the weights are not binary fractions, so float64 may round an exact half down.
    mismatch_count = np.count_nonzero(resize(image, *size) != expected)
    assert mismatch_count <= (2 if size == (8, 12) else 0)


@pytest.mark.parametrize("size", [(40, 48), (80, 64), (320, 576)])
def test_resize_matches_pillow_away_from_the_border(photo, size):
    plane = photo[..., 1].astype(np.float32)
    expected = np.asarray(Image.fromarray(plane).resize(size[::-1], Image.Resampling.BICUBIC))
    np.testing.assert_allclose(resize(plane, *size)[6:-6, 6:-6], expected[6:-6, 6:-6], atol=1e-3)


def test_border_is_symmetric():
    # Keys' weights a quarter of a pixel from a sample are -3, 29, 111 and -9, over 128.
    row = upsample(np.array([[128.0, 0, 0, 0]]), 2)[0]
    assert row[:4] == pytest.approx([111 + 29, 111 - 9, 29 - 3, -9])


@given(
    dtype=st.sampled_from([np.uint8, np.uint16, np.int16, np.float32]),
    shape=st.tuples(st.integers(1, 150), st.integers(1, 150), st.sampled_from([1, 3, 6])),
    scale=st.integers(2, 4),
)
def test_upsampling_keeps_constant_images_and_commutes_with_flips(dtype, shape, scale):
    np.testing.assert_allclose(upsample(np.full(shape, 77, dtype), scale), 77)
    image = np.random.default_rng(0).integers(0, 255, shape).astype(dtype)
    upsampled = upsample(image, scale)
    assert upsampled.dtype == dtype
    np.testing.assert_allclose(upsample(image[::-1, ::-1], scale), upsampled[::-1, ::-1], atol=1e-3)
    assert np.array_equal(upsample_phase(image, scale, 1), upsampled[1::scale, 1::scale])


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_orientations_keep_the_dtype_and_values(dtype):
    base = 2**40 if dtype == np.int64 else 0
    image = np.array([[1, 2], [3, 4]], dtype) + base
    results = [apply_orientation(image, orientation) for orientation in range(8)]
    assert all(result.dtype == dtype for result in results)
    digits = ["".join(map(str, (result - base).ravel())) for result in results]
    assert digits == ["1234", "2143", "3412", "4321", "1324", "2413", "3142", "4231"]


def test_quantize_saturates_and_rounds_halves_up():
    values = [-300, -1.5, -0.6, 0.5, 2.5, 300]
    assert quantize(np.array(values), np.dtype(np.int8)).tolist() == [-128, -1, -1, 1, 3, 127]
    assert quantize(np.array(values), np.dtype(np.uint8)).tolist() == [0, 0, 0, 1, 3, 255]


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_downsampling_equals_matlab_output(data_directory, scale):
    images = ImageSet.open(data_directory / "Set5/HR", data_directory / "Set5/LR_bicubic")
    assert len(images) == 5
    for index in range(5):
        lr, hr = images.read_pair(index, scale)
        assert np.array_equal(downsample(hr, scale), lr)
