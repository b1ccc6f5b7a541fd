"""On CT slices, spend the expensive model on solid tissue, and the cheap ones on lung and air.

Usage: python ct_region_of_interest.py TRAIN_DIRECTORY TEST_DIRECTORY

Each directory holds 16-bit PNG slices that store (Hounsfield units + 1024) × 16. Here a threshold makes the
annotations; with lesion masks of your own, pass their directory as `annotations`.
Only the reward reads them: the agent learns to find the tissue in the LR image.
"""

import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image
from scipy import ndimage

import sr_agents
import sr_env  # noqa: F401  (registers the tasks)

TISSUE_MIN_HOUNSFIELD = -300
ENV_ARGUMENTS = {
    "models": ["bicubic", "edsr-xs", "edsr-s-ct"],
    "reward": "roi_gain",
    "reward_kwargs": {"weights": {0: 0.0, 1: 1.0}},
    "cost_weight": 2,
    "split": None,
}


def write_tissue_masks(slice_directory, mask_directory):
    """Write a label image for each slice, under the slice's name: 1 for tissue and 0 for the background."""
    mask_directory.mkdir()
    for path in Path(slice_directory).glob("*.png"):
        hounsfield = np.asarray(Image.open(path)) / 16 - 1024
        # The opening removes thin structures, such as the lungs' vessels and the table.
        mask = ndimage.binary_opening(hounsfield > TISSUE_MIN_HOUNSFIELD, iterations=4)
        Image.fromarray(mask.astype(np.uint8)).save(mask_directory / path.name)
    return mask_directory


def compute_cost_by_label(env, results):
    """Return the mean cost of a tissue pixel and of a background pixel over the episodes of `results`."""
    cost_sums = np.zeros(2)
    pixel_counts = np.zeros(2)
    for row in results.rows:
        env.reset(options={"episode": row["episode"]})
        scene = env.unwrapped.scene
        pixel_costs = scene.costs[row["actions"]][scene.labels]  # (height, width)
        cost_sums += np.bincount(scene.annotations.ravel(), pixel_costs.ravel(), minlength=2)
        pixel_counts += np.bincount(scene.annotations.ravel(), minlength=2)
    return dict(zip(["background", "tissue"], cost_sums / pixel_counts, strict=True))


def main(train_directory, test_directory):
    with tempfile.TemporaryDirectory() as directory:
        train_masks = write_tissue_masks(train_directory, Path(directory, "train"))
        test_masks = write_tissue_masks(test_directory, Path(directory, "test"))
        agent = sr_agents.train(
            images=train_directory, annotations=train_masks, episodes=512, steps=20_000, **ENV_ARGUMENTS
        )
        env = gym.make("SRRegion-v0", images=test_directory, annotations=test_masks, episodes=128, **ENV_ARGUMENTS)
        results = sr_agents.compare({"agent": agent}, env)
        costs = {name: compute_cost_by_label(env, results[name]) for name in ("agent", "oracle")}
    for name, cost in costs.items():
        score = results[name].score
        print(f"{name:7} score {score:.2f}, cost {cost['tissue']:.3f} on tissue and {cost['background']:.3f} elsewhere")
    return costs


if __name__ == "__main__":
    main(*sys.argv[1:])
