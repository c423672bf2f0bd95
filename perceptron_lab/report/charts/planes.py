"""Classes in the plane, with each region shaded as the class that the weights predict there."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.pictures import plane_edges
from perceptron_lab.analysis.retraining import Frame
from perceptron_lab.datasets.record import DataInfo
from perceptron_lab.report import notes, overview
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.arranging import (
    groups_left_out,
    have_the_same_classes,
    pictured_evidence,
    scaling_note,
)
from perceptron_lab.report.charts.vega import Chart, Json
from perceptron_lab.text import printable

ON_SHADING = "Shading is the class that is predicted."
RATE_DASHES = (vega.SOLID, [8, 3], [2, 2], [8, 3, 2, 3], [1, 5])
MOST_LARGE_SAMPLES = 20  # more are drawn small
ROUNDING = 1e-9  # a score this small beside its terms is 0
SIGN_OF_A_TIE = frozendict(positive=1, mistake=0)  # by `rule.tie`; under any other rule, a tie is negative


def clipped(polygon: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The part of a convex polygon [corner, 2] where w.x + b > 0."""
    scores = polygon @ weights[:2] + weights[2]
    corners = []
    for here in range(len(polygon)):
        before = here - 1
        if (scores[before] > 0) != (scores[here] > 0):  # this side crosses the boundary
            share = scores[before] / (scores[before] - scores[here])
            corners.append(polygon[before] + share * (polygon[here] - polygon[before]))
        if scores[here] > 0:
            corners.append(polygon[here])
    return np.array(corners).reshape(-1, 2)


@dataclass
class Plane:
    """Samples of two features, over which boundaries are drawn."""

    x: np.ndarray  # [sample, 2]
    y: np.ndarray  # the targets: signs for two classes, and indices for more
    data_info: DataInfo
    tie: str | None  # the rule's

    def still(self, frame: Frame, title: str) -> Chart:
        """The chart of one frame."""
        panel = self._panel("", self._region_layer([frame.weights]), [_ring_layer([frame])])
        return Chart(title, [panel], frame.caption)

    def moving(self, frames: Sequence[Frame]) -> Chart:
        """The chart of several frames, with a slider that chooses one."""
        regions = self._region_layer([frame.weights for frame in frames])
        over = [_in_chosen_frame(_ring_layer(frames)), _in_chosen_frame(_caption_layer(frames))]
        panel = self._panel("", _in_chosen_frame(regions), over)
        slider = {"input": "range", "min": 1, "max": len(frames), "step": 1, "name": "Frame "}
        params = [{"name": "frame", "value": len(frames), "bind": slider}]
        note = f"{ON_SHADING} A ring marks a sample that caused the update."
        return Chart("The moving boundary", [panel], note, params=params)

    def curved_panel(self, title: str, pixels: np.ndarray) -> Json:
        """A panel that is shaded by the class predicted at each point of a grid [y, x]."""
        x_edges, y_edges = plane_edges(self.x, len(pixels)).T.tolist()
        rectangles = []
        for row, classes in enumerate(pixels):
            changes = np.flatnonzero(np.diff(classes, prepend=-1, append=-1))
            for begin, end in itertools.pairwise(changes):  # a stretch of one class
                corners = {"x": x_edges[begin], "x2": x_edges[end], "y": y_edges[row], "y2": y_edges[row + 1]}
                rectangles.append(corners | {"region": int(classes[begin])})
        shading = vega.rectangle_layer(rectangles, style={"opacity": 0.2}, fill=self._region_colour)
        return self._panel(title, shading, [])

    def straight_panel(self, title: str, weights_by_rate: dict[str, np.ndarray], shaded_rate: str) -> Json:
        """A panel with one rate's regions and, if there are several rates, the boundary of each."""
        rows = []
        if len(weights_by_rate) > 1:
            for rate, weights in weights_by_rate.items():
                ends = self._boundary(weights)
                rows += vega.points(ends[:, 0], ends[:, 1], rate=rate)
        dashes = vega.category("rate", list(weights_by_rate), RATE_DASHES, title="lr") | vega.DASH_LEGEND
        boundaries = vega.layer(rows, "line", {"color": vega.INK, "strokeWidth": 1.3}, strokeDash=dashes)
        regions = self._region_layer([weights_by_rate[shaded_rate]])
        return self._panel(f"{title}; shaded for lr={shaded_rate}", regions, [boundaries])

    def regions(self, weights: np.ndarray) -> list[np.ndarray]:
        """The polygon in which each class is predicted, for weights [head, weight]. Diverged weights have none."""
        if not np.isfinite(weights).all():
            return []
        class_weights = self._class_weights(weights)
        polygons = []
        for index, winner in enumerate(class_weights):
            polygon = self._box
            for rival in np.delete(class_weights, index, axis=0):
                polygon = clipped(polygon, winner - rival)
            polygons.append(polygon)
        return polygons

    def _class_weights(self, weights: np.ndarray) -> np.ndarray:
        """Weights [class, 3] with a bias, of which the class with the highest score is the one predicted."""
        largest = abs(weights).max() or 1  # dividing by it keeps the scores from overflowing
        class_weights = np.zeros((len(weights), 3))
        class_weights[:, : weights.shape[1]] = weights / largest
        if len(class_weights) > 1:
            return class_weights
        (positive,) = class_weights
        if not positive.any():  # every score is a tie
            positive[2] = SIGN_OF_A_TIE.get(self.tie or "", -1)
        return np.array([-positive, positive])

    def _boundary(self, weights: np.ndarray) -> np.ndarray:
        """The points [end, 2] at which the boundary between two classes leaves the picture."""
        regions = self.regions(weights)
        if not regions or not weights.any():
            return np.empty((0, 2))
        _, corners = regions
        scaled = weights[0] / abs(weights).max()
        scores = corners @ scaled[:2] + scaled[2]
        size_of_terms = abs(corners) @ abs(scaled[:2]) + abs(scaled[2])
        return corners[abs(scores) <= ROUNDING * size_of_terms]

    @cached_property
    def _box(self) -> np.ndarray:
        """The corners of the picture."""
        (left, bottom), (right, top) = plane_edges(self.x)
        return np.array([[left, bottom], [right, bottom], [right, top], [left, top]])

    @cached_property
    def _class_names(self) -> list[str]:
        return [f"class {printable(name)}" for name in self.data_info.classes]

    @property
    def _region_colour(self) -> Json:
        return vega.category("region", range(len(self._class_names))) | {"legend": None}

    def _region_layer(self, weights_by_frame: Sequence[np.ndarray]) -> Json | None:
        rows = []
        for frame, weights in enumerate(weights_by_frame, 1):
            for region, polygon in enumerate(self.regions(weights)):
                for corner, (x, y) in enumerate(polygon.tolist()):
                    rows.append({"x": x, "y": y, "region": region, "corner": corner, "frame": frame})
        style = {"interpolate": "linear-closed", "fillOpacity": 0.2, "stroke": vega.GREY, "strokeWidth": 1}
        return vega.layer(rows, "line", style, fill=self._region_colour, order={"field": "corner"})

    def _sample_layer(self) -> Json | None:
        names = self._class_names
        class_indices = self.y > 0 if self.data_info.task.is_binary else self.y
        rows = []
        for (x, y), index in zip(self.x.tolist(), class_indices, strict=True):
            rows.append({"x": x, "y": y, "class": names[int(index)]})
        style = {"filled": True, "size": 110 if len(rows) <= MOST_LARGE_SAMPLES else 26, "opacity": 0.9}
        colour = vega.category("class", names)
        shape = vega.category("class", names, vega.SHAPES)
        return vega.layer(rows, "point", style, color=colour, shape=shape)

    def _panel(self, title: str, under: Json | None, over: Sequence[Json | None]) -> Json:
        """The samples, with a layer under them and others over them."""
        x_title, y_title = self.data_info.feature_names or ("x1", "x2")
        x_ends, y_ends = plane_edges(self.x).T.tolist()
        layers = [under, self._sample_layer(), *over]
        return vega.panel(title, layers, _exact_axis("x", x_title, x_ends), _exact_axis("y", y_title, y_ends))


