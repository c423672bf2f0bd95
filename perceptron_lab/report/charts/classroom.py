"""Charts that explain a model: its loss, its fitted line, and the classes that it confuses."""

import numpy as np

from perceptron_lab import rules
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.formulas import apply
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.arranging import groups_left_out, pictured_groups
from perceptron_lab.report.charts.vega import Chart, layer
from perceptron_lab.text import printable

MOST_NUMBERED_CLASSES = 15


def loss_functions() -> Chart:
    """Every loss in rules.py, from the formula that training uses."""
    score = np.sort(np.append(np.linspace(-2, 3, 51).round(1), 1e-9))
    given = {"score": score, "target": 1.0, "margin": 1.0, "output": rules.tie_negative(np, score)}
    losses = {name.removesuffix("_loss"): each for name, each in vars(rules).items() if name.endswith("_loss")}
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
        x, name = fit.get("x", fit["predicted"]), (*group.outline.feature_names, "x")[0] if "x" in fit else "prediction"
        ends = [int(np.argmin(x)), int(np.argmax(x))]
        line = vega.points(np.take(x, ends), np.take(fit["predicted"], ends))
        layers = [
            layer(vega.points(x, fit["y"]), "circle", {"color": vega.BLUE, "size": 28}),
            layer(line, "line", {"color": vega.ORANGE}),
        ]
        axes = vega.axis("x", name, x), vega.axis("y", "target", [*fit["y"], *fit["predicted"]])
        panels.append(vega.panel(f"{group.label}, lr={group.rate_text(group.leader['lr'])}", layers, *axes))
    note = "Points are training samples, and the line is what the weights predict." + groups_left_out(outcome, groups)
    return Chart("The fitted line of the first seed", panels, note)


def confusion_matrices(outcome: Outcome) -> Chart:
    matrices, panels = outcome.evidence["confusion"], []
    groups = pictured_groups(outcome, [group for group in outcome.groups if str(group.number) in matrices])[:6]
    for group in groups:
        found, names = matrices[str(group.number)], [*map(printable, group.outline.classes)]
        cells = [
            {"x": predicted, "y": true, "count": count, "share": count / max(1, sum(counts))}
            | {"tip": f"{count:,} of class {true} taken for {predicted}"}
            for true, counts in zip(names, found["counts"], strict=True)
            for predicted, count in zip(names, counts, strict=True)
        ]
        shade = {
            "field": "share",
            "type": "quantitative",
            "scale": {"scheme": "blues", "domain": [0, 1]},
            "legend": None,
        }
        ink = {"condition": {"test": "datum.share > 0.5", "value": "white"}, "value": "black"}
        numbered = [cell for cell in cells if cell["count"] and len(names) <= MOST_NUMBERED_CLASSES]
        layers = [layer(cells, "rect", color=shade), layer(numbered, "text", text={"field": "count"}, color=ink)]
        x, y = (
            {"field": field, "type": "nominal", "title": title, "scale": {"domain": names}}
            | {"axis": {"labelAngle": -35 * (field == "x" and len("".join(names)) > 36), "labelLimit": 110}}
            for field, title in (("x", "predicted"), ("y", "true"))
        )
        title = (
            f"{group.label}, lr={group.rate_text(found['lr'])}, {'held-out' if found['held_out'] else 'training'} data"
        )
        side = max(250, 14 * len(names))
        panels.append(vega.panel(title, layers, x, y) | {"width": side, "height": side})
    run = "seed and fold" if any(group.outline.folds > 1 for group in groups) else "seed"
    return Chart(f"Confusion matrix of the first {run}", panels, groups_left_out(outcome, groups).strip())
