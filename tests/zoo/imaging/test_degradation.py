"""The zoned and the stacked degradation."""

import pickle

import cv2
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

from sr_zoo.data.fingerprint import hash_pixels
from sr_zoo.imaging.degradation import StackedDegradation, ZonedDegradation, _sample_zones, make_degradation

GRAY = np.full((320, 320, 3), 128, np.uint8)


def test_zones_keep_the_random_stream_of_release_0_1_0():
    rng = np.random.default_rng(3)
    degraded, kinds = ZonedDegradation()(GRAY[:100, :150], rng)
    assert hash_pixels(kinds) == "ad6121de4a275c46c145c8db85a37e80"
    assert hash_pixels(degraded) == "235047651ed214d8652f89a627c93bba"
    assert rng.integers(10**9) == 651901960


@pytest.mark.parametrize("pitch", [4, 24, 32, 100])
def test_zones_are_voronoi_cells(pitch):
    centers, zone_map = _sample_zones(131, 203, pitch, np.random.default_rng(pitch))
    _, expected = KDTree(centers).query(np.argwhere(np.ones((131, 203))))
    assert np.array_equal(zone_map.ravel(), expected)


def test_zone_kinds_are_equally_likely():
    degraded, kinds = ZonedDegradation()(GRAY, np.random.default_rng(0))
    assert np.bincount(kinds.ravel()) / kinds.size == pytest.approx([0.25] * 4, abs=0.12)
    assert 5 < degraded[kinds == 1].std() < 15
    assert (degraded[kinds != 1] == 128).all()


@pytest.mark.parametrize("probability", [0, 0.2, 0.5, 1])
def test_stacked_stages_are_independent(probability):
    _, bit_masks = StackedDegradation(pitch=8, probability=probability)(GRAY, np.random.default_rng(0))
    expected = [probability ** mask.bit_count() * (1 - probability) ** (3 - mask.bit_count()) for mask in range(8)]
    assert np.bincount(bit_masks.ravel(), minlength=8) / bit_masks.size == pytest.approx(expected, abs=0.04)


def test_stacked_zones_equal_the_stages_applied_to_the_whole_image(photo):
    def compress(image):
        encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 50])[1]
        return cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)

    original = photo.copy()
    degradation = StackedDegradation(blur_sigma=0.8, noise_sigma=10, jpeg_quality=50)
    degraded, bit_masks = degradation(photo, np.random.default_rng(0))
    blurred = ndimage.gaussian_filter(photo.astype(float), 0.8, radius=3, axes=(0, 1))
    assert np.array_equal(photo, original)
    assert set(bit_masks.flat) == set(range(8))
    assert np.array_equal(degraded[bit_masks == 0], photo[bit_masks == 0])
    assert np.abs(degraded - blurred)[bit_masks == 1].max() < 1.5
    assert np.array_equal(degraded[bit_masks == 4], compress(photo)[bit_masks == 4])
    # Noise follows the blur, which would otherwise reduce it to about 3.5.
    assert (degraded - blurred)[bit_masks == 3].std() == pytest.approx(10, abs=0.7)


def test_jpeg_follows_the_noise():
    degraded, bit_masks = StackedDegradation(noise_sigma=10, jpeg_quality=40)(GRAY, np.random.default_rng(0))
    assert degraded[bit_masks == 2].std() == pytest.approx(10, abs=0.2)
    assert 1 < degraded[bit_masks == 6].std() < 6


@pytest.mark.parametrize("name", ["zones", "stacked"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (333, 250)])
def test_every_noisy_pixel_is_degraded_at_any_size_and_pitch(name, shape):
    image = np.full((*shape, 3), 128, np.uint8)
    degradation = make_degradation(name, noise_sigma=255, blur_sigma=(0, 4), pitch=150)
    degraded, labels = degradation(image, np.random.default_rng(1))
    assert labels.shape == shape
    assert (degraded != 128).any(axis=2)[labels == (1 if name == "zones" else 2)].all()
    assert (degraded[labels == 0] == 128).all()


def test_parameters_are_normalized():
    degradation = make_degradation("stacked", noise_sigma=[15, 25], jpeg_quality=np.int64(30))
    expected = StackedDegradation(noise_sigma=(15.0, 25.0), jpeg_quality=(30, 30))
    assert repr(degradation) == repr(expected)
    assert hash(pickle.loads(pickle.dumps(degradation))) == hash(expected)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("fog", {}, "one of 'zones', 'stacked', got 'fog'"),
        ("zones", {"probability": 0.5}, "accepts noise_sigma, .* got probability"),
        ("zones", {"noise_sigma": (15, 5)}, r"noise_sigma .* got \(15, 5\)"),
        ("zones", {"noise_sigma": float("nan")}, "noise_sigma"),
        ("zones", {"blur_sigma": "1"}, "blur_sigma"),
        ("zones", {"jpeg_quality": (0, 50)}, "jpeg_quality"),
        ("zones", {"jpeg_quality": 50.5}, "jpeg_quality"),
        ("stacked", {"pitch": 0}, "pitch"),
        ("stacked", {"probability": 1.5}, "probability"),
    ],
)
def test_invalid_parameters_are_rejected(name, parameters, message):
    with pytest.raises(ValueError, match=message):
        make_degradation(name, **parameters)
