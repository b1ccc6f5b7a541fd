"""Any torch module as one of the actions."""

import gymnasium as gym
import torch.nn.functional as F
from torch import nn

import sr_agents
import sr_env  # noqa: F401  (registers the tasks)
import sr_zoo


class Sharpen(nn.Module):
    """Maps RGB in [0, 1] of shape (N, 3, H, W) to (N, 3, 4H, 4W)."""

    def forward(self, lr):
        blurred = F.avg_pool2d(lr, 3, stride=1, padding=1, count_include_pad=False)
        return F.interpolate(lr + 0.3 * (lr - blurred), scale_factor=4, mode="bicubic")


def main():
    # torch counts the multiply-adds of convolutions, but not those of pooling and interpolation.
    sharpener = sr_zoo.Upscaler(Sharpen(), scale=4, name="sharpen", macs_per_pixel=800, context=3)
    env = gym.make("SRRegion-v0", models=["bicubic", sharpener, "edsr-s"], split="test", episodes=128)
    for name, results in sr_agents.compare({}, env).items():
        print(f"{name:16} {results.psnr:.2f} dB at cost {results.cost:.3f}")


if __name__ == "__main__":
    main()
