"""PSNR, RMSE, SSIM and IFC, and users' metrics."""

import sys

import numpy as np
import pytest
import skimage.data
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from sr_zoo.data.image_set import ImageSet
from sr_zoo.metrics.ifc import compute_ifc
from sr_zoo.metrics.psnr import compute_psnr, compute_rmse
from sr_zoo.metrics.scoring import resolve_metrics, score_images
from sr_zoo.metrics.ssim import compute_ssim, compute_ssim_map

SSIM_SETTINGS = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "data_range": 255}


def add_noise(image, sigma):
    return np.clip(image + np.random.default_rng(0).normal(0, sigma, image.shape), 0, 255).astype(np.uint8)


def get_luma(image, border=0):
    return rgb2ycbcr(image)[border : len(image) - border, border : image.shape[1] - border, 0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("size", [19, 146, 147, 400])
@pytest.mark.parametrize("sigma", [1, 40])
def test_metrics_match_scikit_image(size, sigma):
    reference = skimage.data.astronaut()[:size, :size]
    image = add_noise(reference, sigma)
    lumas = get_luma(reference, 4), get_luma(image, 4)
    expected_psnr = peak_signal_noise_ratio(*lumas, data_range=255)
    expected_ssim = structural_similarity(*lumas, **SSIM_SETTINGS)
    for pair, tolerance in (((image, reference), 2e-6), ((image.astype(np.uint16) * 257, reference / 255), 1e-10)):
        assert compute_psnr(*pair, 4) == pytest.approx(expected_psnr, abs=tolerance)
        assert compute_ssim(*pair, 4) == pytest.approx(expected_ssim, abs=tolerance)
        assert compute_rmse(*pair, 4) == pytest.approx(np.sqrt(np.mean(np.subtract(*lumas) ** 2)))


@pytest.mark.filterwarnings("ignore")
def test_ssim_map_matches_scikit_image(photo):
    lumas = get_luma(photo), get_luma(add_noise(photo, 9))
    _, expected = structural_similarity(*lumas, full=True, **SSIM_SETTINGS)
    np.testing.assert_allclose(compute_ssim_map(*lumas)[5:-5, 5:-5], expected[5:-5, 5:-5], atol=1e-10)


def test_equal_images_get_the_maximum(photo):
    gray = photo[..., 1]
    assert compute_psnr(photo, photo) == 100
    assert compute_psnr(gray, np.dstack([gray] * 3)) == 100
    assert compute_ssim(photo, photo) == 1


def test_ifc_falls_with_noise_and_ignores_brightness(photo):
    pytest.importorskip("pyrtools")
    values = [compute_ifc(add_noise(photo, sigma), photo) for sigma in (2, 8, 32)]
    assert values == sorted(values, reverse=True)
    dark = photo // 2
    noisy = add_noise(dark, 4)
    assert compute_ifc(noisy + 60, dark) == pytest.approx(compute_ifc(noisy, dark), rel=1e-3)


def test_ifc_error_names_the_missing_extra(photo, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyrtools", None)
    with pytest.raises(ImportError, match=r"pip install '.\[ifc\]'"):
        compute_ifc(photo, photo)


def test_incomparable_images_are_rejected(photo):
    with pytest.raises(ValueError, match=r"one size, got shapes \(160"):
        compute_psnr(photo, photo[1:])
    with pytest.raises(ValueError, match="needs 11 pixels"):
        compute_ssim(photo[:8], photo[:8])
    with pytest.raises(ValueError, match="grayscale or RGB"):
        compute_psnr(np.zeros((9, 9, 4)), np.zeros((9, 9, 4)))
    with pytest.raises(ValueError, match="border"):
        compute_psnr(photo, photo, -1)


def test_imported_metrics_are_averaged_for_each_model(tmp_path, monkeypatch):
    (tmp_path / "user_metrics.py").write_text(
        "def get_height(image, reference):\n    image[:] = 0\n    return len(image)\n"
        "def get_border(image, reference, border):\n    return len(image) + border / 10\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    images = ImageSet.open([np.full((side, side), 100, np.uint8) for side in (20, 40)])
    metrics = resolve_metrics(["user_metrics:get_height", "user_metrics:get_border", "rmse"])

    def upscale(lr):
        return [lr.repeat(4, 0).repeat(4, 1) + offset for offset in (0, 10)]

    expected = {"user_metrics:get_height": 30 - 8, "user_metrics:get_border": 30.4}
    assert score_images(upscale, images, 4, metrics) == [
        pytest.approx(expected | {"rmse": 0}),
        pytest.approx(expected | {"rmse": 10 * 219 / 255}),
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [("lpips", "psnr, ssim, rmse, ifc or package"), ("math:missing", "cannot import"), ("math:pi", "callable")],
)
def test_invalid_metric_names_are_rejected(name, message):
    with pytest.raises(ValueError, match=message):
        resolve_metrics([name])
