"""A new agent against PPO, on two rewards and three seeds: tables and learning curves in results/compare-agents."""

import numpy as np

import sr_agents


class LinearBandit:
    """Ridge regression of each action's reward on the features."""

    def __init__(self, feature_count, action_count):
        self.grams = np.tile(np.eye(feature_count), (action_count, 1, 1))
        self.moments = np.zeros((action_count, feature_count))
        self.weights = np.zeros((action_count, feature_count))

    def update(self, observations, actions, rewards):
        for action in np.unique(actions):
            features = observations[actions == action]
            self.grams[action] += features.T @ features
            self.moments[action] += features.T @ rewards[actions == action]

    def fit(self):
        self.weights = np.linalg.solve(self.grams, self.moments[..., None])[..., 0]
        return self

    def predict(self, observation):
        return (self.weights @ observation).argmax(), None


def train_bandit(envs, steps, seed, callback):
    agent = LinearBandit(envs.single_observation_space.shape[0], envs.single_action_space.n)
    observations, _ = envs.reset(seed=seed)
    for iteration in range(1, steps // envs.num_envs + 1):
        actions = envs.action_space.sample()
        next_observations, rewards, *_ = envs.step(actions)
        agent.update(observations, actions, rewards)
        observations = next_observations
        if iteration % 128 == 0:
            callback(iteration * envs.num_envs, agent.fit())
    return agent.fit()


def main(steps=100_000):
    task = {"task": "SRRegionMixed-v0", "observation": "features"}
    experiment = sr_agents.run_experiment(
        agents={"bandit": train_bandit, "ppo": "sb3-ppo"},
        conditions={"psnr": task, "ssim": task | {"reward": "ssim_gain"}},
        steps=steps,
        seeds=3,
        output="results/compare-agents",
    )
    print(experiment)


if __name__ == "__main__":
    main()
