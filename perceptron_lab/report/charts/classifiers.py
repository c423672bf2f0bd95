"""Charts that judge a classifier: its confusions, its scores by class, its largest weights and its worst mistakes."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.engine.measures import SET_LABELS
from perceptron_lab.report import notes, overview
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.arranging import groups_left_out, have_the_same_classes
from perceptron_lab.report.charts.vega import Chart, Json
from perceptron_lab.text import printable

MOST_NUMBERED_CLASSES = 15  # the cells of a larger confusion matrix are only shaded
ON_TIES = "A score of 0 is the negative class here, as in predictions; the errors count it as wrong."


class _Classifier(NamedTuple):
    """The first run of a group's leader."""

    group: Group
    evidence: Mapping[str, Any]  # of the kind "confusion"

    @property
    def class_names(self) -> list[str]:
        return [printable(name) for name in self.group.data_info.classes]

    @property
    def title(self) -> str:
        return overview.setting_name(self.group, self.evidence["lr"])

    @property
    def title_with_data(self) -> str:
        """The title, and the part of the data on which it was judged."""
        samples = SET_LABELS[self.evidence["part"]]
        return f"{self.title}, {samples} data"


class _Bar(NamedTuple):
    label: str
    class_name: str  # which gives its colour
    length: float


def confusion_matrices(outcome: Outcome) -> Chart:
    return _chart_of_predictions(outcome, "Confusion matrix", _confusion_panel)


def scores_by_class(outcome: Outcome) -> Chart:
    note = "A class that is never predicted has no precision."
    return _chart_of_predictions(outcome, "Precision, recall and F1", _scores_panel, note)


def worst_mistakes(outcome: Outcome) -> Chart:
    return _chart_of_predictions(outcome, "Worst mistakes", _mistakes_panel, "Each begins with its true class.")


def largest_weights(outcome: Outcome) -> Chart:
    return _chart(outcome, "Largest weights", _weights_panel, "A weight's size depends on its feature's scale.")


def _classifiers(outcome: Outcome) -> list[_Classifier]:
    shown = {str(group.number): group for group in outcome.groups}
    by_number = outcome.evidence["confusion"]
    return [_Classifier(shown[number], evidence) for number, evidence in by_number.items() if number in shown]


def _chart_of_predictions(outcome: Outcome, title: str, draw: Callable[[_Classifier], Json], note: str = "") -> Chart:
    """A chart whose note also tells where its predictions differ from those that the errors count."""
    groups = [classifier.group for classifier in _classifiers(outcome)]
    ties = [group.subgrid.config.rule.tie for group in groups if group.data_info.task.is_binary]
    if "mistake" in ties:
        note = notes.joined(note, ON_TIES)
    return _chart(outcome, title, draw, note)


def _chart(outcome: Outcome, title: str, draw: Callable[[_Classifier], Json], note: str) -> Chart:
    """A chart with a panel for each classifier."""
    classifiers = _classifiers(outcome)
    groups = [classifier.group for classifier in classifiers]
    run = "seed and fold" if any(group.data_info.folds > 1 for group in groups) else "seed"
    return Chart(
        f"{title} of the first {run}",
        panels=[draw(classifier) for classifier in classifiers],
        note=notes.joined(note, groups_left_out(outcome, groups)),
        shares_legend=have_the_same_classes(groups),
    )


def _names_axis(name: str, title: str | None, labels: list[str], label_pixels: int = 110) -> Json:
    characters = sum(len(label) for label in labels)
    is_crowded = name == "x" and characters > vega.CROWDED_LABELS
    style = {"labelAngle": vega.SLANT if is_crowded else 0, "labelLimit": label_pixels}
    return {"field": name, "type": "nominal", "title": title, "scale": {"domain": labels}, "axis": style}


