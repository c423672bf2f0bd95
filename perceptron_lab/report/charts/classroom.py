"""Charts that explain a model: its loss and its fitted line."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.formulas import apply
from perceptron_lab.learning import rules
from perceptron_lab.learning.losses import LOSSES
from perceptron_lab.report import notes, overview
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.arranging import groups_left_out, pictured_evidence, scaling_note
from perceptron_lab.report.charts.vega import Chart, Json

JUST_ABOVE_ZERO = 1e-9  # a score that makes the step of the zero-one loss upright
LOSS_DASHES = (vega.SOLID, vega.SOLID, vega.SOLID, [6, 6])  # hinge lies on two of the others


def loss_functions() -> Chart:
    """Each loss against the score, from the formulas that training uses."""
    scores = np.linspace(-2, 3, 51).round(1)
    scores = np.sort(np.append(scores, JUST_ABOVE_ZERO))
    inputs = {"score": scores, "target": 1.0, "margin": 1.0, "output": rules.tie_negative(np, scores)}
    rows = []
    for name, loss in LOSSES.items():
        rows += vega.points(scores, apply(loss.formula, np, inputs), loss=name)

    colour = vega.category("loss", list(LOSSES))
    dashes = vega.category("loss", list(LOSSES), LOSS_DASHES)
    lines = vega.layer(rows, "line", {"clip": True}, color=colour, strokeDash=dashes)
    panel = vega.panel("", [lines], vega.axis("x", "score z", scores), vega.axis("y", "loss", [0, 4]))
    return Chart("The loss functions", [panel], "For a target of +1, and a margin of 1.")


def fitted_lines(outcome: Outcome) -> Chart:
    """The targets of a regression against its only feature or, if it has several, against its predictions."""
    fits = pictured_evidence(outcome, "fits")
    panels = [_fit_panel(group, fit) for group, fit in fits.items()]
    note = notes.joined(
        "Points are training samples, and the line is what the weights predict.",
        scaling_note(fits),
        groups_left_out(outcome, fits),
    )
    return Chart("The fitted line of the first seed", panels, note)


def _fit_panel(group: Group, fit: Mapping[str, Any]) -> Json:
    targets = fit["y"]
    predicted = fit["predicted"]
    if "x" in fit:
        xs = fit["x"]
        feature_names = fit.get("names", group.data_info.feature_names)
        x_title = feature_names[0] if feature_names else "x"
    else:
        xs = predicted
        x_title = "prediction"

    ends = [int(np.argmin(xs)), int(np.argmax(xs))]
    line = vega.points(np.take(xs, ends), np.take(predicted, ends))
    layers = [
        vega.layer(vega.points(xs, targets), "circle", {"color": vega.BLUE, "size": 28}),
        vega.layer(line, "line", {"color": vega.ORANGE}),
    ]
    title = overview.setting_name(group, group.leader["lr"])
    return vega.panel(title, layers, vega.axis("x", x_title, xs), vega.axis("y", "target", [*targets, *predicted]))
