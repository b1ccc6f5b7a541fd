"""Upscaling an image with a policy, running each model only where it was selected."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import batched
from typing import Any, NamedTuple, Unpack

import cv2
import numpy as np

from sr_agents.config import ROUTING_COST_WEIGHT
from sr_agents.dqn.agent import QAgent
from sr_agents.loading import load
from sr_agents.policies.adapter import PolicyAdapter
from sr_agents.policies.agent import Agent
from sr_agents.policies.arguments import resolve_arguments, validate_policy
from sr_agents.policies.base import BasePolicy, BatchPolicy, Policy, RegionObservations
from sr_env.arguments import EpisodeArguments, NameOrFunction
from sr_env.core.regions import RegionMap
from sr_env.core.state import EpisodeState
from sr_env.dataset.sources import create_episode_config, open_models
from sr_env.dataset.unscored import create_unscored_state
from sr_env.segment import segment_image
from sr_env.task import Task
from sr_zoo.imaging.bands import upscale_array
from sr_zoo.imaging.raster import convert_to_rgb
from sr_zoo.imaging.tiling import tile_mask
from sr_zoo.models.upscaler import Upscaler
from sr_zoo.storage.serialization import hash_tensors
from sr_zoo.typing import BoolArray, ImageArray

MAX_REGION_SIZE = 48
"""The most LR pixels along a default region's side: two default views at ×4."""
CONTEXT = 3
"""The LR pixels around a box that a model of this package gets."""
REGION_BATCH_SIZE = 64
TRAINING_ONLY_ARGUMENTS = ("regions", "segmenter", "reward", "reward_kwargs", "degradation", "degradation_kwargs")


class Plan(NamedTuple):
    """The decisions for one RGB image."""

    layout: RegionMap
    actions: list[int]
    """The action of each step."""
    chains: list[int]
    """For each region, an index into `Router.chain_names`. Without tools this equals `actions`."""
    cost: float


@dataclass(frozen=True)
class Routed:
    """An upscaled image, with the fields of its `Plan` and the names that those index."""

    image: ImageArray = field(repr=False)
    actions: list[int]
    chains: list[int] = field(repr=False)
    cost: float
    layout: RegionMap = field(repr=False)
    model_names: list[str]
    chain_names: list[str] = field(repr=False)


class Router:
    """Decides all regions before any upscaler runs, and then upscales. `upscale` documents the arguments."""

    def __init__(
        self,
        agent: Policy,
        regions: int | None = None,
        segmenter: NameOrFunction = "grid",
        cost_weight: float | None = None,
        **arguments: Unpack[EpisodeArguments],
    ) -> None:
        self.regions = regions
        self.segmenter = segmenter
        task_arguments = resolve_arguments([agent], {**arguments, "crop": None}, ignored=TRAINING_ONLY_ARGUMENTS)
        self.task = Task.from_arguments(**task_arguments)
        self.models = open_models(self.task)
        self._config = create_episode_config(self.task, self.models)
        self.model_names = list(self._config.model_names)
        self.chain_names = self._config.chain_names
        validate_policy(agent, self.task, self.models)

        self.weights_by_detail = cost_weight is None and _uses_routing_defaults(agent)
        self.agent = _apply_cost_weight(agent, ROUTING_COST_WEIGHT if self.weights_by_detail else cost_weight)
        self._sampled_agent = None
        if isinstance(self.agent, BasePolicy):
            self._sampled_agent = self.agent.with_sampled_observations(self.task.device)

    @property
    def scale(self) -> int:
        return self.task.scale

    @property
    def faithful(self) -> bool:
        """Whether every model's output is meant to downsample to its input."""
        return all(model.faithful for model in self.models)

    @property
    def settings(self) -> dict[str, Any]:
        """JSON-ready values that determine the output. `agent` is None for a policy that is not a trained `Agent`."""
        return {
            "agent": hash_tensors(self.agent.network.state_dict()) if isinstance(self.agent, Agent) else None,
            "models": [model.compute_weights_hash() for model in self.models],
            "scale": self.scale,
            "budget": self.task.budget,
            "regions": self.regions,
            "segmenter": str(self.segmenter),
            "cost_weight": getattr(self.agent, "cost_weight", None),
            "weights_by_detail": self.weights_by_detail,
        }

    def route(self, lr: ImageArray) -> tuple[ImageArray, Plan]:
        """Upscale RGB that is uint8, or float32 in [0, 1], and return the result with its plan."""
        state = self._select_chains(convert_to_rgb(lr))
        graph = self._config.graph
        chain_map = np.array(state.chains)[state.regions.labels]
        result = np.empty((len(lr) * self.scale, lr.shape[1] * self.scale, 3), lr.dtype)
        for chain in sorted(set(state.chains)):
            *tools, upscaler = graph.chains[chain]
            restored = lr
            if tools and lr.dtype == np.uint8:
                restored = state.source.get_lr(chain)  # The tools already ran, for the observations.
            else:
                for tool in tools:
                    restored = self.models[tool].upscale_rgb(restored)
            _upscale_masked(self.models[upscaler], restored, chain_map == chain, result)
        return result, Plan(state.regions, state.actions, state.chains, state.cost)

    def _select_chains(self, lr: ImageArray) -> EpisodeState:
        """Run an episode on 8-bit RGB in which finished regions stay bicubic, and return its final state."""
        labels = segment_image(lr, self.regions or get_default_region_count(*lr.shape[:2]), self.segmenter)
        state = create_unscored_state(lr, labels, self._config, self.models, sampled=self._sampled_agent is not None)
        agent: Any = self._sampled_agent or self.agent
        gain_weights = compute_detail_weights(lr, state.regions) if self.weights_by_detail else None
        if isinstance(agent, BatchPolicy) and not self.task.planes and not self._config.is_masked:
            for regions in batched(_iterate_region_observations(state.copy(), gain_weights), REGION_BATCH_SIZE):
                for action in agent.select_actions(regions).tolist():
                    state.apply_action(state.validate_action(action))
            return state
        adapter = PolicyAdapter(agent)
        while not state.done:
            action = adapter.select_action(_observe_region(state, gain_weights), state.get_action_mask())
            state.apply_action(state.resolve_action(state.validate_action(action)))
        return state


