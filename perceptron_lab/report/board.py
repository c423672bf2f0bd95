"""Logs for TensorBoard's built-in tabs. Their steps are whole numbers, so a step is always an epoch, never a rate."""

import io
import re
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2
from tensorboard.plugins.text.metadata import create_summary_metadata as text_metadata
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from perceptron_lab.analysis import curves, pairing
from perceptron_lab.analysis.groups import Group, spread_over
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.wording import epochs_text, measure_name, percent, shown
from perceptron_lab.report import overview
from perceptron_lab.report.charts.arranging import drawn_rates
from perceptron_lab.text import printable
from perceptron_lab.writing import write_whole, written_whole

EVERY_SETTING_UP_TO = 12  # of more, only each group's leader is logged
MOST_POINTS = 1000  # TensorBoard samples a longer series, and may drop any point of it


class Logs:
    """Values by run and step. TensorBoard drops a point whose step does not rise, so they are written sorted."""

    def __init__(self) -> None:
        self._values: dict[str, dict[int, list[Summary.Value]]] = defaultdict(lambda: defaultdict(list))

    def add(self, run: str, step: int, **value: object) -> None:
        self._values[run][int(step)].append(Summary.Value(**value))

    def series(self, run: str, tag: str, steps: object, values: object) -> None:
        """What is not finite is left out: a capped median must not be drawn as a number of epochs."""
        points = [(s, v) for s, v in zip(np.asarray(steps), np.asarray(values, float), strict=True) if abs(v) < 1e38]
        for step, value in spread_over(points, MOST_POINTS):
            self.add(run, step, tag=tag, simple_value=value)

    def text(self, run: str, tag: str, lines: Sequence[str] | Sequence[Sequence[str]]) -> None:
        """A list, or a table. TensorBoard reads Markdown, so every sign goes as its character's number."""
        plain = np.vectorize(lambda text: re.sub(r"[^\w ]|_", lambda sign: f"&#{ord(sign[0])};", text), [object])(lines)
        self.add(run, 0, tag=tag, metadata=text_metadata(tag, None), tensor=make_tensor_proto(plain))

    def session(self, run: str, name: str, hparams: Mapping[str, object], metrics: Mapping[str, float]) -> None:
        """A row of the HParams table. With no experiment record, TensorBoard merges all sweeps' columns."""
        start = plugin_data_pb2.SessionStartInfo(group_name=name)
        for key, value in hparams.items():
            kind = "bool" if isinstance(value, bool) else "string" if isinstance(value, str) else "number"
            setattr(start.hparams[key], f"{kind}_value", value)
        end = plugin_data_pb2.SessionEndInfo(status=api_pb2.STATUS_SUCCESS)
        for tag, record in (
            (metadata.SESSION_START_INFO_TAG, plugin_data_pb2.HParamsPluginData(session_start_info=start)),
            (metadata.SESSION_END_INFO_TAG, plugin_data_pb2.HParamsPluginData(session_end_info=end)),
        ):
            self.add(run, 0, tag=tag, metadata=metadata.create_summary_metadata(record), tensor=metadata.NULL_TENSOR)
        for tag, number in metrics.items():
            self.series(run, tag, [0], [number])

    def write(self, folder: Path) -> None:
        """New files replace the old, under new names so that a running TensorBoard reads them."""
        stale, now = list(folder.rglob("events.out.tfevents.*")), time.time()
        for run, by_step in self._values.items():
            (folder / run).mkdir(parents=True, exist_ok=True)
            with written_whole(folder / run / f"events.out.tfevents.{now:.6f}") as file:
                records = RecordWriter(file)
                records.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
                restart = SessionLog(status=SessionLog.START)  # makes it forget what the old files said
                records.write(Event(wall_time=now, step=0, session_log=restart).SerializeToString())
                for step, values in sorted(by_step.items()):
                    records.write(Event(wall_time=now, step=step, summary=Summary(value=values)).SerializeToString())
        for path in stale:
            if path.parent in {folder / run for run in self._values} and path.stat().st_size:
                write_whole(path, b"")  # TensorBoard's Python loader never gets past a file that is deleted under it
            else:
                path.unlink()
                with suppress(OSError):  # unless the run is still there
                    path.parent.rmdir()


