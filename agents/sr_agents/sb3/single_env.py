"""Stable-Baselines3's `VecEnv` stacks as single Gymnasium environments, for evaluation."""

from __future__ import annotations

from typing import Any

import gymnasium
from gymnasium.wrappers import TransformObservation
from stable_baselines3.common import vec_env

from sr_agents.sb3.vec_env import VecAdapter
from sr_env.env import SRRegionEnv
from sr_env.vector.env import SRRegionVectorEnv


def convert_to_single_env(envs: vec_env.VecEnv) -> gymnasium.Env[Any, Any]:
    """Return one environment with the observations of `envs`.

    `VecNormalize`'s observation statistics are applied and not updated. Rewards stay unnormalized, as in
    Stable-Baselines3's own evaluation.

    Raises:
        TypeError: a layer of `envs` has no equivalent for a single environment.
    """
    env: gymnasium.Env[Any, Any]
    match envs:
        case vec_env.VecNormalize():
            env = TransformObservation(convert_to_single_env(envs.venv), envs.normalize_obs, envs.observation_space)
            return env
        case vec_env.VecTransposeImage():
            env = convert_to_single_env(envs.venv)
            env = TransformObservation(env, envs.transpose_observations, envs.observation_space)
            return env
        case vec_env.VecMonitor() | vec_env.VecCheckNan():
            return convert_to_single_env(envs.venv)
        case vec_env.DummyVecEnv():
            return envs.envs[0]
        case VecAdapter(envs=SRRegionVectorEnv() as native_envs):
            return SRRegionEnv(pool=native_envs.pool)
    layer = envs.envs if isinstance(envs, VecAdapter) else envs
    raise TypeError(f"cannot evaluate through {type(layer).__name__}: pass one gym.make environment with its wrappers")
