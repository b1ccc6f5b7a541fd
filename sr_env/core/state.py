"""The one transition, which episodes and routing share. Nothing here reads an HR image."""

from __future__ import annotations

import copy
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from sr_env.core.budget import CostModel, is_affordable
from sr_env.core.canvas import Canvas
from sr_env.core.features import FeatureObserver
from sr_env.core.graph import NO_EDGE, ActionGraph
from sr_env.core.layers import LayerSource
from sr_env.core.observation import MASK_CHANNEL, Observation, ObservationSpec
from sr_zoo.typing import BoolArray, ImageArray

CHAIN_SEPARATOR = " > "


@dataclass(frozen=True)
class EpisodeConfig:
    """What all episodes of an environment have in common, apart from the reward."""

    model_names: Sequence[str]
    cost_model: CostModel
    observation_spec: ObservationSpec
    graph: ActionGraph = field(init=False)
    is_masked: bool = field(init=False)
    """Whether a budget or a repeated tool can make an action unavailable."""

    def __post_init__(self) -> None:
        # Every step reads these two, and a field is read faster than a property.
        graph = self.cost_model.graph
        object.__setattr__(self, "graph", graph)
        object.__setattr__(self, "is_masked", self.cost_model.budget is not None or graph.has_tools)

    @property
    def chain_names(self) -> list[str]:
        return [CHAIN_SEPARATOR.join(self.model_names[action] for action in chain) for chain in self.graph.chains]


class ActionPreview(NamedTuple):
    """What each action would do now. Every field has one element for each action."""

    actions: NDArray[np.int64]
    """The action that would run: itself, or the fallback."""
    nodes: NDArray[np.int64]
    finishes_region: BoolArray
    budget_levels: NDArray[np.int64]


