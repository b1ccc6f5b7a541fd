"""Gymnasium vector environments as Stable-Baselines3's `VecEnv`."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from numpy.typing import NDArray
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

PER_ENV_METHODS = ("action_masks", "oracle_actions", "render")
"""The methods of a native vector environment that return one item for each environment."""


class VecAdapter(VecEnv):
    """Any Gymnasium vector environment, with its wrappers, in Stable-Baselines3's vector interface.

    It records episode returns and lengths as `Monitor` does.

    Args:
        envs: made with `autoreset_mode="SameStep"`.

    Raises:
        ValueError: `envs` has another autoreset mode, or returns tensors.
    """

    def __init__(self, envs: VectorEnv[Any, Any, Any]) -> None:
        autoreset_mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        if autoreset_mode is not AutoresetMode.SAME_STEP:
            raise ValueError(f"Stable-Baselines3 requires autoreset_mode='SameStep', got {autoreset_mode.value!r}")
        if getattr(envs.unwrapped, "on_device", False):
            raise ValueError(
                "Stable-Baselines3 requires NumPy observations: make the environments with on_device=False"
            )
        self.envs = envs
        self._actions: NDArray[Any] = np.zeros(envs.num_envs, int)
        self._episode_returns = np.zeros(envs.num_envs)
        self._episode_lengths = np.zeros(envs.num_envs, int)
        self._start_time = time.monotonic()
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> Any:
        seeds: Any = None if self._seeds[0] is None else list(self._seeds)
        options = self._options
        if all(own == options[0] for own in options):
            observations, infos = self.envs.reset(seed=seeds, options=dict(options[0]) or None)
            self.reset_infos = _split_infos(infos, self.num_envs)
        else:
            # Gymnasium passes one dictionary of options to all environments, so each is reset again on its own.
            self.envs.reset(seed=seeds)
            for index, own in enumerate(options):
                reset_mask = np.arange(self.num_envs) == index
                observations, infos = self.envs.reset(seed=seeds, options=own | {"reset_mask": reset_mask})
                self.reset_infos[index] = _split_infos(infos, self.num_envs)[index]
        self._reset_seeds()
        self._reset_options()
        self._episode_returns[:] = 0
        self._episode_lengths[:] = 0
        return observations

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, vector_infos = self.envs.step(self._actions)
        dones = terminated | truncated
        self._episode_returns += rewards
        self._episode_lengths += 1
        infos = _split_infos(vector_infos, self.num_envs)
        for index in np.flatnonzero(dones).tolist():
            # Apart from the two final entries, a finished environment's info is that of its reset.
            reset_info = infos[index]
            infos[index] = reset_info.pop("final_info", {}) | {
                "terminal_observation": reset_info.pop("final_obs"),
                "TimeLimit.truncated": bool(truncated[index] and not terminated[index]),
                "episode": {
                    "r": self._episode_returns.item(index),
                    "l": self._episode_lengths.item(index),
                    "t": time.monotonic() - self._start_time,
                },
            }
            self.reset_infos[index] = reset_info
        self._episode_returns[dones] = 0
        self._episode_lengths[dones] = 0
        return observations, np.asarray(rewards, np.float32), dones, infos

    def close(self) -> None:
        self.envs.close()

    def get_images(self) -> Sequence[Any]:
        return self.envs.render() or [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        base: Any = self.envs.unwrapped
        if self._has_sub_environments():
            return self._select(base.get_attr(attr_name), indices)
        return self._select([getattr(self._find_owner(attr_name), attr_name)] * self.num_envs, indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        base: Any = self.envs.unwrapped
        selected = set(self._get_indices(indices))
        if not self._has_sub_environments() or len(selected) == self.num_envs:
            self._require_all_indices(f"set {attr_name!r}", indices)
            if self._has_sub_environments():
                base.set_attr(attr_name, [value] * self.num_envs)
            else:
                setattr(self._find_owner(attr_name), attr_name, value)
            return
        values = [value if index in selected else current for index, current in enumerate(base.get_attr(attr_name))]
        base.set_attr(attr_name, values)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        base: Any = self.envs.unwrapped
        if hasattr(base, "envs"):
            return [env.get_wrapper_attr(method_name)(*args, **kwargs) for env in self._select(base.envs, indices)]
        if method_name not in PER_ENV_METHODS:
            self._require_all_indices(f"call {method_name!r}", indices)
        if self._has_sub_environments():
            return self._select(base.call(method_name, *args, **kwargs), indices)
        result = getattr(self._find_owner(method_name), method_name)(*args, **kwargs)
        return self._select(result if method_name in PER_ENV_METHODS else [result] * self.num_envs, indices)

    def env_is_wrapped(self, wrapper_class: Any, indices: VecEnvIndices = None) -> list[bool]:
        is_wrapped = wrapper_class is Monitor or any(isinstance(env, wrapper_class) for env in self._iterate_layers())
        return self._select([is_wrapped] * self.num_envs, indices)

    def _has_sub_environments(self) -> bool:
        """Whether this is Gymnasium's `SyncVectorEnv` or `AsyncVectorEnv`, and not a native vector environment."""
        return hasattr(self.envs.unwrapped, "call")

    def _iterate_layers(self) -> Iterator[VectorEnv[Any, Any, Any]]:
        env = self.envs
        while isinstance(env, VectorWrapper):
            yield env
            env = env.env
        yield env

    def _find_owner(self, name: str) -> VectorEnv[Any, Any, Any]:
        """Return the outermost layer that has the attribute, or else the unwrapped environment."""
        return next((env for env in self._iterate_layers() if hasattr(env, name)), self.envs.unwrapped)

    def _select(self, values: Sequence[Any], indices: VecEnvIndices) -> list[Any]:
        return [values[index] for index in self._get_indices(indices)]

    def _require_all_indices(self, operation: str, indices: VecEnvIndices) -> None:
        if len(set(self._get_indices(indices))) != self.num_envs:
            raise ValueError(
                f"cannot {operation} for indices={indices!r} only: {self.envs.unwrapped} applies it to all environments"
            )


def _split_infos(vector_infos: Mapping[str, Any], env_count: int) -> list[dict[str, Any]]:
    """Convert Gymnasium's arrays, with a presence mask under `_key`, to one dictionary for each environment."""
    infos: list[dict[str, Any]] = [{} for _ in range(env_count)]
    for key, values in vector_infos.items():
        if key.startswith("_") and key[1:] in vector_infos:
            continue
        if isinstance(values, Mapping):
            values = _split_infos(values, env_count)
        is_present = vector_infos.get(f"_{key}", np.ones(env_count, bool))
        for index in np.flatnonzero(is_present).tolist():
            infos[index][key] = values[index]
    return infos
