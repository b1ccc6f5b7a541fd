import copy
import shutil
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

import sr_agents
import sr_zoo
from helpers import compute_reference_psnr, play_episode
from sr_agents.evaluation import compute_intervals, make_held_out_env
from sr_zoo.data.entry import hash_pixels
from sr_zoo.metrics.ssim import compute_ssim
from sr_zoo.models.weights_file import resolve_weights_path


class Alternating:
    """A user's policy, with memory and the plainest signature."""

    def predict(self, observation, state=None):
        assert observation.ndim == 3
        return np.array(state or 0), 2 - (state or 0)


class Brightness:
    def predict(self, observation, deterministic=True):
        return int(observation[0].mean() > 128), None


@pytest.fixture
def striped_image():
    """Mostly white, but black in the window that the environment shows."""
    image = np.full((96, 480, 3), 255, np.uint8)
    image[:, :96] = image[:, 192:288] = 0
    return image


def test_score_follows_its_definition(make_env):
    env = make_env(cost_weight=5, regions=6)
    results = sr_agents.compare({"alternating": Alternating()}, env)

    def compute_mean_return(get_actions):
        return np.mean([sum(play_episode(env, get_actions(number), number)[1]) for number in range(8)])

    def get_oracle_actions(number):
        env.reset(options={"episode": number})
        return env.unwrapped.oracle_actions()

    fixed_return = max(compute_mean_return(lambda _, action=action: [action] * 6) for action in range(3))
    policy_lead = compute_mean_return(lambda _: [0, 2] * 3) - fixed_return
    oracle_lead = compute_mean_return(get_oracle_actions) - fixed_return
    assert results["alternating"].score == pytest.approx(policy_lead / oracle_lead)
    row = results["alternating"].rows[7]
    assert row["psnr"] == pytest.approx(play_episode(env, [0, 2] * 3, 7)[2]["psnr"])
    assert row["ssim"] == pytest.approx(compute_ssim(env.unwrapped.picture, env.unwrapped.scene.hr, 4))
    assert results["oracle"].score == 1
    assert max(result.score for result in results.values() if result.is_fixed_action) == 0


def test_intervals_resample_images_and_runs(make_env, photo_directory):
    results = sr_agents.compare({"policy": Alternating()}, make_env(images=photo_directory, episodes=10), ssim=False)
    run = results["policy"]
    intervals = compute_intervals([run], results["always edsr-s"], 200)
    assert intervals["score"].low < intervals["score"].mean == run.score < intervals["score"].high
    assert np.ptp(intervals["psnr_gain"]) < np.ptp(intervals["psnr"])
    standard_error = run.column("psnr").std() / np.sqrt(10)
    assert np.ptp(intervals["psnr"]) == pytest.approx(2 * 1.96 * standard_error, rel=0.25)

    # More copies of each image's episode are no new evidence.
    arrays = ("task_returns", "fixed_returns", "oracle_returns", "image_indices")
    repeated = replace(run, rows=run.rows * 9, **{name: np.concatenate([getattr(run, name)] * 9) for name in arrays})
    assert compute_intervals([repeated], repeated, 200)["psnr"] == pytest.approx(intervals["psnr"])

    costs = compute_intervals([results["always bicubic"], results["always edsr-s"]], run, 200)["cost"]
    assert (costs.low, costs.high) == pytest.approx((0, results["always edsr-s"].cost))
    with pytest.raises(ValueError, match="same episodes"):
        compute_intervals([repeated], run)


def test_large_region_is_decided_from_all_windows_also_under_a_statistics_wrapper(make_env, striped_image):
    env = make_env(images=[striped_image], crop=None, regions=1)
    assert Brightness().predict(env.reset()[0])[0] == 0
    for variant in (env, gym.wrappers.RecordEpisodeStatistics(env)):
        assert sr_agents.evaluate(Brightness(), variant).rows[0]["actions"] == [1]


