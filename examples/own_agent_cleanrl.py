"""A policy gradient in one loop, on the native vector environment."""

import gymnasium as gym
import torch
from torch import nn

import sr_agents
import sr_env  # noqa: F401  (registers the tasks)
from sr_agents.sb3 import MaskPooledExtractor


class Agent(nn.Module):
    def __init__(self, envs):
        super().__init__()
        self.features = MaskPooledExtractor(envs.single_observation_space)
        self.actor = nn.Linear(self.features.features_dim, envs.single_action_space.n)
        self.critic = nn.Linear(self.features.features_dim, 1)

    def forward(self, observations):
        features = self.features(torch.as_tensor(observations) / 255)
        return torch.distributions.Categorical(logits=self.actor(features)), self.critic(features)[:, 0]

    def predict(self, observation, deterministic=True):
        """The only method that `sr_agents.evaluate` and `sr_agents.sweep` need."""
        return self(observation[None])[0].mode.item(), None


def main(updates=3000):
    envs = gym.make_vec("SRRegionMixed-v0", num_envs=64, autoreset_mode="SameStep")
    agent = Agent(envs)
    optimizer = torch.optim.Adam(agent.parameters(), 1e-3)
    observations, _ = envs.reset(seed=0)
    for _ in range(updates):
        policy, values = agent(observations)
        actions = policy.sample()
        observations, rewards, *_ = envs.step(actions.numpy())
        # In this task a step hardly affects the later ones, so its reward serves as its return.
        advantages = torch.as_tensor(rewards) - values
        loss = -policy.log_prob(actions) * advantages.detach() + 0.1 * advantages**2 - 0.02 * policy.entropy()
        optimizer.zero_grad()
        loss.mean().backward()
        optimizer.step()
    print(sr_agents.evaluate(agent, gym.make("SRRegionMixed-v0", split="test", episodes=128)))


if __name__ == "__main__":
    main()
