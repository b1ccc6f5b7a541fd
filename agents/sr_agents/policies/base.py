"""The interfaces of policies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from sr_env.core.observation import Observation
from sr_env.core.state import EpisodeState
from sr_env.episode import Episode
from sr_env.task import Task
from sr_zoo.models.upscaler import Upscaler

type Actions = NDArray[np.int64]
type ActionMasks = NDArray[np.bool_]


class Predictor(Protocol):
    """Anything with Stable-Baselines3's `predict(observation) -> (action, state)`."""

    def predict(self, observation: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]: ...


class RegionObservations(NamedTuple):
    """The observations that together show one region, which may be larger than the view."""

    windows: Sequence[Observation]
    areas: Sequence[int] = (1,)
    """How much of the region each window shows."""
    gain_weight: float = 1.0
    """The factor on the region's gain, for a policy that trades gains against costs."""

    @classmethod
    def from_state(cls, state: EpisodeState) -> RegionObservations:
        windows = state.get_region_observations()
        return cls(windows) if len(windows) == 1 else cls(windows, state.get_observation_areas(windows))

    def get_majority_action(self, window_actions: Sequence[int]) -> int:
        """Return the action whose windows show the largest part of the region."""
        if len(window_actions) == 1:
            return window_actions[0]
        areas = np.array(self.areas)
        return max(window_actions, key=lambda action: areas[np.equal(window_actions, action)].sum())


class BasePolicy:
    """The hooks through which evaluation and routing configure this package's policies."""

    seen: frozenset[str] = frozenset()
    """The pixel hashes of the images that the policy was trained or tuned on."""

    def get_training_identifiers(self) -> frozenset[str]:
        """Return `seen`, and any signatures that also match re-encoded copies of those images."""
        return self.seen

    def validate_task(self, task: Task, models: Sequence[Upscaler]) -> None:
        """Raise ValueError if the policy's actions or observations would have another meaning in `task`."""

    def with_default_cost_weight(self, cost_weight: float) -> Self:
        """Return a policy that follows `cost_weight`, if this one can and the user has assigned it none."""
        return self

    def with_cost_weight(self, cost_weight: float) -> Self:
        """Return a copy that follows `cost_weight`.

        Raises:
            ValueError: the policy does not predict gains, so it cannot trade them against costs.
        """
        raise ValueError(f"cost_weight={cost_weight} requires an agent of our DQN, got {type(self).__name__}")

    def with_sampled_observations(self, device: str) -> Self | None:
        """Return a copy on `device` that takes one sample for each LR pixel, or None if the policy reads more."""
        return None


class BatchPolicy(BasePolicy):
    """A policy without memory, which can therefore select actions for many episodes at once."""

    def select_actions(self, regions: Sequence[RegionObservations], action_masks: ActionMasks | None = None) -> Actions:
        """Return one action for each region. `action_masks` has shape (regions, actions)."""
        raise NotImplementedError

    def predict(
        self,
        observation: Observation,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: NDArray[Any] | None = None,
    ) -> tuple[Any, None]:
        """Return the action for one observation, or the actions for a batch, and None as the state.

        Raises:
            ValueError: `observation` is neither a uint8 image nor a float vector, nor a batch of them.
        """
        observations = np.asarray(observation)
        observation_ndim = 3 if observations.dtype == np.uint8 else 1
        if observations.ndim - observation_ndim not in (0, 1):
            raise ValueError(
                "observation must be a 3-D uint8 image, a 1-D feature vector or a batch of them, "
                f"got {observations.dtype} of shape {observations.shape}"
            )
        batch = observations.reshape(-1, *observations.shape[-observation_ndim:])
        masks = None if action_masks is None else np.atleast_2d(action_masks).astype(bool)
        actions = self.select_actions([RegionObservations([window]) for window in batch], masks)
        return actions.reshape(observations.shape[:-observation_ndim])[()], None


class EpisodePolicy(BasePolicy):
    """A reference policy that reads the episode itself, and not its observations."""

    def run_episode(self, episode: Episode) -> None:
        """Take actions in a new `episode` until it is done."""
        raise NotImplementedError


type Policy = Predictor | EpisodePolicy
