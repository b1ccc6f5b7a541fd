"""An estimate of the action mask from an observation alone, for callers of `predict` that pass none."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sr_env.core.budget import MAX_LEVEL, is_affordable
from sr_env.core.observation import MASK_CHANNEL, Observation, ObservationSpec
from sr_zoo.typing import BoolArray

SAFETY_MARGIN = 0.15
"""A share of the image. Finished regions of irregular shape reach into the estimated area, and a fallback costs far
more than a little unspent budget."""


def estimate_action_mask(
    observation: Observation, spec: ObservationSpec, model_costs: Sequence[float], region_count: int
) -> BoolArray:
    """Return which models the current region can afford, in a task without tools that has the `budget` plane.

    An image does not show exactly how much area is unfinished. Regions come in reading order, so the estimate is
    the current region, what lies to its right, and the rows below it, less `SAFETY_MARGIN`.
    """
    if spec.kind == "features":
        features = {name: observation[columns] for name, columns in spec.feature_slices.items()}
        region_area = np.exp(features["area"][0]) / region_count
        remaining_area = features["remaining_area"][0]
        level = features["budget"][0] * MAX_LEVEL
    else:
        planes = np.moveaxis(observation, -1, 0) if spec.channels_last else observation
        rows, columns = np.nonzero(planes[MASK_CHANNEL])
        if not len(rows):
            return np.ones(len(model_costs), bool)
        _, height, width = planes.shape
        right_area = (np.ptp(rows) + 1) * (width - 1 - columns.max())
        lower_area = (height - 1 - rows.max()) * width
        region_area = len(rows)
        remaining_area = region_area + max(right_area + lower_area - SAFETY_MARGIN * height * width, 0)
        level = planes[spec.budget_channel, 0, 0].item()
    remaining_cost = level / MAX_LEVEL * max(model_costs) * remaining_area
    return np.asarray(is_affordable(remaining_cost, region_area, np.array(model_costs)))
