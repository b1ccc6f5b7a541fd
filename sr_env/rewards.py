"""What a step earns, and which chains earn the most."""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from sr_env import oracle
from sr_env.core.scene import Scene, Table, compute_error_maps
from sr_env.segment import find_borders
from sr_env.task import check_non_negative, resolve_callable
from sr_zoo.metrics.luma import compute_luma
from sr_zoo.metrics.psnr import MIN_MSE, mse_to_psnr
from sr_zoo.metrics.ssim import compute_ssim_map
from sr_zoo.typing import BoolArray, ImageArray

DEFAULT_FLOOR = 5.0


class History(Protocol):
    """What a reward may read of an episode."""

    scene: Scene
    region_index: int
    actions: list[int]
    chains: list[int]

    @property
    def finished_mse(self) -> float:
        """What the finished regions add to the whole image's MSE."""


class Reward:
    """A step earns its quality less `cost_weight` times its cost. A tool's step has a quality of 0."""

    cost_weight = 0.0
    per_region = True
    """Whether an average region earns about a whole gain, and not only its area's share of one."""
    needs_annotations = False

    @property
    def region_table(self) -> TableReward | None:
        """The part of the reward that depends only on a region's own chain, if that is known."""
        return None

    def get_terms(self, scene: Scene) -> Any:
        """Returns `compute_terms(scene)`, which runs once for each scene."""
        if (terms := scene.reward_terms.get(self)) is None:
            terms = scene.reward_terms[self] = self.compute_terms(scene)
        return terms

    def compute_terms(self, scene: Scene) -> Any:
        """Precomputes whatever `compute_reward` needs."""
        return ()

    def compute_reward(self, history: History, terms: Any, node: int) -> tuple[float, float]:
        """Returns the quality and the cost of a step that is about to be taken.

        Args:
            history: the episode before the step.
            terms: the result of `get_terms(history.scene)`.
            node: the node to which the step moves the current region.
        """
        raise NotImplementedError

    def find_best_chains(self, scene: Scene) -> list[int]:
        """Returns each region's chain in an episode with the highest return."""
        raise oracle.NoOracleError("a reward function of the step has no oracle: use sr_env.TableReward")


class TableReward(Reward):
    """A reward that is computed once for each scene, and has an exact oracle.

    Args:
        function: maps a scene to a (regions, chains) table. The step that finishes a region earns its entry.
        cost_weight: the quality that a step gives up for a cost of 1.
    """

    def __init__(self, function: Callable[..., ArrayLike], cost_weight: float = 0.0) -> None:
        self.function = function
        self.cost_weight = cost_weight

    @property
    def region_table(self) -> TableReward:
        return self

    def compute_terms(self, scene: Scene) -> Any:
        """Returns the quality and the cost of entering each node, as (regions, nodes, 2)."""
        quality = np.asarray(self.function(scene), float)
        if quality.shape != scene.mse.shape:
            raise ValueError(
                f"the reward table must be regions × models (or chains), {scene.mse.shape}, got {quality.shape}"
            )
        if not np.isfinite(quality).all():
            raise ValueError("the reward table has NaN or infinite values")
        terms = np.zeros((len(quality), scene.graph.node_count, 2))
        terms[:, : scene.graph.chain_count, 0] = quality
        terms[..., 1] = _get_region_weights(scene) * scene.cost_model.node_costs
        return terms

    def get_quality(self, scene: Scene) -> Table:
        """Returns the function's table, as (regions, chains)."""
        return np.asarray(self.get_terms(scene)[:, : scene.graph.chain_count, 0])

    def get_table(self, scene: Scene) -> Table:
        """Returns what all steps of a chain earn together, as (regions, chains)."""
        return self.get_quality(scene) - self.cost_weight * (_get_region_weights(scene) * scene.costs)

    def compute_reward(self, history: History, terms: Any, node: int) -> tuple[float, float]:
        region = history.region_index
        return terms.item(region, node, 0), terms.item(region, node, 1)

    def find_best_chains(self, scene: Scene) -> list[int]:
        return oracle.solve_knapsack(self.get_table(scene), *_get_budget_constraint(scene))


def create_region_gain(cost_weight: float, floor: float = DEFAULT_FLOOR) -> TableReward:
    """The region's PSNR gain over bicubic, by area. `floor` is added to both errors, and bounds flat regions' gains."""
    _check_floor(floor)
    return TableReward(partial(_compute_region_gain, floor=floor), cost_weight)


def create_roi_gain(
    cost_weight: float, weights: Mapping[int, float] | None = None, floor: float = DEFAULT_FLOOR
) -> TableReward:
    """`region_gain` with each pixel's squared error multiplied by `weights[label]`, or by 1 for an unlisted label."""
    _check_floor(floor)
    try:
        # JSON and TOML store keys as strings.
        label_weights = {0: 0.1} if weights is None else {int(label): weight for label, weight in weights.items()}
    except (AttributeError, TypeError, ValueError):
        raise ValueError(f"weights must map integer labels to numbers, got {weights!r}") from None
    for label, weight in label_weights.items():
        check_non_negative(f"weights[{label}]", weight)
    reward = TableReward(partial(_compute_roi_gain, label_weights=label_weights, floor=floor), cost_weight)
    reward.needs_annotations = True
    return reward


