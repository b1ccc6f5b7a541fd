"""The objectives of MRDN-GAN's two networks."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sr_zoo.devices import autocast
from sr_zoo.networks.layers import resize_bilinear
from sr_zoo.training.distributed import average_gradients
from sr_zoo.training.objectives.pixel import Objective
from sr_zoo.training.objectives.vgg import VGGFeatures
from sr_zoo.training.patch_sampler import Batch
from sr_zoo.training.schedule import set_learning_rate
from sr_zoo.typing import Precision

FEATURE_WEIGHT = 0.006
"""SRGAN's factor, which scales the squared error of VGG features to the magnitude of a pixel loss."""
LEAKY_SLOPE = 0.2


class FeatureObjective(Objective):
    """The base of the objectives that add `weight` times another loss to the squared error of VGG features."""

    default_weight: float

    def __init__(self, features: str, weight: float | None, device: torch.device, precision: Precision) -> None:
        super().__init__(device)
        self.weight = self.default_weight if weight is None else weight
        self.device = device
        self.precision = precision
        self.features = VGGFeatures(features).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def compute_feature_loss(self, sr: Tensor, batch: Batch) -> Tensor:
        return FEATURE_WEIGHT * F.mse_loss(self.features(sr), self.features(batch.target))


class PerceptualObjective(FeatureObjective):
    """VGG features and L1."""

    default_weight = 1.0

    def compute_loss(self, network: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
        sr = network(batch.lr).float()
        return sr, self.compute_feature_loss(sr, batch) + self.weight * self.compute_pixel_loss(sr - batch.target)


class Discriminator(nn.Module):
    """SRGAN's stack of strided convolutions, conditioned on the LR image, with one logit per patch of the image."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        widths = [6, width, 2 * width, 4 * width]
        self.layers = nn.Sequential()
        for in_channels, out_channels in pairwise(widths):
            self.layers.extend([nn.Conv2d(in_channels, out_channels, 4, 2, 1), nn.LeakyReLU(LEAKY_SLOPE, True)])
            self.layers.extend([nn.Conv2d(out_channels, out_channels, 3, 1, 1), nn.LeakyReLU(LEAKY_SLOPE, True)])
        for convolution in self.layers[::2]:
            nn.init.kaiming_normal_(convolution.get_parameter("weight"), LEAKY_SLOPE)
        self.layers.append(nn.Conv2d(widths[-1], 1, 1))

    def forward(self, image: Tensor, lr: Tensor) -> Tensor:
        # The image enters as its amplified difference from the bilinear upscaling, where real and generated differ.
        bilinear = resize_bilinear(lr, image.shape[-2:])
        logits: Tensor = self.layers(torch.cat([bilinear - 0.5, 8 * (image - bilinear)], 1))
        return logits.float()


class AdversarialObjective(FeatureObjective):
    """VGG features and a conditional, non-saturating adversarial loss."""

    default_weight = 0.01

    def __init__(self, features: str, weight: float | None, device: torch.device, precision: Precision) -> None:
        super().__init__(features, weight, device, precision)
        self.discriminator = Discriminator().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizer = torch.optim.Adam(self.discriminator.parameters(), betas=(0.5, 0.99))

    def compute_loss(self, network: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
        sr = network(batch.lr).float()
        generator_loss = F.softplus(-self._compute_logits(sr, batch)).mean()
        return sr, self.compute_feature_loss(sr, batch) + self.weight * generator_loss

    def update_parameters(self, sr: Tensor, batch: Batch, learning_rate: float) -> None:
        generated_loss = F.softplus(self._compute_logits(sr, batch))
        real_loss = F.softplus(-self._compute_logits(batch.target, batch))
        self.optimizer.zero_grad()
        (generated_loss + real_loss).mean().backward()
        average_gradients(self.discriminator.parameters())
        set_learning_rate(self.optimizer, learning_rate)
        self.optimizer.step()

    def _compute_logits(self, image: Tensor, batch: Batch) -> Tensor:
        with autocast(self.precision, self.device):
            logits: Tensor = self.discriminator(image, batch.lr)
        return logits

    def state_dict(self) -> dict[str, Any]:
        return {"discriminator": self.discriminator.state_dict(), "optimiser": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.discriminator.load_state_dict(state["discriminator"])
        self.optimizer.load_state_dict(state["optimiser"])
