"""Benchmarks of stepping, of building scenes, and of start-up."""

from __future__ import annotations

import itertools
import os
import subprocess
import sys
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from sr_env.cache import SceneCache
from sr_env.dataset.pool import EpisodePool
from sr_env.task import default_models
from sr_env.vector.env import SRRegionVectorEnv
from sr_scripts.benchmarks.timing import BenchmarkContext, Measurement
from sr_zoo.devices import resolve_device
from sr_zoo.storage.directories import CACHE_VARIABLE

STEP_COUNT = 20_480
BATCH_STEP_COUNT = 320
STEPPING_ARGUMENTS: dict[str, Any] = {
    "episodes": 512,
    "models": ["bicubic"] + ["edsr-xs"] * (len(default_models("SRRegion-v0")) - 1),
}
"""A warm step depends on the number of models and not on their size, so the cheapest one fills the pool."""
FIRST_OBSERVATION_PROGRAM = "import gymnasium, sr_env; gymnasium.make('SRRegion-v0').reset(seed=0)"


def benchmark_env(context: BenchmarkContext) -> list[Measurement]:
    pool = context.create_pool(**STEPPING_ARGUMENTS)
    _build_all_scenes(pool)
    envs = [gym.make("SRRegion-v0", pool=pool), gym.make("CartPole-v1")]
    package_time, baseline_time = (
        1e6 * seconds / STEP_COUNT for seconds in context.measure(*(partial(_step, env) for env in envs))
    )
    return [Measurement("one environment, warm", "CartPole-v1", package_time, baseline_time, "µs/step")]


def benchmark_vector(context: BenchmarkContext) -> list[Measurement]:
    cache = SceneCache(2048, 0)
    measurements = [
        _measure_vector(context, cache, 64, "image"),
        _measure_vector(context, cache, 256, "lr"),
        _measure_vector(context, cache, 1024, "features"),
    ]
    if resolve_device(context.device).type == "cuda":
        measurements.append(_measure_vector(context, cache, 4096, "image", on_device=True))
    return measurements


def _measure_vector(
    context: BenchmarkContext, cache: SceneCache, env_count: int, observation: str, on_device: bool = False
) -> Measurement:
    pool = context.create_pool(cache, observation=observation, **STEPPING_ARGUMENTS)
    _build_all_scenes(pool)
    envs = SRRegionVectorEnv(env_count, "SameStep", on_device=on_device, pool=pool)
    actions = np.random.default_rng(0).integers(len(pool.models), size=(BATCH_STEP_COUNT, env_count))
    action_batches = torch.from_numpy(actions).to(resolve_device(context.device)) if on_device else actions
    envs.reset(seed=0)

    def step_vector() -> float:
        # Reading the sum waits for the GPU.
        return float(sum(envs.step(batch)[1].sum() for batch in action_batches))

    package_time, baseline_time = context.measure(step_vector, partial(_step, gym.make("CartPole-v1")))
    case = f"{env_count} environments{' on the GPU' if on_device else ''}, {observation}, warm"
    return Measurement(
        case, "one CartPole-v1", 1e6 * package_time / actions.size, 1e6 * baseline_time / STEP_COUNT, "µs/step"
    )


def benchmark_fill(context: BenchmarkContext, scene_count: int = 32) -> list[Measurement]:
    pool = context.create_pool(episodes=scene_count)
    run_models = partial(_run_models, pool, _get_lr_batches(pool))  # Building them is also the warm-up.
    seconds = context.measure(
        lambda: _build_all_scenes(context.create_pool(episodes=scene_count)), run_models, warm_up=False
    )
    package_time, baseline_time = (1e3 * value / scene_count for value in seconds)
    return [Measurement("filling the pool", "each model once, in batches", package_time, baseline_time, "ms/scene")]


def benchmark_reset(context: BenchmarkContext, env_count: int = 64) -> list[Measurement]:
    pool = context.create_pool(episodes=env_count)
    lr_batches = _get_lr_batches(pool)

    def reset_cold() -> None:
        SRRegionVectorEnv(env_count, pool=context.create_pool()).reset(seed=0)

    package_time, baseline_time = context.measure(reset_cold, partial(_run_models, pool, lr_batches), warm_up=False)
    case = f"making and resetting {env_count} environments, cold"
    return [Measurement(case, f"each model on {env_count} crops", package_time, baseline_time, "s")]


def benchmark_cache(context: BenchmarkContext, scene_count: int = 64) -> list[Measurement]:
    directories = (context.cache_directory / f"scenes-{number}" for number in itertools.count())
    pools = []

    def play_first_pass() -> None:
        cache = SceneCache(memory_megabytes=2, disk_megabytes=4096, directory=next(directories))
        pools.append(context.create_pool(cache, episodes=scene_count))
        _build_all_scenes(pools[-1])

    first, second = context.measure(play_first_pass, lambda: _build_all_scenes(pools[-1]), warm_up=False)
    package_time, baseline_time = (1e3 * seconds / scene_count for seconds in (second, first))
    return [Measurement("pool of 10× the memory cap, again", "its first pass", package_time, baseline_time, "ms/scene")]


def benchmark_startup(context: BenchmarkContext) -> list[Measurement]:
    variables = os.environ | {CACHE_VARIABLE: str(context.cache_directory)}

    def measure_programs(*programs: str) -> list[float]:
        commands = [[sys.executable, program] for program in programs]
        return context.measure(
            *(partial(subprocess.run, command, check=True, capture_output=True, env=variables) for command in commands)
        )

    import_seconds, help_seconds, gymnasium_seconds = measure_programs(
        "-cimport sr_env", "-msr_scripts", "-cimport gymnasium"
    )
    observation_seconds, torch_seconds = measure_programs(f"-c{FIRST_OBSERVATION_PROGRAM}", "-cimport torch")
    return [
        Measurement("import sr_env", "import gymnasium", import_seconds, gymnasium_seconds, "s"),
        Measurement("sr-region --help", "import gymnasium", help_seconds, gymnasium_seconds, "s"),
        Measurement("import to first observation, warm", "import torch", observation_seconds, torch_seconds, "s"),
    ]


def _step(env: gym.Env[Any, Any]) -> None:
    """Take `STEP_COUNT` random steps, with the resets that they need."""
    assert isinstance(env.action_space, gym.spaces.Discrete)
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(env.action_space.n, size=STEP_COUNT).tolist():
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()


def _build_all_scenes(pool: EpisodePool) -> None:
    for numbers in itertools.batched(range(pool.episode_count), pool.batch_size):
        pool.get_episodes(numbers)


def _get_lr_batches(pool: EpisodePool) -> list[Any]:
    """Return the pool's LR crops in batches of shape (batch size, H, W, 3). Crops repeat to fill the last batch."""
    crops = [scene.lr for scene in pool.get_scenes(range(pool.episode_count))]
    batches = itertools.batched(crops, pool.batch_size)
    return [np.resize(np.stack(batch), (pool.batch_size, *crops[0].shape)) for batch in batches]


def _run_models(pool: EpisodePool, lr_batches: list[Any]) -> None:
    for lr_batch, model in itertools.product(lr_batches, pool.models):
        model.upscale_batch(lr_batch)
