import numpy as np
import pytest
import skimage.data
from PIL import Image


@pytest.fixture(autouse=True)
def _skip_figures(monkeypatch):
    """Drawing takes longer than a test's runs. A test of the figures calls `monkeypatch.undo()`."""
    monkeypatch.setattr("sr_agents.experiment.summary.plot_learning_curves", lambda *_: None)


@pytest.fixture(scope="session")
def train_linear():
    """A training function whose result depends on the environments' seeds and on NumPy's global generator."""

    class LinearPolicy:
        def __init__(self, weights):
            self.weights = weights

        def predict(self, observation):
            return (self.weights @ observation).argmax(), None

    def train_linear(envs, steps, seed, callback):
        shape = (envs.single_action_space.n, *envs.single_observation_space.shape)
        policy = LinearPolicy(np.random.normal(size=shape))  # noqa: NPY002
        observations, _ = envs.reset()
        for step in range(envs.num_envs, steps + 1, envs.num_envs):
            actions = envs.action_space.sample()
            next_observations, rewards, *_ = envs.step(actions)
            np.add.at(policy.weights, actions, rewards[:, None] * observations)
            observations = next_observations
            callback(step, policy)
        return policy

    return train_linear


@pytest.fixture(scope="session")
def image_directories(tmp_path_factory):
    """Directories of three different 64×64 photographs each, by `run_experiment`'s parameter names."""
    sources = {"train": skimage.data.astronaut(), "validation": skimage.data.coffee(), "test": skimage.data.chelsea()}
    directories = {}
    for name, source in sources.items():
        directory = directories[f"{name}_images"] = tmp_path_factory.mktemp(name)
        for index in range(3):
            left = 120 + 80 * index
            Image.fromarray(source[90:154, left : left + 64]).save(directory / f"{index}.png")
    return directories


@pytest.fixture(scope="session")
def condition():
    return {"task": "SRRegionMixed-v0", "observation": "features", "crop": 48, "regions": 4, "episodes": 8}


@pytest.fixture
def settings(train_linear, condition, image_directories, tmp_path):
    """The arguments of an experiment whose runs take a fraction of a second."""
    return {
        "agents": {"linear": train_linear},
        "conditions": {"mixed": condition},
        "steps": 128,
        "seeds": 2,
        "validation_episodes": 3,
        "test_episodes": 6,
        "output": tmp_path / "experiment",
        **image_directories,
    }
