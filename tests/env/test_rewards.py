import numpy as np
import pytest
from skimage.metrics import structural_similarity

import sr_env
from helpers import compute_luma, compute_reference_psnr, play_episode

ACTIONS = [2, 0, 1, 2, 1, 2]


def compute_region_errors(scene, image, pixel_weights=1):
    errors = pixel_weights * (compute_luma(image) - compute_luma(scene.hr)) ** 2
    return np.array([errors[scene.labels == region].mean() for region in range(len(scene.areas))])


def compute_gains(env, pixel_weights=1):
    before = compute_region_errors(env.scene, env.scene.bicubic, pixel_weights)
    after = compute_region_errors(env.scene, env.picture, pixel_weights)
    return 10 * np.log10((before + 5) / (after + 5))


def compute_region_weights(scene):
    return np.bincount(scene.labels.ravel()) / scene.labels.size * len(scene.areas)


def test_region_gain(make_env):
    env = make_env(regions=6, models=["edsr-xs", "edsr-s-clean", "edsr-s"], cost_weight=0.7)
    _, rewards, info = play_episode(env, ACTIONS)
    costs = np.array(env.model_costs)[ACTIONS]
    gains = compute_gains(env)
    weights = compute_region_weights(env.scene)
    assert rewards == pytest.approx(weights * (gains - 0.7 * costs), abs=1e-4)
    assert info["vector_reward"] == pytest.approx(weights[-1] * np.array([gains[-1], costs[-1]]), abs=1e-4)
    assert info["vector_reward"] in env.reward_space


def test_roi_gain_weights_each_pixel_by_its_label(make_env, photo):
    annotations = (photo[..., 0] // 100).astype(np.uint8)
    reward_kwargs = {"weights": {0: 0, "1": 0.25}}
    env = make_env(regions=6, reward="roi_gain", annotations=[annotations], reward_kwargs=reward_kwargs, cost_weight=0)
    _, rewards, _ = play_episode(env, ACTIONS)
    assert np.unique(env.scene.annotations).tolist() == [0, 1, 2]
    gains = compute_gains(env, np.array([0, 0.25, 1])[env.scene.annotations])
    assert rewards == pytest.approx(compute_region_weights(env.scene) * gains, abs=1e-4)


def test_image_gain_is_the_change_in_psnr(make_env):
    env = make_env(regions=6, reward="image_gain", cost_weight=0.5)
    observations, rewards, info = play_episode(env, ACTIONS)
    scene = env.scene
    psnrs = [compute_reference_psnr(observation[:3].transpose(1, 2, 0), scene.hr, 4) for observation in observations]
    assert rewards == pytest.approx(np.diff(psnrs) - 0.5 * scene.areas * scene.costs[ACTIONS], abs=1e-4)
    assert sum(rewards) == pytest.approx(info["psnr"] - psnrs[0] - 0.5 * info["cost"], abs=1e-4)


def test_threshold(make_env):
    env = make_env(regions=6, reward="threshold", reward_kwargs={"threshold": 60, "amount": 2})
    _, rewards, _ = play_episode(env, ACTIONS)
    assert rewards == np.where(compute_region_errors(env.scene, env.picture) < 60, 2, -2).tolist()
    assert set(rewards) == {2, -2}


@pytest.mark.filterwarnings("ignore")
def test_ssim_gain(make_env):
    env = make_env(regions=9, segmenter="grid", reward="ssim_gain", cost_weight=0)
    central_reward = play_episode(env, [2] * 9)[1][4]
    settings = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255, "full": True}
    reference = compute_luma(env.scene.hr)
    before, after = (
        structural_similarity(compute_luma(image), reference, **settings)[1] for image in env.scene.outputs[::2]
    )
    assert central_reward == pytest.approx((after - before)[32:64, 32:64].mean())


def test_default_cost_weight_suits_ssim_gain(make_env):
    assert sum(play_episode(make_env(reward="ssim_gain"), [2] * 16)[1]) > 0
    assert make_env(reward="ssim_gain", cost_weight=3).task.cost_weight == 3


def test_neighbour_charges_for_borders_and_shows_the_models(make_env):
    arguments = {"regions": 4, "segmenter": "grid"}
    actions = [1, 2, 1, 0]
    env = make_env(reward="neighbour", reward_kwargs={"charge": 0.3}, **arguments)
    observations, rewards, _ = play_episode(env, actions)
    _, uncharged_rewards, _ = play_episode(make_env(**arguments), actions)
    assert np.subtract(uncharged_rewards, rewards) == pytest.approx([0, 0.3, 0, 0.6])
    assert observations[3][4, ::48, ::48].tolist() == [[170, 255], [170, 0]]


def test_custom_step_reward(make_env):
    steps = []

    def record_step(step, bonus):
        steps.append(step)
        return bonus + step.action

    env = make_env(regions=6, reward=record_step, reward_kwargs={"bonus": 5})
    observations, rewards, _ = play_episode(env, ACTIONS)
    assert rewards == [5 + action for action in ACTIONS]
    step = steps[3]
    assert (step.region, step.previous_actions, step.cost) == (3, (2, 0, 1), env.model_costs[2])
    assert np.array_equal(step.mask, observations[3][3] > 0)
    assert np.array_equal([step.before, step.after], np.array(observations)[3:5, :3].transpose(0, 2, 3, 1))
    with pytest.raises(ValueError, match="no oracle"):
        env.oracle_actions()


def test_custom_table_is_computed_once_and_has_an_oracle(make_env):
    scenes = []
    env = make_env(regions=4, reward=sr_env.TableReward(lambda scene: scenes.append(scene) or -scene.mse))
    play_episode(env, [0])
    assert sum(play_episode(env, env.oracle_actions())[1]) == pytest.approx(-env.scene.mse.min(1).sum())
    assert len(scenes) == 1


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        (lambda step: float("nan"), "returned nan"),
        (lambda step: None, "returned None"),
        (sr_env.TableReward(lambda scene: scene.mse * np.nan), "NaN"),
        (sr_env.TableReward(lambda scene: scene.areas), "regions × models"),
    ],
)
def test_invalid_reward_value_is_named(make_env, reward, message):
    with pytest.raises(ValueError, match=message):
        play_episode(make_env(reward=reward), [0])
