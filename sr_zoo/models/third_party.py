"""Third-party checkpoints: the published EDSR and MDCN, super-image's EDSR, and the architectures of spandrel."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from sr_zoo.extras import import_extra
from sr_zoo.metrics.luma import LUMA_WEIGHTS
from sr_zoo.models.state_dict_file import read_state_dict
from sr_zoo.networks.layers import DIV2K_MEAN, MeanShift, Network, Residual, resize_bicubic
from sr_zoo.presets import Design, build_network

EDSR_RENAMES = {r"^head\.0": "head", r"\.body\.": "."}
MDCN_RENAMES = {
    r"^body": "blocks",
    r"conv_3_1": "first.0",
    r"conv_5_1": "first.1",
    r"conv_3_2": "second.0",
    r"conv_5_2": "second.1",
    r"confusion_3": "mix.0",
    r"confusion_5": "mix.1",
    r"confusion_bottle": "close",
    r"^dist\.0\.fushion_down": "distil.0",
    r"^dist\.0\.channel_attention\.conv_du\.0": "distil.1.squeeze",
    r"^dist\.0\.channel_attention\.conv_du\.2": "distil.1.excite",
    r"^dist\.0\.fushion_up": "distil.2",
    r"^head\.0": "head",
    r"^transform\.0": "merge",
    r"^rebult\.0": "tail",
}
"""Regular expressions for the authors' tensor names, with their replacements."""

MAX_CONSISTENCY_ERROR = 0.03
"""A trained network's output, downsampled, is within this RMSE of its input in [0, 1]."""


class Checkpoint(NamedTuple):
    """A converted checkpoint."""

    module: nn.Module
    """Maps RGB in [0, 1] to RGB in [0, 1]."""
    scales: list[int]
    """The scales that the file supports."""
    multiple: int = 1
    """The input's height and width must be multiples of this."""
    is_local: bool = False
    """Whether the network is known to have no global pooling or attention, so that tiles match the whole image."""


class EDSRConvention(NamedTuple):
    """What a trained EDSR depends on, but its state dict does not record."""

    residual_weight: float
    applies_mean_shift: bool
    """super-image stores the authors' `sub_mean` layer but never calls it, and takes RGB in [0, 1]."""


def read_checkpoint(path: Path, scale: int) -> Checkpoint:
    """Convert the checkpoint at `path`. If it supports several scales, the module is set to `scale`.

    Raises:
        ValueError: The file is unreadable, or holds an unknown or unsupported architecture.
        ImportError: The architecture needs the `spandrel` extra.
    """
    tensors = read_state_dict(path)
    if {"head.0.weight", "body.0.confusion_3.weight"} <= tensors.keys():
        return _convert_mdcn(tensors, scale, path)
    if {"sub_mean.bias", "head.0.weight", "body.0.body.2.weight", "tail.0.0.weight"} <= tensors.keys():
        return _convert_edsr(tensors, path)
    return _convert_with_spandrel(tensors, path)


def _convert_edsr(tensors: dict[str, Tensor], path: Path) -> Checkpoint:
    width = len(tensors["head.0.weight"])
    block_count = sum(name.endswith(".body.0.weight") for name in tensors)
    scale = _infer_upsampler_scale(tensors, "tail.0")
    design = {"architecture": "edsr", "width": width, "blocks": block_count}
    network = build_network(design, scale, seed=0)
    _load_renamed_tensors(network, design, tensors, EDSR_RENAMES, path)

    def apply_convention(convention: EDSRConvention) -> Network:
        _set_mean_shift(network, tensors, convention.applies_mean_shift)
        for block in network.get_submodule("body").children():
            if isinstance(block, Residual):
                block.residual_weight = convention.residual_weight
        return network

    # Only the right convention reproduces the input. If none does, assume the publishers' defaults.
    conventions = [EDSRConvention(weight, applies) for weight in (1.0, 0.1) for applies in (True, False)]
    errors = {convention: _measure_consistency_error(apply_convention(convention)) for convention in conventions}
    convention = min(errors, key=errors.__getitem__)
    if errors[convention] > MAX_CONSISTENCY_ERROR:
        is_super_image = path.name.startswith("pytorch_model")
        convention = EDSRConvention(0.1 if width == 256 else 1.0, applies_mean_shift=not is_super_image)
    return Checkpoint(apply_convention(convention), [scale], is_local=True)


@torch.no_grad()
def _measure_consistency_error(network: Network) -> float:
    """Return the RMSE between a fixed, textured LR image and the downsampling of its upscaling."""
    generator = torch.Generator().manual_seed(0)
    octaves = [resize_bicubic(torch.rand(1, 1, side, side, generator=generator), (16, 16)) for side in (2, 4, 8)]
    colours = resize_bicubic(torch.rand(1, 3, 2, 2, generator=generator), (16, 16))
    lr = torch.stack([colours, *(octave.expand_as(colours) for octave in octaves)]).mean(0)
    lr = (lr - lr.min()) / (lr.max() - lr.min())
    errors = resize_bicubic(network(lr), (16, 16)) - lr
    return float(errors.square().mean().sqrt().nan_to_num(math.inf))


