"""Exact solvers that choose one chain for each region. Tables are (regions, chains)."""

from __future__ import annotations

__lazy_modules__ = ["scipy"]

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

MAX_PLANS = 100_000_000
"""The number of partial plans that the dynamic program may hold."""
MAX_SECONDS = 60
"""The timeout of the integer program."""
OBJECTIVE_SCALE = 1e4
"""Multiplies the integer program's objective, because the solver's tolerance is absolute."""

type Table = NDArray[np.float64]
type Counts = NDArray[np.int64]


class NoOracleError(ValueError):
    """The best actions cannot be computed, for this reward or at this size."""


def solve_knapsack(gains: Table, spending: Counts, limit: int | None) -> list[int]:
    """Returns the chains with the highest total gain whose total spending is at most `limit`."""
    if limit is None:
        return list(gains.argmax(1).tolist())
    return solve_on_pareto_front(gains, spending, limit, lambda total_gains, _: total_gains)


def solve_on_pareto_front(
    gains: Table, spending: Counts, limit: int | None, objective: Callable[[Table, Counts], Table]
) -> list[int]:
    """Returns the chains that maximise `objective(total gain, total spending)` within `limit`.

    The objective must not fall with gain or rise with spending. Region by region, the search keeps only the plans
    that no other plan dominates.

    Raises:
        NoOracleError: if the search holds more than `MAX_PLANS` partial plans.
    """
    total_gains = np.zeros(1)
    total_spending = np.zeros(1, np.int64)
    back_pointers = []
    stored_plan_count = 0
    for region_gains, region_spending in zip(gains, spending, strict=True):
        # Candidate `chain * plan_count + plan` extends `plan` with `chain`.
        plan_count = len(total_gains)
        candidate_gains = (region_gains[:, None] + total_gains).ravel()
        candidate_spending = (region_spending[:, None] + total_spending).ravel()
        order = candidate_spending.argsort(kind="stable")
        if limit is not None:
            order = order[candidate_spending[order] <= limit]
        best_gains_so_far = np.maximum.accumulate(candidate_gains[order])
        front = order[np.diff(best_gains_so_far, prepend=-np.inf) > 0]

        total_gains = candidate_gains[front]
        total_spending = candidate_spending[front]
        back_pointers.append((front.astype(np.int32), plan_count))
        stored_plan_count += len(front)
        if stored_plan_count > MAX_PLANS:
            raise NoOracleError(f"Pareto search exceeded MAX_PLANS={MAX_PLANS} with regions={len(gains)}: use fewer")

    plan = int(objective(total_gains, total_spending).argmax())
    chains = []
    for candidates, plan_count in reversed(back_pointers):
        chain, plan = divmod(int(candidates[plan]), plan_count)
        chains.append(chain)
    return chains[::-1]


class _Vertex(NamedTuple):
    chains: list[int]
    gain: float
    cost: float
    gain_weight: float
    cost_weight: float
    """The vertex maximises `gain_weight * gain - cost_weight * cost`, so no plan lies beyond that line."""


def _intersect_supporting_lines(cheap: _Vertex, expensive: _Vertex) -> tuple[float, float]:
    """Returns the gain and the cost of the apex of the triangle that contains all vertices between the two."""
    determinant = expensive.gain_weight * cheap.cost_weight - cheap.gain_weight * expensive.cost_weight
    if determinant <= 0:  # The lines coincide, so the triangle is flat.
        return cheap.gain, cheap.cost
    gain_difference = expensive.gain - cheap.gain
    cost_difference = expensive.cost - cheap.cost
    distance = (expensive.gain_weight * gain_difference - expensive.cost_weight * cost_difference) / determinant
    return cheap.gain + distance * cheap.cost_weight, cheap.cost + distance * cheap.gain_weight


