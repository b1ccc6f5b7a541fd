"""Costs and budgets, counted in whole multiply-adds (MACs) so that rounding can never exceed a budget.

The arithmetic uses operators only. It therefore serves one episode's integers and a vector's arrays or tensors.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from sr_env.core.graph import ActionGraph

MAX_LEVEL = 255

type Integers = Any
"""An `int`, or a NumPy array or torch tensor of int64."""


class CostModel:
    """What each action and each chain costs, and how much an episode may spend.

    Args:
        graph: the task's action graph.
        macs: each action's MACs per LR pixel.
        unit: the MACs per LR pixel that make a cost of 1.
        budget: the maximum mean cost over an image's area, or None.
        fallback_action: replaces an action that is masked. It must take nothing from the budget.
        budget_tools_only: whether upscalers are exempt from the budget.
    """

    def __init__(
        self,
        graph: ActionGraph,
        macs: Sequence[int],
        unit: int,
        budget: float | None = None,
        fallback_action: int = 0,
        budget_tools_only: bool = False,
    ) -> None:
        self.graph = graph
        self.macs = list(macs)
        self.unit = unit
        self.budget = budget
        self.fallback_action = fallback_action
        exempt_actions = graph.upscalers if budget_tools_only else ()
        self.budgeted_macs = [0 if action in exempt_actions else count for action, count in enumerate(macs)]
        self.actions_by_descending_macs = sorted(range(len(macs)), key=lambda action: -self.budgeted_macs[action])

        self.chain_macs = [sum(self.macs[action] for action in chain) for chain in graph.chains]
        self.chain_budgeted_macs = [sum(self.budgeted_macs[action] for action in chain) for chain in graph.chains]
        self.costs = [count / unit for count in self.macs]
        self.chain_costs = [count / unit for count in self.chain_macs]
        self.node_costs = [self.costs[path[-1]] if path else 0.0 for path in graph.paths]
        """The cost of the action that leads to each node."""

        self.max_budgeted_macs = max(*self.chain_budgeted_macs, 1)
        # The decimal that the user wrote, and not its nearest float. The cap changes no result and bounds int64 sums.
        pixel_limit = min(Fraction(str(budget or 0)) * unit, Fraction(2 * self.max_budgeted_macs))
        self._pixel_limit = pixel_limit.as_integer_ratio()

    @property
    def settings(self) -> tuple[object, ...]:
        """Equal for cost models that give equal results."""
        return self.graph.tools, self.macs, self.budgeted_macs, self.unit, self.budget, self.fallback_action

    def get_limit(self, pixel_count: int) -> int | None:
        """Returns the budget in MACs of an image of `pixel_count` LR pixels, or None without a budget."""
        if self.budget is None:
            return None
        numerator, denominator = self._pixel_limit
        return pixel_count * numerator // denominator

    def compute_level(self, remaining_macs: Integers, remaining_pixels: Integers) -> Integers:
        """Returns the `budget` plane's value: the MACs per unfinished pixel, where 255 pays for any chain."""
        is_finished = remaining_pixels == 0
        level = MAX_LEVEL * remaining_macs // (remaining_pixels * self.max_budgeted_macs + is_finished)
        excess = (level - MAX_LEVEL) * (level > MAX_LEVEL)
        return (level - excess) * (remaining_pixels > 0)


def is_affordable(remaining_macs: Integers, region_size: Integers, budgeted_macs: Integers) -> Any:
    """Returns whether a model with `budgeted_macs` per pixel can run on `region_size` LR pixels."""
    return region_size * budgeted_macs <= remaining_macs
