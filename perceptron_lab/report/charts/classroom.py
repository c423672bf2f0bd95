"""Charts that explain a model: its loss and its fitted line."""

import numpy as np

from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.formulas import apply
from perceptron_lab.learning import rules
from perceptron_lab.learning.losses import LOSSES
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.arranging import groups_left_out, on_scaling, pictured_groups
from perceptron_lab.report.charts.vega import Chart, layer


def loss_functions() -> Chart:
    """From the formulas that training uses."""
    score = np.sort(np.append(np.linspace(-2, 3, 51).round(1), 1e-9))
    given = {"score": score, "target": 1.0, "margin": 1.0, "output": rules.tie_negative(np, score)}
    losses = {name: each.formula for name, each in LOSSES.items()}
    rows = [row for name, loss in losses.items() for row in vega.points(score, apply(loss, np, given), loss=name)]
    dashes = vega.category("loss", [*losses], ([1, 0], [1, 0], [1, 0], [6, 6]))  # hinge lies on two of the others
    lines = layer(rows, "line", {"clip": True}, color=vega.category("loss", [*losses]), strokeDash=dashes)
    axes = vega.axis("x", "score z", score), vega.axis("y", "loss", [0, 4])
    return Chart("The loss functions", [vega.panel("", [lines], *axes)], "For a target of +1, and a margin of 1.")


def fitted_lines(outcome: Outcome) -> Chart:
    fits, panels = outcome.evidence["fits"], []
    groups = pictured_groups(outcome, [group for group in outcome.groups if str(group.number) in fits])
    for group in groups:
        fit = fits[str(group.number)]
        x = fit.get("x", fit["predicted"])
        names = fit.get("names", group.outline.feature_names) or ["x"]
        name = names[0] if "x" in fit else "prediction"
        ends = [int(np.argmin(x)), int(np.argmax(x))]
        line = vega.points(np.take(x, ends), np.take(fit["predicted"], ends))
        layers = [
            layer(vega.points(x, fit["y"]), "circle", {"color": vega.BLUE, "size": 28}),
            layer(line, "line", {"color": vega.ORANGE}),
        ]
        axes = vega.axis("x", name, x), vega.axis("y", "target", [*fit["y"], *fit["predicted"]])
        panels.append(vega.panel(f"{group.label}, lr={group.rate_text(group.leader['lr'])}", layers, *axes))
    note = "Points are training samples, and the line is what the weights predict." + on_scaling(groups)
    return Chart("The fitted line of the first seed", panels, note + groups_left_out(outcome, groups))
