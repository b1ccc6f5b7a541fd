"""Checkpoints in third-party layouts, compared with functional implementations of their networks."""

import argparse
import copy
import os

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from spandrel.architectures.Compact import Compact
from spandrel.architectures.CRAFT import CRAFT
from spandrel.architectures.SAFMN import SAFMN

import sr_zoo
from helpers import compute_max_difference

MEAN = 255 * torch.tensor([0.4488, 0.4371, 0.4040])


class LayerStore:
    """Creates each convolution on its first call, and stores it under its published name."""

    def __init__(self):
        torch.manual_seed(0)
        self.layers = {}

    def __call__(self, name, features, out_channels, kernel_size=3, bias=True):
        if name not in self.layers:
            self.layers[name] = torch.nn.Conv2d(features.shape[1], out_channels, kernel_size, 1, "same", bias=bias)
        return self.layers[name](features)

    def state_dict(self):
        eye = torch.eye(3).view(3, 3, 1, 1)
        state = {"sub_mean.weight": eye, "sub_mean.bias": -MEAN, "add_mean.weight": eye, "add_mean.bias": MEAN}
        for name, layer in self.layers.items():
            state |= layer.state_dict(prefix=f"{name}.")
        return state


def run_edsr(conv, lr, residual_weight=1.0):
    head = conv("head.0", lr, 8)
    features = head
    for index in range(2):
        hidden = conv(f"body.{index}.body.0", features, 8).relu()
        features = features + residual_weight * conv(f"body.{index}.body.2", hidden, 8)
    features = head + conv("body.2", features, 8)
    for index in (0, 2):
        features = F.pixel_shuffle(conv(f"tail.0.{index}", features, 32), 2)
    return conv("tail.1", features, 3)


def run_mdcn(conv, lr, scales, scale):
    head = conv("head.0", lr, 8)
    outputs = [head]
    for block in ("body.0", "body.1", "body.2"):
        features = outputs[-1]
        first = torch.cat([features, *(conv(f"{block}.conv_{k}_1", features, 8, k).relu() for k in (3, 5))], 1)
        mixed = {k: conv(f"{block}.confusion_{k}", first, 64, 1) for k in (3, 5)}
        second = [conv(f"{block}.conv_{k}_2", mixed[k], 64, k).relu() for k in (3, 5)]
        outputs.append(features + conv(f"{block}.confusion_bottle", torch.cat([first, *second], 1), 8, 1))
    distilled = conv("dist.0.fushion_down", torch.cat(outputs[1:-1], 1), 64, 1)
    squeezed = conv("dist.0.channel_attention.conv_du.0", distilled.mean((2, 3), keepdim=True), 4, 1).relu()
    distilled = distilled * conv("dist.0.channel_attention.conv_du.2", squeezed, 64, 1).sigmoid()
    merged = conv("transform.0", head + conv("dist.0.fushion_up", distilled, 8, 1) + outputs[-1], 8)
    upsampled = {}
    for index, factor in enumerate(scales):
        upsampled[factor] = merged
        for stage, step in enumerate([2, 2] if factor == 4 else [factor]):
            features = conv(f"upsample.{index}.{2 * stage}", upsampled[factor], 8 * step**2, bias=False)
            upsampled[factor] = F.pixel_shuffle(features, step)
    return conv("rebult.0", upsampled[scale], 3)


def to_tensor(image):
    return torch.tensor(image).permute(2, 0, 1)[None].float()


def assert_reproduces(path, lr, expected, scale=4):
    """Check that the checkpoint maps `lr` to `expected`, a tensor in [0, 255], up to rounding."""
    expected_image = expected.detach()[0].permute(1, 2, 0).clamp(0, 255).numpy()
    assert compute_max_difference(sr_zoo.load(path, scale).upscale(lr), expected_image) < 0.501