def test_observation_wrappers_apply_in_evaluate_and_sweep(make_env):
    def invert(env):
        return gym.wrappers.TransformObservation(env, np.invert, env.observation_space)

    images = [np.zeros((96, 96, 3), np.uint8)]
    assert sr_agents.evaluate(Brightness(), invert(make_env(images=images)), 1).rows[0]["actions"] == [1] * 16
    arguments = {"images": images, "models": ["bicubic", "edsr-xs"]}
    assert sr_agents.sweep(Brightness(), [2], **arguments).cost == [0]
    assert sr_agents.sweep(Brightness(), [2], wrappers=[invert], **arguments).cost[0] > 0


def test_reward_wrapper_changes_every_return_but_no_score(make_env):
    env = make_env(episodes=3)
    expected = sr_agents.compare({"policy": Alternating()}, env, ssim=False)
    wrapped = gym.wrappers.TransformReward(env, lambda reward: 2 * reward)
    for name, results in sr_agents.compare({"policy": Alternating()}, wrapped, ssim=False).items():
        assert results.mean_return == pytest.approx(2 * expected[name].mean_return)
        assert results.score == expected[name].score


def test_action_wrapper_applies_to_the_policy_and_is_rejected_for_baselines(make_env):
    env = gym.wrappers.TransformAction(make_env(), lambda action: 2 - action, None)
    assert sr_agents.evaluate(sr_agents.Fixed(0), env, 1).rows[0]["actions"] == [2] * 16
    with pytest.raises(ValueError, match="change the actions"):
        sr_agents.compare({}, env, 1)


def test_truncated_episodes_are_rejected(make_env):
    with pytest.raises(ValueError, match="truncated episode 0 after 2 steps"):
        sr_agents.evaluate(sr_agents.Fixed(1), make_env(max_episode_steps=2))


def test_oracle_is_optimal_in_any_environment(make_env):
    env = make_env()
    oracle = sr_agents.Oracle(env)
    observation, _ = env.reset(seed=0)
    assert oracle.predict(observation)[0] == env.unwrapped.oracle_actions()[0]
    assert sr_agents.evaluate(oracle, make_env(regions=9, cost_weight=10)).score == 1


def test_agent_follows_the_environments_cost_weight_unless_one_is_assigned(make_env, trained_agent, photo):
    assert sr_agents.evaluate(trained_agent, make_env(cost_weight=0)).cost > 0
    assert sr_agents.evaluate(trained_agent, make_env(cost_weight=1e4)).cost == 0
    assert sr_agents.sweep(trained_agent, [4], images=[photo], cost_weight=1e4).cost == [0]
    assert sr_agents.evaluate(trained_agent.with_cost_weight(1e4), make_env(cost_weight=0)).cost == 0
    assert trained_agent.cost_weight == trained_agent.record.cost_weight


def test_training_images_and_their_copies_are_excluded(make_env, short_training, photo_directory, tmp_path):
    agent = sr_agents.train(images=photo_directory, **short_training)
    assert len(agent.seen) == 8
    with pytest.warns(UserWarning, match="left out 8 of 10"):
        results = sr_agents.evaluate(agent, make_env(images=photo_directory, episodes=20))
    assert (results.left_out, len(results.rows)) == (8, 4)
    assert len(sr_agents.evaluate(agent, make_env(images=photo_directory), include_seen=True).rows) == 8
    for path in photo_directory.iterdir():
        Image.open(path).save(tmp_path / f"{path.stem}.jpg", quality=90)
    with pytest.warns(UserWarning, match="left out 8 of 10"):
        assert sr_agents.sweep(agent, [2], images=tmp_path).left_out == 8
    with pytest.raises(ValueError, match="trained on all 8"):
        sr_agents.evaluate(agent, make_env(images=photo_directory, split="train"))


