import numpy as np
import pytest

import sr_zoo
from sr_zoo.imaging.resize import downsample


def compute_mean_absolute_error(image, reference):
    return np.abs(image.astype(float) - reference).mean()


def test_listing_has_the_recorded_scores(run_command):
    rows = {row["model"]: row for row in run_command("models")["models"]}
    assert rows["bicubic"]["cost"] == 0 < rows["edsr-xs"]["cost"] < rows["edsr-s"]["cost"] < rows["mdcn"]["cost"]
    assert rows["mdcn"]["Set5"] > rows["edsr-s"]["Set5"] > rows["edsr-xs"]["Set5"] > 30.2


def test_network_beats_bicubic_on_each_metric(run_command, photo_directory):
    arguments = ("--images", photo_directory, "--metrics", "psnr", "rmse", "ifc")
    bicubic, network = run_command("models", "bicubic", "edsr-s", *arguments)["models"]
    assert [network[name] > bicubic[name] for name in ("psnr", "rmse", "ifc")] == [True, False, True]


def test_custom_metric(run_command, photo_directory):
    name = f"{__name__}:compute_mean_absolute_error"
    (row,) = run_command("models", "edsr-xs", "--images", photo_directory / "1.png", "--metrics", name)["models"]
    hr = sr_zoo.read_rgb(photo_directory / "1.png")
    output = sr_zoo.load("edsr-xs").upscale(downsample(hr, 4))
    assert row[name] == pytest.approx(compute_mean_absolute_error(output[4:-4, 4:-4], hr[4:-4, 4:-4]))


def test_networks_have_their_published_sizes(run_command):
    sizes = {
        (row["network"], row["preset"]): row["parameters"] for row in run_command("models", "--networks")["models"]
    }
    assert sizes["edsr", "paper"] == pytest.approx(43e6, rel=0.01)
