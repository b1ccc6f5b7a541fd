"""An episode state together with its scene's rewards."""

from __future__ import annotations

__lazy_modules__ = ["sr_env.rendering"]

from typing import Any, SupportsIndex

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from sr_env.core.scene import Scene
from sr_env.core.state import EpisodeConfig, EpisodeState
from sr_env.rendering import draw_frame
from sr_env.rewards import Reward
from sr_zoo.metrics.psnr import mse_to_psnr
from sr_zoo.typing import ImageArray


class Episode(EpisodeState):
    """One play of a scene.

    Attributes:
        number: the episode's number in its pool.
        rewards: the reward of each step so far.
    """

    def __init__(self, config: EpisodeConfig, scene: Scene, reward: Reward, number: int = 0) -> None:
        super().__init__(config, scene)
        self.scene = scene
        self.reward = reward
        self.number = number
        self.rewards: list[float] = []
        self._terms = reward.get_terms(scene)
        self._summed_mse = 0.0
        self._summed_region_count = 0

    @property
    def finished_mse(self) -> float:
        """What the finished regions add to the whole image's MSE. Each region is added once, when first needed."""
        for region in range(self._summed_region_count, self.region_index):
            self._summed_mse += self.scene.image_mse.item(region, self.chains[region])
        self._summed_region_count = self.region_index
        return self._summed_mse

    @property
    def psnr(self) -> float:
        """The PSNR of the final image. It is meaningful once the episode is `done`."""
        return mse_to_psnr(self.finished_mse)

    def get_reset_info(self) -> dict[str, Any]:
        info: dict[str, Any] = {"episode_number": self.number}
        if self.config.is_masked:
            info["action_mask"] = self.get_action_mask().view(np.int8)
        return info

    def step(self, action: SupportsIndex) -> tuple[float, dict[str, Any]]:
        """Validates and takes `action`, and returns the reward and the info. An error leaves the state unchanged.

        Raises:
            ResetNeeded: if the episode has ended.
            ValueError: if `action` is not in the action space.
        """
        if self.done:
            raise ResetNeeded("the episode has ended: call reset() before step()")
        requested_action = self.validate_action(action)
        info: dict[str, Any] = {"vector_reward": np.array(self.take_action(requested_action))}
        if self.done:
            info["psnr"] = self.psnr
            info["cost"] = self.cost
        if self.config.is_masked:
            info["action_mask"] = self.get_action_mask().view(np.int8)  # The type that `Discrete.sample` requires.
            info["fallback"] = self.actions[-1] != requested_action
        return self.rewards[-1], info

    def take_action(self, action: int) -> tuple[float, float]:
        """Resolves and applies a valid `action`, records its reward, and returns the reward's quality and cost."""
        if self.config.is_masked:
            action = self.resolve_action(action)
        quality, cost = vector_reward = self.compute_vector_reward(action)
        self.apply_action(action)
        self.rewards.append(quality - self.reward.cost_weight * cost)
        return vector_reward

    def compute_vector_reward(self, action: int) -> tuple[float, float]:
        """Returns the quality and the cost that a resolved `action` would earn, without changing the state."""
        node = self.config.graph.successors[self.node][action]
        return self.reward.compute_reward(self, self._terms, node)

    def compute_counterfactual_rewards(self) -> NDArray[np.float64]:
        """Returns the reward that each action would earn now. A masked action earns the fallback's."""
        actions = [self.resolve_action(action) for action in range(self.config.graph.action_count)]
        vector_rewards = map(self.compute_vector_reward, actions)
        return np.array([quality - self.reward.cost_weight * cost for quality, cost in vector_rewards])

    def get_oracle_actions(self) -> list[int]:
        """Returns the actions with the highest return for the whole episode, whatever has been played.

        Raises:
            NoOracleError: if the reward has no oracle, or the search exceeds its limit.
        """
        chains = self.config.graph.chains
        return [action for chain in self.reward.find_best_chains(self.scene) for action in chains[chain]]

    def render(self) -> ImageArray:
        """Returns the current image beside a map of each finished region's chain."""
        return draw_frame(self.picture, self.regions.labels, self.chains, self.config.chain_names)
