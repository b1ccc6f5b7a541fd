"""What the single and the vector environment both expose about their task."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sr_env.arguments import TaskArguments
from sr_env.dataset.pool import EpisodePool
from sr_env.task import Task
from sr_zoo.validation import check_choice


class PoolEnvMixin:
    """The properties of an environment that plays the episodes of one pool."""

    pool: EpisodePool
    reward_dim = 2

    def _open_pool(
        self, pool: EpisodePool | None, arguments: TaskArguments, render_mode: str | None, render_modes: Sequence[str]
    ) -> None:
        check_choice("render_mode", render_mode, (None, *render_modes))
        # Gymnasium's registry always passes `task`.
        if pool is not None and (ignored := [name for name in arguments if name != "task"]):
            raise ValueError(f"a pool has its own arguments, so {', '.join(ignored)} cannot be passed with one")
        self.pool = pool or EpisodePool(Task.from_arguments(**arguments))

    @property
    def reward_space(self) -> spaces.Box[np.float64]:
        """The space of one environment's `info["vector_reward"]`: quality and cost."""
        return spaces.Box(np.array([-np.inf, 0]), np.inf, (self.reward_dim,), np.float64)

    @property
    def task(self) -> Task:
        return self.pool.task

    @property
    def model_names(self) -> list[str]:
        """Each action's model."""
        return list(self.pool.config.model_names)

    @property
    def model_costs(self) -> list[float]:
        """Each action's multiply-adds, relative to `sr_zoo.models.cost.get_cost_unit(scale)`."""
        return list(self.pool.config.cost_model.costs)

    @property
    def chain_names(self) -> list[str]:
        """The name of each column of a scene's tables. Without tools, these are `model_names`."""
        return self.pool.config.chain_names

    @property
    def episode_count(self) -> int:
        return self.pool.episode_count

    def manifest(self) -> dict[str, Any]:
        """Returns the resolved arguments, the hashes of images and weights, precisions and versions, JSON-ready."""
        return self.pool.get_manifest()
