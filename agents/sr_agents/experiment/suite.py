"""Frozen benchmark suites, and the reference results that ship with them."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sr_agents.experiment.agents import AgentSource
from sr_agents.experiment.identity import find_differences
from sr_agents.experiment.run import Run
from sr_agents.experiment.runner import complete_runs, plan_runs
from sr_agents.experiment.summary import Experiment
from sr_env.task import DEFAULT_COST_WEIGHT
from sr_zoo.data.image_set import ImageSet, ImageSources
from sr_zoo.data.verification import verify_named_set
from sr_zoo.storage.serialization import write_json
from sr_zoo.typing import ProgressCallback
from sr_zoo.validation import check_choice

REFERENCES_DIRECTORY = Path(__file__).parent / "references"
REFERENCES_FILE_NAME = "references.json"


@dataclass(frozen=True, kw_only=True)
class Suite:
    """An experiment without its agents. A released suite never changes: a change gets a new name."""

    conditions: Mapping[str, Mapping[str, Any]]
    named_sets: Mapping[str, str]
    """For `train_images`, `validation_images` and `test_images`, a named set with a pinned digest."""
    steps: int
    seeds: int
    reference_agents: Mapping[str, AgentSource]


# Every argument that decides an episode is stated, so that a change of a default cannot change the suite.
_SHARED_ARGUMENTS: dict[str, Any] = {
    "scale": 4,
    "crop": 96,
    "view": 96,
    "regions": 16,
    "segmenter": "slic",
    "reward": "region_gain",
    "observation": "image",
    "channels_last": False,
    "episodes": 2048,
    "validation_episodes": 100,
    "test_episodes": 400,
}
_GENERALISTS = ("bicubic", "edsr-xs", "edsr-s", "srrdn", "mrdn", "edsr", "mdcn")
_STRENGTHS = {"noise_sigma": (5, 15), "blur_sigma": (0.6, 0.9), "jpeg_quality": (40, 70)}
_STRONGER = {"noise_sigma": (15, 25), "blur_sigma": (0.9, 1.2), "jpeg_quality": (20, 40)}
_ZONES = {"pitch": 32}
_STACKED = {"pitch": 24, "probability": 0.5}

STANDARD_V1 = Suite(
    conditions={
        "cost": {
            **_SHARED_ARGUMENTS,
            "task": "SRRegion-v0",
            "models": _GENERALISTS,
            "cost_weight": DEFAULT_COST_WEIGHT,
            "planes": (),
        },
        "budget": {
            **_SHARED_ARGUMENTS,
            "task": "SRRegionBudget-v0",
            "models": _GENERALISTS,
            "cost_weight": 0.0,
            "budget": 0.3,
            "planes": ("budget",),
        },
        "mixed": {
            **_SHARED_ARGUMENTS,
            "task": "SRRegionMixed-v0",
            "episodes": 4096,
            "models": ("edsr-s-clean", "edsr-s-noise", "edsr-s-blur", "edsr-s-jpeg"),
            "cost_weight": 0.0,
            "planes": (),
            "degradation": "zones",
            "degradation_kwargs": _ZONES | _STRENGTHS,
            "test_splits": {"stronger": {"degradation_kwargs": _ZONES | _STRONGER}},
        },
        "chain": {
            **_SHARED_ARGUMENTS,
            "task": "SRRegionChain-v0",
            "cache_memory": 4096,  # A scene has 32 layers, and the default would not hold the pool.
            "models": ("deblur", "denoise", "dejpeg", "edsr-s"),
            "cost_weight": 1.0,
            "planes": ("tools",),
            "degradation": "stacked",
            "degradation_kwargs": _STACKED | _STRENGTHS,
            "test_splits": {"stronger": {"degradation_kwargs": _STACKED | _STRONGER}},
        },
    },
    named_sets={"train_images": "BSDS500-train", "validation_images": "BSDS500-test", "test_images": "B100"},
    steps=100_000,
    seeds=3,
    reference_agents={
        "dqn (reference)": {"algorithm": "dqn", "observation": "image"},
        "sb3-ppo (reference)": {"algorithm": "sb3-ppo", "observation": "features"},
        "sb3-dqn (reference)": {"algorithm": "sb3-dqn", "observation": "features"},
    },
)
SUITES = {"standard-v1": STANDARD_V1}


def run_suite(
    name: str,
    agents: Mapping[str, AgentSource] | None = None,
    *,
    output: str | os.PathLike[str],
    train_images: ImageSources | None = None,
    validation_images: ImageSources | None = None,
    test_images: ImageSources | None = None,
    references: bool = True,
    executor: Executor | None = None,
    progress_callback: ProgressCallback | None = None,
) -> Experiment:
    """Run agents on a frozen suite. `run_experiment` documents the other arguments and errors.

    Args:
        name: a key of `SUITES`.
        agents: default: train the reference agents, and write their results to `references.json` in `output`.
        train_images: a local copy of the suite's set, which is otherwise downloaded.
        validation_images: likewise.
        test_images: likewise.
        references: show the shipped reference results beside `agents`.

    Raises:
        ValueError: a local copy differs from its set, or the reference results are for other weights or images.
    """
    check_choice("suite", name, SUITES)
    suite = SUITES[name]
    sources = {"train_images": train_images, "validation_images": validation_images, "test_images": test_images}
    images = {key: _open_named_set(set_name, sources[key]) for key, set_name in suite.named_sets.items()}
    runs = plan_runs(agents or suite.reference_agents, suite.conditions, images, suite.steps, suite.seeds)

    reference_results = None
    if agents and references:
        if duplicates := agents.keys() & suite.reference_agents.keys():
            raise ValueError(f"a reference is named {duplicates.pop()!r}: give the agent another name")
        reference_results = _load_references(name, runs)
    experiment = complete_runs(runs, output, executor, progress_callback, reference_results)
    if not agents and not experiment.failures:
        content = {"settings": _describe_suite(runs), "results": experiment.describe()}
        write_json(Path(output).expanduser() / REFERENCES_FILE_NAME, content)
    return experiment


def _open_named_set(set_name: str, source: ImageSources | None) -> ImageSet:
    """Order the images by their pixels, so that the episodes do not depend on a copy's file names."""
    return ImageSet(sorted(verify_named_set(set_name, source).entries, key=lambda entry: entry.pixel_hash))


def _describe_suite(runs: Sequence[Run]) -> dict[str, Any]:
    """Return what all agents' runs share, including the hashes of images and weights."""
    return {
        "steps": runs[0].steps,
        "seeds": sorted({run.seed for run in runs}),
        "conditions": {run.condition_name: run.settings["pools"] for run in runs},
    }


def _load_references(name: str, runs: Sequence[Run]) -> Experiment:
    path = REFERENCES_DIRECTORY / f"{name}.json"
    advice = "pass references=False or --no-references to run without them"
    if not path.exists():
        raise ValueError(f"{name} has no reference results in {path}: {advice}")
    content = json.loads(path.read_bytes())
    if differences := find_differences(content["settings"], _describe_suite(runs)):
        # A change of weights shows in every condition and split, and is named once.
        names = dict.fromkeys(difference.split(".", 3)[-1] for difference in differences)
        raise ValueError(f"the reference results of {name} are stale, with other {', '.join(names)}: {advice}")
    return Experiment(**content["results"])