class EpisodeState:
    """An episode's progress through its regions, its spending, and its observations.

    Attributes:
        region_index: the current region. It equals the number of regions when the episode is `done`.
        node: the current region's node in the action graph.
        actions: the resolved action of each step so far.
        chains: the chain of each finished region.
        remaining_pixels: the LR pixels of the unfinished regions.
        remaining_macs: what is left of the budget, or None without one.
        budget_level: the value of the `budget` plane, or 0 without a budget.
    """

    def __init__(self, config: EpisodeConfig, source: LayerSource) -> None:
        self.config = config
        self.source = source
        self.regions = source.regions
        self.region_index = 0
        self.node = config.graph.root
        self.done = False
        self.actions: list[int] = []
        self.chains: list[int] = []

        self._spent_macs = 0
        self.remaining_pixels = self.regions.labels.size
        self.remaining_macs = config.cost_model.get_limit(self.remaining_pixels)
        self.budget_level = 0
        if self.remaining_macs is not None:
            self.budget_level = config.cost_model.compute_level(self.remaining_macs, self.remaining_pixels)
        self._observer: Canvas | FeatureObserver | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Omits the observer, whose arrays are views of one another. A copy rebuilds it from `actions`."""
        return vars(self) | {"_observer": None}

    def copy(self) -> Self:
        """Returns a state that continues independently of this one."""
        duplicate = copy.copy(self)
        vars(duplicate).update({name: value.copy() for name, value in vars(self).items() if isinstance(value, list)})
        return duplicate

    @property
    def cost(self) -> float:
        """The cost of the steps so far, as a mean over the whole image's area."""
        return self._spent_macs / (self.config.cost_model.unit * self.regions.labels.size)

    @property
    def picture(self) -> ImageArray:
        """The current image, as a new (height, width, 3) array."""
        return self.source.compose(self.actions)

    def validate_action(self, action: SupportsIndex) -> int:
        """Returns `action` as an `int`.

        Raises:
            ValueError: if it is not in the action space.
        """
        names = self.config.model_names
        try:
            index = operator.index(action)
        except TypeError:
            index = -1
        if not 0 <= index < len(names):
            raise ValueError(
                f"invalid action {action!r}: expected an integer from 0 to {len(names) - 1} ({', '.join(names)})"
            )
        return index

    def get_action_mask(self) -> BoolArray:
        """Returns which actions are neither a repeated tool nor beyond the budget. All are, once `done`."""
        cost_model = self.config.cost_model
        mask: BoolArray = cost_model.graph.edge_masks[self.node].copy()
        if self.remaining_macs is not None and not self.done:
            region_size = self.regions.sizes[self.region_index]
            # For a few actions, this loop is faster than array arithmetic.
            for action in cost_model.actions_by_descending_macs:
                if is_affordable(self.remaining_macs, region_size, cost_model.budgeted_macs[action]):
                    break
                mask[action] = False
        return mask

    def resolve_action(self, action: int) -> int:
        """Returns `action`, or the fallback action if it is masked."""
        cost_model = self.config.cost_model
        if cost_model.graph.successors[self.node][action] == NO_EDGE:
            return cost_model.fallback_action
        if self.remaining_macs is not None:
            region_size = self.regions.sizes[self.region_index]
            if not is_affordable(self.remaining_macs, region_size, cost_model.budgeted_macs[action]):
                return cost_model.fallback_action
        return action

    def apply_action(self, action: int) -> None:
        """Applies a resolved `action`, without validation or reward computation."""
        cost_model = self.config.cost_model
        graph = cost_model.graph
        region_size = self.regions.sizes[self.region_index]
        node = graph.successors[self.node][action]
        if self._observer is not None:
            self._observer.enter_node(node)
        self.actions.append(action)
        self._spent_macs += region_size * cost_model.macs[action]

        if node < graph.chain_count:
            self.chains.append(node)
            self.region_index += 1
            self.remaining_pixels -= region_size
            self.done = not self.remaining_pixels
            node = graph.root
        self.node = node

        if self.remaining_macs is not None:
            self.remaining_macs -= region_size * cost_model.budgeted_macs[action]
            self.budget_level = cost_model.compute_level(self.remaining_macs, self.remaining_pixels)

    def preview_actions(self) -> ActionPreview:
        """Returns what each action would do, without changing the state."""
        cost_model = self.config.cost_model
        graph = cost_model.graph
        actions = np.where(self.get_action_mask(), np.arange(graph.action_count), cost_model.fallback_action)
        nodes = np.take(graph.successors[self.node], actions)
        finishes_region = nodes < graph.chain_count
        budget_levels = np.zeros_like(actions)
        if self.remaining_macs is not None:
            region_size = self.regions.sizes[self.region_index]
            remaining_macs = self.remaining_macs - region_size * np.take(cost_model.budgeted_macs, actions)
            remaining_pixels = self.remaining_pixels - region_size * finishes_region
            budget_levels = cost_model.compute_level(remaining_macs, remaining_pixels)
        return ActionPreview(actions, nodes, finishes_region, budget_levels)

    def observe(self) -> Observation:
        """Returns the current observation, as a new array."""
        return (self._observer or self._create_observer()).observe(self.budget_level)

    def get_region_observations(self) -> list[Observation]:
        """Returns observations that together show the whole current region, which may be larger than the view."""
        return (self._observer or self._create_observer()).get_region_observations(self.budget_level)

    def get_observation_areas(self, observations: Sequence[Observation]) -> list[int]:
        """Returns how many pixels of the current region each of `get_region_observations()` shows."""
        spec = self.config.observation_spec
        if spec.kind == "features":
            return [self.regions.sizes[self.region_index]] * len(observations)
        channel_axis = 2 if spec.channels_last else 0
        return [int(np.count_nonzero(observation.take(MASK_CHANNEL, channel_axis))) for observation in observations]

    def _create_observer(self) -> Canvas | FeatureObserver:
        """Runs at the first observation, so that an episode that is only scored copies no pixels."""
        spec = self.config.observation_spec
        observer = FeatureObserver(spec, self.source) if spec.kind == "features" else Canvas(spec, self.source)
        for _, node in self.config.graph.traverse(self.actions):
            observer.enter_node(node)
        self._observer = observer
        return observer
