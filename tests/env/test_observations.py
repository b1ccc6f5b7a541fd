import gymnasium as gym
import numpy as np
import pytest
from scipy import fft, ndimage

import sr_env
from helpers import play_episode
from sr_env.core import spectrum
from sr_env.dataset.unscored import create_unscored_state
from sr_env.rendering import get_chain_colors
from sr_zoo.imaging.resize import downsample

KINDS = ["image", "lr", "features"]
ACTIONS = [1, 0, 2, 2, 1, 2, 0, 2]


def test_large_regions_are_seen_through_windows(make_env, photo):
    env = make_env(images=[photo[:50, :70], photo], crop=None, regions=5, view=64)
    assert env.episode_count == 2
    for number, image in enumerate([photo[:48, :68], photo]):
        observation, _ = env.reset(options={"episode": number})
        assert np.array_equal(env.scene.hr, image)
        for region in range(5):
            areas = env.episode.get_observation_areas(env.episode.get_region_observations())
            assert sum(areas) == (env.scene.labels == region).sum()
            assert observation.shape == (4, 64, 64)
            assert observation[3].any()
            observation = env.step(2)[0]
        assert np.array_equal(env.picture, env.scene.outputs[2])
        windows = np.lib.stride_tricks.sliding_window_view(env.picture, (48, 64), (0, 1))[::4, ::4]
        assert (windows == observation[:3, :48]).all((2, 3, 4)).any()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("task", sr_env.TASKS)
def test_no_observation_depends_on_the_hr_image(make_env, run_actions, photo, task, kind):
    results = []
    for hr in (photo, 255 - photo[::-1]):
        env = make_env(task, images=[hr], lr_images=[downsample(photo, 4)], reward="neighbour", observation=kind)
        results.append(run_actions(env, ACTIONS, episode=5))
    (observations, rewards, _), (other_observations, other_rewards, _) = results
    assert all(observation in env.observation_space for observation in observations)
    assert np.array_equal(observations, other_observations)
    assert rewards != other_rewards


def test_lr_observation_has_the_same_planes_at_lr_size(make_chain_env, run_actions, tools):
    arguments = {"planes": ["tools", "models", "budget"], "budget": 0.02}
    full_size = np.array(run_actions(make_chain_env(**arguments), ACTIONS)[0])
    env = make_chain_env(observation="lr", **arguments)
    lr_size = np.array(run_actions(env, ACTIONS)[0])
    assert np.array_equal(lr_size[:, 3:], full_size[:, 3:, ::4, ::4])
    lr = env.scene.lr
    expected = np.where(lr_size[0, 3, ..., None], tools[1].upscale(lr), lr)
    assert np.array_equal(lr_size[0, :3].transpose(1, 2, 0), lr)
    assert np.abs(lr_size[1, :3].transpose(1, 2, 0).astype(int) - expected).max() <= 1


@pytest.mark.parametrize("kind", ["image", "lr"])
def test_channels_last_moves_the_axis(make_chain_env, run_actions, kind):
    expected = np.array(run_actions(make_chain_env(observation=kind), ACTIONS)[0]).transpose(0, 2, 3, 1)
    env = make_chain_env(observation=kind, channels_last=True)
    assert np.array_equal(run_actions(env, ACTIONS)[0], expected)
    assert env.observation_space.shape == expected.shape[1:]


def test_gymnasium_image_wrappers_accept_channels_last(make_env):
    env = gym.wrappers.ResizeObservation(make_env(channels_last=True), (32, 32))
    assert env.reset()[0].shape == (32, 32, 4)


