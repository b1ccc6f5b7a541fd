"""Train Stable-Baselines3's PPO, and evaluate it on images that it was not trained on."""

import gymnasium as gym
from stable_baselines3 import PPO

import sr_agents
import sr_env  # noqa: F401  (registers the tasks)
from sr_agents import sb3


def main(images=None):
    task = "SRRegionMixed-v0"
    envs = gym.make_vec(task, num_envs=16, images=images, split="train", autoreset_mode="SameStep")
    model = PPO("CnnPolicy", sb3.VecAdapter(envs), seed=0, **sb3.settings("ppo")).learn(100_000)

    test_env = gym.make(task, images=images, split="test", episodes=256)
    for name, results in sr_agents.compare({"ppo": model}, test_env).items():
        print(f"{name:20} {results.psnr:.2f} dB, score {results.score:.2f}")


if __name__ == "__main__":
    main()
