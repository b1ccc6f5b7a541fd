"""The environment's arguments as command-line flags."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, Literal

from sr_env.arguments import ARGUMENTS
from sr_scripts.flags import Flag, FlagGroup


def get_env_flags(include: Collection[str] = tuple(ARGUMENTS), exclude: Collection[str] = ()) -> FlagGroup:
    """Return a flag for each argument of `gym.make` that is in `include` and not in `exclude`."""
    names = set(include) - set(exclude)
    flags = [
        Flag(name, argument.flag_type, argument.help, argument.default, allows_empty=name == "planes")
        for name, argument in ARGUMENTS.items()
        if name in names - {"split"}
    ]
    if "split" in names:
        flags.append(Flag("split", Literal["train", "val", "test", "all"], ARGUMENTS["split"].help))
    return FlagGroup("environment (a trained agent supplies its own defaults)", flags)


def convert_env_flags(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parsed flags as `gym.make` takes them: `--split all` is `split=None`."""
    return {**values, "split": None} if values.get("split") == "all" else dict(values)
