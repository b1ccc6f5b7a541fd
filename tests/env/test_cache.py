import gc
import os
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image
from torch import nn

import sr_env
import sr_zoo
from helpers import play_episode
from sr_env import cache
from sr_env.dataset.builder import SceneBuilder
from sr_zoo import progress

UNCACHED = {"cache_memory": 0, "cache_disk": 0}


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    """An empty cache, in memory and on disk."""
    monkeypatch.setenv("SR_REGION_CACHE", str(tmp_path))
    cache.clear_memory_cache()
    return tmp_path / "scenes"


@pytest.fixture
def batch_sizes(monkeypatch):
    """The number of scenes in each batch that is built."""
    sizes = []
    build = SceneBuilder.build

    def record_and_build(self, crops, on_progress):
        sizes.append(len(crops))
        return build(self, crops, on_progress)

    monkeypatch.setattr(SceneBuilder, "build", record_and_build)
    return sizes


def record_episodes(env, numbers=(5, 20, 0)):
    results = [play_episode(env, [1, 2] * 8, number) for number in numbers]
    return [(np.array(observations).tobytes(), rewards) for observations, rewards, _ in results]


def get_first_output(env):
    return env.pool.get_scene(0).outputs[0]


def test_cold_warm_and_uncached_results_are_equal(make_env, batch_sizes):
    cold = record_episodes(make_env(episodes=24))
    assert len(batch_sizes) == 3
    assert record_episodes(make_env(episodes=24)) == cold
    cache.clear_memory_cache()
    assert record_episodes(make_env(episodes=24)) == cold
    make_env(episodes=24, regions=5, segmenter="grid", observation="lr").reset(options={"episode": 1})
    assert len(batch_sizes) == 3
    assert record_episodes(make_env(episodes=24, **UNCACHED), (0, 20, 5)) == cold[::-1]


@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_scene_does_not_depend_on_the_rest_of_its_batch(make_env, precision):
    def build_scenes(numbers):
        pool = make_env(episodes=24, models=["edsr-s", "srrdn"], precision=precision, **UNCACHED).pool
        return dict(zip(numbers, pool.get_scenes(numbers, list), strict=True))

    expected = build_scenes([7])[7].layers
    for numbers in (range(8), [23, 12, 7, 9]):
        assert np.array_equal(build_scenes(numbers)[7].layers, expected)


@pytest.mark.parametrize("capacities", [UNCACHED, {"cache_memory": 1, "cache_disk": 1}])
def test_pool_larger_than_the_caches_builds_one_scene_per_episode(make_env, batch_sizes, capacities):
    env = make_env(episodes=64, models=["bicubic"], **capacities)
    for index in range(128):
        env.reset(seed=None if index else 0)
    assert len(batch_sizes) <= 128 / 8


@pytest.mark.parametrize("num_envs", [2, 20])
def test_vector_fills_batches_with_upcoming_episodes(get_arguments, batch_sizes, num_envs):
    envs = gym.make_vec("SRRegion-v0", num_envs, **get_arguments("SRRegion-v0", episodes=4096, regions=1, **UNCACHED))
    for index in range(80 // num_envs):
        envs.reset(seed=None if index else 0)
    assert len(batch_sizes) <= 80 / 8 + 1


def test_long_build_shows_progress(make_env, monkeypatch, capsys):
    make_env().reset(seed=0)
    assert not capsys.readouterr().err
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    make_env(**UNCACHED).reset(options={"episode": 0})
    assert "Building scenes" in capsys.readouterr().err


def test_corrupt_entries_are_rebuilt(make_env, cache_directory):
    expected = record_episodes(make_env(episodes=24, cache_memory=0))
    for index, path in enumerate(cache_directory.iterdir()):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content[: [None, 100, 0][index % 3]])
    assert record_episodes(make_env(episodes=24, cache_memory=0)) == expected


def test_capacities_hold(make_env, cache_directory):
    env = make_env(episodes=48, cache_memory=1, cache_disk=2)
    for number in range(48):
        env.reset(options={"episode": number})
        assert sum(path.stat().st_size for path in cache_directory.iterdir()) <= 2e6
        assert 0 < cache.get_shared_cache(1, 0).memory.byte_count <= 1e6