@pytest.mark.parametrize("is_zip_format", [True, False])
def test_published_edsr(tmp_path, photo, is_zip_format):
    lr = photo[:12, :10]
    conv = LayerStore()
    mean = MEAN.view(3, 1, 1)
    expected = run_edsr(conv, to_tensor(lr) - mean) + mean
    torch.save(conv.state_dict(), tmp_path / "edsr.pt", _use_new_zipfile_serialization=is_zip_format)
    assert_reproduces(tmp_path / "edsr.pt", lr, expected)


def test_super_image_edsr_is_recognized_by_its_file_name(tmp_path, photo):
    lr = photo[:12, :10]
    conv = LayerStore()
    expected = 255 * run_edsr(conv, to_tensor(lr) / 255)
    torch.save(conv.state_dict(), tmp_path / "pytorch_model_4x.pt")
    assert_reproduces(tmp_path / "pytorch_model_4x.pt", lr, expected)


@torch.no_grad()
def make_nearest_neighbour_edsr(value_range, residual_weight):
    """Return an EDSR that repeats pixels, but only if it runs with `value_range` and `residual_weight`."""
    conv = LayerStore()
    run_edsr(conv, torch.zeros(1, 3, 2, 2))
    layers = conv.layers
    for layer in layers.values():
        layer.weight.zero_()
        layer.bias.zero_()
    identity = torch.eye(3)
    layers["head.0"].weight[:3, :, 1, 1] = identity
    layers["tail.0.0"].weight[:12, :3, 1, 1] = identity.repeat_interleave(4, 0)
    layers["tail.0.2"].weight[:12, :3, 1, 1] = identity.repeat_interleave(4, 0)
    layers["tail.1"].weight[:, :3, 1, 1] = identity / 2
    layers["body.2"].weight[:3, :3, 1, 1] = identity
    # The first block adds relu(value_range - x) + relu(value_range + x), which is constant only within the range.
    layers["body.0.body.0"].weight[:6, :3, 1, 1] = torch.cat([identity, -identity])
    layers["body.0.body.0"].bias.fill_(value_range)
    layers["body.0.body.2"].weight[:3, :6, 1, 1] = torch.cat([identity, identity], 1)
    layers["body.2"].bias.fill_(-2 * value_range * residual_weight)
    return conv


@pytest.mark.parametrize("value_range", [1, 255])
@pytest.mark.parametrize("residual_weight", [1.0, 0.1])
def test_edsr_convention_is_recognized_by_the_output(tmp_path, photo, value_range, residual_weight):
    torch.save(make_nearest_neighbour_edsr(value_range, residual_weight).state_dict(), tmp_path / "renamed.pt")
    lr = photo[:12, :10]
    assert_reproduces(tmp_path / "renamed.pt", lr, to_tensor(lr.repeat(4, 0).repeat(4, 1)))


@pytest.mark.parametrize(("scales", "scale"), [([2, 3, 4], 4), ([2, 3, 4], 3), ([4], 4), ([3], 3), ([4, 2], 2)])
def test_published_mdcn_with_any_scales(tmp_path, photo, scales, scale):
    lr = photo[:12, :10]
    conv = LayerStore()
    mean = MEAN.view(3, 1, 1)
    expected = run_mdcn(conv, to_tensor(lr) - mean, scales, scale) + mean
    torch.save(conv.state_dict(), tmp_path / "mdcn.pt")
    assert_reproduces(tmp_path / "mdcn.pt", lr, expected, scale)
    with pytest.raises(ValueError, match="no weights for scale 8"):
        sr_zoo.load(tmp_path / "mdcn.pt", 8)


@pytest.mark.parametrize("scale", [1, 4])
def test_spandrel_checkpoint_with_training_metadata(tmp_path, photo, scale):
    network = Compact(num_feat=8, num_conv=2, upscale=scale)
    lr = photo[:12, :10]
    path = tmp_path / "compact.pth"
    metadata = {"options": argparse.Namespace(epochs=3), "best_psnr": np.float64(30), "model": "compact"}
    torch.save({"state_dict": network.state_dict(prefix="module."), **metadata}, path)
    rng_state = torch.get_rng_state()
    assert_reproduces(path, lr, 255 * network(to_tensor(lr) / 255), scale)
    assert torch.equal(torch.get_rng_state(), rng_state)

    model = sr_zoo.load(path, scale)
    assert (model.name, model.macs_per_pixel) == ("compact", 9 * (3 * 8 + 2 * 8 * 8 + 8 * 3 * scale**2))
    assert np.array_equal(copy.deepcopy(model).upscale(lr), model.upscale(lr))
    with pytest.raises(ValueError, match=rf"no weights for scale 2, only for \[{scale}\]"):
        sr_zoo.load(path, 2)


