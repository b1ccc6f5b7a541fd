"""Our DQN."""

from sr_agents.dqn.agent import QAgent
from sr_agents.dqn.learner import DQN

__all__ = ["DQN", "QAgent"]
