"""Loading a model by its zoo name or its path."""

from __future__ import annotations

__lazy_modules__ = ["sr_zoo.models.third_party"]

import os
from pathlib import Path
from typing import Any

import torch

from sr_zoo.devices import resolve_device
from sr_zoo.models.ensemble import self_ensemble
from sr_zoo.models.fusion import Fusion
from sr_zoo.models.third_party import read_checkpoint
from sr_zoo.models.upscaler import Bicubic, Upscaler
from sr_zoo.models.weights_file import RUN_WEIGHTS_NAME, Weights, find_shipped_weights, resolve_weights_path
from sr_zoo.networks.layers import MeanShift, validate_scale
from sr_zoo.storage.serialization import read_document_kind
from sr_zoo.typing import Precision, StrPath

GAN_MODEL_NAMES = ("mrdn-perceptual", "mrdn-adversarial")
"""The two models that `mrdn-gan` fuses."""

CPU_TILE_SIZES = {"edsr": 256, "mdcn": 192, "mrdn": 128}
"""By architecture, for the light networks. A larger tile spends less on context and more on memory traffic."""
NON_LOCAL_CPU_TILE_SIZE = 384
"""Tiling changes the output of a network with global operations, so its tiles are as large as a few GB allow."""


def list_models(scale: int = 4) -> list[str]:
    """Return the names of the shipped models of `scale`. Scale 1 lists the chain task's tools."""
    names = [name for name, paths in find_shipped_weights().items() if scale in paths]
    if set(GAN_MODEL_NAMES) <= set(names):
        names.append("mrdn-gan")
    return names if scale == 1 else ["bicubic", *names]


def read_model_record(model: str, scale: int = 4) -> dict[str, Any] | None:
    """Return the `history`, `scores` and `terms` of `model`, or None unless it is one weight file of this package."""
    if model not in find_shipped_weights() and not Path(model).expanduser().exists():
        return None
    path = resolve_weights_path(model, scale)
    if read_document_kind(path) != "weights":
        return None
    weights = Weights.read(path)
    return {"history": weights.history, "scores": weights.scores, "terms": weights.terms}


def load(
    model: StrPath, scale: int = 4, *, device: str | torch.device = "auto", precision: Precision = "auto"
) -> Upscaler:
    """Load a trained model.

    Args:
        model: A zoo name, a run directory, a weight file or a third-party checkpoint. The suffix `+` selects its
            self-ensemble.
        scale: The upscaling factor; 1 for a model that restores without resizing.
        device: A torch device, or `"auto"` for CUDA where available.
        precision: `"auto"` is bfloat16 where the hardware implements it and the architecture tolerates it.

    Returns:
        The model, ready for inference.

    Raises:
        ValueError: `model` is unknown or unreadable, or has no weights for `scale`.
    """
    validate_scale(scale)
    return _load_first_scale(model, [int(scale)], device, precision)


def load_upscaler_or_tool(
    model: StrPath, scale: int, *, device: str | torch.device = "auto", precision: Precision = "auto"
) -> Upscaler:
    """Load `model` as `load` does, but at scale 1 if it has weights for that scale and none for `scale`."""
    validate_scale(scale)
    return _load_first_scale(model, [int(scale), 1], device, precision)


def _load_first_scale(model: StrPath, scales: list[int], device: str | torch.device, precision: Precision) -> Upscaler:
    """Load `model` at the first of `scales` for which it has weights."""
    name = os.fspath(model)
    if name.endswith("+") and not Path(name).expanduser().exists():
        return self_ensemble(_load_first_scale(name.removesuffix("+"), scales, device, precision))
    if name == "bicubic":
        return Bicubic(scales[0])
    if name == "mrdn-gan":
        perceptual, adversarial = (_load_first_scale(part, scales, device, precision) for part in GAN_MODEL_NAMES)
        return Fusion(perceptual, adversarial)

    shipped_paths = find_shipped_weights().get(model) if isinstance(model, str) else None
    if shipped_paths:
        path = shipped_paths[_select_scale(name, scales, sorted(shipped_paths))]
    else:
        path = resolve_weights_path(model, scales[0])
        name = path.absolute().parent.name if path.name == RUN_WEIGHTS_NAME else path.stem

    # A network that predicts the whole image, rather than a residual, needs more than bfloat16's 8 significant bits.
    conservative_precision: Precision = "float32" if precision == "auto" else precision
    is_cpu = resolve_device(device).type == "cpu"
    if read_document_kind(path) is None:
        checkpoint = read_checkpoint(path, scales[0])
        return Upscaler(
            checkpoint.module,
            _select_scale(str(path), scales, checkpoint.scales),
            name,
            multiple=checkpoint.multiple,
            tile_size=NON_LOCAL_CPU_TILE_SIZE if is_cpu and not checkpoint.is_local else None,
            device=device,
            precision=conservative_precision,
        )

    weights = Weights.read(path)
    scale = _select_scale(name, scales, weights.scales)
    network = weights.build_network(scale)
    predicts_residual = any(isinstance(layer, MeanShift) and layer.skip for layer in network.modules())
    has_tuned_tile_size = predicts_residual and is_cpu
    return Upscaler(
        network.to(memory_format=torch.channels_last),
        scale,
        name,
        macs_per_pixel=weights.macs.get(scale),
        context=8 if predicts_residual else 16,
        tile_size=CPU_TILE_SIZES.get(weights.design["architecture"]) if has_tuned_tile_size else None,
        device=device,
        precision=precision if predicts_residual else conservative_precision,
        faithful=weights.faithful,
        training_image_hashes=weights.training_image_hashes,
        design=weights.design,
        copy_module=False,
    )


def _select_scale(name: str, requested_scales: list[int], available_scales: list[int]) -> int:
    for scale in requested_scales:
        if scale in available_scales:
            return scale
    raise ValueError(f"{name} has no weights for scale {requested_scales[0]}, only for {available_scales}")
