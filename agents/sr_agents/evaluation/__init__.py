"""Scores, confidence intervals and curves of policies on held-out images."""

from sr_agents.evaluation.bootstrap import Interval, compute_intervals
from sr_agents.evaluation.comparison import compare, evaluate
from sr_agents.evaluation.held_out import make_held_out_env
from sr_agents.evaluation.region_sweep import Curve, sweep, sweep_policies
from sr_agents.evaluation.results import Results

__all__ = [
    "Curve",
    "Interval",
    "Results",
    "compare",
    "compute_intervals",
    "evaluate",
    "make_held_out_env",
    "sweep",
    "sweep_policies",
]
