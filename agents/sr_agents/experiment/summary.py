"""An experiment's results, and the files that present them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sr_agents.evaluation import Results
from sr_agents.experiment.figures import plot_learning_curves
from sr_agents.experiment.run import RunRecord
from sr_agents.experiment.statistics import merge_interval_columns, summarize_conditions, summarize_runs
from sr_agents.experiment.store import MARKER_NAME
from sr_agents.experiment.tables import (
    Rows,
    escape_markdown,
    format_latex_table,
    format_table,
    write_csv,
    write_text,
)
from sr_zoo.storage.serialization import write_json

INTERVAL_NOTE = "Interquartile means over seeds, with 95% bootstrap intervals that resample seeds and images."
HINDSIGHT_NOTE = "Hindsight is privileged information: in training, the agent saw the rewards of all actions."
HINDSIGHT_SUFFIX = " + hindsight"


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """What `run_experiment` returns. `str(experiment)` is its Markdown report."""

    rows: list[dict[str, Any]]
    """For each agent, condition and test split: those three, `information`, `seeds`, `steps`, and `score`, `psnr`,
    `cost` and `return`, each with `_low` and `_high`."""
    overall_rows: list[dict[str, Any]] = field(repr=False)
    """For each agent, and each split that several conditions have: the score over those conditions and the seeds."""
    curves: dict[str, dict[str, list[list[dict[str, float]]]]] = field(repr=False)
    """For each condition and agent, the validation curve of each seed."""
    failures: list[dict[str, Any]] = field(default_factory=list)
    """For each run that raised: `agent`, `condition`, `seed`, `error`, and the path of its `traceback`."""
    runs: list[RunRecord] = field(default_factory=list, repr=False)
    """The finished runs."""

    @classmethod
    def from_records(
        cls, records: Sequence[RunRecord], failures: list[dict[str, Any]], condition_names: Sequence[str]
    ) -> Experiment:
        """Summarize `records`. An agent with a failed run gets no overall row, which would not be comparable."""
        groups: dict[tuple[str, str], list[RunRecord]] = defaultdict(list)
        for record in records:
            groups[record.agent, record.condition].append(record)
        incomplete_agents = {failure["agent"] for failure in failures}

        rows = []
        curves: dict[str, dict[str, Any]] = {condition: {} for condition in condition_names}
        scored_conditions: dict[tuple[str, str], list[list[Results]]] = defaultdict(list)
        for (agent, condition), group in groups.items():
            curves[condition][agent] = [record.curve for record in group]
            training = {
                "information": group[0].observation + HINDSIGHT_SUFFIX * group[0].uses_hindsight,
                "seeds": len(group),
                "steps": max(record.step_count for record in group),
            }
            for split in group[0].results:
                runs = [record.results[split] for record in group]
                rows.append({"agent": agent, "condition": condition, "split": split} | training | summarize_runs(runs))
                if runs[0].score is not None and agent not in incomplete_agents:
                    scored_conditions[agent, split].append(runs)
        overall_rows = [
            {"agent": agent, "split": split, "conditions": len(conditions)} | summarize_conditions(conditions)
            for (agent, split), conditions in scored_conditions.items()
            if len(conditions) > 1
        ]
        return cls(rows=rows, overall_rows=overall_rows, curves=curves, failures=failures, runs=list(records))

    def with_references(self, references: Experiment) -> Experiment:
        """Return these results beside those of other agents under the same conditions."""
        return replace(
            self,
            rows=self.rows + references.rows,
            overall_rows=self.overall_rows + references.overall_rows,
            curves={condition: agents | references.curves[condition] for condition, agents in self.curves.items()},
        )

    def describe(self) -> dict[str, Any]:
        """Return everything but the runs as JSON-ready data."""
        return {name: value for name, value in vars(self).items() if name != "runs"}

    def __str__(self) -> str:
        sections = [format_table(table) for table in self._build_tables()]
        if self.rows:
            has_hindsight = any(row["information"].endswith(HINDSIGHT_SUFFIX) for row in self.rows)
            sections.append(f"{INTERVAL_NOTE}\n{HINDSIGHT_NOTE}" if has_hindsight else INTERVAL_NOTE)
        if self.failures:
            lines = [f"- {escape_markdown(format_failure(failure))}" for failure in self.failures]
            sections.append("\n".join(["Failed runs, which the tables leave out:", "", *lines]))
        return "\n\n".join(sections)

    def write_files(self, directory: Path) -> None:
        """Write the tables, the per-episode rows and the learning curves into `directory`."""
        episode_rows = [
            {"agent": record.agent, "condition": record.condition, "seed": record.seed, "split": split, **row}
            for record in self.runs
            for split, results in record.results.items()
            for row in results.rows
        ]
        write_csv(directory / "episodes.csv", episode_rows)
        write_csv(directory / "table.csv", self.rows)
        write_text(directory / "table.md", str(self))
        write_text(directory / "table.tex", "\n\n".join(map(format_latex_table, self._build_tables())))
        write_json(directory / MARKER_NAME, self.describe())
        if panels := {condition: agents for condition, agents in self.curves.items() if agents}:
            plot_learning_curves(directory / "learning.png", panels)
        else:  # Every run failed, so a figure would be an earlier call's.
            for suffix in ("png", "pdf"):
                (directory / f"learning.{suffix}").unlink(missing_ok=True)

    def _build_tables(self) -> list[Rows]:
        """Return the non-empty tables, with the agents of one condition and split on consecutive rows."""
        conditions = list(self.curves)
        splits = list(dict.fromkeys(row["split"] for row in self.rows))
        rows = sorted(self.rows, key=lambda row: (splits.index(row["split"]), conditions.index(row["condition"])))
        overall_rows = sorted(self.overall_rows, key=lambda row: splits.index(row["split"]))
        hidden_columns = ["split"] if len(splits) == 1 else []
        return [
            merge_interval_columns([{name: row[name] for name in row if name not in hidden_columns} for row in table])
            for table in (rows, overall_rows)
            if table
        ]


def format_failure(failure: dict[str, Any]) -> str:
    return "{agent}, {condition}, seed {seed}: {error} (see {traceback})".format_map(failure)
