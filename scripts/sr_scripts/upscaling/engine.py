"""One interface for upscaling a raster with a single model or with an agent that routes among models."""

from __future__ import annotations

__lazy_modules__ = ["sr_env.rendering"]

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from sr_env.rendering import draw_frame
from sr_zoo.imaging.bands import upscale_raster
from sr_zoo.imaging.raster import Raster, Upscaled
from sr_zoo.typing import ImageArray

if TYPE_CHECKING:
    from sr_agents.routing import Plan, Router
    from sr_zoo.models.upscaler import Upscaler

ACTION_MAP_SIZE = 640


class EngineResult(NamedTuple):
    upscaled: Upscaled
    cost: float | None = None
    """The mean cost of the agent's actions, over all frames and groups of bands."""
    action_map: ImageArray | None = None
    """An RGB image of the agent's actions on the first frame."""


class Engine(Protocol):
    @property
    def scale(self) -> int: ...

    @property
    def settings_digest(self) -> str:
        """A hash of the weights and the options that determine the result."""

    def upscale(self, raster: Raster) -> EngineResult: ...


@dataclass(frozen=True)
class ModelEngine:
    """Runs one model on the whole image."""

    model: Upscaler

    @property
    def scale(self) -> int:
        return self.model.scale

    @cached_property
    def settings_digest(self) -> str:
        model = self.model
        return _hash_settings([model.name, model.scale, model.compute_weights_hash(), model.precision])

    def upscale(self, raster: Raster) -> EngineResult:
        pixels = upscale_raster(raster, self.model.upscale_rgb, self.scale, back_project=self.model.faithful)
        return EngineResult(Upscaled(pixels, self.scale, self.settings_digest))


@dataclass(frozen=True)
class RoutingEngine:
    """Runs each model only on the regions for which the agent selects it."""

    router: Router
    draws_action_map: bool
    code_references: tuple[str, ...] = ()
    """The `package.module:name` of the user's policy and segmenter, which `router.settings` cannot identify."""

    @property
    def scale(self) -> int:
        return self.router.scale

    @cached_property
    def settings_digest(self) -> str:
        precisions = [model.precision for model in self.router.models]
        return _hash_settings([self.router.settings, precisions, self.code_references])

    def upscale(self, raster: Raster) -> EngineResult:
        plans: list[Plan] = []

        def route(lr: ImageArray) -> ImageArray:
            image, plan = self.router.route(lr)
            plans.append(plan)
            return image

        pixels = upscale_raster(raster, route, self.scale, back_project=self.router.faithful)
        upscaled = Upscaled(pixels, self.scale, self.settings_digest)
        if not plans:  # The image holds only class labels, or is fully transparent.
            return EngineResult(upscaled)
        cost = sum(plan.cost for plan in plans) / len(plans)
        if not self.draws_action_map:
            return EngineResult(upscaled, cost)
        plan = plans[0]
        action_map = draw_frame(
            raster.to_rgb(), plan.layout.labels, plan.chains, self.router.chain_names, ACTION_MAP_SIZE
        )
        return EngineResult(upscaled, cost, action_map)


def _hash_settings(settings: Any) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode()).hexdigest()