def test_spectral_features_match_a_direct_dct(make_env, monkeypatch):
    monkeypatch.setattr(spectrum, "STRIP_PIXELS", 100)
    env = make_env(observation="features", cache_memory=0)
    observation = play_episode(env, [0] * 5)[0][5]
    luma = np.pad(env.scene.lr @ [0.3, 0.59, 0.11], 2, "edge")
    coefficients = np.abs(fft.dctn(np.lib.stride_tricks.sliding_window_view(luma, (5, 5)), axes=(2, 3), norm="ortho"))
    first_band = np.log((coefficients[..., 0, 1] + coefficients[..., 1, 0]) / 2 + 0.3)
    mask = env.scene.labels[::4, ::4] == 5
    surroundings = ndimage.binary_dilation(mask, np.ones((9, 9)))

    features = observation[:112].reshape(2, 56) * spectrum.FEATURE_DEVIATIONS + spectrum.FEATURE_MEANS
    assert features[:, 0] == pytest.approx([first_band[mask].mean(), first_band[surroundings].mean()], abs=1e-4)
    assert features[0, 28] == pytest.approx(np.mean(first_band[mask] ** 2), abs=1e-3)
    assert observation[112:] == pytest.approx([np.log(16 * mask.mean()), np.mean(env.scene.labels >= 5)], abs=1e-6)


def test_features_are_normalised(make_env):
    env = make_env("SRRegionMixed-v0", images=None, episodes=32, observation="features", models=["bicubic"])
    features = np.concatenate([play_episode(env, [0] * 15, number)[0] for number in range(32)])[:, :112]
    assert np.abs(features.mean(0)).max() < 1.5
    assert 0.4 < features.std(0).min() < features.std(0).max() < 2


def test_features_hold_the_planes(make_chain_env, run_actions):
    arguments = {"planes": ["tools", "models", "budget"], "budget": 0.02, "segmenter": "grid", "regions": 4}
    actions = [3, 1]
    image = run_actions(make_chain_env(**arguments), actions)[0][-1]
    env = make_chain_env(observation="features", **arguments)
    _, before_tool, after_tool = run_actions(env, actions)[0]
    slices = env.pool.config.observation_spec.feature_slices
    assert after_tool[slices["tools"]].tolist() == [0, 1]
    assert after_tool[slices["models"]].tolist() == [0.5 * (chain == (3,)) for chain in env.scene.chains]
    assert after_tool[slices["budget"]] == pytest.approx([image[-1, 0, 0] / 255])
    assert after_tool[13] < before_tool[13]  # Smoothing lowers the highest luma band.


@pytest.mark.parametrize("kind", KINDS)
def test_unscored_state_observes_what_an_episode_does(make_chain_env, run_actions, tools, kind):
    """The upscaler is bicubic, whose output is what an unscored state shows in a finished region."""
    env = make_chain_env(observation=kind, crop=None, regions=8, view=64, budget=0.03, models=[*tools, "bicubic"])
    expected_observations, _, infos = run_actions(env, ACTIONS)
    arguments = env.scene.lr, env.scene.regions.labels, env.pool.config, env.pool.models
    state = create_unscored_state(*arguments)
    sampled_state = create_unscored_state(*arguments, sampled=True)
    for action, expected, info in zip(env.episode.actions, expected_observations[1:], infos, strict=True):
        state.apply_action(action)
        sampled_state.apply_action(action)
        assert np.array_equal(state.observe(), expected)
        assert np.array_equal(sampled_state.observe(), expected[:, 2::4, 2::4] if kind == "image" else expected)
        assert np.array_equal(state.get_action_mask(), info["action_mask"])
    assert state.cost == env.episode.cost
    assert state.actions[:3] == ACTIONS[:3]


def test_rendering_shows_each_regions_chain(make_chain_env, run_actions):

    env = make_chain_env(render_mode="rgb_array", segmenter="grid", regions=4)
    first_shape = env.reset() and env.render().shape
    run_actions(env, [0, 1, 3, 1, 0, 3, 2])
    frame = env.render()
    colors = get_chain_colors(env.chain_names)
    corners = frame[20::192, 410:774:192].reshape(4, 3)
    expected_chains = [env.scene.chains.index(chain) for chain in [(0, 1, 3), (1, 0, 3), (2,)]]
    assert np.array_equal(corners[:3], colors[expected_chains])
    assert np.ptp(corners[3]) == 0
    assert len(np.unique(colors, axis=0)) == len(colors)
    assert frame.shape == first_shape
