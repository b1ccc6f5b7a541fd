"""The unit in which a model's cost is expressed."""

COST_UNITS = {2: 1_078_752, 3: 1_083_072, 4: 1_089_120}
"""Multiply-adds per LR pixel that equal a cost of 1, by scale.

They are those of release 0.1.0's `mdcn`, and are constants so that costs stay comparable when the zoo changes.
"""


def get_cost_unit(scale: int) -> int:
    """Return the multiply-adds per LR pixel that equal a cost of 1 in a task of `scale`.

    Raises:
        ValueError: No unit is defined for `scale`.
    """
    if scale not in COST_UNITS:
        raise ValueError(f"costs are defined for the scales {list(COST_UNITS)}, got scale={scale!r}")
    return COST_UNITS[scale]
