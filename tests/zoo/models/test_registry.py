from itertools import pairwise

import numpy as np
import pytest
import skimage.data
import torch

import sr_zoo
from helpers import compute_reference_psnr
from sr_zoo.imaging.resize import downsample
from sr_zoo.models.cost import get_cost_unit
from sr_zoo.models.registry import load_upscaler_or_tool, read_model_record
from sr_zoo.models.weights_file import WEIGHTS_DIRECTORY, Weights
from sr_zoo.presets import build_network
from sr_zoo.storage import serialization
from sr_zoo.training.legacy import LEGACY_DESIGNS

SMALL_MODELS = ["bicubic", "edsr-xs", "edsr-s"]
LARGE_MODELS = ["edsr", "srrdn", "mrdn", "mdcn"]


def assert_rises_with_size(values):
    """Check the values of `SMALL_MODELS + LARGE_MODELS`: the small ones ascend, and every large one is above them."""
    small_count = len(SMALL_MODELS)
    assert all(low < high for low, high in pairwise([*values[:small_count], min(values[small_count:])])), values


def test_quality_rises_with_cost():
    hr = skimage.data.astronaut()
    models = [sr_zoo.load(name) for name in SMALL_MODELS + LARGE_MODELS]
    assert_rises_with_size([compute_reference_psnr(model.upscale(downsample(hr, 4)), hr, 4) for model in models])
    assert_rises_with_size([model.macs_per_pixel for model in models])


@pytest.mark.parametrize(("scale", "bicubic_psnr"), [(2, 33.66), (3, 30.39), (4, 28.42)])
def test_recorded_set5_scores_rise_with_cost(scale, bicubic_psnr):
    records = [read_model_record(name, scale) for name in SMALL_MODELS[1:] + LARGE_MODELS]
    assert_rises_with_size([bicubic_psnr, *(record["scores"][f"x{scale}"]["Set5"] for record in records)])


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_recorded_set5_scores_are_reproduced(data_directory, scale):
    hr_images = [sr_zoo.read_rgb(path) for path in sorted((data_directory / "Set5/HR").iterdir())]
    hr_images = [hr[: len(hr) // scale * scale, : hr.shape[1] // scale * scale] for hr in hr_images]
    for name in SMALL_MODELS[1:] + LARGE_MODELS:
        model = sr_zoo.load(name, scale)
        values = [compute_reference_psnr(model.upscale(downsample(hr, scale)), hr, scale) for hr in hr_images]
        assert np.mean(values) == pytest.approx(read_model_record(name, scale)["scores"][f"x{scale}"]["Set5"], abs=0.02)


def test_shipped_weights_are_small_and_have_a_record():
    paths = list(WEIGHTS_DIRECTORY.glob("*.safetensors"))
    assert 0 < sum(path.stat().st_size for path in paths) < 40e6
    for path in paths:
        weights = Weights.read(path)
        assert {tensor.dtype for tensor in weights.tensors.values()} == {torch.float16}
        assert "research" in weights.terms.lower()
        for run in weights.history:
            assert run["command"].startswith("sr-region train-zoo")
            assert all(run[key] for key in ("data", "seconds", "hardware"))


def test_gan_psnr_rises_with_gamma(photo):
    model = sr_zoo.load("mrdn-gan")
    lr = downsample(photo, 4)
    values = []
    for gamma in (0, 0.5, 0.9):
        model.gamma = gamma
        values.append(compute_reference_psnr(model.upscale(lr), photo, 4))
    assert values[0] < values[1] < values[2]


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_cost_unit_is_the_first_release_of_mdcn(scale):
    network = build_network(LEGACY_DESIGNS["mdcn"], scale)
    assert get_cost_unit(scale) == sr_zoo.Upscaler(network, scale).macs_per_pixel


def test_tool_loads_at_scale_1(tmp_path, photo, monkeypatch):
    design = {"architecture": "edsr", "width": 4, "blocks": 1, "light": True}
    path = tmp_path / "sharpen-x1.safetensors"
    Weights(design, [1], build_network(design, 1).state_dict(), training_image_hashes=["a", "b"]).write(path)
    with pytest.raises(ValueError, match=r"no weights for scale 4, only for \[1\]"):
        sr_zoo.load(path)
    tool = load_upscaler_or_tool(path, 4)
    assert tool.upscale(photo).shape == photo.shape
    assert tool.training_image_hashes == sr_zoo.self_ensemble(tool).training_image_hashes == {"a", "b"}
    assert load_upscaler_or_tool("edsr-xs", 4).scale == 4

    monkeypatch.setattr("sr_zoo.models.weights_file.WEIGHTS_DIRECTORY", tmp_path)
    assert sr_zoo.list_models(1) == ["sharpen"]
    assert sr_zoo.load("sharpen", scale=1).scale == load_upscaler_or_tool("sharpen", 3).scale == 1


def test_unknown_models_and_scales_are_named():
    with pytest.raises(ValueError, match=r"unknown model 'esdr'.*mdcn"):
        sr_zoo.load("esdr")
    with pytest.raises(ValueError, match="edsr has no weights for scale 8"):
        sr_zoo.load("edsr", 8)
    assert sr_zoo.load("mrdn", 8).upscale(np.zeros((2, 3, 3), np.uint8)).shape == (16, 24, 3)


def test_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(serialization, "FORMAT_VERSION", 99)
        serialization.save_document(tmp_path / "new.safetensors", "weights", {})
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        sr_zoo.load(tmp_path / "new.safetensors")
