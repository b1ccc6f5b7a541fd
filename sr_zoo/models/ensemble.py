"""Geometric self-ensemble: the mean of a model over the eight flips and rotations of its input."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from sr_zoo.models.fusion import Fusion
from sr_zoo.models.upscaler import Bicubic, Upscaler
from sr_zoo.models.weights_file import hash_weights

ORIENTATION_COUNT = 8


class OrientationAverage(nn.Module):
    """Averages `module` over the eight orientations."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, lr: Tensor) -> Tensor:
        total = torch.zeros((), device=lr.device)
        for axes in ([], [2], [3], [2, 3]):
            flipped = lr.flip(axes)
            upright = self.module(flipped).float()
            transposed = self.module(flipped.mT).float().mT
            total = total + (upright + transposed).flip(axes)
        return total / ORIENTATION_COUNT


class SelfEnsemble(Upscaler):
    """The self-ensemble of a model whose output is that of its module."""

    def __init__(self, model: Upscaler) -> None:
        super().__init__(
            OrientationAverage(model.module),
            model.scale,
            f"{model.name}+",
            macs_per_pixel=ORIENTATION_COUNT * model.macs_per_pixel,
            context=model.context,
            multiple=model.multiple,
            tile_size=model.tile_size,
            device=model.device,
            precision=model.precision,
            faithful=model.faithful,
            training_image_hashes=model.training_image_hashes,
            design=model.design,
        )

    def compute_weights_hash(self) -> str:
        if self.design is None:
            return super().compute_weights_hash()
        return f"{hash_weights(self.design, self.module.state_dict())}+"


def self_ensemble(model: Upscaler) -> Upscaler:
    """Return a model that averages `model` over the eight flips and rotations, at eight times the cost.

    Bicubic interpolation is symmetric, so it is its own self-ensemble. A `Fusion` fuses the self-ensembles of its
    two models.
    """
    if isinstance(model, Bicubic):
        return model
    if isinstance(model, Fusion):
        return Fusion(self_ensemble(model.perceptual), self_ensemble(model.adversarial), model.gamma, f"{model.name}+")
    return SelfEnsemble(model)
