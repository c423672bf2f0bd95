"""TensorBoard's logs: a run for each group, and one for each of a few rates, so that they open selected."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2
from tensorboard.plugins.text.metadata import create_summary_metadata as text_metadata
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.tables import Group, spread_over
from perceptron_lab.report import overview
from perceptron_lab.text import printable

RATE_AXIS = "step = 100 log10 lr"
CURVE_RATES = 5
CURVE_GROUPS = 12
TABLE_SETTINGS = 12  # of more, the table has only each group's leader
TABLE_METRICS = ["epochs_median", "share_converged", "share_diverged", "mean_train_error", "mean_test_error"]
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

    def text(self, run: str, tag: str, paragraphs: list[str]) -> None:
        """TensorBoard reads Markdown, so every sign goes as its character's number."""
        plain = "\n\n".join(re.sub(r"[^\w ]|_", lambda sign: f"&#{ord(sign[0])};", each) for each in paragraphs)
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
            self.series(run, f"table/{tag}", [0], [number])

    def write(self, folder: Path) -> None:
        """New files replace the old, under new names so that a running TensorBoard reads them."""
        stale, now = list(folder.rglob("events.out.tfevents.*")), time.time()
        for run, by_step in self._values.items():
            (folder / run).mkdir(parents=True, exist_ok=True)
            with (folder / run / f"events.out.tfevents.{now:.6f}").open("wb") as file:
                records = RecordWriter(file)
                records.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
                for step, values in sorted(by_step.items()):
                    records.write(Event(wall_time=now, step=step, summary=Summary(value=values)).SerializeToString())
        for path in stale:
            path.unlink()


def write_board(outcome: Outcome, folder: Path, figures: Mapping[str, Path]) -> None:
    logs, names = Logs(), _run_names(outcome.groups)
    by_step = {group: _one_rate_a_step(group.drawn_rates) for group in outcome.groups}
    tally = outcome.tally(
        [setting for group, rates in by_step.items() for setting in (*rates["setting"], group.leader["setting"])]
    )
    tallies = dict(iter(tally.groupby("setting")))
    for group, rates in by_step.items():
        _log_rates(logs, _group_run(names[group]), rates, tallies)
        _log_converged(
            logs, _group_run(names[group]), "3 converged by epoch/at the leading rate", group.leader, tallies
        )
    _log_curves(logs, outcome, names)

    _log_table(logs, outcome, names, printable(folder.absolute().parent.name))
    if outcome.groups:
        logs.text(_group_run(names[outcome.groups[0]]), "0 findings", _findings(outcome))
    for name, path in figures.items():
        with Image.open(path) as picture:
            image = Summary.Image(width=picture.width, height=picture.height, encoded_image_string=path.read_bytes())
        logs.add(_group_run(names[outcome.groups[0]]), 0, tag=f"figures/{name}", image=image)
    logs.write(folder)


def _findings(outcome: Outcome) -> list[str]:
    best_rates = (
        f"{group.label}: best lr {overview.best_rate_text(best)}." for group, best in outcome.best_rates.items()
    )
    return [
        *overview.caveats(outcome),
        *map(str, outcome.winners),
        *(best_rates if outcome.rate_count > 1 else ()),
        *(f"{groups}: {sentence}" for groups, sentence in overview.explanations(outcome)),
    ]


def _log_table(logs: Logs, outcome: Outcome, names: dict[Group, str], sweep_name: str) -> None:
    """HParams takes a run's last value of every tag as its metric, so each row needs a run with nothing else."""
    is_small = len(outcome.settings) <= TABLE_SETTINGS
    for group in outcome.groups:
        for row in (each for _, each in group.rates.iterrows()) if is_small else [group.leader]:
            run = f"table/{names[group]}, {_rate_run(row['lr']) if is_small else 'leading lr'}"
            hparams = {key: np.asarray(row[key]).item() for key in outcome.plan.spec.axes if pd.notna(row.get(key))}
            if outcome.rate_count > 1:
                hparams["best lr"] = overview.best_rate_text(outcome.best_rates[group])
            logs.session(run, f"{sweep_name}/{run}", hparams, row[TABLE_METRICS].to_dict())


def _run_names(groups: list[Group]) -> dict[Group, str]:
    """A run is a folder, so its name must be short, be no path, and differ from the others'."""
    plain = {group: re.sub(r"[^\w=,.+\[\] -]", "_", group.label) for group in groups}
    names = {group: name.encode()[-200:].decode(errors="ignore").strip(". ") for group, name in plain.items()}
    clash = len({name.lower() for name in names.values()} - {""}) < len(names)
    return {group: f"{group.number} {name}" if clash else name for group, name in names.items()}


