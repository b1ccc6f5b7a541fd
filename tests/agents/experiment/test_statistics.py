"""Interquartile means, intervals and tables, against values computed by hand."""

import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sr_agents.evaluation import Results
from sr_agents.experiment.statistics import (
    compute_curve_band,
    merge_interval_columns,
    summarize_conditions,
    summarize_runs,
)
from sr_agents.experiment.tables import escape_latex, format_latex_table, format_table


def make_results(returns):
    """One episode for each image. The best fixed action returns 0 and the oracle 1, so a return is a score."""
    indices = np.arange(len(returns))
    rows = [{"episode": i, "image": str(i), "psnr": 30 + r, "cost": 1, "return": r} for i, r in enumerate(returns)]
    manifest = {"images": [{"hash": str(index)} for index in indices]}
    return Results(rows, np.array(returns), np.zeros((len(rows), 1)), np.ones(len(rows)), indices, 0, manifest)


def test_outlying_seeds_do_not_move_the_interquartile_mean():
    summary = summarize_runs([make_results([score, score]) for score in (-50, 0.2, 0.4, 0.9)])
    assert (summary["score"], summary["psnr"]) == pytest.approx((0.3, 30.3))
    assert summary["score_low"] < 0.2 < 0.4 < summary["score_high"]


def test_interval_over_images_has_the_width_of_the_normal_approximation():
    returns = np.random.default_rng(0).normal(0.5, 0.2, 100)
    summary = summarize_runs([make_results(returns)])
    assert summary["score_high"] - summary["score_low"] == pytest.approx(2 * 1.96 * returns.std() / 10, rel=0.1)


def test_overall_score_pools_conditions_and_seeds():
    conditions = [[make_results([score] * 3) for score in scores] for scores in ((-9, 0.1), (0.5, 0.8))]
    summary = summarize_conditions(conditions)
    # Resampling one seed twice gives (-9 + 0.5) / 2 or (0.1 + 0.8) / 2.
    assert summary == pytest.approx({"score": 0.3, "score_low": -4.25, "score_high": 0.45})


def test_curves_are_interpolated_within_their_common_range():
    first = [{"steps": steps, "score": steps / 10} for steps in (0, 10, 20, 40)]
    second = [{"steps": 10, "score": 3}, {"steps": 15}, {"steps": 30, "score": 7}]
    steps, intervals = compute_curve_band([first, second], "score")
    assert steps.tolist() == [10, 20, 30]
    np.testing.assert_allclose(intervals, [(2, 1, 3), (3.5, 2, 5), (5, 3, 7)])
    assert math.isnan(compute_curve_band([first], "score")[1][0].low)


def test_table_formats():
    rows = merge_interval_columns(
        [
            {"agent": "[a]_1", "score": 0.5, "score_low": 0.25, "score_high": 0.75},
            {"agent": "*b*|", "score": None, "score_low": None, "score_high": None},
        ]
    )
    assert format_table(rows).splitlines()[2:] == [
        "| [a]\\_1  | 0.500 [0.250, 0.750] |",
        "| \\*b\\*\\| |                      |",
    ]
    assert re.sub(" +", " ", format_latex_table(rows)).splitlines() == [
        r"\begin{tabular}{ll}",
        r"\toprule",
        r"agent & score \\",
        r"\midrule",
        r"{[}a]\_1 & 0.500 {[}0.250, 0.750] \\",
        r"{*}b{*}\textbar{} & \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@given(st.lists(st.sampled_from([*"\\{}$&#^_%~<>|[*\n", "input"])).map("".join))
def test_latex_text_has_no_active_character(text):
    remainder = re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[\[*]\}", "", escape_latex(text))
    assert set(remainder) <= set(" input")
