"""Loading Stable-Baselines3's own `.zip` archives."""

from __future__ import annotations

import json
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any

ARCHIVE_MARKERS = (
    ("sb3_contrib.common.maskable", "sb3_contrib", "MaskablePPO"),
    ("sb3_contrib.common.recurrent", "sb3_contrib", "RecurrentPPO"),
    ("n_quantiles", "sb3_contrib", "QRDQN"),
    ("cg_max_steps", "sb3_contrib", "TRPO"),
    ("exploration_rate", "stable_baselines3", "DQN"),
    ("clip_range", "stable_baselines3", "PPO"),
    ("gae_lambda", "stable_baselines3", "A2C"),
)
"""An archive does not name its algorithm. The first marker that is its policy's package or an attribute decides."""


def load_archive(path: Path) -> Any:
    """Load an archive with the class of the algorithm that saved it. This can run code from the archive.

    Raises:
        ValueError: `path` is not an archive of a known algorithm.
        ImportError: the algorithm requires sb3-contrib, which is not installed.
    """
    with zipfile.ZipFile(path) as archive:
        attributes = json.loads(archive.read("data")) if "data" in archive.namelist() else {}
    policy_package = attributes.get("policy_class", {}).get("__module__", "").rpartition(".")[0]
    for marker, package, class_name in ARCHIVE_MARKERS:
        if marker == policy_package or marker in attributes:
            # Prediction needs no replay buffer, and the stored size could exceed the memory.
            overrides = {"buffer_size": 1} if "buffer_size" in attributes else {}
            return getattr(import_module(package), class_name).load(path, **overrides)
    class_names = ", ".join(class_name for _, _, class_name in ARCHIVE_MARKERS)
    raise ValueError(f"{path} is not a Stable-Baselines3 archive of {class_names}")