def test_training_images_of_a_model_are_excluded(make_env, photo_directory):
    model = sr_zoo.load("edsr-xs")
    model.training_image_hashes = frozenset([hash_pixels(sr_zoo.read_rgb(photo_directory / "3.png"))])
    with pytest.warns(UserWarning, match="left out 1 of 10"):
        results = sr_agents.evaluate(sr_agents.Fixed(0), make_env(images=photo_directory, models=[model], episodes=10))
    assert sorted(row["image"] for row in results.rows) == [f"{index}.png" for index in range(10) if index != 3]


def test_sweep_reports_what_stepping_gives(make_env, short_training, photo):
    policies = {"alternating": Alternating(), "bicubic": sr_agents.Fixed(0)}
    curves = sr_agents.sweep_policies(policies, [30, 4], images=[photo], models=short_training["models"], cost_weight=0)
    curve = curves["alternating"]
    assert (curve.regions, curve.best_model) == ([4, 30], "edsr-s")
    assert curves["bicubic"].cost == [0, 0]
    for row, image_row in zip(curve.rows, curve.image_rows, strict=True):
        env = make_env(crop=None, regions=row["regions"], cost_weight=0)
        _, rewards, info = play_episode(env, [0, 2] * (row["regions"] // 2))
        assert row["psnr"] == image_row["psnr"] == pytest.approx(info["psnr"])
        assert row["return"] == pytest.approx(sum(rewards))
        assert row["psnr_low"] is None
        best_output = env.unwrapped.scene.outputs[2]
        assert row["best_model_psnr"] == pytest.approx(compute_reference_psnr(best_output, photo, 4), abs=1e-4)
        env = make_env(crop=None, regions=row["regions"], reward="image_gain", cost_weight=0)
        env.reset()
        assert row["oracle_psnr"] == pytest.approx(play_episode(env, env.unwrapped.oracle_actions())[2]["psnr"])


def test_sweep_interval_spans_two_images(photo):
    curve = sr_agents.sweep(sr_agents.Fixed(0), [2], images=[photo, photo[:48, :48]], models=["bicubic"])
    psnrs = sorted(row["psnr"] for row in curve.image_rows)
    assert [curve.rows[0]["psnr_low"], curve.rows[0]["psnr_high"]] == pytest.approx(psnrs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scale": 2}, "scale=4, got scale=2"),
        ({"models": ["bicubic"]}, "chooses among"),
        ({"models": ["bicubic", "edsr-s", "edsr-xs"]}, "chooses among"),
        ({"planes": "models"}, "planes"),
        ({"observation": "lr"}, "observation='image', got observation='lr'"),
        ({"channels_last": True}, "channels_last"),
    ],
)
def test_agent_rejects_an_incompatible_environment(make_env, trained_agent, arguments, message):
    with pytest.raises(ValueError, match=message):
        sr_agents.evaluate(trained_agent, make_env(**arguments))


@pytest.mark.filterwarnings("error")
def test_models_match_by_hash_and_other_weights_give_a_warning(make_env, trained_agent, tmp_path):
    renamed = shutil.copy(resolve_weights_path("edsr-s", 4), tmp_path / "renamed.safetensors")
    sr_agents.evaluate(trained_agent, make_env(models=["bicubic", "edsr-xs", renamed]), 1)
    retrained = shutil.copy(resolve_weights_path("edsr-s-noise", 4), tmp_path / "edsr-s.safetensors")
    with pytest.warns(UserWarning, match="other weights for edsr-s"):
        sr_agents.evaluate(trained_agent, make_env(models=["bicubic", "edsr-xs", retrained]), 1)


def test_agent_file_cannot_name_code_to_run(trained_agent):
    agent = copy.deepcopy(trained_agent)
    agent.record.arguments["segmenter"] = "os:abort"
    with pytest.raises(ValueError, match="pass segmenter again"):
        sr_agents.sweep(agent, [2])
    assert make_held_out_env([agent], segmenter="grid")[0].task.segmenter == "grid"
