import numpy as np
import pytest

from sr_agents.dqn.replay_buffer import TRANSITION_DTYPE, ReplayBuffer


@pytest.mark.parametrize("has_tools", [False, True])
def test_samples_reproduce_the_transitions_after_the_buffer_wraps(make_env, chain_arguments, has_tools):
    env = make_env(**chain_arguments) if has_tools else make_env("SRRegionBudget-v0", reward="neighbour", budget=0.05)
    rng = np.random.default_rng(0)
    buffer = ReplayBuffer([env.unwrapped.pool], capacity=40)
    expected = {}
    for number in range(7):
        observation, _ = env.reset(options={"episode": number})
        episode = env.unwrapped.episode
        while not episode.done:
            next_observation, reward, *_ = env.step(rng.integers(3))
            expected[number, len(episode.actions) - 1] = observation, episode.actions[-1], reward
            observation = next_observation
        buffer.add_episode(0, episode)
    assert buffer.total_count > len(buffer.transitions)

    for episode, action, reward in zip(*buffer.sample_batch(100, rng), strict=True):
        expected_observation, expected_action, expected_reward = expected[episode.number, len(episode.actions)]
        assert np.array_equal(episode.observe(), expected_observation)
        assert action == expected_action
        assert reward == pytest.approx(expected_reward)


def test_transition_has_the_stored_size():
    assert TRANSITION_DTYPE.itemsize == 15