def test_eviction_and_clearing_touch_only_own_files(make_env, cache_directory):
    cache_directory.mkdir(0o755)
    unrelated_paths = {cache_directory / name for name in ("tile.tif", "a" * 40, "notes.scene")}
    for path in unrelated_paths:
        path.write_bytes(bytes(2_000_000))
    make_env(cache_disk=1).reset(seed=0)
    assert cache_directory.stat().st_mode & 0o777 == 0o700
    (cache_directory / ("b" * 40)).write_bytes(safetensors.numpy.save({"labels": np.zeros(3, np.int32)}))
    own_paths = set(cache_directory.iterdir()) - unrelated_paths

    expected_usage = (cache_directory, len(own_paths), sum(path.stat().st_size for path in own_paths))
    assert cache.get_cache_usage() == expected_usage
    assert cache.clear_scene_cache() == expected_usage
    assert set(cache_directory.iterdir()) == unrelated_paths


def test_changed_file_is_never_served_from_the_cache(make_env, photo, tmp_path):
    path = tmp_path / "a.bmp"
    Image.fromarray(photo).save(path)
    status = path.stat()
    stale_env = make_env(images=path, crop=None, scale=2)
    make_env(images=path, crop=None).reset()
    Image.fromarray(255 - photo).save(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert np.array_equal(make_env(images=path, crop=None).pool.get_scene(0).hr, 255 - photo)
    with pytest.raises(ValueError, match="changed while it was in use"):
        stale_env.reset()


def test_every_input_of_a_scene_is_part_of_its_key(make_env, batch_sizes, photo):
    variants = [
        {"precision": "float32"},
        {"precision": "bfloat16"},
        {"models": ["edsr-xs+"]},
        {"degradation": "zones"},
        {"degradation": "stacked"},
        {"degradation": "zones", "degradation_kwargs": {"noise_sigma": 1}},
        {"annotations": [photo[..., 0]]},
        {"annotations": [photo[..., 1]]},
        {"lr_images": [photo[::4, ::4]]},
    ]
    for arguments in variants * 2:
        make_env(**{"models": ["edsr-xs"], "episodes": 1} | arguments).reset()
    assert len(batch_sizes) == len(variants)


@pytest.mark.parametrize("is_edited_before_make", [True, False])
def test_edited_model_does_not_reach_the_original_key(make_env, is_edited_before_make):
    expected = get_first_output(make_env(models=["edsr-xs"], **UNCACHED))
    model = sr_zoo.load("edsr-xs")
    earlier_env = make_env(models=[model])
    for parameter in model.module.parameters():
        parameter.data.mul_(1.5)
    output = get_first_output(make_env(models=[model]) if is_edited_before_make else earlier_env)
    assert np.array_equal(output, expected) != is_edited_before_make
    assert np.array_equal(get_first_output(make_env(models=["edsr-xs"])), expected)


class ConstantUpscaler(nn.Module):
    level = 0

    def forward(self, lr):
        return lr.new_full((len(lr), 3, 4 * lr.shape[2], 4 * lr.shape[3]), ConstantUpscaler.level / 255)


def test_user_code_is_never_shared_between_environments(make_env, cache_directory, monkeypatch):
    model = sr_zoo.Upscaler(ConstantUpscaler(), 4)

    def degrade(lr, rng):
        return np.full_like(lr, ConstantUpscaler.level)

    for level in (1, 2):
        monkeypatch.setattr(ConstantUpscaler, "level", level)
        assert (get_first_output(make_env(models=[model])) == level).all()
        assert (make_env(degradation=degrade).pool.get_scene(0).lr == level).all()
    assert not list(cache_directory.iterdir())

    def segment(lr, regions):
        return np.indices(lr.shape[:2])[1] >= ConstantUpscaler.level

    reward = sr_env.TableReward(lambda scene: np.full(scene.mse.shape, ConstantUpscaler.level))
    for level in (3, 6):
        monkeypatch.setattr(ConstantUpscaler, "level", level)
        assert make_env(segmenter=segment, regions=2).pool.get_scene(0).areas[0] == level / 24
        assert play_episode(make_env(reward=reward), [0])[1] == [level]


def test_two_environments_build_scenes_concurrently(make_env):
    barrier = threading.Barrier(2, timeout=30)

    def wait_for_other_thread(lr, rng):
        barrier.wait()
        return lr

    envs = [make_env(episodes=1, degradation=wait_for_other_thread) for _ in range(2)]
    with ThreadPoolExecutor(2) as executor:
        assert np.array_equal(*executor.map(lambda env: env.reset()[0], envs))


def test_playing_leaks_no_memory(make_env):
    env = make_env("SRRegionBudget-v0")
    record_episodes(env, range(8))
    tracemalloc.start()
    for index in range(200):
        play_episode(env, [1] * 16, index % 8)
    gc.collect()
    allocated_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert allocated_bytes < 100_000
