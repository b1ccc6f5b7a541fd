"""The options of a supervised training run. Importing this module does not import torch."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from sr_zoo.typing import Precision
from sr_zoo.validation import check_choice

DEFAULT_MINUTES = 10

RecipeName = Literal["fast", "paper"]
ObjectiveName = Literal["pixel", "perceptual", "adversarial"]
ZonesName = Literal["all", "specialists", "stacked", "tools"]


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The options of `train_network`. A run directory stores them under these field names."""

    model: str
    """The network to train; `sr-region models --networks` lists them."""
    images: tuple[str, ...]
    """HR images: directories, files, globs or named sets."""
    output: Path
    """The run directory. Repeating the command resumes the run."""
    lr_images: tuple[str, ...] = ()
    """LR images to use instead of the bicubic downsampling."""
    validation: tuple[str, ...] = ()
    """HR images on which to report PSNR during the run."""
    scale: tuple[int, ...] = (4,)
    """The scales, which alternate between steps. Repeat a scale to give it more steps."""
    preset: Literal["shipped", "large", "paper", "paper-baseline"] = "shipped"
    """The network's size."""
    init: str | None = None
    """Initial weights, used wherever their shapes match: a zoo name, a run directory, a weight file or a checkpoint."""
    teacher: str | None = None
    """Distillation: a model (zoo name or path) whose outputs replace the HR patches as targets."""
    recipe: RecipeName = "fast"
    """`paper` is L1 and Adam in float32, with a learning rate of 1e-4 that halves every 200,000 steps."""
    steps: int | None = None
    """Stop after this many updates."""
    minutes: float | None = None
    """Stop after this much training time. Without either limit: 10 minutes."""
    batch: int | None = None
    """Patches per update in each process. Default: the recipe's."""
    patch: int | None = None
    """The side of a patch in LR pixels. Default: the recipe's."""
    learning_rate: float | None = None
    """The peak learning rate. Default: the recipe's."""
    decay_fraction: float = 1.0
    """The final fraction of a `fast` run over which the learning rate decays to 0. Use 0 for a run to be continued."""
    objective: ObjectiveName = "pixel"
    """The loss. The last two train the two networks of MRDN-GAN."""
    features: str = "timm/vgg19.tv_in1k"
    """The VGG of those two objectives: a model hub name or a safetensors file."""
    objective_weight: float | None = None
    """The weight of L1 (default 1) or of the adversarial loss (default 0.01) beside the VGG loss."""
    zones: ZonesName | None = None
    """Train on degraded LR images. Mixed task: one model (`all`) or `specialists`. Chain task: `stacked` or `tools`."""
    cells: tuple[int, ...] = ()
    """With `--zones specialists`: the sides of the router's cells in LR pixels. Default: 16 to 96 HR pixels."""
    terms: str = ""
    """The terms of use to record in the weight file."""
    seed: int = 0
    """The seed of the initial weights and of the patches."""
    device: str = "auto"
    """A torch device, or `auto` for CUDA where available."""
    precision: Precision | None = None
    """The floating-point type of the forward pass. Default: the recipe's."""
    compile: bool = False
    """Compile the network and its loss with `torch.compile`. Compilation does not count as training time."""

    def __post_init__(self) -> None:
        check_choice("recipe", self.recipe, get_args(RecipeName))
        check_choice("objective", self.objective, get_args(ObjectiveName))
        check_choice("zones", self.zones, (None, *get_args(ZonesName)))
        check_choice("precision", self.precision, (None, *get_args(Precision.__value__)))
        for name in ("steps", "minutes", "batch", "patch", "learning_rate"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise ValueError(f"{name} must be positive and finite, got {value!r}")
        if not self.scale or min(self.scale) < 1:
            raise ValueError(f"scale must list positive integers, got {self.scale!r}")
        if self.seed < 0:
            raise ValueError(f"seed must be at least 0, got {self.seed!r}")
        if self.objective_weight is not None and not 0 <= self.objective_weight < math.inf:
            raise ValueError(f"objective_weight must be finite and at least 0, got {self.objective_weight!r}")
        if not 0 <= self.decay_fraction <= 1:
            raise ValueError(f"decay_fraction must be in [0, 1], got {self.decay_fraction!r}")
        if self.decay_fraction != 1 and self.recipe != "fast":
            raise ValueError(f"decay_fraction requires recipe='fast', got recipe={self.recipe!r}")
        if self.zones in ("specialists", "tools") and self.objective != "pixel":
            raise ValueError(f"zones={self.zones!r} requires objective='pixel', got {self.objective!r}")
        if self.zones == "tools" and self.teacher:
            raise ValueError(f"zones='tools' trains on clean LR images and takes no teacher, got {self.teacher!r}")
        if self.cells and (self.zones != "specialists" or min(self.cells) < 1):
            raise ValueError(f"cells requires zones='specialists' and positive integers, got {self.cells!r}")

    def get_network_scale(self, scale: int) -> int:
        """Return the network's scale on LR images of `scale`. Tools restore those images without upscaling them."""
        return 1 if self.zones == "tools" else scale

    def compute_progress(self, step: int, seconds: float) -> float:
        """Return the completed fraction of the run, by whichever limit is nearer."""
        minutes = self.minutes or (math.inf if self.steps else DEFAULT_MINUTES)
        step_progress = step / self.steps if self.steps else 0
        return min(1, max(step_progress, seconds / 60 / minutes))
