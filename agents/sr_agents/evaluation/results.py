"""One policy's results on a set of episodes."""

from __future__ import annotations

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

MIN_ORACLE_LEAD = 1e-9
"""A smaller lead of the oracle over the best fixed action is rounding error, and gives no score."""


@dataclass(frozen=True)
class Results:
    """The metrics are means over `rows`."""

    rows: list[dict[str, Any]] = field(repr=False)
    """For each episode: `episode`, `image`, `psnr`, `ssim`, `cost`, `return` and `actions`."""
    task_returns: NDArray[np.float64] = field(repr=False)
    """Each episode's return before any reward wrapper. The score is computed from these."""
    fixed_returns: NDArray[np.float64] = field(repr=False)
    """Shape (episodes, chains): the task's return for using that chain (without tools, that model) everywhere."""
    oracle_returns: NDArray[np.float64] | None = field(repr=False)
    image_indices: NDArray[np.int64] = field(repr=False)
    """Each episode's image, as an index into the manifest's."""
    left_out: int
    """The number of images that were excluded because a policy or a model was trained on them."""
    manifest: dict[str, Any] = field(repr=False)
    is_fixed_action: bool = False
    """Whether this is one of the baselines whose best defines a score of 0."""

    def column(self, name: str) -> NDArray[np.float64]:
        return np.array([row[name] for row in self.rows], float)

    @property
    def psnr(self) -> float:
        return fmean(self.column("psnr"))

    @property
    def ssim(self) -> float | None:
        return fmean(self.column("ssim")) if all("ssim" in row for row in self.rows) else None

    @property
    def cost(self) -> float:
        return fmean(self.column("cost"))

    @property
    def mean_return(self) -> float:
        return fmean(self.column("return"))

    @property
    def score(self) -> float | None:
        """0 for the best fixed action and 1 for the oracle; None without an oracle that beats that action."""
        return self.compute_score(self.task_returns, np.ones(len(self.rows)))

    def compute_score(self, returns: NDArray[np.float64], weights: NDArray[Any]) -> float | None:
        """Return the score of any `returns` on these episodes, each of which counts `weights` times."""
        if self.oracle_returns is None:
            return None
        best_fixed_returns = self.fixed_returns[:, (weights @ self.fixed_returns).argmax()]
        oracle_lead = np.average(self.oracle_returns - best_fixed_returns, weights=weights)
        if oracle_lead < MIN_ORACLE_LEAD:
            return None
        return float(np.average(returns - best_fixed_returns, weights=weights) / oracle_lead)

    def summary(self) -> dict[str, float | None]:
        return {
            "psnr": self.psnr,
            "ssim": self.ssim,
            "cost": self.cost,
            "return": self.mean_return,
            "score": self.score,
        }

    def __repr__(self) -> str:
        metrics = (f"{name}={value:.4f}" for name, value in self.summary().items() if value is not None)
        return f"Results({', '.join(metrics)})"
