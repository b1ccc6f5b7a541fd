"""Against published results. These tests need `SR_REGION_DATA`."""

import numpy as np
import pytest

from sr_zoo.data.image_set import ImageSet
from sr_zoo.imaging.resize import modcrop, upsample
from sr_zoo.metrics.psnr import compute_psnr
from sr_zoo.metrics.scoring import resolve_metrics, score_images
from sr_zoo.metrics.ssim import compute_ssim


def score_bicubic(directory, scale, metric):
    (scores,) = score_images(
        lambda lr: [upsample(lr, scale)], ImageSet.open(directory), scale, resolve_metrics([metric])
    )
    return scores[metric]


@pytest.mark.parametrize(
    ("name", "scale", "expected"),
    [
        ("Set5", 2, 33.66),
        ("Set5", 3, 30.39),
        ("Set5", 4, 28.42),
        ("B100", 2, 29.56),
        ("B100", 3, 27.21),
        ("B100", 4, 25.96),
    ],
)
def test_bicubic_psnr(data_directory, name, scale, expected):
    assert score_bicubic(data_directory / name / "HR", scale, "psnr") == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("scale", "expected"), [(2, 5.72), (3, 3.45), (4, 2.28)])
def test_bicubic_ifc(data_directory, scale, expected):
    pytest.importorskip("pyrtools")
    assert score_bicubic(data_directory / "Set5/HR", scale, "ifc") == pytest.approx(expected, rel=0.03)


def test_published_mdcn_outputs(data_directory):
    outputs = ImageSet.open(data_directory / "Set5/MDCN_published_x4")
    references = ImageSet.open(data_directory / "Set5/HR")
    pairs = [(outputs.read_hr(index), modcrop(references.read_hr(index), 4)) for index in range(5)]
    assert np.mean([compute_psnr(*pair, 4) for pair in pairs]) == pytest.approx(32.478, abs=0.002)
    assert np.mean([compute_ssim(*pair, 4) for pair in pairs]) == pytest.approx(0.8985, abs=0.0002)