def _confusion_panel(classifier: _Classifier) -> Json:
    names = classifier.class_names
    cells = []
    for true, counts in zip(names, classifier.evidence["counts"], strict=True):
        total = max(1, sum(counts))
        for predicted, count in zip(names, counts, strict=True):
            tip = f"{count:,} of class {true} taken for {predicted}"
            cells.append({"x": predicted, "y": true, "count": count, "share": count / total, "tip": tip})

    shade = vega.quantity("share") | {"scale": {"scheme": "blues", "domain": [0, 1]}, "legend": None}
    layers = [vega.layer(cells, "rect", color=shade)]
    if len(names) <= MOST_NUMBERED_CLASSES:
        occupied = [cell for cell in cells if cell["count"]]
        ink = {"condition": {"test": "datum.share > 0.5", "value": "white"}, "value": "black"}
        layers.append(vega.layer(occupied, "text", text={"field": "count"}, color=ink))
    x_axis = _names_axis("x", "predicted", names)
    y_axis = _names_axis("y", "true", names)
    side = max(250, 14 * len(names))
    return vega.panel(classifier.title_with_data, layers, x_axis, y_axis) | {"width": side, "height": side}


def _class_scores(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Each class's scores, from a confusion matrix [true, predicted]. One that is not defined is NaN."""
    right = counts.diagonal()
    predicted = counts.sum(axis=0)
    true = counts.sum(axis=1)
    with np.errstate(all="ignore"):
        return {"precision": right / predicted, "recall": right / true, "F1": 2 * right / (predicted + true)}


def _scores_panel(classifier: _Classifier) -> Json:
    names = classifier.class_names
    scores = _class_scores(np.array(classifier.evidence["counts"]))
    rows = []
    for score, values in scores.items():
        for name, value in zip(names, values.tolist(), strict=True):
            if not np.isnan(value):
                tip = f"{score} of {name}: {value:.1%}"
                rows.append({"x": value, "y": name, "score": score, "text": f"{value:.0%}", "tip": tip})

    offset = {"field": "score", "scale": {"domain": list(scores)}}
    layers = [
        vega.layer(rows, "bar", color=vega.category("score", list(scores)), yOffset=offset, x2={"datum": 0}),
        vega.text_layer(rows, {"align": "left", "dx": 3, "fontSize": 11}, yOffset=offset),
    ]
    x_axis = vega.axis("x", "", [1], percent=True)
    x_axis["scale"] = {"domain": [0, 1.12], "nice": False}  # with room for the text after a full bar
    y_axis = _names_axis("y", "class", names)
    return vega.panel(classifier.title_with_data, layers, x_axis, y_axis) | {"height": max(120, 46 * len(names))}


def _weights_panel(classifier: _Classifier) -> Json:
    names = classifier.class_names
    bars = []
    for feature, class_index, weight in classifier.evidence["weights"]:
        label = printable(feature)
        if classifier.group.data_info.task.is_multiclass:
            label += f" ({names[class_index]})"
        bars.append(_Bar(label, names[class_index], weight))
    bars.sort(key=lambda bar: bar.length, reverse=True)
    colour = vega.category("class", names, title="class")
    return _bar_panel(classifier.title, bars, "weight", colour)


def _mistakes_panel(classifier: _Classifier) -> Json:
    names = classifier.class_names
    bars = [
        _Bar(f"{names[true]}: {printable(sample)}", names[predicted], lead)
        for sample, true, predicted, lead in classifier.evidence["mistakes"]
    ]
    colour = vega.category("class", names, title="taken for")
    return _bar_panel(classifier.title_with_data, bars, "the wrong class's lead in score", colour)


def _bar_panel(title: str, bars: list[_Bar], x_title: str, colour: Json) -> Json:
    rows = [
        {"x": bar.length, "y": bar.label, "class": bar.class_name, "tip": f"{bar.label}: {bar.length:.4g}"}
        for bar in bars
    ]
    layers = [vega.layer(rows, "bar", color=colour, x2={"datum": 0})]
    x_axis = vega.axis("x", x_title, [0, *(bar.length for bar in bars)])
    y_axis = _names_axis("y", None, [bar.label for bar in bars], label_pixels=330)
    if not bars:
        title += "; none"
    return vega.panel(title, layers, x_axis, y_axis) | {"height": max(40, 17 * len(bars)), "width": 260}