def create_ssim_gain(cost_weight: float) -> TableReward:
    """The region's SSIM gain over bicubic, by area."""
    return TableReward(_compute_ssim_gain, cost_weight)


def create_threshold(_cost_weight: float, threshold: float = 50.0, amount: float = 1.0) -> TableReward:
    """The region paper's: +`amount` (λ) where the region's MSE is below `threshold` (ς), else −`amount`."""
    return TableReward(partial(_compare_with_threshold, threshold=threshold, amount=amount))


class ImageGain(Reward):
    """The change in the whole image's PSNR, in which unfinished regions count as bicubic."""

    per_region = False

    def __init__(self, cost_weight: float) -> None:
        self.cost_weight = cost_weight

    def compute_terms(self, scene: Scene) -> Any:
        """Returns, for each region, what bicubic in all later regions adds to the image's MSE."""
        later_errors = scene.image_mse[1:, scene.graph.root]
        return np.append(later_errors[::-1].cumsum()[::-1], 0)

    def compute_reward(self, history: History, terms: Any, node: int) -> tuple[float, float]:
        scene = history.scene
        region = history.region_index
        cost = float(scene.areas[region] * scene.cost_model.node_costs[node])
        if node >= scene.graph.chain_count:
            return 0.0, cost
        other_regions_mse = history.finished_mse + terms[region]
        psnr_before = mse_to_psnr(other_regions_mse + scene.image_mse[region, scene.graph.root])
        psnr_after = mse_to_psnr(other_regions_mse + scene.image_mse[region, node])
        return psnr_after - psnr_before, cost

    def find_best_chains(self, scene: Scene) -> list[int]:
        gains = -scene.image_mse[:, : scene.graph.chain_count]
        spending, limit = _get_budget_constraint(scene)
        if not self.cost_weight:
            return oracle.solve_knapsack(gains, spending, limit)

        macs = np.outer(scene.regions.sizes, scene.cost_model.chain_macs)
        mac_weight = self.cost_weight / (scene.cost_model.unit * scene.regions.labels.size)

        def compute_return(total_gain: Any, total_macs: Any) -> Any:
            return -10 * np.log10(np.maximum(-total_gain, MIN_MSE)) - mac_weight * total_macs

        if limit is None:
            return oracle.solve_on_pareto_front(gains, macs, None, compute_return)
        if not np.ptp(macs - spending, axis=1).any():  # The MACs outside the budget are the same in every plan.
            return oracle.solve_on_pareto_front(gains, spending, limit, compute_return)
        return oracle.solve_on_convex_hull(gains, macs.astype(float), spending, limit, compute_return)


class Neighbour(Reward):
    """`region_gain`, less a charge for the border with finished regions that got another chain.

    A border as long as the side of a square region of average area costs `charge`.
    """

    def __init__(self, cost_weight: float, charge: float = 0.05, floor: float = DEFAULT_FLOOR) -> None:
        check_non_negative("charge", charge)
        self.cost_weight = cost_weight
        self.charge = charge
        self._gain = create_region_gain(cost_weight, floor)

    @property
    def region_table(self) -> TableReward:
        return self._gain

    def compute_terms(self, scene: Scene) -> Any:
        """Returns `region_gain`'s terms, and each region's earlier neighbours with their charges."""
        earlier_neighbours: list[list[tuple[int, float]]] = [[] for _ in scene.areas]
        pairs, charges = self._compute_border_charges(scene)
        for (earlier, later), charge in zip(pairs.tolist(), charges.tolist(), strict=True):
            earlier_neighbours[later].append((earlier, charge))
        return self._gain.get_terms(scene), earlier_neighbours

    def compute_reward(self, history: History, terms: Any, node: int) -> tuple[float, float]:
        gain_terms, earlier_neighbours = terms
        quality, cost = self._gain.compute_reward(history, gain_terms, node)
        if node < history.scene.graph.chain_count:
            neighbours = earlier_neighbours[history.region_index]
            quality -= sum(charge for other, charge in neighbours if history.chains[other] != node)
        return quality, cost

    def find_best_chains(self, scene: Scene) -> list[int]:
        pairs, charges = self._compute_border_charges(scene)
        spending, limit = _get_budget_constraint(scene)
        return oracle.solve_with_border_charges(self._gain.get_table(scene), pairs, charges, spending, limit)

    def _compute_border_charges(self, scene: Scene) -> tuple[oracle.Counts, Table]:
        pairs, lengths = find_borders(scene.regions.labels)
        average_side = math.sqrt(scene.regions.labels.size / len(scene.regions))
        return pairs, self.charge * lengths / average_side


