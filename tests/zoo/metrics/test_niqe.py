"""NIQE against known distributions, a block-by-block transcription of the paper, and MATLAB's score."""

import math

import numpy as np
import pytest
import skimage.data
from scipy import io, optimize, signal, stats
from skimage.color import rgb2ycbcr

from sr_zoo.formats import read_rgb
from sr_zoo.metrics.niqe import NIQE, fit_generalized_gaussian


def fit_reference(samples):
    """Solve the moment equation of Lasmar et al. (2009) by root finding, where the package searches a grid."""
    left = np.sqrt(np.mean(samples[samples < 0] ** 2))
    right = np.sqrt(np.mean(samples[samples > 0] ** 2))
    ratio = np.mean(np.abs(samples)) ** 2 / np.mean(samples**2)
    ratio *= (left**3 + right**3) * (left + right) / (left**2 + right**2) ** 2
    shape = optimize.brentq(lambda a: math.gamma(2 / a) ** 2 / math.gamma(1 / a) / math.gamma(3 / a) - ratio, 0.2, 10)
    shape = round(shape, 3)
    return shape, left / stats.gennorm.std(shape), right / stats.gennorm.std(shape)


def extract_reference_features(luma, side):
    taps = signal.windows.gaussian(7, 7 / 6)
    window = np.outer(taps, taps) / taps.sum() ** 2
    mean, mean_square = (signal.correlate2d(np.pad(plane, 3, "edge"), window, "valid") for plane in (luma, luma**2))
    contrast = (luma - mean) / (np.sqrt(np.abs(mean_square - mean**2)) + 1)
    rows = []
    for top in range(0, luma.shape[0], side):
        for left in range(0, luma.shape[1], side):
            block = contrast[top : top + side, left : left + side]
            shape, left_scale, right_scale = fit_reference(block)
            row = [shape, (left_scale + right_scale) / 2]
            for down, across in ((0, 1), (1, 0), (1, 1), (1, -1)):
                shape, left_scale, right_scale = fit_reference(block * np.roll(np.roll(block, down, 0), across, 1))
                product_mean = (right_scale - left_scale) * math.gamma(2 / shape) / math.gamma(1 / shape)
                row += [shape, product_mean, left_scale, right_scale]
            rows.append(row)
    return rows


@pytest.fixture
def parameters_path(tmp_path):
    io.savemat(tmp_path / "model.mat", {"mu_prisparam": np.linspace(0, 1, 36), "cov_prisparam": np.eye(36) / 50})
    return tmp_path / "model.mat"


@pytest.mark.parametrize(("shape", "left_scale", "right_scale"), [(2, 1, 1), (1, 0.5, 2), (0.7, 3, 1)])
def test_fit_recovers_known_parameters(shape, left_scale, right_scale):
    rng = np.random.default_rng(0)
    magnitudes = np.abs(stats.gennorm.rvs(shape, size=(1, 500, 500), random_state=rng))
    is_left = rng.random(magnitudes.shape) < left_scale / (left_scale + right_scale)
    fitted = fit_generalized_gaussian(magnitudes * np.where(is_left, -left_scale, right_scale))
    assert np.ravel(fitted) == pytest.approx([shape, left_scale, right_scale], rel=0.03)


def test_score_matches_the_reference_implementation(parameters_path):
    image = skimage.data.chelsea()[:200, :300]
    luma = rgb2ycbcr(image)[:192, :288, 0].round()
    halving_taps = np.array([-3, -9, 29, 111, 111, 29, -9, -3]) / 256
    half = signal.correlate2d(np.pad(luma, 3, "symmetric"), np.outer(halving_taps, halving_taps), "valid")[::2, ::2]
    features = np.hstack([extract_reference_features(luma, 96), extract_reference_features(half, 48)])
    difference = np.linspace(0, 1, 36) - features.mean(axis=0)
    covariance = (np.eye(36) / 50 + np.cov(features.T)) / 2
    expected = np.sqrt(difference @ np.linalg.solve(covariance, difference))
    assert NIQE(parameters_path)(image) == pytest.approx(expected, rel=1e-4)


def test_invalid_input_is_rejected(parameters_path, photo):
    with pytest.raises(ValueError, match="two 96×96 blocks"):
        NIQE(parameters_path)(photo[:100, :100])
    parameters_path.write_text("not a model")
    with pytest.raises(ValueError, match=r"model\.mat is not NIQE's"):
        NIQE(parameters_path)


def test_score_matches_matlab(data_directory):
    niqe = NIQE(data_directory / "niqe/modelparameters.mat")
    assert niqe(read_rgb(data_directory / "niqe/baboon.png")) == pytest.approx(5.7296, abs=0.001)
