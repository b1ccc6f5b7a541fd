"""The observation "features": one normalised vector that describes the current region."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from sr_env.core.budget import MAX_LEVEL
from sr_env.core.layers import LayerSource
from sr_env.core.observation import Observation, ObservationSpec
from sr_env.segment import find_borders


class FeatureObserver:
    """Has the interface of `Canvas`. `ObservationSpec.feature_slices` gives the vector's layout."""

    def __init__(self, spec: ObservationSpec, source: LayerSource) -> None:
        self._spec = spec
        self._source = source
        self._node = source.graph.root
        self._chains: list[int] = []
        if "models" in spec.planes:
            self._border_pairs, self._border_lengths = find_borders(source.regions.labels)

    def enter_node(self, node: int) -> None:
        graph = self._source.graph
        if node < graph.chain_count:
            self._chains.append(node)
            node = graph.root
        self._node = node

    def observe(self, budget_level: int) -> Observation:
        slices = self._spec.feature_slices
        observation = create_node_features(self._spec, self._source, self._node, len(self._chains))
        if "models" in slices:
            observation[slices["models"]] = self._compute_border_shares()
        if "budget" in slices:
            observation[slices["budget"]] = budget_level / MAX_LEVEL
        return observation

    def get_region_observations(self, budget_level: int) -> list[Observation]:
        return [self.observe(budget_level)]

    def _compute_border_shares(self) -> NDArray[np.float64]:
        """Returns, for each chain, the share of the current region's border with regions that it has finished."""
        earlier, later = self._border_pairs.T
        region = len(self._chains)
        is_finished_neighbour = later == region
        neighbour_chains = np.array([self._chains[other] for other in earlier[is_finished_neighbour]], int)
        lengths = np.bincount(neighbour_chains, self._border_lengths[is_finished_neighbour], self._spec.chain_count)
        total_length = self._border_lengths[is_finished_neighbour | (earlier == region)].sum()
        return np.asarray(lengths / max(total_length, 1))


def create_node_features(spec: ObservationSpec, source: LayerSource, node: int, regions: int | slice) -> Observation:
    """Returns the observations of `regions` at an inner `node`, with 0 for the planes "models" and "budget"."""
    fixed_features = source.get_features(node)[regions]
    features = np.zeros((*fixed_features.shape[:-1], spec.feature_count), np.float32)
    features[..., : fixed_features.shape[-1]] = fixed_features
    if "tools" in spec.planes:
        graph = source.graph
        features[..., spec.feature_slices["tools"]] = [tool in graph.paths[node] for tool in graph.tools]
    return features
