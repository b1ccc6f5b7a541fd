"""The feature extractor of the perceptual loss."""

from __future__ import annotations

__lazy_modules__ = ["huggingface_hub"]

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn


class VGGFeatures(nn.Module):
    """The output of the last convolution, which is conv5-4 in VGG19, before its ReLU.

    `source` is a model hub name or a safetensors file, in torchvision's or timm's layout, of any depth.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, source: str) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))
        tensors = _read_feature_tensors(source)
        self.layers = nn.Sequential()
        for index in sorted({int(name.split(".")[1]) for name in tensors}):
            # A gap of one index before a convolution is a ReLU, and a gap of two is a ReLU and a pooling layer.
            self.layers.extend([nn.ReLU(inplace=True), nn.MaxPool2d(2)][: index - len(self.layers)])
            out_channels, in_channels, _, _ = tensors[f"features.{index}.weight"].shape
            self.layers.append(nn.Conv2d(in_channels, out_channels, 3, padding=1))
        self.layers.load_state_dict({name.removeprefix("features."): value for name, value in tensors.items()})
        self.requires_grad_(False)

    def forward(self, image: Tensor) -> Tensor:
        features: Tensor = self.layers((image - self.mean) / self.std)
        return features


def _read_feature_tensors(source: str) -> dict[str, Tensor]:
    try:
        path = source if Path(source).is_file() else hf_hub_download(source, "model.safetensors")
        with safe_open(path, "pt") as file:
            names = [name for name in list(file.keys()) if name.startswith("features.")]
            tensors = {name: file.get_tensor(name) for name in names}
    except (OSError, ValueError, SafetensorError) as error:
        raise OSError(f"cannot load features={source!r}: {str(error).splitlines()[0]}") from error
    if not tensors or any(name.endswith("weight") and value.ndim != 4 for name, value in tensors.items()):
        raise ValueError(f"features={source!r} must be a VGG without batch normalization")
    return tensors
