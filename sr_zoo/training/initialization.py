"""The design of the network to train, and its initial weights."""

from __future__ import annotations

from torch import Tensor, nn

from sr_zoo.imaging.degradation import DEGRADATION_KINDS
from sr_zoo.models.weights_file import Weights, resolve_weights_path
from sr_zoo.networks.layers import Network
from sr_zoo.networks.mixture import MixtureOfExperts
from sr_zoo.networks.toolbox import TOOL_NAMES, Toolbox
from sr_zoo.presets import Design, get_design
from sr_zoo.storage.serialization import load_document, read_document_kind
from sr_zoo.training.config import TrainingConfig
from sr_zoo.training.legacy import LEGACY_DESIGNS, get_legacy_design

HR_CELL_SIZES = (24, 48, 32, 72, 16, 56, 40, 96)
"""The default sides of the router's cells in HR pixels: the sizes of regions in crops and in whole images."""

INHERITED_DESIGN_KEYS = ("gain", "activation")
"""These change what a tensor means but not its shape, so a network takes them from its initial weights."""


def read_initial_weights(config: TrainingConfig) -> Weights | None:
    """Read the weight file or the checkpoint that `config.init` names."""
    if not config.init:
        return None
    path = resolve_weights_path(config.init, config.get_network_scale(config.scale[0]))
    if read_document_kind(path) != "checkpoint":
        return Weights.read(path)
    checkpoint = load_document(path, "checkpoint")
    record = checkpoint.get("record") or {"design": get_legacy_design(config), "scales": []}
    return Weights(tensors=checkpoint["network"], **record)


def resolve_design(config: TrainingConfig, initial_weights: Weights | None) -> Design:
    """Return the design of a new run: the preset, adapted to `initial_weights` and wrapped as `config.zones` needs."""
    design = get_design(config.model, config.preset)
    if initial_weights:
        initial_design = get_member_design(initial_weights.design)
        if initial_design in LEGACY_DESIGNS.values():
            design = get_legacy_design(config)
        if initial_design["architecture"] == design["architecture"]:
            design = {key: value for key, value in design.items() if key not in INHERITED_DESIGN_KEYS}
            design |= {key: value for key, value in initial_design.items() if key in INHERITED_DESIGN_KEYS}
    if config.zones == "specialists":
        cells = config.cells or [max(size // config.scale[0], 1) for size in HR_CELL_SIZES]
        return make_mixture_design(design) | {"cells": list(cells)}
    if config.zones == "tools":
        return {"architecture": "toolbox", "tool": design, "count": len(TOOL_NAMES)}
    return design


def make_mixture_design(specialist: Design) -> Design:
    """Return the design of a mixture with one `specialist` for each kind of degradation."""
    return {"architecture": "panel", "specialist": specialist, "count": len(DEGRADATION_KINDS)}


def get_member_design(design: Design) -> Design:
    """Return the design of a mixture's specialists or of a toolbox's tools, or else `design` itself."""
    member_design: Design = design.get("specialist") or design.get("tool") or design
    return member_design


def get_members(network: Network) -> dict[str, nn.Module]:
    """Return a mixture's specialists or a toolbox's tools by name. Other networks have none."""
    if isinstance(network, MixtureOfExperts):
        return dict(zip(DEGRADATION_KINDS, network.specialists, strict=True))
    if isinstance(network, Toolbox):
        return dict(zip(TOOL_NAMES, network.tools, strict=True))
    return {}


def load_matching_tensors(network: Network, tensors: dict[str, Tensor], config: TrainingConfig) -> None:
    """Copy the `tensors` whose names and shapes match into `network`, or else into each of its members.

    Raises:
        ValueError: Fewer than half of the tensors match.
    """
    members = list(get_members(network).values())
    has_member_layout = network.state_dict().keys().isdisjoint(tensors)
    targets = members if members and has_member_layout else [network]
    shapes = {name: tensor.shape for name, tensor in targets[0].state_dict().items()}
    matching_tensors = {name: tensor for name, tensor in tensors.items() if shapes.get(name) == tensor.shape}
    if 2 * len(matching_tensors) < min(len(shapes), len(tensors)):
        raise ValueError(
            f"init={config.init!r} is another network: "
            f"only {len(matching_tensors)} of {config.model}'s {len(shapes)} tensors match in name and shape"
        )
    for target in targets:
        target.load_state_dict(matching_tensors, strict=False)
