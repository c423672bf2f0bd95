"""Charts that judge a classifier: its confusions, its scores by class, its largest weights and its worst mistakes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.arranging import groups_left_out
from perceptron_lab.report.charts.vega import Chart, Json, layer
from perceptron_lab.text import printable

MOST_NUMBERED_CLASSES = 15
SCORES = ("precision", "recall", "F1")
PARTS = frozendict(train="training", test="held-out", validation="validation")

type Painter = Callable[[str, list[str], dict[str, Any]], Json]  # from the title, the classes' names and the evidence


def _for_each(outcome: Outcome, title: str, draw: Painter, note: str = "", on_rows: bool = True) -> Chart:
    by_number, panels, groups = {str(group.number): group for group in outcome.groups}, [], []
    for number, found in outcome.evidence["confusion"].items():
        if group := by_number.get(number):
            part = PARTS[found.get("part", "test" if found["held_out"] else "train")]
            about = f"{group.label}, lr={group.rate_text(found['lr'])}" + f", {part} data" * on_rows
            panels.append(draw(about, [*map(printable, group.outline.classes)], found))
            groups.append(group)
    run = "seed and fold" if any(group.outline.folds > 1 for group in groups) else "seed"
    ties = [group.subgrid.config.get("rule.tie") for group in groups if group.outline.heads == 1]
    if on_rows and "mistake" in ties:
        note += " A score of 0 is the negative class here, as in predictions; the errors count it as wrong."
    is_alike = len({group.outline.classes for group in groups}) == 1
    return Chart(f"{title} of the first {run}", panels, (note + groups_left_out(outcome, groups)).strip(), is_alike)


def _names_axis(field: str, title: str | None, names: list[str], limit: int = 110) -> Json:
    look = {"labelAngle": -35 * (field == "x" and len("".join(names)) > 36), "labelLimit": limit}
    return {"field": field, "type": "nominal", "title": title, "scale": {"domain": names}, "axis": look}


def confusion_matrices(outcome: Outcome) -> Chart:
    def draw(title: str, names: list[str], found: dict[str, Any]) -> Json:
        cells = [
            {"x": predicted, "y": true, "count": count, "share": count / max(1, sum(counts))}
            | {"tip": f"{count:,} of class {true} taken for {predicted}"}
            for true, counts in zip(names, found["counts"], strict=True)
            for predicted, count in zip(names, counts, strict=True)
        ]
        shade = vega.amount("share") | {"scale": {"scheme": "blues", "domain": [0, 1]}, "legend": None}
        ink = {"condition": {"test": "datum.share > 0.5", "value": "white"}, "value": "black"}
        numbered = [cell for cell in cells if cell["count"] and len(names) <= MOST_NUMBERED_CLASSES]
        layers = [layer(cells, "rect", color=shade), layer(numbered, "text", text={"field": "count"}, color=ink)]
        axes, side = (_names_axis("x", "predicted", names), _names_axis("y", "true", names)), max(250, 14 * len(names))
        return vega.panel(title, layers, *axes) | {"width": side, "height": side}

    return _for_each(outcome, "Confusion matrix", draw)


def scores_by_class(outcome: Outcome) -> Chart:
    def draw(title: str, names: list[str], found: dict[str, Any]) -> Json:
        counts = np.array(found["counts"])
        right, predicted, true = counts.diagonal(), counts.sum(axis=0), counts.sum(axis=1)
        with np.errstate(all="ignore"):
            scores = right / predicted, right / true, 2 * right / (predicted + true)
        rows = [
            {"x": value, "y": name, "score": kind, "text": f"{value:.0%}", "tip": f"{kind} of {name}: {value:.1%}"}
            for kind, values in zip(SCORES, scores, strict=True)
            for name, value in zip(names, values.tolist(), strict=True)
            if not np.isnan(value)
        ]
        offset = {"field": "score", "scale": {"domain": list(SCORES)}}
        layers = [
            layer(rows, "bar", color=vega.category("score", SCORES), yOffset=offset, x2={"datum": 0}),
            layer(rows, "text", {"align": "left", "dx": 3, "fontSize": 11}, text={"field": "text"}, yOffset=offset),
        ]
        x = vega.axis("x", "", [1], percent=True) | {"scale": {"domain": [0, 1.12], "nice": False}}
        return vega.panel(title, layers, x, _names_axis("y", "class", names)) | {"height": max(120, 46 * len(names))}

    return _for_each(outcome, "Precision, recall and F1", draw, "A class that is never predicted has no precision.")


def _bars(title: str, names: list[str], bars: list[tuple[str, int, float]], x_title: str, legend: str) -> Json:
    rows = [{"x": value, "y": label, "class": names[own], "tip": f"{label}: {value:.4g}"} for label, own, value in bars]
    marks = layer(rows, "bar", color=vega.category("class", names, title=legend), x2={"datum": 0})
    x, y = (
        vega.axis("x", x_title, [0, *(row["x"] for row in rows)]),
        _names_axis("y", None, [each[0] for each in bars], 330),
    )
    return vega.panel(title + "; none" * (not bars), [marks], x, y) | {"height": max(40, 17 * len(bars)), "width": 260}


def largest_weights(outcome: Outcome) -> Chart:
    def draw(title: str, names: list[str], found: dict[str, Any]) -> Json:
        bars = [(printable(name) + f" ({names[own]})" * (len(names) > 2), own, w) for name, own, w in found["weights"]]
        return _bars(title, names, sorted(bars, key=lambda bar: -bar[2]), "weight", "class")

    return _for_each(outcome, "Largest weights", draw, "A weight's size depends on its feature's scale.", on_rows=False)


def worst_mistakes(outcome: Outcome) -> Chart:
    def draw(title: str, names: list[str], found: dict[str, Any]) -> Json:
        bars = [(f"{names[t]}: {printable(place)}", wrong, lead) for place, t, wrong, lead in found["mistakes"]]
        return _bars(title, names, bars, "the wrong class's lead in score", "taken for")

    return _for_each(outcome, "Worst mistakes", draw, "Each begins with its true class.")
