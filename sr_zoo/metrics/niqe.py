"""NIQE (Mittal, Soundararajan and Bovik, 2013): the distance of an image's statistics from natural images'."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from scipy import io, ndimage
from scipy.special import gamma

from sr_zoo.imaging.resize import downsample, modcrop
from sr_zoo.metrics.luma import compute_luma, crop_pair
from sr_zoo.typing import BoolArray, FloatArray, ImageArray, StrPath

BLOCK_SIZE = 96
SHAPE_GRID = np.arange(0.2, 10.0005, 0.001)
"""Candidate shape parameters of the generalized Gaussian."""
MOMENT_RATIOS = gamma(2 / SHAPE_GRID) ** 2 / (gamma(1 / SHAPE_GRID) * gamma(3 / SHAPE_GRID))
"""E[|x|]² / E[x²] for each candidate shape."""
NEIGHBOR_OFFSETS = ((0, 1), (1, 0), (1, 1), (1, -1))


class NIQE:
    """A no-reference metric. Lower is better.

    Args:
        parameters: Path of `modelparameters.mat` from the authors' release.

    Raises:
        ValueError: If the file does not hold NIQE's parameters.
    """

    def __init__(self, parameters: StrPath) -> None:
        with Path(parameters).open("rb") as file:
            try:
                model = io.loadmat(file)
                self._natural_mean = model["mu_prisparam"].ravel()
                self._natural_covariance = model["cov_prisparam"]
            except Exception as error:
                raise ValueError(f"{parameters} is not NIQE's modelparameters.mat: {error!r}") from error

    def __call__(self, image: ImageArray, border: int = 0) -> float:
        """Return the score of `image` without `border` pixels on each side.

        Raises:
            ValueError: If the image has fewer than two 96×96 blocks that are not constant.
        """
        image, _ = crop_pair(image, image, border, min_size=BLOCK_SIZE)
        luma = modcrop(compute_luma(image).round(), BLOCK_SIZE)
        fine_features = _extract_features(luma, BLOCK_SIZE)
        coarse_features = _extract_features(downsample(luma, 2), BLOCK_SIZE // 2)
        features = np.hstack([fine_features, coarse_features])  # (blocks, 36)
        finite_features = features[np.isfinite(features).all(axis=1)]
        if len(finite_features) < 2:
            raise ValueError(
                f"NIQE needs two {BLOCK_SIZE}×{BLOCK_SIZE} blocks that are not constant, got {len(finite_features)}"
            )
        difference = self._natural_mean - np.nanmean(features, axis=0)
        covariance = (self._natural_covariance + np.cov(finite_features, rowvar=False)) / 2
        return float(np.sqrt(difference @ np.linalg.pinv(covariance) @ difference))


def fit_generalized_gaussian(blocks: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Fit an asymmetric generalized Gaussian to each block by matching moments.

    Args:
        blocks: Samples of shape (blocks, height, width).

    Returns:
        The shape, the left scale and the right scale, each of shape (blocks,). A side without samples has scale NaN.
    """
    squares = blocks**2

    def compute_rms(selected: BoolArray) -> FloatArray:
        return np.asarray(np.sqrt((squares * selected).sum(axis=(1, 2)) / selected.sum(axis=(1, 2))))

    with np.errstate(invalid="ignore", divide="ignore"):
        left_rms = compute_rms(blocks < 0)
        right_rms = compute_rms(blocks > 0)
        asymmetry = left_rms / right_rms
        moment_ratio = np.abs(blocks).mean(axis=(1, 2)) ** 2 / squares.mean(axis=(1, 2))
        moment_ratio *= (asymmetry**3 + 1) * (asymmetry + 1) / (asymmetry**2 + 1) ** 2
    shape = SHAPE_GRID[np.abs(MOMENT_RATIOS - moment_ratio[:, None]).argmin(axis=1)]
    scale_per_rms = np.sqrt(gamma(1 / shape) / gamma(3 / shape))
    return shape, left_rms * scale_per_rms, right_rms * scale_per_rms


def _extract_features(luma: FloatArray, block_size: int) -> FloatArray:
    """Return (blocks, 18) features: fits to the normalized contrast and to its four products with neighbors."""

    def compute_local_mean(values: FloatArray) -> FloatArray:
        return np.asarray(ndimage.gaussian_filter(values, 7 / 6, radius=3, mode="nearest"))

    local_mean = compute_local_mean(luma)
    local_deviation = np.sqrt(np.abs(compute_local_mean(luma**2) - local_mean**2))
    contrast = (luma - local_mean) / (local_deviation + 1)
    grid = contrast.reshape(len(luma) // block_size, block_size, -1, block_size)  # (rows, height, columns, width)
    blocks = grid.swapaxes(1, 2).reshape(-1, block_size, block_size)

    shape, left_scale, right_scale = fit_generalized_gaussian(blocks)
    features = [shape, (left_scale + right_scale) / 2]
    for offset in NEIGHBOR_OFFSETS:
        products = blocks * np.roll(blocks, offset, axis=(1, 2))
        shape, left_scale, right_scale = fit_generalized_gaussian(products)
        mean = (right_scale - left_scale) * gamma(2 / shape) / gamma(1 / shape)
        features += [shape, mean, left_scale, right_scale]
    return np.stack(features, axis=1)
