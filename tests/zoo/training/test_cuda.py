"""Comparisons of the GPU with the CPU. The other tests also run on a GPU where there is one."""

from dataclasses import replace

import pytest
import torch

import sr_zoo
from helpers import compute_reference_psnr
from sr_zoo.imaging.resize import downsample
from sr_zoo.training.loop import create_trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="CUDA is not available")


@pytest.mark.parametrize("name", ["srrdn", "mrdn", "edsr", "mdcn"])
def test_inference_matches_the_cpu(photo, name):
    lr = downsample(photo, 4)
    expected = sr_zoo.load(name, device="cpu").upscale(lr)
    assert compute_reference_psnr(sr_zoo.load(name, device="cuda").upscale(lr), expected, 4) > 50


@pytest.mark.parametrize(
    "options",
    [
        {"model": "mrdn", "scale": (2, 4)},
        {"zones": "specialists"},
        {"zones": "tools"},
        {"teacher": "edsr-s", "compile": True},
    ],
    ids=str,
)
def test_graph_replay_matches_the_cpu(config, options):
    def compute_losses(config, device):
        trainer = create_trainer(config, torch.device(device))
        losses = []
        for _ in range(8):
            trainer.compute_gradients()
            losses.append(trainer.read_loss())
            trainer.apply_gradients(progress=0)
        return losses

    config = replace(config, recipe="paper", learning_rate=1e-3, **options)
    expected = compute_losses(replace(config, compile=False), "cpu")
    assert compute_losses(config, "cuda") == pytest.approx(expected, rel=0.02)
