import pytest
import torch
from torch import nn


@pytest.fixture(scope="session")
def short_training():
    """The arguments of a training run that takes a fraction of a second."""
    return {"models": ["bicubic", "edsr-xs", "edsr-s"], "episodes": 16, "steps": 256}


@pytest.fixture(scope="session")
def trained_agent(short_training):
    import sr_agents

    return sr_agents.train(**short_training)


@pytest.fixture(scope="session")
def chain_arguments():
    """A chain task whose tools are a box filter and an identity, so that it depends on no shipped tool."""
    import sr_zoo

    smooth = nn.Sequential(nn.ReplicationPad2d(1), nn.AvgPool2d(3, stride=1))
    tools = [
        sr_zoo.Upscaler(module, 1, name, macs_per_pixel=30_000)
        for name, module in {"smooth": smooth, "identity": nn.Identity()}.items()
    ]
    return {"task": "SRRegionChain-v0", "models": [*tools, "bicubic"]}


@pytest.fixture
def have_equal_weights():
    def have_equal_weights(first, second):
        first_tensors = first.network.state_dict()
        return all(torch.equal(tensor, first_tensors[name]) for name, tensor in second.network.state_dict().items())

    return have_equal_weights
