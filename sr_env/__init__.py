"""The Gymnasium environments. Importing this package registers them, and does not import torch."""

__lazy_modules__ = ["sr_env.rewards"]

import gymnasium

from sr_env.arguments import TaskArguments
from sr_env.rewards import Step, TableReward
from sr_env.task import TASKS, Task, default_models

__all__ = ["TASKS", "Step", "TableReward", "Task", "TaskArguments", "default_models"]

for _task in TASKS:
    gymnasium.register(
        _task,
        entry_point="sr_env.env:SRRegionEnv",
        vector_entry_point="sr_env.vector.env:SRRegionVectorEnv",
        kwargs={"task": _task},
        # The environment raises `ResetNeeded` itself, and the tests run the full checker.
        order_enforce=False,
        disable_env_checker=True,
    )
