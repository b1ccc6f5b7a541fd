"""What the vector environment requires of the object that holds its episodes."""

from __future__ import annotations

__lazy_modules__ = ["torch"]

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from sr_env.dataset.store import UpcomingNumbers
from sr_zoo.typing import BoolArray

type Array = Any
"""A NumPy array, or a torch tensor on the backend's device."""
type Indices = NDArray[np.int64]


@dataclass(frozen=True)
class ArrayLibrary:
    """NumPy if `device` is None, and else torch on that device."""

    device: torch.device | None = None

    @property
    def xp(self) -> Any:
        """The module, for the functions that both libraries spell alike."""
        return np if self.device is None else torch

    def asarray(self, values: Any) -> Array:
        return np.asarray(values) if self.device is None else torch.as_tensor(values, device=self.device)

    def to_numpy(self, array: Array) -> NDArray[Any]:
        return np.asarray(array if self.device is None else array.cpu())

    def zeros(self, dtype: str, *shape: int) -> Array:
        return self.xp.zeros(shape, dtype=getattr(self.xp, dtype), device=self.device)

    def take(self, array: Array, indices: Array) -> Array:
        """Returns `array[indices]` for one-dimensional `indices`, by the library's fastest route."""
        return array.take(indices, 0) if self.device is None else array.index_select(0, indices)

    def transpose(self, matrix: Array) -> Array:
        """Returns a contiguous transpose. OpenCV's is four times as fast as NumPy's."""
        if self.device is not None:
            return matrix.T.contiguous()
        return cv2.transpose(matrix) if matrix.size else matrix.T

    def move_channels_last(self, images: Array) -> Array:
        """Returns (count, channels, height, width) as a contiguous (count, height, width, channels)."""
        if self.device is not None:
            return images.permute(0, 2, 3, 1).contiguous()
        result = np.empty((len(images), *images.shape[2:], images.shape[1]), images.dtype)
        for planes, image in zip(images, result, strict=True):
            cv2.merge(list(planes), image)
        return result


class PendingStep(NamedTuple):
    """A step whose results are known, and which has not changed any environment yet."""

    vector_rewards: Array
    """(environments, 2). It is 0 for an episode that had already ended."""
    actions: Array
    """The resolved actions."""
    terminated: BoolArray
    commit: Callable[[], None]


class Backend(Protocol):
    """A batch of episodes. Whatever can raise happens in a `prepare_` method, which changes no episode."""

    arrays: ArrayLibrary
    numbers: Indices
    """Each environment's episode number."""

    @property
    def done(self) -> BoolArray: ...

    @property
    def region_indices(self) -> Indices: ...

    def prepare_reset(
        self, env_indices: Indices, numbers: Indices, get_upcoming: UpcomingNumbers
    ) -> Callable[[], None]:
        """Loads the episodes `numbers`, and returns a function that starts them in the environments `env_indices`."""

    def prepare_step(self, requested_actions: Array) -> PendingStep:
        """Resolves valid actions and computes their rewards."""

    def observe(self) -> Array: ...

    def observe_finished(self, env_indices: Indices) -> Array:
        """Returns the observations of these finished episodes only."""

    def get_action_masks(self) -> Array: ...

    def get_outcomes(self, env_indices: Indices) -> NDArray[np.float64]:
        """Returns the PSNR and the cost of these finished episodes, as (len(env_indices), 2)."""
