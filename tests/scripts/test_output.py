"""Output directories, tables and figures."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure

from helpers import read_csv_rows
from sr_agents.experiment.tables import format_table, write_csv
from sr_scripts.output.episodes import find_inset_box
from sr_scripts.output.files import prepare_output_directory
from sr_scripts.output.plots import plot_sweeps


def test_concurrent_commands_get_different_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_result(index):
        with prepare_output_directory("evaluate", ["result"], None, overwrite=False) as directory:
            (directory / "result").write_text(str(index))

    with ThreadPoolExecutor(8) as executor:
        list(executor.map(write_result, range(32)))
    assert sorted(int(path.read_text()) for path in Path("results").glob("*/*")) == list(range(32))


def test_a_file_has_one_writer_at_a_time(tmp_path):
    with prepare_output_directory("evaluate", ["a.csv"], tmp_path, overwrite=False):
        with (
            pytest.raises(FileExistsError, match="another process"),
            prepare_output_directory("evaluate", ["a.csv"], tmp_path, overwrite=True),
        ):
            pass
        with prepare_output_directory("sweep", ["b.csv"], tmp_path, overwrite=False):
            (tmp_path / "b.csv").touch()
    assert [path.name for path in tmp_path.iterdir()] == ["b.csv"]


def test_names_stay_text(tmp_path):
    write_csv(tmp_path / "a.csv", [{"name": "=1+1", "@metric": -1.5}])
    assert read_csv_rows(tmp_path / "a.csv") == [{"name": "'=1+1", "'@metric": "-1.5"}]
    assert format_table([{"name": "a|b\n<i>[c](d)"}]).splitlines()[2] == r"| a\|b \<i>[c\](d) |"


def test_inset_covers_the_largest_gain_over_bicubic():
    errors = np.zeros((2, 24, 30), np.float32)  # One model's, then bicubic's.
    errors[:, :6, :6] = 100
    errors[1, 15:21, 8:14] = 10
    box = find_inset_box(SimpleNamespace(scale=4, model_outputs=SimpleNamespace(errors=errors)))
    assert (box.top, box.left, box.bottom, box.right) == (60, 32, 84, 56)


@pytest.mark.parametrize(("costs", "panel_count"), [([0.1, 0.1], 1), ([0.1, 0.3], 2)])
def test_constant_cost_gets_no_panel(tmp_path, monkeypatch, costs, panel_count):
    columns = {"regions": [1, 9], "psnr": [30, 31], "cost": costs}
    curve = SimpleNamespace(**columns, column=columns.get, rows=[{}], best_model="edsr")
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, path, **_: figures.append(figure) or path.touch())
    plot_sweeps(tmp_path / "sweep.png", {"title": {"agent": curve}})
    assert len(figures[0].axes) == panel_count