def _group_run(name: str) -> str:
    """TensorBoard hands out its few colours in the order of names, so runs that share a chart must be neighbours."""
    return f"group/{name}"


def _rate_run(lr: float) -> str:
    return f"lr={lr:.6g}"


def _one_rate_a_step(rates: pd.DataFrame) -> pd.DataFrame:
    stepped = rates.assign(step=np.round(100 * np.log10(rates["lr"]))).drop_duplicates("step")
    return stepped.iloc[spread_over(range(len(stepped)), MOST_POINTS)]


def _log_rates(logs: Logs, run: str, rates: pd.DataFrame, tallies: dict[int, pd.DataFrame]) -> None:
    def log(tag: str, values: pd.Series) -> None:
        logs.series(run, tag, rates["step"], values)

    charts = {
        "log10 median": np.log10(rates["epochs_median"]),
        "median": rates["epochs_median"],
        "quartile, lower": rates["epochs_q25"],
        "quartile, upper": rates["epochs_q75"],
    }
    for name, column in charts.items():
        # A line must not bridge rates that did not converge, and NaN is how TensorBoard marks a gap.
        epochs = column.to_numpy()
        known = np.isfinite(epochs)
        inside = np.maximum.accumulate(known) & np.maximum.accumulate(known[::-1])[::-1]
        for step, value in zip(rates["step"][inside], np.where(known, epochs, math.nan)[inside], strict=True):
            logs.add(run, step, tag=f"1 epochs by rate ({RATE_AXIS})/{name}", simple_value=value)
    log(f"2 outcome by rate ({RATE_AXIS})/share converged", rates["share_converged"])
    log(f"2 outcome by rate ({RATE_AXIS})/share diverged", rates["share_diverged"])
    log(f"2 outcome by rate ({RATE_AXIS})/training error", rates["mean_train_error"])
    log(f"2 outcome by rate ({RATE_AXIS})/held-out error", rates["mean_test_error"])
    for rate in spread_over(list(rates.itertuples()), 40):
        if (own := tallies.get(rate.setting)) is not None and rate.runs > 1:
            tag = f"5 histograms ({RATE_AXIS})/log10 epochs of the converged runs only"
            logs.add(
                run, rate.step, tag=tag, histo=_histogram(np.log10(own["epochs"].to_numpy()), own["count"].to_numpy())
            )


def _histogram(values: np.ndarray, counts: np.ndarray) -> HistogramProto:
    heights, edges = np.histogram(values, 20, (values.min() - 0.05, values.max() + 0.05), weights=counts)
    moments = {"num": counts.sum(), "sum": values @ counts, "sum_squares": values**2 @ counts}
    return HistogramProto(min=edges[0], max=edges[-1], bucket_limit=edges[1:], bucket=heights, **moments)


def _log_converged(logs: Logs, run: str, tag: str, row: pd.Series, tallies: dict[int, pd.DataFrame]) -> None:
    own = tallies.get(row["setting"], pd.DataFrame({"epochs": [row["max_epochs"]], "count": [0]}))
    # A point just before each rise makes the joined line a staircase.
    epochs = np.union1d(own["epochs"], own["epochs"] - 1)
    converged = np.r_[0, own["count"].cumsum()][np.searchsorted(own["epochs"], epochs, side="right")]
    logs.series(run, tag, epochs, converged / row["runs"])


def _log_curves(logs: Logs, outcome: Outcome, names: dict[Group, str]) -> None:
    chosen = {group: outcome.curve_rates(group, CURVE_RATES) for group in spread_over(outcome.groups, CURVE_GROUPS)}
    curves = outcome.curves([setting for rates in chosen.values() for setting in rates["setting"]])
    for group, rates in chosen.items():
        measures = ["train_error", "test_error"] * bool(group.outline.classes)
        measures += ["train_loss", "test_loss"] * (group.loss != "zero_one")
        for rate in rates[rates["setting"].isin(curves)].itertuples():
            curve, is_extra = (
                curves[rate.setting],
                rate.setting == group.leader["setting"] and len(group.rates) > len(rates),
            )
            run = "leading lr" if is_extra else _rate_run(rate.lr)
            for measure in measures:
                tag = f"4 learning curves/{names[group]}/{measure}"
                logs.series(run, tag, curve.index, curve[measure])
