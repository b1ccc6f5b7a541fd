"""Reference computations and shared assertions. Project code is imported only by the functions that use it."""

import csv

import numpy as np
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio


def compute_luma(image):
    return rgb2ycbcr(image)[..., 0]


def compute_reference_psnr(image, original, border):
    """Return scikit-image's PSNR on luma, without `border` pixels on each side."""
    interior = np.s_[border:-border, border:-border]
    return peak_signal_noise_ratio(compute_luma(original)[interior], compute_luma(image)[interior], data_range=255)


def play_episode(env, actions, episode=0):
    """Return the observations, the rewards and the last info of a task that has one step for each region."""
    observations = [env.reset(options={"episode": episode})[0]]
    rewards = []
    for action in actions:
        observation, reward, terminated, truncated, info = env.step(action)
        observations.append(observation)
        rewards.append(reward)
        assert not truncated
        assert terminated == (len(rewards) == env.unwrapped.task.regions)
    return observations, rewards, info


def compute_max_difference(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(float) - second).max()


def compute_round_trip_error(upscaled, original):
    """Return the MSE between `original` and the ×4 downsampling of `upscaled`."""
    from sr_zoo.imaging.resize import downsample

    return np.mean((downsample(upscaled.astype(float), 4) - original) ** 2)


def assert_consistent_with_input(upscaled, original):
    """Assert that a ×4 result keeps the dtype, and has at most twice bicubic's round-trip error."""
    from sr_zoo.imaging.resize import upsample

    assert upscaled.dtype == original.dtype
    error = compute_round_trip_error(upscaled, original)
    bicubic_error = compute_round_trip_error(upsample(original, 4), original)
    assert error <= 2 * bicubic_error + 1e-9, (error, bicubic_error)


def read_csv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
