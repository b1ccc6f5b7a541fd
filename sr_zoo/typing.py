"""Type aliases shared by all four packages. Importing this module loads NumPy and nothing heavier."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

type ImageArray = NDArray[Any]
"""An image of shape (height, width, channels) or (height, width)."""

type FloatArray = NDArray[np.float64]

type BoolArray = NDArray[np.bool_]

type StrPath = str | os.PathLike[str]

type Precision = Literal["auto", "float32", "bfloat16"]
"""Floating-point type of inference and training. `"auto"` selects the faster one for the device."""

type Split = Literal["train", "val", "test"]

type ProgressCallback = Callable[[float, dict[str, float]], None]
"""Callback receiving `progress` in [0, 1] and the latest `metrics`."""
