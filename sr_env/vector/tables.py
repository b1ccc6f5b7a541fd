"""A pool's scenes, packed into a few arrays that the batched backend can index."""

from __future__ import annotations

import math
from itertools import batched
from typing import Any

import numpy as np

from sr_env.core.features import create_node_features
from sr_env.core.scene import Scene
from sr_env.dataset.pool import EpisodePool
from sr_env.dataset.store import UpcomingNumbers
from sr_env.vector.backend import Array, ArrayLibrary, Indices
from sr_zoo.progress import track_progress

LOAD_GROUP_SIZE = 256
"""How many scenes are held unpacked at once."""


def get_word_dtype(zoom: int) -> str:
    """Returns the largest integer type, common to NumPy and torch, whose size divides `zoom` bytes."""
    return f"int{8 * (1 if zoom == 3 else zoom)}"


def get_table_shapes(pool: EpisodePool) -> dict[str, tuple[str, tuple[int, ...]]]:
    """Returns the dtype and the shape of each table's entry for one scene."""
    spec = pool.config.observation_spec
    graph = pool.config.graph
    # An episode that has ended is in an extra, empty region whose entries are all 0.
    row_count = pool.task.regions + 1
    shapes: dict[str, tuple[str, tuple[int, ...]]] = {
        "sizes": ("int64", (row_count,)),
        # The quality and the cost of entering a node, and what that adds to the image's MSE.
        "terms": ("float64", (row_count, graph.node_count, 3)),
    }
    if spec.kind == "features":
        inner_node_count = graph.node_count - graph.root
        return shapes | {"features": ("float32", (row_count, inner_node_count, spec.feature_count))}

    word_dtype = get_word_dtype(spec.zoom)
    lr_pixel_count = (spec.side // spec.zoom) ** 2
    shapes["labels"] = ("int16" if row_count < 2**15 else "int32", (lr_pixel_count,))
    shapes["first_images"] = ("uint8", (3, spec.side, spec.side))
    if spec.kind == "image" or graph.has_tools:  # Otherwise no step changes a color.
        # A block is the 3 × zoom × zoom bytes that one LR pixel covers, side by side.
        block_words = 3 * spec.zoom**2 // np.dtype(word_dtype).itemsize
        shapes["blocks"] = (word_dtype, (graph.node_count, lr_pixel_count, block_words))
    return shapes


def estimate_megabytes(pool: EpisodePool) -> float:
    """Returns the size of the tables once the whole pool has been played."""
    scene_bytes = sum(np.dtype(dtype).itemsize * math.prod(shape) for dtype, shape in get_table_shapes(pool).values())
    return pool.episode_count * scene_bytes / 1e6


class SceneTables:
    """The tables of `get_table_shapes`, indexed by episode number first. A scene is packed when first played."""

    def __init__(self, pool: EpisodePool, arrays: ArrayLibrary) -> None:
        self._pool = pool
        self._arrays = arrays
        self._is_loaded = np.zeros(pool.episode_count, bool)
        shapes = get_table_shapes(pool)
        self._tables = {
            name: arrays.zeros(dtype, pool.episode_count, *shape) for name, (dtype, shape) in shapes.items()
        }

    def __getitem__(self, name: str) -> Array:
        return self._tables[name]

    def __contains__(self, name: str) -> bool:
        return name in self._tables

    def __deepcopy__(self, memo: object) -> SceneTables:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles as empty tables, which can be loaded again."""
        return SceneTables, (self._pool, self._arrays)

    def load(self, numbers: Indices, get_upcoming: UpcomingNumbers) -> None:
        """Packs those of the scenes `numbers` that are not packed yet."""
        if self._is_loaded[numbers].all():
            return

        def get_unloaded_upcoming() -> list[int]:
            return [number for number in get_upcoming() if not self._is_loaded[number]]

        missing = np.unique(numbers[~self._is_loaded[numbers]]).tolist()
        groups = batched(missing, LOAD_GROUP_SIZE)
        scenes = (scene for group in groups for scene in self._pool.get_scenes(group, get_unloaded_upcoming))
        for number, scene in zip(track_progress("Packing scenes", missing), scenes, strict=True):
            for name, entry in self._pack_scene(scene).items():
                table = self._tables[name]
                table[number] = self._arrays.asarray(entry.reshape(table.shape[1:]))
            self._is_loaded[number] = True

    def _pack_scene(self, scene: Scene) -> dict[str, Any]:
        spec = self._pool.config.observation_spec
        graph = scene.graph
        terms = np.zeros(self._tables["terms"].shape[1:])
        terms[:-1, :, :2] = self._pool.reward.get_terms(scene)
        terms[:-1, : graph.chain_count, 2] = scene.image_mse[:, : graph.chain_count]
        entries: dict[str, Any] = {"sizes": np.array([*scene.regions.sizes, 0]), "terms": terms}

        if "features" in self:
            inner_nodes = range(graph.root, graph.node_count)
            features = [create_node_features(spec, scene, node, slice(None)) for node in inner_nodes]
            return entries | {"features": np.stack(features, 1)}

        get_layer = scene.get_layer if spec.kind == "image" else scene.get_lr_layer
        entries["labels"] = scene.regions.labels.copy()
        entries["first_images"] = get_layer(graph.root).copy()
        if "blocks" in self:
            lr_side = len(scene.lr)
            words = np.stack([get_layer(node) for node in range(graph.node_count)]).view(get_word_dtype(spec.zoom))
            # (node, color, LR row, row in the block, LR column, word in the block's row)
            words = words.reshape(graph.node_count, 3, lr_side, spec.zoom, lr_side, -1)
            entries["blocks"] = words.transpose(0, 2, 4, 1, 3, 5).copy()
        return entries