@pytest.mark.filterwarnings("ignore:torch.meshgrid")
def test_craft_is_padded_once_by_reflection(tmp_path, photo):
    network = CRAFT(embed_dim=48, depths=[1], num_heads=[6], split_size_0=4, split_size_1=16, upscale=4)
    torch.save({"params": network.state_dict()}, tmp_path / "craft.pth")
    lr = photo[:21, :19]
    padded = F.pad(to_tensor(lr) / 255, (0, 13, 0, 11), "reflect")
    # `forward` appends one more window on each side. The hook removes it before the first layer.
    network.conv_first.register_forward_pre_hook(lambda _, inputs: inputs[0][..., :32, :32])
    expected = network.eval()(padded)[..., : 4 * 21, : 4 * 19]
    assert_reproduces(tmp_path / "craft.pth", lr, 255 * expected)
    assert sr_zoo.load(tmp_path / "craft.pth").upscale(lr[:3, :5]).shape == (12, 20, 3)


@pytest.mark.parametrize("is_zip_format", [True, False])
def test_pickled_code_does_not_run(tmp_path, is_zip_format):
    class CreatesDirectory:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    torch.save({"weight": CreatesDirectory()}, tmp_path / "code.pt", _use_new_zipfile_serialization=is_zip_format)
    with pytest.raises(ValueError, match="pickled code"):
        sr_zoo.load(tmp_path / "code.pt")
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [([1, 2], "holds no state dict"), ({"epoch": 3}, "holds no state dict"), ({"w": torch.ones(1)}, "no architecture")],
)
def test_other_content_is_refused(tmp_path, content, message):
    torch.save(content, tmp_path / "other.pt")
    with pytest.raises(ValueError, match=message):
        sr_zoo.load(tmp_path / "other.pt")


@pytest.mark.parametrize("length", [0, 1, 300])
def test_truncated_file_is_refused(tmp_path, length):
    path = tmp_path / "truncated.pt"
    torch.save({"weight": torch.ones(999)}, path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ValueError, match=r"cannot read .*truncated\.pt"):
        sr_zoo.load(path)


def test_single_channel_checkpoint_runs_on_luma(photo, tmp_path):
    torch.manual_seed(0)
    network = Compact(num_in_ch=1, num_out_ch=1, num_feat=8, num_conv=2, upscale=4)
    torch.save(network.state_dict(), tmp_path / "gray.pth")
    model = sr_zoo.load(tmp_path / "gray.pth")

    gray = photo[:12, :10, 1]
    with torch.no_grad():
        expected = 255 * network(torch.tensor(gray)[None, None] / 255)[0, 0].clamp(0, 1).numpy()
    assert compute_max_difference(model.upscale(gray), expected) <= 0.51

    # The network adds the same to each channel, so the differences between channels remain.
    sr = model.upscale(np.full((12, 10, 3), (150, 120, 100), np.uint8)).astype(int)
    assert compute_max_difference(sr[..., 0] - sr[..., 2], np.full((48, 40), 50)) <= 1


def test_network_with_global_attention_is_not_tiled_at_benchmark_sizes(tmp_path):
    torch.manual_seed(0)
    network = SAFMN(dim=8, n_blocks=1, upscaling_factor=2).eval()  # It pools over a fraction of the input's size.
    torch.save(network.state_dict(), tmp_path / "safmn.pth")
    lr = np.random.default_rng(0).integers(256, size=(16, 320, 3), dtype=np.uint8)
    assert_reproduces(tmp_path / "safmn.pth", lr, 255 * network(to_tensor(lr) / 255), 2)