def solve_on_convex_hull(
    gains: Table, costs: Table, spending: Counts, limit: int | None, objective: Callable[[float, float], float]
) -> list[int]:
    """Returns the chains that maximise `objective(total gain, total cost)` with total spending within `limit`.

    The objective must be convex, and must not fall with gain or rise with cost. Its maximum is then at a vertex of
    the convex hull of the feasible (gain, cost) pairs. Each vertex solves a knapsack problem with a linear objective.
    The search skips each part of the hull whose enclosing triangle has no better corner than the best plan so far.
    """
    regions = np.arange(len(gains))

    def find_vertex(gain_weight: float, cost_weight: float) -> _Vertex:
        chains = solve_knapsack(gain_weight * gains - cost_weight * costs, spending, limit)
        total_gain = float(gains[regions, chains].sum())
        total_cost = float(costs[regions, chains].sum())
        return _Vertex(chains, total_gain, total_cost, gain_weight, cost_weight)

    vertices = [find_vertex(0, 1), find_vertex(1, 0)]
    best_value = max(objective(vertex.gain, vertex.cost) for vertex in vertices)
    edges = [(vertices[0], vertices[1])]
    while edges:
        cheap, expensive = edges.pop()
        if objective(*_intersect_supporting_lines(cheap, expensive)) <= best_value:
            continue
        vertex = find_vertex(expensive.cost - cheap.cost, expensive.gain - cheap.gain)
        if cheap.gain < vertex.gain <= expensive.gain and cheap.cost <= vertex.cost < expensive.cost:
            vertices.append(vertex)
            best_value = max(best_value, objective(vertex.gain, vertex.cost))
            edges += [(cheap, vertex), (vertex, expensive)]
    return max(vertices, key=lambda vertex: objective(vertex.gain, vertex.cost)).chains


def solve_with_border_charges(
    gains: Table, pairs: Counts, charges: Table, spending: Counts, limit: int | None
) -> list[int]:
    """Returns the chains that maximise the total gain, less the charge of each of `pairs` whose chains differ.

    Raises:
        NoOracleError: if the integer program is not solved exactly in `MAX_SECONDS`.
    """
    sparse = scipy.sparse
    optimize = scipy.optimize
    region_count, chain_count = gains.shape
    # The variables are the choices (a region gets a chain), and then the agreements (both of a pair get a chain).
    choice_count = region_count * chain_count
    agreement_count = len(pairs) * chain_count

    choices_per_region = sparse.kron(sparse.eye_array(region_count), np.ones((1, chain_count)))
    no_agreements = sparse.csr_array((region_count, agreement_count))
    constraints = [optimize.LinearConstraint(sparse.hstack([choices_per_region, no_agreements]), 1, 1)]
    for members in pairs.T if len(pairs) else ():
        # An agreement is at most each member's choice.
        choice_indices = (members[:, None] * chain_count + np.arange(chain_count)).ravel()
        member_choices = sparse.eye_array(choice_count, format="csr")[choice_indices]
        matrix = sparse.hstack([-member_choices, sparse.eye_array(agreement_count)])
        constraints.append(optimize.LinearConstraint(matrix, ub=0))
    if limit is not None:
        divisor = max(int(np.gcd.reduce(spending.ravel())), 1)
        row = np.concatenate([spending.ravel() // divisor, np.zeros(agreement_count)])
        constraints.append(optimize.LinearConstraint(row, ub=limit // divisor))

    result = optimize.milp(
        -OBJECTIVE_SCALE * np.concatenate([gains.ravel(), charges.repeat(chain_count)]),
        constraints=constraints,
        integrality=np.concatenate([np.ones(choice_count), np.zeros(agreement_count)]),
        bounds=optimize.Bounds(0, 1),
        options={"mip_rel_gap": 0, "time_limit": MAX_SECONDS},
    )
    if result.success:
        chains: list[int] = result.x[:choice_count].reshape(region_count, chain_count).argmax(1).tolist()
        if limit is None or spending[range(region_count), chains].sum() <= limit:
            return chains
    raise NoOracleError(f"no exact solution within MAX_SECONDS={MAX_SECONDS} with regions={region_count}: use fewer")
