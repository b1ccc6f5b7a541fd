import shutil

import pytest


@pytest.fixture
def short_training(monkeypatch, tmp_path, photo_directory):
    """Run the manual's code as written, beside a `photos` directory, with small pools and few training steps."""
    from stable_baselines3 import PPO

    import sr_agents
    from sr_env.task import Task

    shutil.copytree(photo_directory, tmp_path / "photos")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["example"])
    create_task = Task.from_arguments
    learn = PPO.learn
    train = sr_agents.train

    def create_small_task(**arguments):
        return create_task(**arguments | {"episodes": 4})

    def learn_briefly(model, total_timesteps, *arguments, **options):
        model.n_epochs = 1
        return learn(model, 1, *arguments, **options)

    monkeypatch.setattr(Task, "from_arguments", create_small_task)
    monkeypatch.setattr(PPO, "learn", learn_briefly)
    monkeypatch.setattr(sr_agents, "train", lambda *task, **options: train(*task, **options | {"steps": 128}))
