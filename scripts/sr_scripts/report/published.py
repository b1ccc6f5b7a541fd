"""The results that other networks' authors report at ×4."""

from __future__ import annotations

from typing import Any

import sr_zoo
from sr_zoo.models.cost import get_cost_unit

PUBLISHED_SCALE = 4
PUBLISHED_PSNR = {
    "srcnn": {"Set5": 30.48, "Set14": 27.50, "B100": 26.90, "Urban100": 24.52},
    "fsrcnn": {"Set5": 30.71},
    "vdsr": {"Set5": 31.35},
    "edsr": {"Set5": 32.46, "Set14": 28.80, "B100": 27.71, "Urban100": 26.64},
    "rcan": {"Set5": 32.63, "Set14": 28.87, "B100": 27.77, "Urban100": 26.82},
}


def get_published_points(test_set: str) -> list[dict[str, Any]]:
    """Return each network's published PSNR on `test_set`, with the cost and size of our `paper` preset."""
    points = []
    for name, scores in PUBLISHED_PSNR.items():
        if test_set in scores:
            model = sr_zoo.Upscaler(sr_zoo.build(name, "paper"), PUBLISHED_SCALE, device="cpu")
            cost = model.macs_per_pixel / get_cost_unit(PUBLISHED_SCALE)
            points.append(
                {"name": name.upper(), "psnr": scores[test_set], "cost": cost, "parameters": model.parameter_count}
            )
    return points
