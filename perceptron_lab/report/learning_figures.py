"""Figures of what was learned. Each function gives None if it does not suit the sweep."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colors, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from perceptron_lab.analysis.best import Verdict
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.tables import spread_over
from perceptron_lab.datasets.record import Outline
from perceptron_lab.report import drawing
from perceptron_lab.report.convergence_figures import MOST_PANELS, RATES_A_PANEL, draw_stability_limit, mark_best
from perceptron_lab.report.drawing import Panels, finite, literal, log_axis, name_axes


def fit_against_rate(outcome: Outcome) -> Figure | None:
    """For groups that are judged by how well they fit, rather than by how soon they stop."""
    groups = [g for g in outcome.groups if g.outline.test_samples or not g.rates["share_converged"].any()]
    if outcome.rate_count < 2 or not groups:
        return None
    panels = Panels("Mean fit at the end, by learning rate", [group.label for group in groups], legend_rows=2)
    for axes, group in zip(panels.axes, groups, strict=True):
        rates, measure = group.drawn_rates, group.plotted_measure
        lr, diverged, size = rates["lr"], rates["share_diverged"] > 0, 4 if len(rates) <= 60 else 1
        values = {part: finite(rates[f"mean_{part}_{measure}"].mask(diverged)) for part in ("train", "test")}
        axes.plot(lr, values["train"], "o-", color=drawing.BLUE, markersize=size, label="training data")
        if group.outline.test_samples:
            axes.plot(lr, values["test"], "s--", color=drawing.ORANGE, markersize=size, label="held-out data")
        _mark_above(axes, lr[diverged], drawing.RED, "some runs diverged", size + 1)
        log_axis(axes, "x", lr.min() / 1.3, lr.max() * 1.3)
        _scale_to(axes, np.concatenate([*values.values()]), measure)
        draw_stability_limit(axes, group)
        if (best := outcome.best_rates[group]).verdict is Verdict.BEST and group.criterion == group.fit:
            mark_best(axes, best)
        name_axes(axes, "learning rate", measure)
    errors = [axes for axes, group in zip(panels.axes, groups, strict=True) if group.plotted_measure == "error"]
    for axes in errors:  # one scale, so that panels can be compared
        axes.set_ylim(max((each.get_ylim() for each in errors), key=max))
    return panels.with_legend()


def learning_curves(outcome: Outcome) -> Figure | None:
    groups = spread_over(outcome.groups, MOST_PANELS)
    chosen = [outcome.curve_rates(group, RATES_A_PANEL) for group in groups]
    if not (curves := outcome.curves(pd.concat(chosen)["setting"])):
        return None
    panels = Panels("Learning curves, averaged over the first seeds", [each.label for each in groups], legend_rows=2)
    for axes, group, rates in zip(panels.axes, groups, chosen, strict=True):
        measure, in_view = group.plotted_measure, [np.empty(0)]
        rates = rates[rates["setting"].isin(curves)]
        for place, rate in enumerate(rates.itertuples()):
            curve, colour = curves[rate.setting], drawing.ordered_colour(place, len(rates))
            look = {"color": colour, "markersize": 4, "marker": drawing.MARKERS[place], "markevery": [-1]}
            train, test = (finite(curve[f"{part}_{measure}"]) for part in ("train", "test"))
            axes.plot(curve.index, train, label=f"lr={rate.lr:.3g}", **look)
            axes.plot(curve.index, test, "--", **look)
            if rate.share_diverged > 0.5:
                _mark_above(axes, curve.index[-1:], colour, "diverged", 7)
            if not rate.share_diverged or measure == "error":  # or it would flatten the other curves
                in_view += [train, test]
        if group.outline.test_samples:
            axes.plot([], [], "--", color=drawing.GREY, label="held-out data")
        longest = max((curves[setting].index[-1] for setting in rates["setting"]), default=1)
        if longest > 60:
            log_axis(axes, "x", 0.9, longest * 1.15)
        else:
            axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, min_n_ticks=1))
        _scale_to(axes, np.concatenate(in_view), measure)
        name_axes(axes, "epoch", measure if group.outline.test_samples else f"training {measure}")
    return panels.with_legend()


def _mark_above(axes: Axes, places: Any, colour: Any, label: str, size: float) -> None:
    if len(places):
        at_top = axes.get_xaxis_transform()
        axes.plot(places, np.full(len(places), 0.97), "x", color=colour, markersize=size, transform=at_top, label=label)


def _scale_to(axes: Axes, values: np.ndarray, measure: str) -> None:
    if measure == "error":
        top = 1.1 * np.nanmax(values, initial=0.01)
        axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
        axes.set_ylim(-0.03 * top, top)
    else:
        positive = np.clip(values[values > 0] if (values > 0).any() else np.ones(1), 1e-100, 1e100)
        room = 1.2 * (positive.max() / positive.min()) ** 0.07
        log_axis(axes, "y", positive.min() / room, positive.max() * room)


def draw_points(axes: Axes, x: np.ndarray, y: np.ndarray, outline: Outline) -> None:
    """Labelled points in the plane, with limits that lines drawn later do not change."""
    classes = (y > 0).astype(int) if outline.heads == 1 else y
    for place, name in enumerate(outline.classes):
        look: dict[str, Any] = {
            "color": drawing.COLOURS[place % 8],
            "marker": drawing.MARKERS[(place + place // 8) % 8],
        }
        label = f"class {name}" if place < 10 else None
        axes.plot(*x[classes == place].T, linestyle="", markersize=3.5 if len(x) > 20 else 7, label=label, **look)
    low, high = x.min(axis=0), x.max(axis=0)
    room = np.where(high > low, high - low, 1) * (0.08 if len(x) > 20 else 0.5)
    axes.set(xlim=(low[0] - room[0], high[0] + room[0]), ylim=(low[1] - room[1], high[1] + room[1]))
    name_axes(axes, *(outline.feature_names or ("x1", "x2")))


def boundary(axes: Axes, weights: Sequence[float]) -> np.ndarray:
    """[2, 2]: the x and y of two points of the line w.x + b = 0 that span the axes; none if w is zero."""
    normal, limits = np.array(weights[:2]), np.array([axes.get_xlim(), axes.get_ylim()])
    if not 0 < (size := np.hypot(*normal)) < np.inf:
        return np.empty((2, 0))
    normal, centre, reach = normal / size, limits.mean(axis=1), np.hypot(*np.ptp(limits, axis=1))
    nearest = centre - (normal @ centre + weights[2] / size) * normal
    return nearest[:, None] + np.outer([-normal[1], normal[0]], [-reach, reach])


def decision_boundaries(outcome: Outcome) -> Figure | None:
    planes = outcome.evidence.get("planes", {})
    if not (groups := [group for group in outcome.groups if str(group.number) in planes]):
        return None
    panels = Panels("Final boundaries of the first seed", [each.label for each in groups], height=3, legend_rows=3)
    for axes, group in zip(panels.axes, groups, strict=True):
        plane = planes[str(group.number)]
        draw_points(axes, np.array(plane["x"]), np.array(plane["y"]), group.outline)
        for place, line in enumerate(plane["lines"]):
            if group.outline.heads > 1:
                _shade_classes(axes, np.array(line["weights"]))
            else:
                look = {"color": drawing.ordered_colour(place, len(plane["lines"])), "ls": drawing.DASHES[place % 4]}
                axes.plot(*boundary(axes, line["weights"][0]), label=f"lr={line['lr']:.3g}", **look)
    return panels.with_legend()


def _shade_classes(axes: Axes, weights: np.ndarray) -> None:
    limits = (*axes.get_xlim(), *axes.get_ylim())
    x1, x2 = np.meshgrid(np.linspace(*limits[:2], 400), np.linspace(*limits[2:], 400))
    with np.errstate(all="ignore"):
        winners = (np.stack([x1, x2, np.ones_like(x1)], axis=-1) @ weights.T).argmax(axis=-1)
    shades = colors.to_rgba_array(drawing.COLOURS, alpha=0.2)[winners % 8]
    axes.imshow(shades, extent=limits, origin="lower", aspect="auto")


def confusion_matrices(outcome: Outcome) -> Figure | None:
    matrices = outcome.evidence.get("confusion", {})
    groups = spread_over([group for group in outcome.groups if str(group.number) in matrices], 6)
    if not groups:
        return None
    found = [matrices[str(group.number)] for group in groups]
    labels = [
        f"{group.label}, lr={each['lr']:.3g}, {'held-out' if each['held_out'] else 'training'} data"
        for group, each in zip(groups, found, strict=True)
    ]
    run = "seed and fold" if any(group.outline.folds > 1 for group in groups) else "seed"
    panels = Panels(f"Confusion matrix of the first {run}", labels, height=3.2, legend_rows=2)
    for axes, group, each in zip(panels.axes, groups, found, strict=True):
        counts, names = np.array(each["counts"]), [literal(name) for name in group.outline.classes]
        shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if sum(map(len, names)) > 36 else {}
        axes.set_xticks(range(len(names)), names, **slant)
        axes.set_yticks(range(len(names)), names)
        for true, predicted in np.argwhere(counts) if len(names) <= 15 else []:
            colour = "white" if shares[true, predicted] > 0.5 else "black"
            axes.text(predicted, true, counts[true, predicted], ha="center", va="center", color=colour, fontsize=8)
        name_axes(axes, "predicted", "true")
    return panels.figure
