import pytest
import torch

import sr_zoo
from sr_zoo.presets import PRESETS, build_network


def count_parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def build_on_meta(*arguments):
    with torch.device("meta"):
        return sr_zoo.build(*arguments)


@pytest.mark.parametrize(
    ("name", "preset", "scale", "expected"),
    [
        ("edsr", "paper-baseline", 2, 1_369_859),
        ("edsr", "paper-baseline", 3, 1_554_499),
        ("edsr", "paper-baseline", 4, 1_517_571),
        ("edsr", "paper", 2, 40_729_603),
        ("edsr", "paper", 3, 43_680_003),
        ("edsr", "paper", 4, 43_089_923),
        ("mdcn", "paper", 4, 15_623_625),
        ("rcan", "paper", 4, 15_592_355),
    ],
)
def test_published_parameter_counts(name, preset, scale, expected):
    assert count_parameters(build_on_meta(name, preset, scale)) == expected


def test_published_block_sizes():
    mdcn = build_on_meta("mdcn", "paper")
    assert count_parameters(mdcn.blocks[0]) == 1_018_624
    assert count_parameters(mdcn.distil) == 148_934
    srrdn = build_on_meta("srrdn", "paper")
    assert [count_parameters(block) for block in srrdn.stages[0].blocks] == [1_364_544] * 6


@pytest.mark.parametrize("name", PRESETS)
def test_every_network_upscales_and_every_parameter_gets_a_gradient(name):
    for scale in (2, 3, 4):
        network = sr_zoo.build(name, scale=scale)
        output = network(torch.rand(1, 3, 5, 7))
        assert output.shape == (1, 3, 5 * scale, 7 * scale)
    output.sum().backward()
    unused = [key for key, parameter in network.named_parameters() if parameter.grad is None]
    assert all(key.startswith(("enlarge.0", "enlarge.1")) for key in unused)  # MDCN's other scales.


def test_recurrent_networks_reapply_one_stage():
    network = sr_zoo.build("mrdn", scale=8)
    lr = torch.rand(1, 3, 4, 4)
    (stage,) = network.stages
    assert torch.equal(network(lr), stage(stage(stage(lr))))
    assert len(sr_zoo.build("mrdn-unshared").stages) == 2


@pytest.mark.parametrize(("name", "expected"), [("mdcn", {3, 5}), ("mdcn-one-path", {3}), ("mdcn-one-path-5x5", {5})])
def test_path_ablations_keep_only_their_kernel_size(name, expected):
    block = build_on_meta(name).blocks[0]
    assert {layer.kernel_size[0] for layer in [*block.first, *block.second]} == expected


def test_ablations_remove_their_component():
    full = sr_zoo.build("mdcn")
    width = full.head.out_channels
    assert full.blocks[0].mix[0].in_channels == 3 * width
    assert build_on_meta("mdcn-no-exchange").blocks[0].mix[0].in_channels == 2 * width
    assert count_parameters(build_on_meta("mdcn-no-hfdb")) == count_parameters(full) - count_parameters(full.distil)
    plain = sr_zoo.build("mdcn-no-residual")
    plain.load_state_dict(full.state_dict())
    features = torch.rand(1, width, 6, 6)
    assert torch.allclose(plain.blocks[0](features) + features, full.blocks[0](features), atol=1e-6)


@pytest.mark.parametrize("preset", ["shipped", "large", "paper"])
@pytest.mark.parametrize("block", ["resblock", "rdb", "rcab", "msrb"])
def test_block_comparison_matches_parameter_counts(block, preset):
    expected = count_parameters(build_on_meta("mdcn", preset))
    assert count_parameters(build_on_meta(f"mdcn-{block}", preset)) == pytest.approx(expected, rel=0.1)


def test_gain_and_activation_define_the_function():
    design = {"architecture": "edsr", "width": 4, "blocks": 1, "light": True, "gain": 8, "activation": "silu"}
    network = build_network(design, scale=1)
    lr = torch.rand(1, 3, 6, 6)
    features = network.head(8 * (lr - torch.tensor([0.4488, 0.4371, 0.4040]).view(3, 1, 1)))
    hidden = network.body[0][0](features)
    features = features + network.body[0][2](hidden * hidden.sigmoid())
    assert torch.allclose(network(lr), lr + network.tail(features) / 8, atol=1e-6)


def test_toolbox_applies_each_chain_in_order():
    tool = {"architecture": "edsr", "width": 4, "blocks": 1, "light": True}
    toolbox = build_network({"architecture": "toolbox", "tool": tool, "count": 3}, scale=1)
    deblur, denoise, dejpeg = toolbox.tools
    lr = torch.rand(1, 3, 6, 6)
    outputs = toolbox.apply_chains(lr)
    assert len(outputs) == 3 + 6 + 6
    assert torch.equal(outputs[0, 2], dejpeg(deblur(lr)))
    assert torch.equal(toolbox(lr), deblur(denoise(dejpeg(lr))))


def test_mixture_assigns_each_cell_by_summed_probability():
    specialist = {"architecture": "edsr", "width": 4, "blocks": 1, "light": True}
    mixture = build_network({"architecture": "panel", "specialist": specialist, "count": 2, "cells": [3]}, scale=2)
    logits = torch.zeros(1, 2, 3, 6)
    logits[0, 1] = torch.tensor([9.0, -9, -9, -9, 9, 9])
    assert mixture.assign_specialists(logits)[0, 0].tolist() == [[0] * 6 + [1] * 6] * 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["swin"], "unknown network 'swin'"),
        (["edsr-s", "paper"], "no preset 'paper'"),
        (["mdcn", "shipped", 8], "does not support scale=8"),
        (["edsr", "shipped", 0], "scale must be a positive integer, got 0"),
    ],
)
def test_invalid_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        sr_zoo.build(*arguments)
