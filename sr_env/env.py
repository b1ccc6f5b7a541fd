"""The Gymnasium environment."""

from __future__ import annotations

__lazy_modules__ = ["sr_env.rendering"]

from typing import Any, SupportsIndex, Unpack

import gymnasium
from gymnasium.error import ResetNeeded

from sr_env.arguments import TaskArguments
from sr_env.base import PoolEnvMixin
from sr_env.core.observation import Observation
from sr_env.core.scene import Scene
from sr_env.dataset.pool import EpisodePool
from sr_env.dataset.sampler import EpisodeSampler, parse_episode_option
from sr_env.episode import Episode
from sr_env.rendering import Window
from sr_zoo.typing import BoolArray, ImageArray


class SRRegionEnv(PoolEnvMixin, gymnasium.Env[Observation, SupportsIndex]):
    """Choose, region by region, which models restore and upscale an image.

    A low-resolution (LR) image is segmented into regions, which are visited in reading order. The current image
    starts as the bicubic upscaling of the LR image. An upscaler replaces the current region with its output and
    finishes it. In SRRegionChain-v0, a tool transforms the region's LR state first, and the region stays current.

    ## Action space

    `Discrete(len(models))`, in the order of `model_names`.

    ## Observation space

    By default `uint8` of shape `(channels, view, view)`: the current image's red, green and blue, the current
    region's mask as 0 or 255, and then the `planes`. `observation="lr"` gives these at LR size, and `"features"`
    gives a `float32` vector. No observation depends on the high-resolution (HR) image except through the LR image.

    ## Reward

    By default the region's PSNR gain over bicubic, less `cost_weight` times the model's cost, both in proportion
    to the region's area. `info["vector_reward"]` holds the two parts.

    ## Episode end

    An episode terminates after its last region, and that step's `info` has `psnr` and `cost`. None is truncated.

    Args:
        render_mode: "rgb_array" or "human".
        pool: an existing pool to play, in place of `arguments`.
        **arguments: see `sr_env.TaskArguments`.

    Raises:
        TypeError: if an argument's name is unknown.
        ValueError: if an argument, an image or a model is invalid.
        FileNotFoundError: if `images` does not exist or holds no image.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array", "human"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self, *, render_mode: str | None = None, pool: EpisodePool | None = None, **arguments: Unpack[TaskArguments]
    ) -> None:
        self._open_pool(pool, arguments, render_mode, self.metadata["render_modes"])
        self.observation_space = self.pool.config.observation_spec.space
        self.action_space = gymnasium.spaces.Discrete(len(self.pool.models))
        self.render_mode = render_mode
        self._sampler: EpisodeSampler | None = None
        self._episode: Episode | None = None
        self._window: Window | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Starts the next episode, or with `options={"episode": k}` episode `k`. `seed` decides only the order."""
        super().reset(seed=seed)
        if seed is not None or self._sampler is None:
            self._sampler = EpisodeSampler(self.pool, self.np_random)
        if options:
            self._episode = self.pool.get_episode(parse_episode_option(options, self.episode_count))
        else:
            self._episode = self.pool.get_episode(self._sampler.sample(), self._sampler.peek)
        if self.render_mode == "human":
            self.render()
        return self._episode.observe(), self._episode.get_reset_info()

    def step(self, action: SupportsIndex) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        episode = self.episode
        reward, info = episode.step(action)
        if self.render_mode == "human":
            self.render()
        return episode.observe(), reward, episode.done, False, info

    @property
    def episode(self) -> Episode:
        if self._episode is None:
            raise ResetNeeded("there is no episode yet: call reset() first")
        return self._episode

    @property
    def scene(self) -> Scene:
        return self.episode.scene

    @property
    def picture(self) -> ImageArray:
        """A copy of the current image, as (height, width, 3)."""
        return self.episode.picture

    def action_masks(self) -> BoolArray:
        """Returns which actions are neither a repeated tool nor beyond the budget, as sb3-contrib expects."""
        return self.episode.get_action_mask()

    def oracle_actions(self) -> list[int]:
        """Returns the actions with the highest return, for the whole episode.

        Raises:
            NoOracleError: if the reward has no oracle, or the search exceeds its limit.
        """
        return self.episode.get_oracle_actions()

    def render(self) -> Any:
        """Draws the current image beside a map of each finished region's model or chain."""
        if self.render_mode is None:
            gymnasium.logger.warn("render() does nothing without a render_mode: pass one to gym.make")
            return None
        frame = self.episode.render()
        if self.render_mode == "rgb_array":
            return frame
        self._window = self._window or Window(self.metadata["render_fps"])
        self._window.show(frame)
        return None

    def get_wrapper_attr(self, name: str) -> Any:
        """Hides `reward_space`, which TorchRL looks up this way and would take for the scalar reward's space."""
        if name == "reward_space":
            raise AttributeError("reward_space describes info['vector_reward']: read it from env.unwrapped")
        return super().get_wrapper_attr(name)

    def close(self) -> None:
        if self._window:
            self._window.close()
            self._window = None
