"""A condition: one environment, with its training, validation and test episodes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sr_agents.baselines.untuned import Fixed
from sr_agents.evaluation.held_out import exclude_training_images
from sr_env.arguments import ARGUMENTS
from sr_env.dataset.pool import EpisodePool
from sr_env.dataset.sources import open_images, open_models
from sr_env.task import Task
from sr_zoo.data.image_set import ImageSet

TRAIN = "train"
VALIDATION = "validation"
TEST = "test"
RESERVED_ARGUMENTS = ("images", "split")
"""The environment's arguments that an experiment sets itself."""


@dataclass(frozen=True, kw_only=True)
class Condition:
    """`run_experiment` documents the fields. Workers receive this, and open the pools themselves."""

    arguments: Mapping[str, Any]
    train_images: ImageSet | None
    validation_images: ImageSet | None
    test_images: ImageSet | None
    validation_episodes: int
    test_episodes: int
    test_splits: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Condition:
        """Separate the environment's arguments from the other fields, and open the images.

        Raises:
            ValueError: a key is unknown, or a test split has a reserved name.
        """
        own_names = [name for name in cls.__dataclass_fields__ if name != "arguments"]
        env_names = [name for name in ARGUMENTS if name not in RESERVED_ARGUMENTS]
        validate_keys("a condition", settings, [*own_names, *env_names])
        values = {name: settings[name] for name in own_names if name in settings}
        for name in ("train_images", "validation_images", "test_images"):
            values[name] = None if values[name] is None else ImageSet.open(values[name])
        for name, overrides in values.get("test_splits", {}).items():
            if name in (TRAIN, VALIDATION, TEST):
                raise ValueError(f"test_splits must not use the reserved name {name!r}")
            validate_keys(f"the test split {name!r}", overrides, ["images", *env_names])
        return cls(arguments={name: settings[name] for name in env_names if name in settings}, **values)

    def validate_overrides(self, overrides: Mapping[str, Any]) -> None:
        """Raise ValueError if an agent's own arguments for the environment are invalid. No model is loaded."""
        self._create_train_task(overrides)

    def open_pools(self, overrides: Mapping[str, Any]) -> dict[str, EpisodePool]:
        """Return the pools of `TRAIN`, `VALIDATION`, `TEST` and each test split.

        No pool but the first has an image that the agent or a model is trained on, or a copy of one.

        Args:
            overrides: an agent's own arguments for the environment.

        Raises:
            ValueError: an argument is invalid, or a pool is left without images.
        """
        arguments = {**self.arguments, **overrides}
        test_arguments = arguments | self._select_images(self.test_images, "test") | {"episodes": self.test_episodes}
        validation_arguments = arguments | self._select_images(self.validation_images, "val")
        arguments_by_split: dict[str, dict[str, Any]] = {
            VALIDATION: validation_arguments | {"episodes": self.validation_episodes},
            TEST: test_arguments,
        }
        for name, split_overrides in self.test_splits.items():
            whole_set = {"split": None} if "images" in split_overrides else {}
            arguments_by_split[name] = {**test_arguments, **split_overrides, **whole_set}
        tasks = {name: Task.from_arguments(**values) for name, values in arguments_by_split.items()}

        train_task = self._create_train_task(overrides)
        train_images = open_images(train_task)
        for task in (tasks[VALIDATION], tasks[TEST]):
            if task.split:
                train_images = train_images.exclude(open_images(task).pixel_hashes)
        trained_policy = Fixed(0)  # Stands for the policies that will be trained.
        trained_policy.seen = frozenset(train_images.identifiers)

        pools = {TRAIN: EpisodePool(train_task, train_images)}
        for name, task in tasks.items():
            held_out = exclude_training_images(open_images(task), [trained_policy], open_models(task))
            pools[name] = EpisodePool(replace(task, split=None), held_out)
        return pools

    def _create_train_task(self, overrides: Mapping[str, Any]) -> Task:
        return Task.from_arguments(images=self.train_images, **{**self.arguments, **overrides})

    def _select_images(self, images: ImageSet | None, split: str) -> dict[str, Any]:
        """Return the arguments for all of `images`, or without them for that `split` of the training images."""
        return {"images": self.train_images, "split": split} if images is None else {"images": images}


def validate_keys(subject: str, settings: Any, known_keys: list[str]) -> None:
    """Raise ValueError unless `settings` is a mapping with none but `known_keys`."""
    if not isinstance(settings, Mapping):
        raise ValueError(f"{subject} must be a mapping of settings, got {settings!r}")
    if unknown_keys := [key for key in settings if key not in known_keys]:
        raise ValueError(f"{subject} has the unknown key {unknown_keys[0]!r}: the keys are {', '.join(known_keys)}")
