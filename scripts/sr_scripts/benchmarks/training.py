"""The benchmark of supervised training."""

from __future__ import annotations

import torch
import torch.nn.functional as F

import sr_zoo
from sr_scripts.benchmarks.timing import BenchmarkContext, Measurement
from sr_zoo.devices import TRAINING_RETAINED_MEGABYTES, configure_allocator, resolve_device
from sr_zoo.training.config import TrainingConfig
from sr_zoo.training.loop import create_trainer

SCALE = 4
WARM_UP_STEPS = 8
"""SOAP refreshes its bases far more often in its first steps than in the rest of a run."""


def benchmark_train_zoo(context: BenchmarkContext, model: str = "mdcn") -> list[Measurement]:
    """Time a whole update of the default recipe against the least that a loop in plain torch does, on a ready batch."""
    device = resolve_device(context.device)
    images = tuple(context.image_sources or (str(entry.source) for entry in context.open_images().entries))
    config = TrainingConfig(
        model=model, images=images, scale=(SCALE,), device=context.device, output=context.cache_directory / "train-zoo"
    )
    trainer = create_trainer(config, device)

    def train_with_trainer(step_count: int = 1) -> float:
        for _ in range(step_count):
            trainer.compute_gradients()
            trainer.apply_gradients(progress=0)
        return trainer.read_loss()

    module = sr_zoo.build(model, scale=SCALE).to(device)
    optimizer = torch.optim.Adam(module.parameters())
    (patch_size,) = trainer.recipe.patch_sizes
    hr = torch.rand(trainer.recipe.batch_size, 3, SCALE * patch_size, SCALE * patch_size, device=device)
    lr = F.avg_pool2d(hr, SCALE)

    def train_plainly() -> float:
        optimizer.zero_grad()
        loss = F.l1_loss(module(lr), hr)
        loss.backward()
        optimizer.step()
        return loss.item()

    configure_allocator(TRAINING_RETAINED_MEGABYTES)
    train_with_trainer(WARM_UP_STEPS)
    seconds = context.measure(train_with_trainer, train_plainly)
    configure_allocator()
    package_time, baseline_time = (1e3 * value for value in seconds)
    return [Measurement(f"train-zoo, {model}", "a loop of Adam and L1", package_time, baseline_time, "ms/step")]
