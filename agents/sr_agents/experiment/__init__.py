"""Experiments: agents × conditions × seeds, with their tables and figures."""

__lazy_modules__ = ["sr_agents.experiment.runner", "sr_agents.experiment.suite", "sr_agents.experiment.summary"]

from sr_agents.experiment.runner import run_experiment
from sr_agents.experiment.suite import run_suite
from sr_agents.experiment.summary import Experiment

__all__ = ["Experiment", "run_experiment", "run_suite"]