def _convert_mdcn(tensors: dict[str, Tensor], scale: int, path: Path) -> Checkpoint:
    design = {
        "architecture": "mdcn",
        "width": len(tensors["head.0.weight"]),
        "narrow": len(tensors["body.0.confusion_3.weight"]),
        "blocks": sum(name.endswith("confusion_3.weight") for name in tensors),
    }
    network = build_network(design, 4, seed=0)
    # The authors' code has one upsampler for each scale on its command line, in that order.
    upsampler_count = sum(bool(re.fullmatch(r"upsample\.\d+\.0\.weight", name)) for name in tensors)
    scales = [_infer_upsampler_scale(tensors, f"upsample.{index}") for index in range(upsampler_count)]
    if not scales or not set(scales) <= set(network.scales):
        raise ValueError(f"{path} is an MDCN for the scales {scales}; expected any of {list(network.scales)}")
    renames = dict(MDCN_RENAMES)
    for index, supported_scale in enumerate(network.scales):
        if supported_scale in scales:
            renames[rf"^upsample\.{scales.index(supported_scale)}\."] = f"enlarge.{index}."
        else:
            network.set_submodule(f"enlarge.{index}", nn.Identity())
    _load_renamed_tensors(network, design, tensors, renames, path)
    _set_mean_shift(network, tensors, is_applied=True)
    network.scale = scale
    return Checkpoint(network, sorted(scales))


def _infer_upsampler_scale(tensors: dict[str, Tensor], prefix: str) -> int:
    """Return the product of the factors of the sub-pixel convolutions under `prefix`."""
    weights = [tensor for name, tensor in tensors.items() if re.fullmatch(rf"{re.escape(prefix)}\.\d+\.weight", name)]
    return math.prod(math.isqrt(weight.shape[0] // weight.shape[1]) for weight in weights if weight.ndim == 4)


def _load_renamed_tensors(
    network: Network, design: Design, tensors: dict[str, Tensor], renames: dict[str, str], path: Path
) -> None:
    state = {name: tensor for name, tensor in tensors.items() if not name.startswith(("sub_mean", "add_mean"))}
    for pattern, replacement in renames.items():
        state = {re.sub(pattern, replacement, name): tensor for name, tensor in state.items()}
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        details = " ".join(str(error).split())
        raise ValueError(f"{path} does not match the published {design['architecture']}: {details}") from None


def _set_mean_shift(network: Network, tensors: dict[str, Tensor], is_applied: bool) -> None:
    """Set the network's input units from `sub_mean.bias`, which is minus the mean colour in those units."""
    mean = -tensors["sub_mean.bias"].float() if "sub_mean.bias" in tensors else 255 * torch.tensor(DIV2K_MEAN)
    if not is_applied:
        mean = torch.zeros(3)
    mean_shift = MeanShift(skip=False, gain=255 if mean.max() > 1 else 1)
    mean_shift.mean = (mean / mean_shift.gain).view(3, 1, 1)
    network.colour = mean_shift


def _convert_with_spandrel(tensors: dict[str, Tensor], path: Path) -> Checkpoint:
    spandrel = import_extra("spandrel", "spandrel")
    try:
        with torch.random.fork_rng(devices=[]):  # Constructing the network draws its initial weights.
            descriptor = spandrel.ModelLoader().load_from_state_dict(tensors)
    except (spandrel.UnsupportedModelError, RuntimeError, KeyError) as error:
        raise ValueError(
            f"{path} holds no architecture that sr-region or spandrel can build ({type(error).__name__}): "
            "construct the module yourself and wrap it in sr_zoo.Upscaler"
        ) from error
    if not isinstance(descriptor, spandrel.ImageModelDescriptor):
        raise ValueError(f"{path} holds an inpainting model, which needs a mask as well as an image")
    channel_counts = (descriptor.input_channels, descriptor.output_channels)
    if channel_counts not in ((3, 3), (1, 1)):
        raise ValueError(f"{path} must map 3 channels to 3, or 1 to 1, got (input, output) = {channel_counts}")
    module: nn.Module
    module = CRAFTModule(descriptor.model) if descriptor.architecture.id == "CRAFT" else SpandrelModule(descriptor)
    if descriptor.input_channels == 1:
        module = LumaModule(module)
    return Checkpoint(module, [descriptor.scale], descriptor.size_requirements.multiple_of)


class SpandrelModule(nn.Module):
    """Wraps a spandrel descriptor, which handles each architecture's padding and value range but is not a module."""

    def __init__(self, descriptor: Any) -> None:
        super().__init__()
        self.descriptor = descriptor
        self.model = descriptor.model

    def forward(self, lr: Tensor) -> Tensor:
        sr: Tensor = self.descriptor(lr)
        return sr


class LumaModule(nn.Module):
    """Runs a single-channel network on luma, and upscales the chroma bicubically. A gray image has no chroma."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, lr: Tensor) -> Tensor:
        weights = lr.new_tensor(LUMA_WEIGHTS / LUMA_WEIGHTS.sum()).view(3, 1, 1)
        luma = (lr * weights).sum(1, keepdim=True)  # (batch, 1, height, width)
        sr_luma: Tensor = self.network(luma)
        return sr_luma + resize_bicubic(lr - luma, sr_luma.shape[-2:])


class CRAFTModule(nn.Module):
    """Runs spandrel's CRAFT without its `forward`, which adds a whole window of padding to an input that needs none.

    The input is then padded once, by reflection, as in the authors' NTIRE 2024 evaluation.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, lr: Tensor) -> Tensor:
        model = self.model
        mean = model.mean.to(lr)
        features = model.conv_first((lr - mean) * model.img_range)
        features = features + model.conv_after_body(model.forward_features(features))
        sr: Tensor = model.upsample(features) / model.img_range + mean
        return sr
