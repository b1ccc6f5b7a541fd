"""Stable-Baselines3: feature extractors, hyperparameters and the vector environment adapter.

Users' archives pickle the extractors by their names in this module.
"""

from sr_agents.sb3.extractors import MaskPooledExtractor, PaperExtractor
from sr_agents.sb3.hyperparameters import settings
from sr_agents.sb3.vec_env import VecAdapter

__all__ = ["MaskPooledExtractor", "PaperExtractor", "VecAdapter", "settings"]
