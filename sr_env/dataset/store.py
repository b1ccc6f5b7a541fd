"""Model outputs by episode number: from a cache if possible, and else built together with upcoming episodes."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable, Iterable, Sequence
from itertools import batched, islice

import cv2
import numpy as np
from cachetools import FIFOCache

from sr_env.cache import SceneCache, compute_key
from sr_env.core.scene import ModelOutputs
from sr_env.dataset.builder import SceneBuilder
from sr_env.dataset.crops import CropSampler
from sr_zoo.progress import ProgressBar, track_progress

PREFETCHED_BATCHES = 8
"""How many batches of prefetched outputs are held for their episodes, even if both caches are off."""

type UpcomingNumbers = Callable[[], Iterable[int]]
"""Yields the episodes that will probably be played next. It is called only on a cache miss."""


class OutputStore:
    """Keys come from the pixels and from what the models really compute.

    Nothing tells when a user's code or its state has changed. If a model or the degradation is the user's, the keys
    are therefore unique to this store, and nothing is written to disk.
    """

    def __init__(self, crops: CropSampler, builder: SceneBuilder, cache: SceneCache) -> None:
        self._crops = crops
        self._builder = builder
        self._cache = cache
        self.is_shareable = crops.settings is not None and builder.settings is not None
        settings = (crops.settings, builder.settings, np.__version__, cv2.__version__)
        settings_key = compute_key(settings if self.is_shareable else uuid.uuid4())
        self._image_keys = [compute_key(settings_key, image_key) for image_key in crops.compute_image_keys()]
        self._prefetched: FIFOCache[int, ModelOutputs] = FIFOCache(PREFETCHED_BATCHES * builder.batch_size)
        self._lock = threading.Lock()

    def get_key(self, number: int) -> tuple[str, int]:
        return self._image_keys[self._crops.get_image_index(number)], number

    def get_outputs(self, numbers: Sequence[int], get_upcoming: UpcomingNumbers) -> dict[int, ModelOutputs]:
        """Returns the outputs of distinct `numbers`. Spare slots in the last batch go to upcoming episodes."""
        found = {
            number: outputs for number in track_progress("Loading scenes", numbers) if (outputs := self._find(number))
        }
        # Sorted by image, so that each file is decoded once.
        missing = sorted((number for number in numbers if number not in found), key=self._crops.get_image_index)
        if not missing:
            return found

        requested = set(numbers)
        spare_slot_count = -len(missing) % self._builder.batch_size
        upcoming = dict.fromkeys(get_upcoming()) if spare_slot_count else {}
        candidates = (number for number in upcoming if number not in requested and not self._is_stored(number))
        missing += islice(candidates, spare_slot_count)

        with ProgressBar("Building scenes", len(missing)) as bar:
            for batch in batched(missing, self._builder.batch_size):
                crops = [self._crops.sample_crop(number) for number in batch]
                for number, outputs in zip(batch, self._builder.build(crops, bar.advance), strict=True):
                    self._save(number, outputs)
                    if number in requested:
                        found[number] = outputs
                    else:
                        with self._lock:
                            self._prefetched[number] = outputs
        return found

    def _find(self, number: int) -> ModelOutputs | None:
        key = self.get_key(number)
        with self._lock:
            prefetched = self._prefetched.pop(number, None)
        outputs: ModelOutputs | None = self._cache.memory.get(key) or prefetched
        if outputs is None and self.is_shareable and (arrays := self._cache.disk.get(compute_key(key))):
            return ModelOutputs(**arrays)
        return outputs

    def _is_stored(self, number: int) -> bool:
        key = self.get_key(number)
        if number in self._prefetched or self._cache.memory.get(key) is not None:
            return True
        return self.is_shareable and compute_key(key) in self._cache.disk

    def _save(self, number: int, outputs: ModelOutputs) -> None:
        key = self.get_key(number)
        self._cache.memory.put(key, outputs)
        if self.is_shareable:
            self._cache.disk.put(compute_key(key), outputs.get_arrays())
