"""The numbered episodes of a task."""

from __future__ import annotations

import copy
import dataclasses
import operator
import uuid
from collections.abc import Iterable
from typing import Any

from sr_env.arguments import NameOrFunction
from sr_env.cache import SceneCache, compute_key, get_shared_cache
from sr_env.core.scene import Scene
from sr_env.dataset.builder import SceneBuilder
from sr_env.dataset.crops import CropSampler
from sr_env.dataset.manifest import create_manifest, get_version
from sr_env.dataset.sources import create_episode_config, open_images, open_models
from sr_env.dataset.store import OutputStore, UpcomingNumbers
from sr_env.episode import Episode
from sr_env.rewards import create_reward
from sr_env.segment import SEGMENTERS, Labels, segment_image
from sr_env.task import Task, check_region_count, resolve_callable
from sr_zoo.data.image_set import ImageSet
from sr_zoo.models.upscaler import Upscaler
from sr_zoo.progress import track_progress
from sr_zoo.typing import ImageArray

LOOKAHEAD = 128
"""How many upcoming episodes are searched for scenes to fill a batch with."""


class EpisodePool:
    """Episode `k` depends only on the task and on `k`, and never on what was played or cached before it.

    Args:
        task: the environment's arguments.
        images: replaces the task's images, for example with a subset of them.
        cache: replaces the shared cache of the task's `cache_memory` and `cache_disk`.
        models: the result of `open_models(task)`, if the caller has it already and will not edit it.
    """

    def __init__(
        self,
        task: Task,
        images: ImageSet | None = None,
        cache: SceneCache | None = None,
        models: list[Upscaler] | None = None,
    ) -> None:
        self.task = task
        self.reward = create_reward(task.reward, task.reward_kwargs, task.cost_weight)
        self.images = open_images(task) if images is None else images
        if self.reward.needs_annotations and not self.images.annotation_entries:
            raise ValueError(f"reward={task.reward!r} needs label images: pass annotations")
        self._crops = CropSampler(task, self.images)
        self.episode_count = self._crops.episode_count

        self.models = models or open_models(task)
        self.config = create_episode_config(task, self.models)
        builder = SceneBuilder(task, self.models, self.config.graph)
        self.batch_size = builder.batch_size
        self._cache = cache or get_shared_cache(task.cache_memory, task.cache_disk)
        self._store = OutputStore(self._crops, builder, self._cache)
        self._configure_regions()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles this pool's copies of the user's models, whose originals may have been edited since."""
        pairs = zip(self.task.models, self.models, strict=True)
        models = tuple(model if isinstance(source, Upscaler) else source for source, model in pairs)
        return EpisodePool, (dataclasses.replace(self.task, models=models), self.images)

    def __copy__(self) -> EpisodePool:
        """Shares the images, models and caches. Without this method, `copy.copy` would reload them."""
        pool = EpisodePool.__new__(EpisodePool)
        vars(pool).update(vars(self))
        return pool

    def __deepcopy__(self, memo: object) -> EpisodePool:
        return self

    def with_regions(self, regions: int, segmenter: NameOrFunction | None = None) -> EpisodePool:
        """Returns a pool of the same crops with other regions. No model is loaded or run again."""
        pool = copy.copy(self)
        pool.task = dataclasses.replace(self.task, regions=regions, segmenter=segmenter or self.task.segmenter)
        pool._configure_regions()
        return pool

    def get_image_index(self, number: int) -> int:
        """Returns the index in `images` of an episode's image."""
        return self._crops.get_image_index(number)

    def get_episode(self, number: int, get_upcoming: UpcomingNumbers | None = None) -> Episode:
        """Returns a new episode at its first step. See `get_scenes`."""
        return Episode(self.config, self.get_scene(number, get_upcoming), self.reward, number)

    def get_episodes(self, numbers: Iterable[int], get_upcoming: UpcomingNumbers | None = None) -> list[Episode]:
        """Returns a new episode for each of `numbers`. See `get_scenes`."""
        numbers = list(map(operator.index, numbers))
        scenes = self.get_scenes(numbers, get_upcoming)
        return [Episode(self.config, scene, self.reward, number) for number, scene in zip(numbers, scenes, strict=True)]

    def get_scene(self, number: int, get_upcoming: UpcomingNumbers | None = None) -> Scene:
        """Returns an episode's scene. See `get_scenes`."""
        return self._find_scene(number) or self.get_scenes([number], get_upcoming)[0]

    def get_scenes(self, numbers: Iterable[int], get_upcoming: UpcomingNumbers | None = None) -> list[Scene]:
        """Returns the scenes of `numbers`, and builds those that are not cached.

        Args:
            numbers: episode numbers, in any order and with repeats.
            get_upcoming: yields the episodes that will be requested next, which fill a partial batch.
                Default: those that follow the last of `numbers`.

        Raises:
            ValueError: if a number is not in the pool.
        """
        numbers = list(map(operator.index, numbers))
        scenes = {number: scene for number in numbers if (scene := self._find_scene(number))}
        if missing := [number for number in dict.fromkeys(numbers) if number not in scenes]:
            for number in missing:
                if not 0 <= number < self.episode_count:
                    raise ValueError(f"there is no episode {number}: the pool has 0 to {self.episode_count - 1}")
            following = range(numbers[-1] + 1, self.episode_count)[:LOOKAHEAD]
            outputs_by_number = self._store.get_outputs(missing, get_upcoming or following.__iter__)
            for number, outputs in track_progress("Segmenting scenes", outputs_by_number.items()):
                key = self._store.get_key(number)
                image_name = self.images.entries[self.get_image_index(number)].name
                labels = self._get_labels(key, outputs.lr_states[0])
                scenes[number] = Scene(outputs, labels, self.config.cost_model, image_name)
                self._cache.memory.put((key, self._scene_key), scenes[number])
                self._cache.memory.put(key, outputs)
        return [scenes[number] for number in numbers]

    def get_manifest(self) -> dict[str, Any]:
        return create_manifest(self.task, self.images, self.models, self.config.cost_model.costs, self.episode_count)

    def _configure_regions(self) -> None:
        task = self.task
        for entry in self.images.entries:
            check_region_count(task.regions, entry.size[0] // task.scale, entry.size[1] // task.scale, entry.name)
        self._segmenter = resolve_callable("segmenter", task.segmenter, SEGMENTERS)
        if not callable(self._segmenter):
            raise ValueError(f"segmenter must be a name or a function f(lr, regions), got {self._segmenter!r}")
        # A user's segmenter may also have been added to the registry.
        is_built_in = getattr(self._segmenter, "__module__", None) == segment_image.__module__
        self._are_labels_shareable = is_built_in and self._store.is_shareable
        segmenter_id = self._segmenter.__name__ if is_built_in else uuid.uuid4()
        self._labels_key = compute_key(segmenter_id, task.regions, get_version("scikit-image"))
        self._scene_key = compute_key(self._labels_key, self.config.cost_model.settings)

    def _find_scene(self, number: int) -> Scene | None:
        key = self._store.get_key(number) if 0 <= number < self.episode_count else None
        scene: Scene | None = self._cache.memory.get((key, self._scene_key))
        # A scene holds its outputs. Using them last evicts the scene first, so their memory is always counted.
        if scene is None or self._cache.memory.get(key) is None:
            return None
        return scene

    def _get_labels(self, outputs_key: tuple[str, int], lr: ImageArray) -> Labels:
        key = compute_key(outputs_key, self._labels_key)
        if self._are_labels_shareable and (arrays := self._cache.disk.get(key)):
            return arrays["labels"]
        labels = segment_image(lr, self.task.regions, self._segmenter)
        if self._are_labels_shareable:
            self._cache.disk.put(key, {"labels": labels})
        return labels
