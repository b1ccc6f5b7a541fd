"""Two kinds of custom reward: a function of the step, and a table with an exact oracle."""

import gymnasium as gym
import numpy as np

import sr_agents
import sr_env


def compute_switching_reward(step):
    """Penalize a change of model. A reward that is a function of the step has no oracle."""
    errors = step.scene.mse[step.region]
    switched = bool(step.previous_actions) and step.previous_actions[-1] != step.action
    return np.log((errors.max() + 1) / (errors[step.action] + 1)) - 0.1 * switched


def compute_color_rewards(scene):
    """Return (regions, models): minus the absolute error in RGB and a multiple of the cost."""
    errors = np.abs(scene.outputs.astype(int) - scene.hr).mean(axis=3)
    error_sums = np.stack([np.bincount(scene.labels.ravel(), error.ravel()) for error in errors], axis=1)
    return -error_sums / scene.labels.size - 0.5 * np.outer(scene.areas, scene.costs)


def main():
    for reward in (compute_switching_reward, sr_env.TableReward(compute_color_rewards)):
        agent = sr_agents.train(reward=reward, episodes=512, steps=20_000)
        print(sr_agents.evaluate(agent, gym.make("SRRegion-v0", split="test", episodes=128, reward=reward)))


if __name__ == "__main__":
    main()
