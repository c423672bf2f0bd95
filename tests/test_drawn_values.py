"""What the charts, a setting's view and TensorBoard's histogram draw is what the runs gave."""

import re
from pathlib import Path

import numpy as np
import pytest
from drawn import layers, pixels_of
from PIL import ImageColor
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from perceptron_lab.report.board import write_board
from perceptron_lab.report.charts import maps, vega

HELD_OUT = "dataset=teacher dataset.samples=20 dataset.test_samples=200 seed=range(4) stop=never max_epochs=5"
SOME_UNFINISHED = "dataset=line seed=range(20) max_epochs=15"


def epochs_of_converged_runs(done):
    epochs = done.results.query("status == 'converged'")["epochs"].to_numpy()
    assert 1 < len(epochs) < len(done.results)
    return epochs


def test_the_band_of_epochs_spans_the_middle_half_of_the_runs(sweep):
    done = sweep("dataset=line lr=0.01,1 seed=range(41)")
    (band,) = layers(done, "epochs_against_rate", "area")
    assert band["x"].tolist() == [0.01, 1]
    for point in band.itertuples():
        epochs = done.results.loc[done.results["lr"] == point.x, "epochs"]
        quartiles = np.quantile(epochs, [0.25, 0.75], method="inverted_cdf")
        assert [point.low, point.high] == quartiles.tolist()


def test_by_rate_the_dashed_line_is_the_training_error_and_the_solid_one_is_held_out(sweep):
    done = sweep(f"{HELD_OUT} lr=0.01,0.1,1")
    means = done.results.groupby("lr")[["train_error", "test_error"]].mean()
    dashed, solid = layers(done, "fit_against_rate", "line")
    np.testing.assert_allclose(dashed["twin"], means["train_error"])
    np.testing.assert_allclose(solid["y"], means["test_error"])


def test_by_epoch_the_dashed_line_is_the_training_error_and_the_solid_one_is_held_out(sweep):
    done = sweep(HELD_OUT)
    means = done.history.groupby("epoch")[["train_error", "test_error"]].mean()
    dashed, solid = layers(done, "learning_curves", "line")
    np.testing.assert_allclose(dashed["twin"], means["train_error"])
    np.testing.assert_allclose(solid["y"], means["test_error"])


def test_the_share_converged_by_an_epoch_is_of_all_runs_finished_or_not(sweep):
    done = sweep(SOME_UNFINISHED)
    epochs = epochs_of_converged_runs(done)
    (steps,) = layers(done, "converged_by_epoch", "line")
    assert set(epochs) <= set(steps["x"])
    np.testing.assert_allclose(steps["y"], [np.sum(epochs <= epoch) / 20 for epoch in steps["x"]])


def test_tensorboards_histogram_counts_each_converged_run_once(sweep):
    done = sweep(SOME_UNFINISHED)
    epochs = epochs_of_converged_runs(done)
    write_board(done.outcome, Path("board"), {})
    (run,) = Path("board").glob("line*")
    (event,) = EventAccumulator(str(run)).Reload().Histograms("spread/epochs of converged runs")
    histogram = event.histogram_value

    assert (histogram.num, histogram.sum) == (len(epochs), epochs.sum())
    heights, _ = np.histogram(epochs, [histogram.min, *histogram.bucket_limit])
    assert histogram.bucket == heights.tolist()


def test_the_fitted_line_is_the_models_and_not_one_through_the_outermost_points(sweep):
    # By hand, least squares gives y = 0.8 x + 0.3.
    x = np.array([[2.0], [0.0], [3.0], [1.0]])
    y = np.array([1.0, 0.0, 3.0, 2.0])
    done = sweep("rule=delta dataset.task=regression init=least_squares lr=1e-100 max_epochs=1", data=(x, y))
    (line,) = layers(done, "fitted_lines", "line")
    assert line["x"].tolist() == [0, 3]
    assert line["y"].tolist() == pytest.approx([0.3, 2.7])


def test_points_in_the_plane_are_drawn_as_their_own_class(sweep):
    (points,) = layers(sweep("dataset=and"), "decision_boundaries", "point")
    assert points[["x", "y", "class"]].to_numpy().tolist() == [
        [0, 0, "class 0"],
        [0, 1, "class 0"],
        [1, 0, "class 0"],
        [1, 1, "class 1"],
    ]


def test_a_map_drawn_as_a_picture_has_the_largest_value_at_the_top(sweep, monkeypatch):
    monkeypatch.setattr(maps, "MOST_MARKS", 1)
    done = sweep("dataset=and lr=0.1,1 init.scale=0,1e6 max_epochs=30")
    is_converged = done.results["status"] == "converged"
    assert is_converged.tolist() == (done.results["init.scale"] == 0).tolist()

    (picture,) = layers(done, "rate_by_scale", "image")
    pixels = pixels_of(picture["url"].item())
    is_stalled = (pixels == ImageColor.getrgb(maps.STATES["stalled"])).all(axis=2)
    assert is_stalled.tolist() == [[True, True], [False, False]]


def test_a_settings_buttons_open_its_fastest_median_and_slowest_runs(sweep):
    done = sweep("dataset=line seed=range(9)")
    epochs = done.results["epochs"]
    page = done.outcome.views().view({"setting": "0"})
    buttons = re.findall(r'data-opens="row=(\d+)"[^>]*>(\w+) run', page)
    opened = {name: epochs[int(row)] for row, name in buttons}
    assert opened == {"Fastest": epochs.min(), "Median": epochs.median(), "Slowest": epochs.max()}


@pytest.mark.parametrize("values", [[1e-321, 1], [1, 1e307]])
def test_a_logarithmic_axis_has_room_for_the_least_and_greatest_numbers(values):
    bottom, top = vega.axis("y", "weight norm", values, log=True)["scale"]["domain"]
    assert 0 < bottom <= values[0] < values[1] <= top < float("inf")
