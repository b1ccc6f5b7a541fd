"""Small tools with known outputs, so that the chain task's tests do not depend on trained weights."""

import gymnasium as gym
import pytest
import torch
from torch import nn

import sr_env
import sr_zoo


def create_tool(name, kernel, macs_per_pixel):
    convolution = nn.Conv2d(3, 3, 3, padding=1, groups=3, bias=False, padding_mode="replicate")
    convolution.weight.data[:] = torch.tensor(kernel)
    return sr_zoo.Upscaler(convolution, scale=1, name=name, macs_per_pixel=macs_per_pixel)


@pytest.fixture(scope="session")
def tools():
    return [
        create_tool("sharpen", [[0, -0.2, 0], [-0.2, 1.8, -0.2], [0, -0.2, 0]], 20_000),
        create_tool("smooth", [[0, 0.08, 0], [0.08, 0.68, 0.08], [0, 0.08, 0]], 30_000),
    ]


@pytest.fixture
def get_arguments(photo, tools):
    """Return the arguments of a small environment with three actions, or four in the chain task."""

    def get_arguments(task, **overrides):
        models = [*tools, "bicubic", "edsr-xs"] if task == sr_env.task.CHAIN_TASK else ["bicubic", "edsr-xs", "edsr-s"]
        defaults = {"images": [photo], "episodes": 8, "models": models}
        if overrides.get("reward") == "roi_gain":
            defaults["annotations"] = [(photo[..., 0] > 128).astype("uint8")]
        return defaults | overrides

    return get_arguments


@pytest.fixture
def make_env(get_arguments):
    return lambda task="SRRegion-v0", **overrides: gym.make(task, **get_arguments(task, **overrides))


@pytest.fixture
def make_chain_env(make_env):
    """Its actions are 0: sharpen, 1: smooth, 2: bicubic and 3: edsr-xs."""
    return lambda **overrides: make_env("SRRegionChain-v0", **overrides)


@pytest.fixture
def run_actions():
    """Return the observations, rewards and infos of `actions`, for episodes of any length."""

    def run_actions(env, actions, episode=0):
        first_observation, _ = env.reset(options={"episode": episode})
        observations, rewards, _, _, infos = zip(*map(env.step, actions), strict=True)
        return [first_observation, *observations], list(rewards), list(infos)

    return run_actions
