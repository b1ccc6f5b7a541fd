"""Benchmarks of training and evaluating agents."""

from __future__ import annotations

import itertools
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

import sr_agents
from sr_env.env import SRRegionEnv
from sr_scripts.benchmarks.timing import BenchmarkContext, Measurement
from sr_zoo.metrics.ssim import compute_ssim

TASK = "SRRegionMixed-v0"
SWEEP_REGION_COUNTS = (1, 2, 3, 5, 8, 16, 30, 50, 100, 200)
TARGET_SCORE = 0.6
FIRST_RUN_STEPS = 4096


def benchmark_sweep(context: BenchmarkContext) -> list[Measurement]:
    agent = sr_agents.load()
    images = context.open_images()
    hr_images = [images.read_hr(index) for index in range(len(images))]
    shifts = itertools.count(1)

    def sweep_cold(*region_counts: int) -> None:
        # Each call shifts the images by another row, so that it finds no scene in the memory cache.
        shift = next(shifts)
        shifted_images = [np.roll(image, shift, axis=0) for image in hr_images]
        sr_agents.sweep(agent, region_counts, images=shifted_images, device=context.device, cache_disk=0)

    warm_up_image = hr_images[0][:96, :96]
    sr_agents.sweep(agent, [2], images=[warm_up_image], device=context.device, cache_disk=0)
    package_time, baseline_time = context.measure(
        partial(sweep_cold, *SWEEP_REGION_COUNTS), partial(sweep_cold, 16), warm_up=False
    )
    return [Measurement("sweep of ten counts", "one count", package_time, baseline_time, "s")]


def benchmark_evaluate(context: BenchmarkContext, episode_count: int = 64) -> list[Measurement]:
    agent = sr_agents.load()
    split = None if context.image_sources else "test"
    pool = context.create_pool(images=context.image_sources, split=split, episodes=episode_count)
    env = gym.make("SRRegion-v0", pool=pool)

    def evaluate_step_by_step() -> None:
        for number in range(pool.episode_count):
            observation, _ = env.reset(options={"episode": number})
            terminated = False
            while not terminated:
                observation, _, terminated, _, _ = env.step(agent.predict(observation)[0])
            episode = env.get_wrapper_attr("episode")
            compute_ssim(episode.picture, episode.scene.hr, pool.task.scale)

    seconds = context.measure(partial(sr_agents.evaluate, agent, env, include_seen=True), evaluate_step_by_step)
    package_time, baseline_time = (1e3 * value / pool.episode_count for value in seconds)
    return [
        Measurement(
            "evaluate, warm", "a loop of predict and step, without a score", package_time, baseline_time, "ms/episode"
        )
    ]


def benchmark_dqn_steps(context: BenchmarkContext) -> list[Measurement]:
    """Time training on warm scenes. Each algorithm makes the updates of its own defaults."""
    arguments = _get_training_arguments(context, episode_count=128)
    step_counts = {"dqn": 8192, "sb3-dqn": 4096}
    sr_agents.train(steps=FIRST_RUN_STEPS, **arguments)  # Builds the scenes.
    runners = [
        partial(sr_agents.train, algorithm=name, steps=steps, **arguments) for name, steps in step_counts.items()
    ]
    seconds = context.measure(*runners, warm_up=False)
    package_time, baseline_time = (
        1e6 * value / steps for value, steps in zip(seconds, step_counts.values(), strict=True)
    )
    note = f"{1e6 / package_time:,.0f} steps/s"
    return [
        Measurement("our DQN, training, warm", "Stable-Baselines3's DQN", package_time, baseline_time, "µs/step", note)
    ]


def benchmark_dqn(context: BenchmarkContext) -> list[Measurement]:
    """Time one seed of each DQN to `TARGET_SCORE`, on warm scenes and without the validation."""
    arguments = _get_training_arguments(context, episode_count=1024)
    training_pool = SRRegionEnv(split="train", **arguments).pool
    training_pool.get_scenes(range(training_pool.episode_count))
    validation_env = SRRegionEnv(split="val", **_get_training_arguments(context, episode_count=256))

    package_time, _ = train_to_target("dqn", arguments, validation_env, context.dqn_timeout)
    baseline_time, longest_failure = train_to_target("sb3-dqn", arguments, validation_env, context.dqn_timeout)
    notes = []
    if package_time is None:
        notes.append("our DQN timed out")
    if baseline_time is None:
        notes.append(f"the baseline timed out; its longest finished run took {longest_failure:.0f} s and scored less")
    case = f"our DQN, to score {TARGET_SCORE}"
    return [Measurement(case, "Stable-Baselines3's DQN", package_time, baseline_time, "s", "; ".join(notes))]


def _get_training_arguments(context: BenchmarkContext, episode_count: int) -> dict[str, Any]:
    return {
        "task": TASK,
        "images": context.image_sources,
        "device": context.device,
        "cache_disk": 0,
        "episodes": episode_count,
    }


def train_to_target(
    algorithm: str, arguments: dict[str, Any], validation_env: SRRegionEnv, timeout: float
) -> tuple[float | None, float]:
    """Double a run's length until it ends at `TARGET_SCORE`, since schedules depend on that length.

    Returns:
        The seconds of the run that reached the score, or `None` after `timeout` seconds for all runs; and the
        seconds of the longest run that ended below it.
    """
    deadline = time.perf_counter() + timeout

    def check_deadline(progress: float, metrics: Mapping[str, float]) -> None:
        if time.perf_counter() > deadline:
            raise TimeoutError

    steps = FIRST_RUN_STEPS
    longest_failure = 0.0
    while True:
        try:
            agent = sr_agents.train(algorithm=algorithm, steps=steps, progress_callback=check_deadline, **arguments)
        except TimeoutError:
            return None, longest_failure
        seconds = agent.record.curve[-1]["seconds"]
        if (sr_agents.evaluate(agent, validation_env, ssim=False).score or 0) >= TARGET_SCORE:
            return seconds, longest_failure
        longest_failure = seconds
        steps *= 2
