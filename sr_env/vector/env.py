"""Many environments in one process, over one pool."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from itertools import zip_longest
from typing import Any, Unpack

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from sr_env.arguments import TaskArguments
from sr_env.base import PoolEnvMixin
from sr_env.dataset.pool import LOOKAHEAD, EpisodePool
from sr_env.dataset.sampler import EpisodeSampler, parse_episode_option
from sr_env.vector.backend import Array, ArrayLibrary, Backend, Indices, PendingStep
from sr_env.vector.batched import REQUIREMENTS, BatchedBackend, supports_batching
from sr_env.vector.sequential import SequentialBackend
from sr_env.vector.tables import estimate_megabytes
from sr_zoo.devices import resolve_device
from sr_zoo.typing import BoolArray, ImageArray

type Infos = dict[str, Any]
type Seeds = int | Sequence[int | None] | None


class SRRegionVectorEnv(PoolEnvMixin, VectorEnv[Any, Any, Any]):
    """The environment that `gym.make_vec` creates. If `step` raises, no environment has moved.

    With a list of seeds, each environment plays what a single one would with its seed. One integer seeds
    independent streams; on the `val` and `test` splits the environments then partition the episodes.

    Args:
        num_envs: the number of environments.
        autoreset_mode: any of Gymnasium's three modes.
        render_mode: None or "rgb_array".
        on_device: keep the scenes on `device`, and return observations, rewards and infos as tensors there.
        pool: an existing pool to play, in place of `arguments`.
        **arguments: see `sr_env.TaskArguments`.

    Raises:
        TypeError: if an argument's name is unknown.
        ValueError: if an argument, an image or a model is invalid.
    """

    def __init__(
        self,
        num_envs: int = 1,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        on_device: bool = False,
        pool: EpisodePool | None = None,
        **arguments: Unpack[TaskArguments],
    ) -> None:
        if not isinstance(num_envs, int | np.integer) or num_envs < 1:
            raise ValueError(f"num_envs must be a positive integer, got {num_envs!r}")
        self.num_envs = num_envs
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.render_mode = render_mode
        self.on_device = on_device
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 4, "autoreset_mode": self.autoreset_mode}
        self._open_pool(pool, arguments, render_mode, self.metadata["render_modes"])

        self.single_observation_space = self.pool.config.observation_spec.space
        self.single_action_space = spaces.Discrete(len(self.pool.models))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._backend = self._create_backend()
        self._arrays = self._backend.arrays
        self._samplers: list[EpisodeSampler] = []
        self._is_started = False

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Array, Infos]:
        """Starts new episodes.

        Args:
            seed: one integer, or one for each environment.
            options: `episode` is one number or one for each environment. `reset_mask` selects the environments.
        """
        options = dict(options or {})
        reset_mask = self._validate_reset_mask(options.pop("reset_mask", None))
        env_indices = np.flatnonzero(reset_mask)
        numbers = self._parse_episode_options(options, env_indices) if options else None
        self._seed_samplers(seed, set(env_indices.tolist()))
        if numbers is None:
            commit_reset = self._prepare_next_episodes(env_indices)
        else:
            following = range(numbers.max(initial=-1) + 1, self.episode_count)[:LOOKAHEAD]
            commit_reset = self._backend.prepare_reset(env_indices, numbers, following.__iter__)
        commit_reset()
        self._is_started = True
        infos = self._build_infos(reset_mask, episode_number=self._backend.numbers)
        return self._backend.observe(), infos | self._build_mask_infos(reset_mask)

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, Infos]:
        self._check_started()
        backend = self._backend
        was_done = backend.done.copy()
        if self.autoreset_mode is AutoresetMode.DISABLED and was_done.any():
            raise ResetNeeded("an episode has ended: call reset(options={'reset_mask': terminated}) before step()")
        requested_actions = self._validate_actions(actions)

        # Rewards and new scenes can raise, so both are prepared before anything is committed.
        step = backend.prepare_step(requested_actions)
        is_same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
        reset_mask = step.terminated if is_same_step else was_done
        commit_reset = self._prepare_next_episodes(np.flatnonzero(reset_mask)) if reset_mask.any() else None
        step.commit()

        infos = self._build_step_infos(~reset_mask, step, requested_actions)
        if commit_reset:
            if is_same_step:
                infos |= self._build_final_infos(step, requested_actions)
            commit_reset()
            infos |= self._build_infos(reset_mask, episode_number=backend.numbers)
        infos |= self._build_mask_infos(reset_mask | ~was_done)

        rewards = step.vector_rewards[:, 0] - self.pool.reward.cost_weight * step.vector_rewards[:, 1]
        terminated = self._arrays.asarray(step.terminated)
        return backend.observe(), rewards, terminated, self._arrays.zeros("bool", self.num_envs), infos

    def action_masks(self) -> Array:
        """Returns each environment's available actions, as booleans of shape (num_envs, actions)."""
        self._check_started()
        return self._backend.get_action_masks()

    def oracle_actions(self) -> list[list[int]]:
        """Returns the best actions of each environment's whole episode."""
        self._check_started()
        return [episode.get_oracle_actions() for episode in self.pool.get_episodes(self._backend.numbers)]

    def render(self) -> tuple[ImageArray, ...] | None:
        if self.render_mode is None or not isinstance(self._backend, SequentialBackend):
            return None
        return tuple(episode.render() for episode in self._backend.episodes.values())

    def _create_backend(self) -> Backend:
        can_batch = supports_batching(self.pool) and self.render_mode is None
        if self.on_device:
            if not can_batch:
                raise ValueError(f"on_device=True needs render_mode=None, {REQUIREMENTS}")
            return BatchedBackend(self.pool, self.num_envs, ArrayLibrary(resolve_device(self.task.device)))
        if can_batch and estimate_megabytes(self.pool) <= self.task.cache_memory:
            return BatchedBackend(self.pool, self.num_envs, ArrayLibrary())
        return SequentialBackend(self.pool, self.num_envs)

    def _check_started(self) -> None:
        if not self._is_started:
            raise ResetNeeded("there are no episodes yet: call reset() first")

    def _validate_reset_mask(self, reset_mask: Any) -> BoolArray:
        if reset_mask is None:
            return np.ones(self.num_envs, bool)
        mask = self._arrays.to_numpy(self._arrays.asarray(reset_mask))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must be bool of shape ({self.num_envs},), got {mask.dtype} {mask.shape}")
        if not self._is_started and not mask.all():
            raise ResetNeeded("the first reset() must include all environments")
        return mask

    def _validate_actions(self, actions: Any) -> Array:
        xp = self._arrays.xp
        array = self._arrays.asarray(actions)
        last_action = len(self.pool.models) - 1
        is_integer = not array.is_floating_point() if self.on_device else array.dtype.kind in "iu"
        if array.shape != (self.num_envs,) or not is_integer or array.min() < 0 or array.max() > last_action:
            raise ValueError(f"invalid actions {actions}: expected {self.num_envs} integers from 0 to {last_action}")
        return xp.asarray(array, dtype=xp.int64)

    def _parse_episode_options(self, options: dict[str, Any], env_indices: Indices) -> Indices:
        numbers = np.asarray(options.get("episode", 0))
        if numbers.shape not in ((), (1,), (self.num_envs,)):
            raise ValueError(f"episode must be one number or {self.num_envs} numbers, got shape {numbers.shape}")
        selected_numbers = np.broadcast_to(numbers, self.num_envs)[env_indices].tolist()
        env_options = [
            options | {"episode": number} if "episode" in options else options for number in selected_numbers
        ]
        return np.array([parse_episode_option(option, self.episode_count) for option in env_options], np.int64)

    def _seed_samplers(self, seed: Seeds, env_indices: Collection[int]) -> None:
        if isinstance(seed, Collection) and len(seed) != self.num_envs:
            raise ValueError(f"seed must have {self.num_envs} elements, one for each environment, got {len(seed)}")
        shared_seed = int(seed) if isinstance(seed, int | np.integer) else None
        if shared_seed is not None or not self._samplers:
            VectorEnv.reset(self, seed=shared_seed)
            self._samplers = [
                EpisodeSampler(self.pool, rng, index, self.num_envs) if index in env_indices else self._samplers[index]
                for index, rng in enumerate(self.np_random.spawn(self.num_envs))
            ]
        if isinstance(seed, Collection):
            for index in env_indices:
                if seed[index] is not None:
                    self._samplers[index] = EpisodeSampler(self.pool, np.random.default_rng(seed[index]))

    def _prepare_next_episodes(self, env_indices: Indices) -> Callable[[], None]:
        numbers = np.array([self._samplers[index].sample() for index in env_indices.tolist()], np.int64)

        def get_upcoming() -> list[int]:
            """Interleaves the samplers' next numbers, starting with the environments that will finish first."""
            progress = self._backend.region_indices.copy() if self._is_started else np.zeros(self.num_envs)
            progress[env_indices] = -1
            order = np.argsort(-progress, kind="stable")[:LOOKAHEAD]
            queues = [self._samplers[index].peek(LOOKAHEAD // len(order)) for index in order]
            return [number for rank in zip_longest(*queues) for number in rank if number is not None]

        return self._backend.prepare_reset(env_indices, numbers, get_upcoming)

    def _build_infos(self, is_present: BoolArray, **columns: Array) -> Infos:
        """Uses Gymnasium's layout: an array for each key, and under `_key` the environments that have a value."""
        infos = {}
        present_count = np.count_nonzero(is_present)
        arrays = self._arrays
        for key, values in columns.items() if present_count else ():
            infos[key] = arrays.xp.asarray(arrays.asarray(values), copy=True)
            infos[f"_{key}"] = arrays.asarray(is_present.copy())
            if present_count < self.num_envs:
                infos[key][~infos[f"_{key}"]] = 0
        return infos

    def _build_step_infos(self, is_present: BoolArray, step: PendingStep, requested_actions: Array) -> Infos:
        infos = self._build_infos(is_present, vector_reward=step.vector_rewards)
        has_outcome = is_present & step.terminated
        if has_outcome.any():
            outcomes = np.zeros((self.num_envs, 2))
            outcomes[has_outcome] = self._backend.get_outcomes(np.flatnonzero(has_outcome))
            infos |= self._build_infos(has_outcome, psnr=outcomes[:, 0], cost=outcomes[:, 1])
        if self.pool.config.is_masked:
            infos |= self._build_infos(is_present, fallback=step.actions != requested_actions)
        return infos

    def _build_mask_infos(self, is_present: BoolArray) -> Infos:
        if not self.pool.config.is_masked:
            return {}
        return self._build_infos(is_present, action_mask=self._backend.get_action_masks().view(self._arrays.xp.int8))

    def _build_final_infos(self, step: PendingStep, requested_actions: Array) -> Infos:
        """On the host, `final_obs` is an array of objects, as in Gymnasium. On a device it has every environment."""
        terminated = step.terminated
        if self.on_device:
            final_observations = self._backend.observe()
        else:
            env_indices = np.flatnonzero(terminated)
            final_observations = np.full(self.num_envs, None, object)
            final_observations[env_indices] = np.fromiter(self._backend.observe_finished(env_indices), object)
        final_infos = self._build_step_infos(terminated, step, requested_actions) | self._build_mask_infos(terminated)
        return {
            "final_obs": final_observations,
            "_final_obs": self._arrays.asarray(terminated.copy()),
            "final_info": final_infos,
            "_final_info": self._arrays.asarray(terminated.copy()),
        }
