import numpy as np
import pytest
import torch
from torch import nn

import sr_zoo
from helpers import compute_max_difference, compute_reference_psnr
from sr_zoo.imaging.resize import downsample
from sr_zoo.models.fusion import fuse_images


@pytest.mark.parametrize("shape", [(1, 1, 3), (7, 3), (5, 9, 1), (6, 5, 2), (3, 11, 4)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float32, np.float64])
def test_channels_and_dtype_are_preserved(shape, dtype):
    max_value = 1 if np.dtype(dtype).kind == "f" else 200
    lr = (np.random.default_rng(0).random(shape) * max_value).astype(dtype)
    sr = sr_zoo.load("edsr-xs", 3).upscale(lr)
    assert (sr.shape, sr.dtype) == ((3 * shape[0], 3 * shape[1], *shape[2:]), dtype)


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"), [(np.uint16, 257, 0), (np.uint16, 16, 0), (np.int16, 8, -1000), (float, 1e-4, 5e3)]
)
def test_quality_does_not_depend_on_the_value_range(photo, dtype, gain, offset):
    model = sr_zoo.load("edsr-s")
    lr = downsample(photo, 4)
    sr = (model.upscale((lr.astype(float) * gain + offset).astype(dtype)) - offset) / gain
    expected = compute_reference_psnr(model.upscale(lr), photo, 4)
    assert compute_reference_psnr(sr.clip(0, 255) / 255, photo, 4) > expected - 0.05


@pytest.mark.parametrize("name", ["edsr-s", "mrdn", "mdcn"])
def test_tiled_output_matches_the_untiled(photo, name):
    model = sr_zoo.load(name, precision="float32")
    lr = downsample(photo, 4)
    untiled = model.upscale(lr)
    model.tile_size = 24
    tiled = model.upscale(lr)
    expected = compute_reference_psnr(untiled, photo, 4)
    assert compute_reference_psnr(tiled, photo, 4) == pytest.approx(expected, abs=0.005)
    assert compute_reference_psnr(tiled, untiled, 4) > 55


@pytest.mark.parametrize("name", ["edsr-s", "mdcn"])
def test_output_does_not_depend_on_the_other_images_of_a_batch(photo, name):
    model = sr_zoo.load(name)
    crops = np.stack([photo[8 * index :, 9 * index :][:23, :23] for index in range(16)])
    expected = model.upscale_batch(crops)
    order = np.roll(np.arange(16), 5)
    other_batch = crops[order]
    other_batch[::2] = 255 - other_batch[::2]
    assert np.array_equal(model.upscale_batch(other_batch)[1::2], expected[order][1::2])


def test_self_ensemble_is_the_mean_over_eight_orientations(photo):
    lr = photo[:9, :13] / np.float32(255)
    model = sr_zoo.load("edsr-xs")
    outputs = [np.rot90(model.upscale_rgb(np.rot90(lr, turns).copy()), -turns) for turns in range(4)]
    outputs += [np.rot90(model.upscale_rgb(np.rot90(lr[::-1], turns).copy()), -turns)[::-1] for turns in range(4)]
    ensemble = sr_zoo.load("edsr-xs+")
    assert compute_max_difference(ensemble.upscale_rgb(lr), np.mean(outputs, 0)) < 1e-5
    assert (ensemble.name, ensemble.macs_per_pixel) == ("edsr-xs+", 8 * model.macs_per_pixel)


def test_self_ensemble_of_bicubic_and_of_a_fusion(photo):
    lr = photo[:6, :7]
    bicubic = sr_zoo.load("bicubic")
    assert np.array_equal(sr_zoo.self_ensemble(bicubic).upscale(lr), bicubic.upscale(lr))
    fusion = sr_zoo.Fusion(sr_zoo.load("edsr-xs"), sr_zoo.load("edsr-s"), gamma=0.3)
    expected = fuse_images(sr_zoo.load("edsr-xs+").upscale(lr), sr_zoo.load("edsr-s+").upscale(lr), 0.3)
    assert np.array_equal(sr_zoo.self_ensemble(fusion).upscale(lr), expected)


def test_user_module_is_counted_padded_and_copied():
    module = nn.Sequential(nn.PixelUnshuffle(2), nn.Conv2d(12, 48, 3, padding=1), nn.PixelShuffle(4))
    model = sr_zoo.Upscaler(module, scale=2, name="mine", multiple=2)
    assert (model.macs_per_pixel, model.parameter_count) == (12 * 48 * 9 / 4, 12 * 48 * 9 + 48)
    assert model.upscale(np.zeros((5, 7, 3), np.uint8)).shape == (10, 14, 3)
    assert module.training
    assert sr_zoo.Upscaler(module, 2, macs_per_pixel=5).macs_per_pixel == 5


class HorizontalFlip(nn.Module):
    def forward(self, lr):
        return lr.flip(3)


@pytest.mark.parametrize(
    ("row", "expected"),
    [([10, 20, 30, 40, 50, 60], [40, 50, 60, 50, 40, 30]), ([10, 20, 30], [10, 10, 10]), ([70], [70])],
)
def test_padding_reflects_and_then_replicates(row, expected):
    model = sr_zoo.Upscaler(HorizontalFlip(), scale=1, multiple=8)
    assert model.upscale(np.array([row], np.uint8)).tolist() == [expected]


def test_invalid_output_names_the_model(photo):
    with pytest.raises(ValueError, match=r"'identity' returned shape"):
        sr_zoo.Upscaler(nn.Identity(), 2, "identity").upscale(photo)
    module = nn.Sequential(nn.Upsample(scale_factor=2), nn.Threshold(0.5, float("nan")))
    with pytest.raises(ValueError, match="'diverged' returned NaN"):
        sr_zoo.Upscaler(module, 2, "diverged").upscale(photo)


@pytest.mark.parametrize(
    ("name", "value"),
    [("scale", 2.5), ("context", -1), ("multiple", 0), ("tile_size", 0), ("macs_per_pixel", -1), ("precision", "half")],
)
def test_invalid_argument_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must .* got '?{value}"):
        sr_zoo.Upscaler(nn.Identity(), **{"scale": 1, name: value})


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "mps:9", "meta"])
def test_unavailable_device_is_named(device):
    with pytest.raises(ValueError, match=f"device.*'{device}'"):
        sr_zoo.load("edsr-xs", device=device)


def test_fusion_soft_thresholds_at_the_quantile():
    perceptual = np.full((1, 6), 100, np.uint8)
    adversarial = np.array([[100, 101, 98, 103, 96, 110]], np.uint8)
    assert fuse_images(perceptual, adversarial, 0.5).tolist() == [[100, 100, 100, 100, 99, 107]]
    assert np.array_equal(fuse_images(perceptual, adversarial, 1), perceptual)


def test_inference_leaves_the_generator_and_the_allocator_unchanged(photo, monkeypatch):
    monkeypatch.setattr("sr_zoo.devices.ctypes", None)  # Any use of `ctypes` there would raise.
    expected = torch.get_rng_state()
    sr_zoo.load("edsr-xs").upscale(photo[:8, :8])
    assert torch.equal(torch.get_rng_state(), expected)
