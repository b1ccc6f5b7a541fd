"""The last step of MRDN-GAN: soft-threshold fusion of a perceptual and an adversarial network's outputs."""

from __future__ import annotations

import numpy as np
from torch import nn

from sr_zoo.imaging.resize import quantize
from sr_zoo.models.fingerprint import hash_values, is_builtin
from sr_zoo.models.upscaler import Upscaler
from sr_zoo.typing import ImageArray


def fuse_images(perceptual: ImageArray, adversarial: ImageArray, gamma: float) -> ImageArray:
    """Return I1 + softthreshold(I2 − I1, λ), where λ is the γ-quantile of the non-zero absolute differences.

    Args:
        perceptual: I1, the output of the network trained on L1 and VGG features.
        adversarial: I2, the output of the adversarially trained network.
        gamma: γ. 0 gives nearly `adversarial`, and 1 gives `perceptual`.

    Raises:
        ValueError: `gamma` is outside [0, 1].
    """
    if not 0 <= gamma <= 1:
        raise ValueError(f"gamma must be in [0, 1], got {gamma!r}")
    difference = adversarial.astype(np.float32) - perceptual
    magnitudes = np.abs(difference[difference != 0])
    threshold = np.quantile(magnitudes, gamma, overwrite_input=True) if magnitudes.size else 0
    # I1 + softthreshold(d, λ) = I2 − clip(d, −λ, λ)
    return quantize(adversarial - difference.clip(-threshold, threshold, out=difference), perceptual.dtype)


class Fusion(Upscaler):
    """Combines two models with `fuse_images`. Each model is tiled; the threshold is computed on the whole image.

    Args:
        perceptual: The model that gives I1.
        adversarial: The model that gives I2.
        gamma: The quantile of the threshold. A larger value raises PSNR and lowers sharpness.
        name: The model's name in results.

    Raises:
        ValueError: The two models differ in scale.
    """

    def __init__(self, perceptual: Upscaler, adversarial: Upscaler, gamma: float = 0.5, name: str = "mrdn-gan") -> None:
        if perceptual.scale != adversarial.scale:
            raise ValueError(f"both models must have one scale, got {perceptual.scale} and {adversarial.scale}")
        super().__init__(
            nn.Identity(),
            perceptual.scale,
            name,
            macs_per_pixel=perceptual.macs_per_pixel + adversarial.macs_per_pixel,
            context=None,
            device=perceptual.device,
            precision=perceptual.precision,
            training_image_hashes=perceptual.training_image_hashes | adversarial.training_image_hashes,
        )
        # The modules are shared with the two models, so that an edit to `self.module` takes effect.
        self.module = nn.ModuleList([perceptual.module, adversarial.module])
        self.perceptual = perceptual
        self.adversarial = adversarial
        self.gamma = gamma

    def compute_weights_hash(self) -> str:
        return f"{self.perceptual.compute_weights_hash()} {self.adversarial.compute_weights_hash()} {self.gamma}"

    def compute_fingerprint(self) -> str | None:
        fingerprints = [self.perceptual.compute_fingerprint(), self.adversarial.compute_fingerprint()]
        if None in fingerprints or not is_builtin(self):
            return None
        return hash_values(fingerprints, float(self.gamma), self.context)

    def upscale_batch(self, batch: ImageArray) -> ImageArray:
        return np.stack(
            [fuse_images(self.perceptual.upscale_rgb(lr), self.adversarial.upscale_rgb(lr), self.gamma) for lr in batch]
        )
