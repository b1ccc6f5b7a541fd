"""The designs and the recipe of release 0.1.0, whose run directories and checkpoints store neither."""

from __future__ import annotations

from dataclasses import replace

import torch

from sr_zoo.presets import Design, get_design
from sr_zoo.training.config import TrainingConfig
from sr_zoo.training.recipe import Recipe, resolve_recipe

_EDSR = {"architecture": "edsr", "light": True}
_MRDN = {"architecture": "mrdn", "width": 32, "blocks": 6, "growth": 16, "layers": 3}
_MDCN = {"architecture": "mdcn", "width": 32, "narrow": 32, "blocks": 13, "light": True}

LEGACY_DESIGNS: dict[str, Design] = {
    "edsr-xs": _EDSR | {"width": 16, "blocks": 2},
    "edsr-s": _EDSR | {"width": 32, "blocks": 6},
    "edsr": _EDSR | {"width": 48, "blocks": 10},
    "srrdn": _MRDN | {"multi_residual": False},
    "mrdn": _MRDN,
    "mrdn-unshared": _MRDN | {"shared": False, "blocks": 3},
    "mdcn": _MDCN,
    "mdcn-one-path": _MDCN | {"kernels": [3]},
    "mdcn-no-exchange": _MDCN | {"exchange": False},
    "mdcn-no-hfdb": _MDCN | {"distil": False},
    "mdcn-no-residual": _MDCN | {"residual": False},
}
"""The `shipped` presets that have changed. The published sizes and the baselines have not."""


def get_legacy_design(config: TrainingConfig) -> Design:
    """Return what `config.model` and `config.preset` meant in 0.1.0."""
    if config.preset == "shipped" and config.model in LEGACY_DESIGNS:
        return LEGACY_DESIGNS[config.model]
    return get_design(config.model, config.preset)


def resolve_legacy_recipe(config: TrainingConfig, device: torch.device) -> Recipe:
    """Return the hyperparameters that 0.1.0 derived from `config`."""
    recipe = resolve_recipe(config, device)
    if recipe.is_fast and config.preset == "shipped":
        return replace(recipe, learning_rate=config.learning_rate or 3e-3)
    # MDCN's scales alternated, and all had the patch size of the largest.
    return replace(recipe, patch_sizes=[min(recipe.patch_sizes)] * len(recipe.scales), randomize_scale=False)
