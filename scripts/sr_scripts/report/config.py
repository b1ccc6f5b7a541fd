"""The options of a report's sections."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, get_args

from sr_agents.config import REGION_COUNTS

SectionName = Literal["scores", "learning", "tradeoffs", "neighbour", "regions", "figures"]


@dataclass(frozen=True, kw_only=True)
class ReportConfig:
    only: tuple[SectionName, ...] = get_args(SectionName)
    """The sections to make."""
    episodes: int = 1024
    """Crops in each table of scores."""
    regions: tuple[int, ...] = REGION_COUNTS
    """The region counts for PSNR against regions. Trade-offs and figures use the largest."""
    train_images: tuple[str, ...] | None = None
    """Images on which to tune the edge rule and the pacing rule. Default: bundled photographs."""
    train_episodes: int = 1024
    """Crops on which to tune the edge rule."""
    published: Literal["Set5", "Set14", "B100", "Urban100"] | None = None
    """The test set that the images are, to show other networks' published PSNR on it."""