def write_board(outcome: Outcome, folder: Path, pictures: Mapping[str, bytes]) -> None:
    logs, names, about = Logs(), _run_names(outcome.groups), "findings"
    is_small, mark = len(outcome.settings) <= EVERY_SETTING_UP_TO, "unfinished, " * outcome.partial
    logged = {
        f"{mark}{names[group]}, lr={group.rate_text(row['lr'])}": (group, row)
        for group in outcome.groups
        for row in ([each for _, each in group.rates.iterrows()] if is_small else [group.leader])
    }
    _log_by_epoch(logs, outcome, {run: row for run, (_, row) in logged.items()})
    for run, (group, row) in logged.items():
        # HParams takes the last value of every tag as a metric, so a row needs a run with nothing else. It averages
        # rows of one name, so the name has the whole path.
        name = printable(f"{run} in {folder.resolve().parent}")
        metrics = ["epochs_median", "share_converged", "share_diverged", *(f"mean_{m}" for m in outcome.measures)]
        logs.session(f"table/{run}", name, _hparams(outcome, group, row), row[metrics].to_dict())
    logs.text(about, "findings", _findings(outcome))
    if outcome.groups:
        logs.text(about, "median epochs at each rate", _epochs_by_rate(outcome))
    for name, png in pictures.items():
        width, height = Image.open(io.BytesIO(png)).size
        logs.add(
            about, 0, tag=f"figures/{name}", image=Summary.Image(width=width, height=height, encoded_image_string=png)
        )
    logs.write(folder)


def _findings(outcome: Outcome) -> list[str]:
    return [
        f"{overview.title(outcome.plan)}. The Perceptrons tab has its charts by rate.",
        *overview.caveats(outcome),
        *map(str, outcome.winners),
        *overview.headlines(outcome),
        *(f"{groups}: {sentence}" for groups, sentence in overview.explanations(outcome)),
    ]


def _epochs_by_rate(outcome: Outcome) -> list[list[str]]:
    rows = [
        [group.label, group.rate_text(row.lr), epochs_text(row.epochs_median, group.cap), percent(row.share_converged)]
        for group in outcome.groups
        for row in drawn_rates(group).itertuples()
    ]
    return [["group", "lr", "median epochs", "converged"], *rows]


def _hparams(outcome: Outcome, group: Group, row: pd.Series) -> dict[str, object]:
    """Every key, swept or not, since other sweeps in the table may differ in it."""
    own = {key: group.number_of(key) for key in group.subgrid.axes} | dict(group.subgrid.config) | {"lr": row["lr"]}
    values = {key: own[key] for key in pairing.values_of(outcome.plan.spec) if own.get(key) is not None}
    if outcome.rate_count > 1:
        values["best lr"] = overview.best_rate_text(outcome.best_rates[group])
    return {key: value if isinstance(value, bool | int | float) else shown(value) for key, value in values.items()}


def _run_names(groups: list[Group]) -> dict[Group, str]:
    """A run is a folder, so its name must be short, be no path, and differ from the others'."""
    plain = {group: re.sub(r"[^\w=,.+\[\] -]", "_", group.label) for group in groups}
    names = {group: name.encode()[-200:].decode(errors="ignore").strip(". ") for group, name in plain.items()}
    clash = len({name.lower() for name in names.values()} - {""}) < len(names)
    return {group: f"{group.number} {name}" if clash else name for group, name in names.items()}


def _log_by_epoch(logs: Logs, outcome: Outcome, rows: Mapping[str, pd.Series]) -> None:
    settings = [row["setting"] for row in rows.values()]
    tallies, histories = curves.converged_by_epoch(outcome, settings), curves.curves(outcome, settings)
    for run, row in rows.items():
        epochs, counts = tallies[row["setting"]]
        if len(epochs):
            # With a point at every epoch, and some after the last rise, smoothing can only delay the line a little.
            steps = np.unique(np.linspace(0, min(row["max_epochs"], epochs[-1] + 10), MOST_POINTS).round())
            shares = np.r_[0, counts][np.searchsorted(epochs, steps, side="right")] / row["runs"]
            logs.series(run, "convergence/share converged by each epoch", steps, shares)
        if len(epochs) > 1:
            histogram = _histogram(epochs, np.diff(counts, prepend=0))
            logs.add(run, 0, tag="spread/epochs of converged runs", histo=histogram)
        if curve := histories.get(row["setting"]):
            for measure in outcome.measures:
                section = "mean of the first seeds" + ", by step" * outcome.records_steps
                logs.series(run, f"{section}/{measure_name(measure)}", curve.moments, curve.mean(measure))


def _histogram(values: np.ndarray, counts: np.ndarray) -> HistogramProto:
    heights, edges = np.histogram(values, 20, (values.min() - 0.5, values.max() + 0.5), weights=counts)
    moments = {"num": counts.sum(), "sum": values @ counts, "sum_squares": values**2.0 @ counts}
    return HistogramProto(min=edges[0], max=edges[-1], bucket_limit=edges[1:], bucket=heights, **moments)
