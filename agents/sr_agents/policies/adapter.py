"""A uniform interface to any object with `predict`."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from sr_agents.policies.base import ActionMasks, BatchPolicy, Policy, RegionObservations


class PolicyAdapter:
    """Calls `policy.predict` with the keyword arguments that its signature accepts, and keeps one episode's state."""

    def __init__(self, policy: Policy) -> None:
        predict = getattr(policy, "predict", None)
        if not callable(predict):
            raise TypeError(f"policy must have predict(observation) -> (action, state), got {policy!r}")
        self._policy = policy
        self._predict = predict
        parameters = inspect.signature(predict).parameters
        self._parameter_names = set(parameters)
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            self._parameter_names.add("deterministic")
        self._recurrent_state: Any = None
        self._is_episode_start = True

    def select_action(self, region: RegionObservations, action_mask: ActionMasks) -> int:
        """Return the policy's action. If the region has several windows, they vote by area."""
        if isinstance(self._policy, BatchPolicy):
            return int(self._policy.select_actions([region], action_mask[None])[0])
        available_arguments = {
            "state": self._recurrent_state,
            "episode_start": np.array([self._is_episode_start]),
            "action_masks": action_mask,
            "deterministic": True,
        }
        arguments = {name: value for name, value in available_arguments.items() if name in self._parameter_names}
        predictions = [self._predict(window, **arguments) for window in region.windows]
        for prediction in predictions:
            if not isinstance(prediction, tuple) or np.size(prediction[0]) != 1:
                raise ValueError(f"predict must return (action, state), got {prediction!r}")
        self._recurrent_state = predictions[0][1]
        self._is_episode_start = False
        return region.get_majority_action([np.asarray(action).item() for action, _ in predictions])
