"""The weight file: a network's design and tensors, and the record of its training."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from sr_zoo.networks.layers import Network
from sr_zoo.presets import Design, build_network
from sr_zoo.storage.serialization import hash_tensors, load_document, save_document
from sr_zoo.typing import StrPath

WEIGHTS_DIRECTORY = Path(__file__).parent.parent / "weights"
RUN_WEIGHTS_NAME = "weights.safetensors"
"""The name of the final weights in a run directory."""


@dataclass(frozen=True)
class Weights:
    """The content of a weight file. The field names are its stored keys."""

    design: Design
    scales: list[int]
    """The scales for which the tensors were trained."""
    tensors: dict[str, torch.Tensor]
    history: list[dict[str, Any]] = field(default_factory=list)
    """The training runs, earliest first, each with its command, data, steps, seconds and hardware."""
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    """PSNR by scale (`"x4"`) and image set."""
    terms: str = ""
    """The terms of use."""
    macs: dict[int, int] = field(default_factory=dict)
    """Multiply-adds per LR pixel, by scale."""
    faithful: bool = True
    """Whether the network was trained only to invert the bicubic downsampling."""
    training_image_hashes: list[str] = field(default_factory=list)
    """`ImageSet.identifiers` of the training images, including those of the initial weights and of any teacher."""

    @property
    def digest(self) -> str:
        """The hash of the design and the tensors. The other fields do not affect it."""
        return hash_weights(self.design, self.tensors)

    @classmethod
    def read(cls, path: Path) -> Weights:
        """Read the weight file at `path`."""
        return cls(**load_document(path, "weights"))

    def write(self, path: Path) -> None:
        """Write the weight file, with the tensors in float16 unless a value overflows it."""
        half_tensors = {name: tensor.half() for name, tensor in self.tensors.items()}
        fits_float16 = all(tensor.isfinite().all() for tensor in half_tensors.values())
        save_document(path, "weights", vars(replace(self, tensors=half_tensors) if fits_float16 else self))

    def build_network(self, scale: int) -> Network:
        """Return the trained network in float32, set to `scale`."""
        network = build_network(self.design, max(self.scales), seed=0)
        network.load_state_dict(self.tensors)
        network.scale = scale
        return network


def hash_weights(design: Design, tensors: Mapping[str, torch.Tensor]) -> str:
    """Hash `design` and `tensors`, in float16 if that is lossless, so that a loaded network matches its file."""
    half_tensors = {name: tensor.half() for name, tensor in tensors.items()}
    is_lossless = all(torch.equal(half_tensors[name].to(tensor.dtype), tensor) for name, tensor in tensors.items())
    return hash_tensors(half_tensors if is_lossless else tensors, json.dumps(design, sort_keys=True))


def find_shipped_weights() -> dict[str, dict[int, Path]]:
    """Return the shipped files by model name and scale. A file's name ends in its scales, as in `mdcn-x234`."""
    paths: dict[str, dict[int, Path]] = {}
    for path in sorted(WEIGHTS_DIRECTORY.glob("*.safetensors")):
        name, _, scale_digits = path.stem.rpartition("-x")
        paths.setdefault(name, {}).update({int(digit): path for digit in scale_digits})
    return paths


def resolve_weights_path(model: StrPath, scale: int) -> Path:
    """Return the file that a zoo name, a run directory or a path refers to.

    Raises:
        ValueError: `model` is none of those, or is a zoo name without weights for `scale`.
    """
    shipped_paths = find_shipped_weights()
    if isinstance(model, str) and model in shipped_paths:
        if scale not in shipped_paths[model]:
            raise ValueError(f"{model} has no weights for scale {scale}, only for {sorted(shipped_paths[model])}")
        return shipped_paths[model][scale]
    path = Path(model).expanduser()
    if not path.exists():
        raise ValueError(f"unknown model {str(model)!r}: expected a path or one of bicubic, {', '.join(shipped_paths)}")
    return path / RUN_WEIGHTS_NAME if path.is_dir() else path
