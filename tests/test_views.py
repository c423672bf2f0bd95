"""The charts, their files, and the logs of TensorBoard's built-in tabs."""

import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from drawn import pixels_of
from scipy import stats
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from perceptron_lab import InputError
from perceptron_lab.analysis.intervals import with_intervals
from perceptron_lab.report.board import write_board
from perceptron_lab.report.charts import maps
from perceptron_lab.report.charts.catalogue import Charts
from perceptron_lab.report.charts.planes import Plane

HOSTILE = ["<script>alert(1)</script>", r"=1+$\frac{$", "../[bold]x"]


def figures_of(done):
    names = {path.stem for path in (done.path / "figures").glob("*.png")}
    assert names == {path.stem for path in (done.path / "figures").glob("*.pdf")}
    return names


def scalars(run, tag_pattern):
    events = EventAccumulator(str(run)).Reload()
    (tag,) = [tag for tag in events.Tags()["scalars"] if re.search(tag_pattern, tag)]
    return {event.step: event.value for event in events.Scalars(tag)}


def rows_of(chart):
    """The rows of every layer of every panel."""
    layers = [*panel["layer"] for panel in chart.panels]
    return [*layer["data"]["values"] for layer in layers]


def area(polygon):
    """The area inside corners that run anticlockwise, by the shoelace formula."""
    x, y = polygon.T
    return np.sum(x * np.roll(y, -1) - y * np.roll(x, -1)) / 2


@pytest.mark.parametrize(
    ("overrides", "opening"),
    [
        ("", "learning_curves loss_functions"),
        ("dataset=xor lr=0.1,1 seed=0,1", "fit_against_rate epochs_against_rate"),
        ("dataset=wine max_epochs=3 history_seeds=0", "confusion_matrices scores_by_class"),
        ("dataset=regression rule=delta lr=1e100,1e120", "fit_against_rate epochs_against_rate"),
        ("dataset=regression dataset.features=1 rule=delta lr=0.01", "fitted_lines learning_curves"),
        ("stop=never lr=0.1,1 max_epochs=3", "fit_against_rate learning_curves"),
        ("dataset=and lr=0.1,1 init.scale=0,1,1000 max_epochs=9 seed=0,1", "rate_by_scale epochs_against_rate"),
        ("dataset=line dataset.samples=5,10,20 dataset.test_samples=50", "fit_against_data decision_boundaries"),
    ],
)
def test_the_opening_charts_follow_what_was_swept(sweep, overrides, opening):
    done = sweep(overrides, views=True)
    assert Charts(done.outcome).opening == opening.split()
    assert figures_of(done) == {*opening.split()}


def test_a_chart_can_be_restyled_and_saved(sweep):
    done = sweep("dataset=and lr=0.1,1 init.scale=0,1,1000 max_epochs=9 seed=0,1")
    done.chart("epochs_against_rate").properties(title="Mine").save("mine.svg")
    assert ">Mine<" in Path("mine.svg").read_text()
    with pytest.raises(InputError, match="Did you mean learning_curves"):
        done.chart("learning_curve")


def test_means_have_standard_errors_and_the_intervals_of_best(sweep):
    done = sweep("dataset=wine dataset.folds=3 dataset.standardize=true lr=0.01,0.1,1 seed=range(4) max_epochs=2")
    by_rate = done.results.groupby("lr")
    np.testing.assert_allclose(done.outcome.settings["sem_test_error"], by_rate["test_error"].sem())
    leader = with_intervals(done.outcome, done.outcome.settings).loc[done.best().leader["setting"]]
    assert [leader["mean_test_error_low"], leader["mean_test_error_high"]] == pytest.approx(done.best().interval)

    plain = sweep("dataset=regression rule=delta lr=0.01 seed=range(9) max_epochs=3 shards=3")
    ends = with_intervals(plain.outcome, plain.outcome.settings).loc[0, ["mean_train_loss_low", "mean_train_loss_high"]]
    assert [*ends] == pytest.approx(stats.ttest_1samp(plain.results["train_loss"], 0).confidence_interval())


def test_a_curves_band_spans_its_runs_and_a_stopped_run_stays(sweep):
    done = sweep("dataset=line seed=range(5)")
    errors = done.history.pivot(index="epoch", columns="seed", values="train_error").ffill()
    drawn = pd.DataFrame(rows_of(Charts(done.outcome).named("learning_curves"))).drop_duplicates("x").set_index("x")
    expected = errors.loc[drawn.index].agg(["mean", "min", "max"], axis=1)
    np.testing.assert_allclose(drawn[["y", "low", "high"]], expected)


def test_a_map_tells_three_outcomes_apart_as_marks_and_as_a_picture(sweep, monkeypatch):
    done = sweep("dataset=and rule=delta tol=0.05 max_epochs=30 lr=0.0001,0.1,10 init.scale=0,0.1")
    cells = [row for row in rows_of(maps.outcome_map(done.outcome, "lr", "init.scale")) if row["opens"]]
    medians = done.outcome.settings["epochs_median"]
    assert {(row["x"], row["y"]): row.get("state") or row["value"] for row in cells} == {
        (0, 0): "stalled",
        (1, 0): medians[1],
        (2, 0): "diverged",
        (0, 1): "stalled",
        (1, 1): medians[4],
        (2, 1): "diverged",
    }
    monkeypatch.setattr(maps, "MOST_MARKS", 1)
    url = rows_of(maps.outcome_map(done.outcome, "lr", "init.scale"))[-1]["url"]
    stalled, converged, diverged = (f"#{bytes(pixel).hex()}" for pixel in pixels_of(url)[0])
    assert [stalled, diverged] == [colour.lower() for colour in maps.STATES.values()]
    assert converged not in (stalled, diverged)


