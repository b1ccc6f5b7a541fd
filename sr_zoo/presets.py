"""The registries of architectures and of their named sizes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch

from sr_zoo.networks.baselines import FSRCNN, RCAN, SRCNN, VDSR
from sr_zoo.networks.edsr import EDSR
from sr_zoo.networks.layers import Network, validate_scale
from sr_zoo.networks.mdcn import MDCN
from sr_zoo.networks.mixture import DEFAULT_CELL_SIZES, MixtureOfExperts
from sr_zoo.networks.mrdn import MRDN
from sr_zoo.networks.toolbox import Toolbox

type Preset = Literal["shipped", "large", "paper", "paper-baseline"]
type Design = dict[str, Any]
"""An `architecture` and its constructor's arguments. Weight files store it, so they do not depend on `PRESETS`."""


def _build_mixture(
    scale: int, specialist: Design, count: int, cells: Sequence[int] = DEFAULT_CELL_SIZES
) -> MixtureOfExperts:
    return MixtureOfExperts([build_network(specialist, scale) for _ in range(count)], cells)


def _build_toolbox(scale: int, tool: Design, count: int) -> Toolbox:
    return Toolbox([build_network(tool, scale) for _ in range(count)])


ARCHITECTURES: dict[str, Callable[..., Network]] = {
    "edsr": EDSR,
    "mrdn": MRDN,
    "mdcn": MDCN,
    "srcnn": SRCNN,
    "fsrcnn": FSRCNN,
    "vdsr": VDSR,
    "rcan": RCAN,
    "panel": _build_mixture,
    "toolbox": _build_toolbox,
}
"""Architecture name to a constructor that takes the scale and the design's other keys."""


def _make_presets(architecture: str, **arguments_by_preset: Design) -> dict[str, Design]:
    return {
        preset.replace("_", "-"): {"architecture": architecture, **arguments}
        for preset, arguments in arguments_by_preset.items()
    }


def _make_variant(presets: dict[str, Design], **overrides: Any) -> dict[str, Design]:
    return {preset: design | overrides for preset, design in presets.items()}


_CONDITIONING = {"gain": 8, "activation": "silu"}
"""Without the input gain, features are so small that a few updates of a bias switch a unit off for good."""

_MRDN = _make_presets(
    "mrdn",
    shipped={"width": 32, "blocks": 6, "growth": 16, "layers": 3, **_CONDITIONING},
    large={"width": 48, "blocks": 6, "growth": 24, "layers": 3, **_CONDITIONING},
    paper={"width": 64, "blocks": 6, "growth": 64, "layers": 8},
)
_MDCN = _make_presets(
    "mdcn",
    shipped={"width": 32, "narrow": 32, "blocks": 13, "light": True, **_CONDITIONING},
    large={"width": 64, "narrow": 48, "blocks": 12, "light": True, **_CONDITIONING},
    paper={"width": 128, "narrow": 96, "blocks": 12},
)


def _make_block_comparison(block: str, **block_counts: int) -> dict[str, Design]:
    """MDCN with another `block`. Each preset's count brings the parameter count within 10% of `mdcn`'s."""
    return {preset: _MDCN[preset] | {"block": block, "blocks": count} for preset, count in block_counts.items()}


PRESETS: dict[str, dict[str, Design]] = {
    "edsr-xs": _make_presets("edsr", shipped={"width": 16, "blocks": 2, "light": True, **_CONDITIONING}),
    "edsr-s": _make_presets("edsr", shipped={"width": 32, "blocks": 6, "light": True, **_CONDITIONING}),
    "edsr-m": _make_presets("edsr", shipped={"width": 32, "blocks": 9, "light": True, **_CONDITIONING}),
    "edsr": _make_presets(
        "edsr",
        shipped={"width": 48, "blocks": 10, "light": True, **_CONDITIONING},
        large={"width": 48, "blocks": 12, "light": True, **_CONDITIONING},
        paper={"width": 256, "blocks": 32, "residual_weight": 0.1},
        paper_baseline={"width": 64, "blocks": 16},
    ),
    "tool": _make_presets("edsr", shipped={"width": 24, "blocks": 3, "light": True, **_CONDITIONING}),
    "srrdn": _make_variant(_MRDN, multi_residual=False),
    "mrdn": _MRDN,
    "mrdn-unshared": _make_variant(_MRDN, shared=False, blocks=3),  # At ×4, about as many parameters as `mrdn`.
    "mdcn": _MDCN,
    "mdcn-one-path": _make_variant(_MDCN, kernels=[3]),
    "mdcn-one-path-5x5": _make_variant(_MDCN, kernels=[5]),
    "mdcn-no-exchange": _make_variant(_MDCN, exchange=False),
    "mdcn-no-hfdb": _make_variant(_MDCN, distil=False),
    "mdcn-no-residual": _make_variant(_MDCN, residual=False),
    "mdcn-resblock": _make_block_comparison("resblock", shipped=54, large=40, paper=40),
    "mdcn-rdb": _make_block_comparison("rdb", shipped=16, large=12, paper=12),
    "mdcn-rcab": _make_block_comparison("rcab", shipped=54, large=40, paper=40),
    "mdcn-msrb": _make_block_comparison("msrb", shipped=6, large=4, paper=4),
    **{name: _make_presets(name, shipped={}, paper={}) for name in ("srcnn", "fsrcnn", "vdsr", "rcan")},
}
"""Network name to preset name to design."""


def get_design(name: str, preset: Preset = "shipped") -> Design:
    """Return `PRESETS[name][preset]`.

    Raises:
        ValueError: There is no such network or preset.
    """
    if name not in PRESETS:
        raise ValueError(f"unknown network {name!r}: expected one of {', '.join(PRESETS)}")
    if preset not in PRESETS[name]:
        raise ValueError(f"{name} has no preset {preset!r}: expected one of {', '.join(PRESETS[name])}")
    return PRESETS[name][preset]


def build_network(design: Design, scale: int, seed: int | None = None) -> Network:
    """Build an untrained network from its design.

    Args:
        design: The architecture and its arguments.
        scale: The upscaling factor.
        seed: The seed of the initial weights, which leaves torch's global generator unchanged. None draws from that
            generator, as any torch module does.

    Raises:
        ValueError: The architecture is not registered, or does not support `scale`.
    """
    arguments = dict(design)
    architecture = arguments.pop("architecture")
    if architecture not in ARCHITECTURES:
        raise ValueError(f"unknown architecture {architecture!r}: add it to sr_zoo.presets.ARCHITECTURES")
    validate_scale(scale)
    with torch.random.fork_rng(devices=[], enabled=seed is not None):
        if seed is not None:
            torch.default_generator.manual_seed(seed)
        network = ARCHITECTURES[architecture](scale, **arguments)
    if scale not in network.scales:
        raise ValueError(f"{architecture} does not support scale={scale}")
    return network


def build(name: str, preset: Preset = "shipped", scale: int = 4) -> Network:
    """Build an untrained network by name.

    Args:
        name: A key of `PRESETS`.
        preset: The size: `"shipped"` as in the zoo, `"large"` for training on a GPU, or `"paper"` as published.
        scale: The upscaling factor.

    Returns:
        The network, initialized from torch's global generator.

    Raises:
        ValueError: There is no such network or preset, or it does not support `scale`.
    """
    return build_network(get_design(name, preset), scale)
