"""The backend that steps all environments with a few array operations, in NumPy or in torch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sr_env.core.budget import MAX_LEVEL, is_affordable
from sr_env.core.graph import NO_EDGE
from sr_env.dataset.pool import EpisodePool
from sr_env.dataset.store import UpcomingNumbers
from sr_env.rewards import TableReward
from sr_env.vector.backend import Array, ArrayLibrary, Indices, PendingStep
from sr_env.vector.canvases import BatchedCanvas
from sr_env.vector.tables import SceneTables
from sr_zoo.metrics.psnr import mse_to_psnr
from sr_zoo.typing import BoolArray

REQUIREMENTS = "a reward that is a table, a view of the whole crop, and no 'models' plane among features"


def supports_batching(pool: EpisodePool) -> bool:
    """Returns whether `pool` meets the `REQUIREMENTS`."""
    task = pool.task
    if not isinstance(pool.reward, TableReward) or task.crop is None:
        return False
    return "models" not in task.planes if task.observation == "features" else task.crop == task.view


class BatchedBackend:
    """Implements `Backend`. It is `EpisodeState` with an array for each integer, and the tests compare the two."""

    def __init__(self, pool: EpisodePool, env_count: int, arrays: ArrayLibrary) -> None:
        assert pool.task.crop is not None
        self.arrays = arrays
        self.numbers = np.zeros(env_count, np.int64)
        self.done: BoolArray = np.zeros(env_count, bool)
        self._config = config = pool.config
        self._region_count = pool.task.regions
        self._lr_pixel_count = (pool.task.crop // pool.task.scale) ** 2
        self._limit = config.cost_model.get_limit(self._lr_pixel_count)
        self._tables = SceneTables(pool, arrays)
        self._canvas = None if "features" in self._tables else BatchedCanvas(config, self._tables, arrays, env_count)
        self._is_started = False

        self._successors = arrays.asarray(config.graph.successors)
        self._edge_masks = arrays.asarray(config.graph.edge_masks)
        self._macs = arrays.asarray(config.cost_model.macs)
        self._budgeted_macs = arrays.asarray(config.cost_model.budgeted_macs)

        self._scene_numbers = arrays.zeros("int64", env_count)
        self._regions = arrays.zeros("int64", env_count)
        self._nodes = arrays.zeros("int64", env_count)
        self._spent_macs = arrays.zeros("int64", env_count)
        self._remaining_macs = arrays.zeros("int64", env_count)
        self._remaining_pixels = arrays.zeros("int64", env_count)
        self._finished_mse = arrays.zeros("float64", env_count)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickled tables are empty, so this loads the current scenes again."""
        vars(self).update(state)
        if self._is_started:
            self._tables.load(self.numbers, list)

    @property
    def region_indices(self) -> Indices:
        return self.arrays.to_numpy(self._regions)

    def prepare_reset(
        self, env_indices: Indices, numbers: Indices, get_upcoming: UpcomingNumbers
    ) -> Callable[[], None]:
        self._tables.load(numbers, get_upcoming)

        def commit() -> None:
            self.numbers[env_indices] = numbers
            self.done[env_indices] = False
            envs = self.arrays.asarray(env_indices)
            scene_numbers = self.arrays.asarray(numbers)
            self._scene_numbers[envs] = scene_numbers
            self._regions[envs] = 0
            self._nodes[envs] = self._config.graph.root
            self._spent_macs[envs] = 0
            self._remaining_macs[envs] = self._limit or 0
            self._remaining_pixels[envs] = self._lr_pixel_count
            self._finished_mse[envs] = 0
            if self._canvas:
                self._canvas.reset(envs, scene_numbers)
            self._select_regions()
            self._is_started = True

        return commit

    def prepare_step(self, requested_actions: Array) -> PendingStep:
        xp = self.arrays.xp
        take = self.arrays.take
        graph = self._config.graph
        sizes = self._region_sizes
        actions = requested_actions
        if self._config.is_masked:
            is_allowed = self._successors[self._nodes, actions] != NO_EDGE
            if self._limit is not None:
                is_allowed &= is_affordable(self._remaining_macs, sizes, take(self._budgeted_macs, actions))
            actions = xp.where(is_allowed, actions, self._config.cost_model.fallback_action)
        nodes = self._successors[self._nodes, actions]
        terms = take(self._tables["terms"].reshape(-1, 3), self._rows * graph.node_count + nodes)

        is_running = sizes > 0
        finishes_region = (nodes < graph.chain_count) & is_running
        next_regions = self._regions + finishes_region
        next_done = self.arrays.to_numpy(next_regions == self._region_count)

        def commit() -> None:
            if self._canvas:
                self._canvas.enter_nodes(self._scene_numbers, self._regions, nodes)
            self._spent_macs += sizes * take(self._macs, actions)
            self._finished_mse += terms[:, 2]
            if self._limit is not None:
                self._remaining_macs -= sizes * take(self._budgeted_macs, actions)
                self._remaining_pixels -= sizes * finishes_region
            if graph.has_tools:
                self._nodes = xp.where(is_running & ~finishes_region, nodes, graph.root)
            self._regions = next_regions
            self.done = next_done
            self._select_regions()

        return PendingStep(terms[:, :2], actions, next_done & ~self.done, commit)

    def observe(self) -> Array:
        spec = self._config.observation_spec
        budget_levels: Array = None
        if "budget" in spec.planes:
            budget_levels = self._config.cost_model.compute_level(self._remaining_macs, self._remaining_pixels)
        if self._canvas:
            return self._canvas.observe(self._regions, self._nodes, budget_levels)

        features = self._tables["features"]  # (scenes, regions + 1, inner nodes, features)
        indices = self._rows * features.shape[2] + (self._nodes - self._config.graph.root)
        observations = self.arrays.take(features.reshape(-1, spec.feature_count), indices)
        if "budget" in spec.planes:
            observations[:, spec.feature_slices["budget"]] = budget_levels[:, None] / MAX_LEVEL
        return observations

    def observe_finished(self, env_indices: Indices) -> Array:
        if self._canvas:
            return self._canvas.observe_finished(self.arrays.asarray(env_indices))
        return self.arrays.zeros("float32", len(env_indices), self._config.observation_spec.feature_count)

    def get_action_masks(self) -> Array:
        masks = self.arrays.take(self._edge_masks, self._nodes)
        if self._limit is not None:
            masks &= is_affordable(self._remaining_macs[:, None], self._region_sizes[:, None], self._budgeted_macs)
        return masks

    def get_outcomes(self, env_indices: Indices) -> NDArray[np.float64]:
        mse = self.arrays.to_numpy(self._finished_mse)[env_indices]
        spent_macs = self.arrays.to_numpy(self._spent_macs)[env_indices]
        costs = spent_macs / (self._config.cost_model.unit * self._lr_pixel_count)
        return np.column_stack([list(map(mse_to_psnr, mse.tolist())), costs])

    def _select_regions(self) -> None:
        """Updates what depends on the current regions: their rows in the tables and their sizes."""
        self._rows = self._scene_numbers * (self._region_count + 1) + self._regions
        self._region_sizes = self.arrays.take(self._tables["sizes"].reshape(-1), self._rows)