def test_theory_is_drawn_over_the_capacity_curve(sweep):
    done = sweep("dataset=random_labels dataset.features=2 dataset.samples=2,4,8 fit_bias=false seed=range(20)")
    theory = [row["y"] for row in rows_of(Charts(done.outcome).named("converged_against_numbers")) if "theory" in row]
    assert theory == pytest.approx([1, 0.5, 1 / 16])


def test_every_frame_is_shaded_and_the_last_is_the_rows_own(sweep):
    done = sweep("dataset=and init=zeros order=fixed lr=0.5 history_seeds=0")
    replayed = done.outcome.replay(0)
    row = done.results.iloc[0]
    assert replayed.frames[-1].weights.tolist() == [[*row["weights"], row["bias"]]]
    assert replayed.history["updates"].sum() == row["updates"]
    plane = Plane(replayed.x, replayed.y, done.outcome.groups[0].data_info, "negative")
    for weights in [np.zeros((1, 3)), *(frame.weights for frame in replayed.frames)]:
        negative, positive = plane.regions(weights)
        assert area(negative) + area(positive) == pytest.approx(2.5**2)
        assert (positive @ weights[0, :2] + weights[0, 2] >= -1e-9).all()
        assert (negative @ weights[0, :2] + weights[0, 2] <= 1e-9).all()


def test_the_built_in_tabs_have_epochs_for_steps_and_a_row_for_each_setting(sweep):
    done = sweep("rule=delta init=zeros lr=0.0001,0.01,1 seed=range(9) hold=1", views=True, folder="jobs/0")
    board = done.path / "tensorboard"
    median = done.summary["epochs_median"][1]
    shares = scalars(board / "iris, delta, zeros, lr=0.01", "share converged")
    assert min(epoch for epoch, share in shares.items() if share >= 0.5) == median
    row = board / "table/iris, delta, zeros, lr=0.01"
    assert scalars(row, "median") == {0: median}
    assert scalars(row, "train_loss")[0] == pytest.approx(done.summary["mean_train_loss"][1])
    diverged = EventAccumulator(str(row.with_name("iris, delta, zeros, lr=1"))).Reload()
    assert "epochs_median" not in diverged.Tags()["scalars"]
    start = diverged.SummaryMetadata("_hparams_/session_start_info").plugin_data.content
    session = parse_session_start_info_plugin_data(start)
    assert session.group_name.endswith(str(done.path.resolve()))
    assert (session.hparams["order"].string_value, session.hparams["lr"].number_value) == ("shuffled", 1)


def test_a_running_tensorboard_reads_logs_that_were_replaced(sweep):
    write_board(sweep("dataset=and").outcome, Path("board"), {})
    loader = plugin_event_accumulator.EventAccumulator("board/findings").Reload()
    write_board(sweep("dataset=xor").outcome, Path("board"), {})
    (findings,) = loader.Reload().Tensors("findings")
    assert findings.tensor_proto.string_val[0].startswith(b"perceptron on xor")
    assert not [*Path("board").rglob("and*")]


def test_users_names_stay_text_and_views_are_rebuilt_without_the_data(lab, sweep):
    x = np.random.default_rng(0).normal(size=(30, 2))
    frame = pd.DataFrame(x, columns=HOSTILE[:2]).assign(label=HOSTILE * 10)
    frame.to_csv("data.csv", index=False)
    done = sweep(
        "dataset=file dataset.path=data.csv max_epochs=3", **{"dataset.positive": [*HOSTILE, None]}, views=True
    )
    page = (done.path / "report.html").read_text()
    assert "<script>alert" not in page
    assert "&lt;script&gt;alert(1)" in page
    with (done.path / "summary.csv").open() as file:
        cells = [row["dataset.positive"] for row in csv.DictReader(file)]
    assert cells == [HOSTILE[0], f"'{HOSTILE[1]}", HOSTILE[2], ""]
    assert {path.parent.parent.name for path in Path().rglob("events.out*")} == {"tensorboard", "table"}

    Path("data.csv").unlink()
    shutil.rmtree(done.path / "figures")
    assert "../[bold]x" in lab(f"report {done.path}").out
    assert {"decision_boundaries", "confusion_matrices", "learning_curves"} <= figures_of(done)


def test_the_answer_is_printed_before_any_view_is_written(lab, monkeypatch):
    def full_disk(*arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr("perceptron_lab.report.views.write_views", full_disk)
    printed = lab("sweep experiment=null dataset=and", status=1).out
    assert printed.index("#perceptrons") < printed.index(", tables") < printed.index("median epochs")


def test_the_plan_lists_a_users_keys_though_they_are_named_like_idle_ones_of_ours(lab):
    Path("mine.py").write_text("def ramp(xp, epoch, stop=0.5, degree=2.0):\n    return stop + 0 * degree * epoch\n")
    printed = lab("sweep experiment=null dataset=and schedule=mine.py:ramp max_epochs=2").out
    (line,) = re.findall(r"schedule +ramp \((.*)\)", printed)
    assert set(line.split(", ")) == {"stop=0.5", "degree=2"}
