"""Super-resolution models, with the image formats, datasets, metrics and training around them."""

__lazy_modules__ = [
    "sr_zoo.formats",
    "sr_zoo.metrics.psnr",
    "sr_zoo.metrics.ssim",
    "sr_zoo.models.ensemble",
    "sr_zoo.models.fusion",
    "sr_zoo.models.registry",
    "sr_zoo.models.upscaler",
    "sr_zoo.presets",
]

from sr_zoo.formats import read_rgb
from sr_zoo.metrics.psnr import compute_psnr, compute_rmse
from sr_zoo.metrics.ssim import compute_ssim
from sr_zoo.models.ensemble import self_ensemble
from sr_zoo.models.fusion import Fusion
from sr_zoo.models.registry import list_models, load
from sr_zoo.models.upscaler import Upscaler
from sr_zoo.presets import build

__all__ = [
    "Fusion",
    "Upscaler",
    "build",
    "compute_psnr",
    "compute_rmse",
    "compute_ssim",
    "list_models",
    "load",
    "read_rgb",
    "self_ensemble",
]