def upscale(
    lr: ImageArray,
    agent: Policy | None = None,
    regions: int | None = None,
    segmenter: NameOrFunction = "grid",
    cost_weight: float | None = None,
    **arguments: Unpack[EpisodeArguments],
) -> Routed:
    """Upscale an image with the models that `agent` selects. No HR image is needed.

    Args:
        lr: gray or RGB of any dtype, with or without alpha.
        agent: default: the shipped agent of `task`, or of `SRRegion-v0`.
        regions: their number. Default: as many as keep a side within `MAX_REGION_SIZE` LR pixels.
        segmenter: the default is a grid, because a model runs on rectangles and irregular regions waste its work.
        cost_weight: for our DQN. Default: the weight that the user assigned to the agent or trained it with, and
            otherwise the task's. An agent of `SRRegion-v0` then gets `ROUTING_COST_WEIGHT`, and its gains are weighted
            by each region's detail.
        **arguments: the environment's, such as `scale`, `models`, `observation` and `device`. Default: the agent's.

    Returns:
        The image, in the dtype of `lr`, and the decisions.

    Raises:
        ValueError: `agent` does not fit the arguments, or cannot follow `cost_weight`.
    """
    if agent is None:
        agent = load(arguments.get("task") or "SRRegion-v0", arguments.get("scale"))
    router = Router(agent, regions, segmenter, cost_weight, **arguments)
    plans: list[Plan] = []

    def upscale_rgb(rgb: ImageArray) -> ImageArray:
        result, plan = router.route(rgb)
        plans.append(plan)
        return result

    image = upscale_array(lr, upscale_rgb, router.scale)
    if not plans:  # The image is fully transparent, so no model ran.
        upscale_rgb(convert_to_rgb(lr))
    plan = plans[0]
    return Routed(image, plan.actions, plan.chains, plan.cost, plan.layout, router.model_names, router.chain_names)


def get_default_region_count(height: int, width: int) -> int:
    return math.ceil(height / MAX_REGION_SIZE) * math.ceil(width / MAX_REGION_SIZE)


def compute_detail_weights(lr: ImageArray, regions: RegionMap) -> list[float]:
    """Return each region's root mean square Laplacian of 8-bit RGB `lr`, relative to the mean over the image.

    An image's PSNR sums squared errors, and detailed regions hold most of them. A decibel that is gained there is
    therefore worth more than one that is gained in a smooth region.
    """
    laplacian = cv2.Laplacian(cv2.cvtColor(lr, cv2.COLOR_RGB2GRAY), cv2.CV_32F)
    mean_squares = np.bincount(regions.labels.ravel(), np.square(laplacian).ravel()) / regions.sizes
    amplitudes = np.sqrt(mean_squares + 1)  # One level keeps the weights of a constant image finite.
    weights: list[float] = (amplitudes / np.average(amplitudes, weights=regions.sizes)).tolist()
    return weights


def _uses_routing_defaults(agent: Policy) -> bool:
    """Whether `agent` predicts decibels for `SRRegion-v0`, and the user has chosen no cost weight for it."""
    return (
        isinstance(agent, QAgent)
        and agent.task == "SRRegion-v0"
        and agent.is_factored
        and agent.has_default_cost_weight
        and agent.record.arguments["reward"] in ("region_gain", "image_gain", "neighbour")
    )


def _apply_cost_weight(agent: Policy, cost_weight: float | None) -> Any:
    if cost_weight is None:
        return agent
    if not isinstance(agent, BasePolicy):
        raise ValueError(f"cost_weight={cost_weight} requires an agent of our DQN, got {type(agent).__name__}")
    return agent.with_cost_weight(cost_weight)


def _observe_region(state: EpisodeState, gain_weights: list[float] | None) -> RegionObservations:
    region = RegionObservations.from_state(state)
    return region._replace(gain_weight=gain_weights[state.region_index]) if gain_weights else region


def _iterate_region_observations(state: EpisodeState, gain_weights: list[float] | None) -> Iterator[RegionObservations]:
    """Consume a `state` whose observations do not depend on the actions."""
    while not state.done:
        yield _observe_region(state, gain_weights)
        state.apply_action(0)


def _upscale_masked(model: Upscaler, lr: ImageArray, mask: BoolArray, result: ImageArray) -> None:
    """Write the model's output into `result` wherever the LR-sized `mask` is true."""
    scale = model.scale
    context = min(model.context, CONTEXT) if model.design and model.context else model.context
    for box, pixels in model.upscale_boxes(lr, tile_mask(mask, model.tile_size), context):
        box_mask = mask[box.to_slices()]
        if box_mask.all():
            result[box.to_slices(scale)] = pixels
        else:
            hr_mask = box_mask.repeat(scale, axis=1).repeat(scale, axis=0).view(np.uint8)
            cv2.copyTo(pixels, hr_mask, result[box.to_slices(scale)])
