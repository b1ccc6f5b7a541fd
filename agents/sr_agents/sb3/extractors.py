"""Our encoders as Stable-Baselines3 feature extractors, which get (N, channels, H, W) in [0, 1]."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor

from sr_agents.networks.encoders import POOLED_WIDTH, MaskPooledEncoder, PaperEncoder, pool_maps
from sr_env.core.observation import MASK_CHANNEL


class MaskPooledExtractor(BaseFeaturesExtractor):
    """The features under the mask, the region's size, and each extra plane's mean around the region.

    Args:
        scale: observation pixels for each LR pixel: the task's scale, or 1 with `observation="lr"`.
    """

    def __init__(self, observation_space: spaces.Box, scale: int = 4) -> None:
        super().__init__(observation_space, POOLED_WIDTH + observation_space.shape[0] - MASK_CHANNEL)
        self.scale = scale
        self.encoder = MaskPooledEncoder()

    def forward(self, observations: Tensor) -> Tensor:
        samples = observations[..., self.scale // 2 :: self.scale, self.scale // 2 :: self.scale]
        mask = samples[:, MASK_CHANNEL, None]  # (N, 1, H, W)
        embedding = pool_maps(self.encoder.compute_maps(255 * samples[:, :MASK_CHANNEL]), mask)[:, 0]
        size = mask.mean((2, 3)).sqrt()
        dilated = F.max_pool2d(mask, kernel_size=3, stride=1, padding=1)
        plane_means = (samples[:, MASK_CHANNEL + 1 :] * dilated).sum((2, 3)) / dilated.sum((2, 3)).clamp(min=1)
        # The factor brings both to the range of the embedding.
        return torch.cat([embedding, 4 * size, 4 * plane_means], dim=1)


class PaperExtractor(BaseFeaturesExtractor):
    """The region paper's convolutions. `scale` is unused, and stored in existing archives."""

    def __init__(self, observation_space: spaces.Box, scale: int = 4) -> None:
        encoder = PaperEncoder(observation_space.shape[0])
        super().__init__(observation_space, encoder(torch.zeros(1, *observation_space.shape)).shape[1])
        self.encoder = encoder

    def forward(self, observations: Tensor) -> Tensor:
        features: Tensor = self.encoder(observations)
        return features