def _exact_axis(name: str, title: str, ends: list[float]) -> Json:
    """An axis that ends where the shading does, and has no grid."""
    axis = vega.axis(name, title, ends)
    axis["scale"]["domain"] = ends
    axis["axis"]["grid"] = False
    return axis


def _ring_layer(frames: Sequence[Frame]) -> Json | None:
    rows = []
    for number, frame in enumerate(frames, 1):
        rows += vega.points(frame.moved_by[:, 0], frame.moved_by[:, 1], frame=number)
    return vega.layer(rows, "point", {"size": 380, "color": vega.INK, "opacity": 1, "clip": True})


def _caption_layer(frames: Sequence[Frame]) -> Json | None:
    captions = [{"frame": number, "text": frame.caption} for number, frame in enumerate(frames, 1)]
    style = {"align": "left", "dy": -10, "fontWeight": "bold"}
    return vega.text_layer(captions, style, x={"value": 0}, y={"value": 0})


def _in_chosen_frame(layer: Json | None) -> Json | None:
    """The layer, showing only the rows of the frame that the slider has chosen."""
    if layer is None:
        return None
    return layer | {"transform": [{"filter": "datum.frame == frame"}]}


def decision_boundaries(outcome: Outcome) -> Chart:
    """Each group's training samples, with the boundaries that its first seed ended on."""
    planes = pictured_evidence(outcome, "planes")
    panels = [_boundary_panel(group, evidence) for group, evidence in planes.items()]
    note = notes.joined(ON_SHADING, scaling_note(planes), groups_left_out(outcome, planes))
    return Chart("Final boundaries of the first seed", panels, note, shares_legend=have_the_same_classes(planes))


def _boundary_panel(group: Group, evidence: Mapping[str, Any]) -> Json:
    data_info = replace(group.data_info, feature_names=evidence.get("names", group.data_info.feature_names))
    plane = Plane(np.array(evidence["x"]), np.array(evidence["y"]), data_info, group.subgrid.config.rule.tie)
    leading_rate = group.leader["lr"]
    if "pixels" in evidence:
        return plane.curved_panel(overview.setting_name(group, leading_rate), np.array(evidence["pixels"]))
    lines = evidence["lines"]
    weights_by_rate = {group.rate_text(line["lr"]): np.array(line["weights"]) for line in lines}
    nearest = min(lines, key=lambda line: abs(np.log(line["lr"] / leading_rate)))
    return plane.straight_panel(group.label, weights_by_rate, shaded_rate=group.rate_text(nearest["lr"]))
