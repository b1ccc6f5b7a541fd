"""The order in which one environment plays its pool."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from sr_env.dataset.pool import LOOKAHEAD, EpisodePool


class EpisodeSampler:
    """Shuffled epochs of the whole pool; or, on the `val` and `test` splits, every `stride`-th episode from `start`."""

    def __init__(self, pool: EpisodePool, rng: np.random.Generator, start: int = 0, stride: int = 1) -> None:
        self._episode_count = pool.episode_count
        self._rng = rng
        self._is_sequential = pool.task.split in ("val", "test")
        self._stride = stride
        self._position = start if self._is_sequential else 0
        self._epoch = np.zeros(0, int)

    def sample(self) -> int:
        """Returns the next episode's number."""
        if self._is_sequential:
            number = self._position % self._episode_count
            self._position += self._stride
            return number
        if self._position == len(self._epoch):
            self._epoch = self._rng.permutation(self._episode_count)[::-1]
            self._position = 0
        self._position += 1
        return int(self._epoch[self._position - 1])

    def peek(self, count: int = LOOKAHEAD) -> list[int]:
        """Returns up to `count` of the next numbers, without drawing from the generator."""
        if self._is_sequential:
            return [(self._position + index * self._stride) % self._episode_count for index in range(count)]
        return list(self._epoch[self._position : self._position + count].tolist())


def parse_episode_option(options: Mapping[str, Any], episode_count: int) -> int:
    """Returns the episode that `reset`'s `options` request.

    Raises:
        ValueError: if an option is unknown, or the episode is not in the pool.
    """
    if set(options) != {"episode"}:
        raise ValueError(f"unknown reset options {list(options)}: the only one is 'episode'")
    number = options["episode"]
    if not isinstance(number, numbers.Integral) or not 0 <= int(number) < episode_count:
        raise ValueError(f"there is no episode {number!r}: the pool has 0 to {episode_count - 1}")
    return int(number)
