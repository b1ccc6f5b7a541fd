from types import SimpleNamespace

from sr_scripts.output.console import show_progress


def test_remaining_time_excludes_the_progress_before_a_resume(monkeypatch, capsys):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr("tqdm.std.time", lambda: clock.seconds)
    with show_progress("run") as progress_callback:
        progress_callback(0.5, {})
        clock.seconds = 60
        progress_callback(0.75, {})
    assert "01:00<01:00" in capsys.readouterr().err