@dataclass(frozen=True)
class Step:
    """The argument of a user's reward function. The images are composed only when they are read."""

    scene: Scene
    region: int
    action: int
    previous_actions: tuple[int, ...]
    cost: float
    """The cost of the action's model."""
    chain: int | None
    """The column of the scene's tables that this step completes, or None for a tool. Without tools it is `action`."""

    @cached_property
    def mask(self) -> BoolArray:
        return np.asarray(self.scene.labels == self.region)

    @cached_property
    def before(self) -> ImageArray:
        return self.scene.compose(self.previous_actions)

    @cached_property
    def after(self) -> ImageArray:
        return self.scene.compose((*self.previous_actions, self.action))


class StepReward(Reward):
    """Every step, a tool's too, earns what the user's function returns."""

    def __init__(self, function: Callable[[Step], float]) -> None:
        self.function = function

    def compute_reward(self, history: History, terms: Any, node: int) -> tuple[float, float]:
        scene = history.scene
        region = history.region_index
        cost = scene.cost_model.node_costs[node]
        chain = node if node < scene.graph.chain_count else None
        action = scene.graph.paths[node][-1]
        reward = self.function(Step(scene, region, action, tuple(history.actions), cost, chain))
        if reward is None or isinstance(reward, str) or np.ndim(reward) or not math.isfinite(reward):
            raise ValueError(
                f"the reward function returned {reward!r} for region {region}: expected a finite number, not NaN"
            )
        return float(reward), float(scene.areas[region] * len(scene.areas) * cost)


REWARDS: dict[str, Callable[..., Reward]] = {
    "region_gain": create_region_gain,
    "image_gain": ImageGain,
    "ssim_gain": create_ssim_gain,
    "roi_gain": create_roi_gain,
    "threshold": create_threshold,
    "neighbour": Neighbour,
}
"""Each factory takes the cost weight, and then `reward_kwargs`."""


def create_reward(reward: Any, reward_kwargs: Mapping[str, Any], cost_weight: float) -> Reward:
    """Returns a new `Reward` for the environment's arguments, which shares no cached table with any other.

    Raises:
        ValueError: if `reward` or one of `reward_kwargs` is unknown or invalid.
    """
    resolved = resolve_callable("reward", reward, REWARDS)
    if isinstance(reward, str) and reward in REWARDS:
        parameters = list(inspect.signature(resolved).parameters)[1:]
        for name in reward_kwargs:
            if name not in parameters:
                raise ValueError(f"{reward} has no parameter {name!r}: it takes {', '.join(parameters) or 'none'}")
        return REWARDS[reward](cost_weight, **reward_kwargs)
    if isinstance(resolved, TableReward):
        table_reward = copy.copy(resolved)
        table_reward.function = partial(resolved.function, **reward_kwargs)
        return table_reward
    if not callable(resolved):
        raise ValueError(f"reward must be a name, a function of the step or a TableReward, got {resolved!r}")
    return StepReward(partial(resolved, **reward_kwargs))


def _get_region_weights(scene: Scene) -> Table:
    """Returns each region's area divided by the average region's, as (regions, 1)."""
    return scene.areas[:, None] * len(scene.areas)


def _get_budget_constraint(scene: Scene) -> tuple[oracle.Counts, int | None]:
    """Returns the MACs that each chain takes from the budget in each region, and the budget."""
    spending = np.outer(scene.regions.sizes, scene.cost_model.chain_budgeted_macs)
    return spending, scene.cost_model.get_limit(scene.regions.labels.size)


def _get_scored_images(scene: Scene) -> list[ImageArray]:
    """Returns each chain's output, and then bicubic's."""
    return [*scene.outputs, scene.bicubic]


def _check_floor(floor: float) -> None:
    check_non_negative("floor", floor)
    if floor == 0:
        raise ValueError("floor must be positive, got 0")


def _convert_to_gain(scene: Scene, mse: Table, bicubic_mse: Table, floor: float) -> Table:
    return _get_region_weights(scene) * 10 * np.log10((bicubic_mse[:, None] + floor) / (mse + floor))


def _compute_region_gain(scene: Scene, floor: float) -> Table:
    return _convert_to_gain(scene, scene.mse, scene.bicubic_mse, floor)


def _compute_roi_gain(scene: Scene, label_weights: Mapping[int, float], floor: float) -> Table:
    pixel_weights = np.ones(scene.hr.shape[:2], np.float32)
    for label, weight in label_weights.items():
        pixel_weights[scene.annotations == label] = weight
    error_maps = compute_error_maps(_get_scored_images(scene), scene.hr, scene.scale, pixel_weights)
    mse = scene.average_by_region(error_maps)
    return _convert_to_gain(scene, mse[:, :-1], mse[:, -1], floor)


def _compute_ssim_gain(scene: Scene) -> Table:
    reference = compute_luma(scene.hr)
    labels = scene.labels.ravel()
    ssim_maps = (compute_ssim_map(compute_luma(image), reference) for image in _get_scored_images(scene))
    # (regions, chains + 1): what each region adds to the image's mean SSIM.
    contributions = np.array([np.bincount(labels, ssim_map.ravel()) for ssim_map in ssim_maps]).T / labels.size
    return len(contributions) * (contributions[:, :-1] - contributions[:, -1:])


def _compare_with_threshold(scene: Scene, threshold: float, amount: float) -> Table:
    return np.where(scene.mse < threshold, float(amount), -amount)
