"""Policies, their training and evaluation, and upscaling with them."""

__lazy_modules__ = [
    "sr_agents.baselines.edge_rule",
    "sr_agents.baselines.tuned",
    "sr_agents.baselines.untuned",
    "sr_agents.evaluation",
    "sr_agents.experiment",
    "sr_agents.loading",
    "sr_agents.routing",
    "sr_agents.training",
]

from sr_agents.baselines.edge_rule import EdgeRule
from sr_agents.baselines.tuned import InformedPolicy, PacingRule
from sr_agents.baselines.untuned import Fixed, FixedChain, Oracle, Random
from sr_agents.evaluation import compare, evaluate, sweep, sweep_policies
from sr_agents.experiment import run_experiment
from sr_agents.loading import load
from sr_agents.routing import upscale
from sr_agents.training import train

__all__ = [
    "EdgeRule",
    "Fixed",
    "FixedChain",
    "InformedPolicy",
    "Oracle",
    "PacingRule",
    "Random",
    "compare",
    "evaluate",
    "load",
    "run_experiment",
    "sweep",
    "sweep_policies",
    "train",
    "upscale",
]
