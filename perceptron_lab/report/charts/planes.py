"""Classes in the plane, with each region shaded as the class that the weights predict there."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.portraits import plane_edges
from perceptron_lab.analysis.retraining import Frame
from perceptron_lab.datasets.record import Outline
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.arranging import groups_left_out, on_scaling, pictured_groups
from perceptron_lab.report.charts.vega import Chart, Json, layer
from perceptron_lab.text import printable

SHADING = "Shading is the class that is predicted."


def clipped(polygon: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The part of a convex polygon [corner, 2] where w.x + b > 0."""
    scores, corners = polygon @ weights[:2] + weights[2], []
    for here in range(len(polygon)):
        before = here - 1
        if (scores[before] > 0) != (scores[here] > 0):
            share = scores[before] / (scores[before] - scores[here])
            corners.append(polygon[before] + share * (polygon[here] - polygon[before]))
        if scores[here] > 0:
            corners.append(polygon[here])
    return np.array(corners).reshape(-1, 2)


@dataclass
class Plane:
    x: np.ndarray
    y: np.ndarray
    outline: Outline
    tie: str | None  # the rule's

    @cached_property
    def _box(self) -> np.ndarray:
        (left, bottom), (right, top) = plane_edges(self.x)
        return np.array([[left, bottom], [right, bottom], [right, top], [left, top]])

    @cached_property
    def _names(self) -> list[str]:
        return [f"class {printable(name)}" for name in self.outline.classes]

    def regions(self, weights: np.ndarray) -> list[np.ndarray]:
        """Each class's polygon, for weights [head, weight]."""
        if not np.isfinite(weights).all():
            return []
        weights = np.pad(weights / (abs(weights).max() or 1), ((0, 0), (0, 3 - weights.shape[1])))
        if len(weights) == 1:
            if not weights.any():  # every score is a tie
                weights[0, 2] = {"positive": 1, "mistake": 0}.get(self.tie or "", -1)
            weights = np.concatenate([-weights, weights])
        polygons = []
        for place, own in enumerate(weights):
            polygon = self._box
            for other in np.delete(weights, place, axis=0):
                polygon = clipped(polygon, own - other)
            polygons.append(polygon)
        return polygons

    def _shading(self, weights: Sequence[np.ndarray]) -> Json | None:
        rows = [
            {"x": x, "y": y, "region": place, "corner": corner, "frame": frame}
            for frame, own in enumerate(weights, 1)
            for place, polygon in enumerate(self.regions(own))
            for corner, (x, y) in enumerate(polygon.tolist())
        ]
        look = {"interpolate": "linear-closed", "fillOpacity": 0.2, "stroke": vega.GREY, "strokeWidth": 1}
        return layer(
            rows,
            "line",
            look,
            fill=vega.category("region", range(len(self._names))) | {"legend": None},
            order={"field": "corner"},
        )

    def _panel(self, title: str, under: Json | None, over: Sequence[Json | None]) -> Json:
        classes = (self.y > 0 if self.outline.heads == 1 else self.y).astype(int)
        rows = [{"x": x, "y": y, "class": self._names[c]} for (x, y), c in zip(self.x.tolist(), classes, strict=True)]
        look = {"filled": True, "size": 26 if len(rows) > 20 else 110, "opacity": 0.9}
        colour, shape = vega.category("class", self._names), vega.category("class", self._names, vega.SHAPES)
        axes = []
        for side, name in enumerate(self.outline.feature_names or ("x1", "x2")):
            axes.append(vega.axis("xy"[side], name, ends := self._box[[0, 2], side].tolist()))
            axes[-1]["scale"]["domain"], axes[-1]["axis"]["grid"] = ends, False
        return vega.panel(title, [under, layer(rows, "point", look, color=colour, shape=shape), *over], *axes)

    def _rings(self, frames: Sequence[Frame]) -> Json | None:
        rows = [row for n, frame in enumerate(frames, 1) for row in vega.points(*frame.moved_by.T, frame=n)]
        return layer(rows, "point", {"size": 380, "color": vega.INK, "opacity": 1, "clip": True})

    def still(self, frame: Frame, title: str) -> Chart:
        return Chart(title, [self._panel("", self._shading([frame.weights]), [self._rings([frame])])], frame.caption)

    def moving(self, frames: Sequence[Frame]) -> Chart:
        """With a slider."""
        captions = [{"frame": number, "text": frame.caption} for number, frame in enumerate(frames, 1)]
        look, corner = {"align": "left", "dy": -10, "fontWeight": "bold"}, {"value": 0}
        caption = layer(captions, "text", look, x=corner, y=corner, text={"field": "text"})
        under, *over = (
            each and each | {"transform": [{"filter": "datum.frame == frame"}]}
            for each in (self._shading([frame.weights for frame in frames]), self._rings(frames), caption)
        )
        slider = {"input": "range", "min": 1, "max": len(frames), "step": 1, "name": "Frame "}
        note = f"{SHADING} A ring marks a sample that caused the update."
        params = [{"name": "frame", "value": len(frames), "bind": slider}]
        return Chart("The moving boundary", [self._panel("", under, over)], note, params=params)

    def curved(self, title: str, pixels: np.ndarray) -> Json:
        """From the class that is predicted at each point of a grid [y, x]."""
        across, up = plane_edges(self.x, len(pixels)).T.tolist()
        rows = [
            {"x": across[begin], "x2": across[end], "y": up[row], "y2": up[row + 1], "region": int(line[begin])}
            for row, line in enumerate(pixels)
            for begin, end in itertools.pairwise(np.flatnonzero(np.diff(line, prepend=-1, append=-1)))
        ]
        fill = vega.category("region", range(len(self._names))) | {"legend": None}
        shading = layer(rows, "rect", {"opacity": 0.2}, fill=fill, x2={"field": "x2"}, y2={"field": "y2"})
        return self._panel(title, shading, [])

    def final(self, title: str, by_rate: dict[str, np.ndarray], shaded: str) -> Json:
        """One rate's regions, and with two classes, the lines of the others."""
        rows = []
        for name, weights in by_rate.items():
            for polygon in self.regions(weights)[1:] if len(by_rate) > 1 and weights.any() else ():
                scaled = weights[0] / abs(weights).max()
                on_line = abs(polygon @ scaled[:2] + scaled[2]) <= 1e-9 * (
                    abs(polygon) @ abs(scaled[:2]) + abs(scaled[2])
                )
                rows += vega.points(*polygon[on_line].T, rate=name)
        dashes = vega.category("rate", [*by_rate], ([1, 0], [8, 3], [2, 2], [8, 3, 2, 3], [1, 5]), "lr")
        lines = layer(
            rows,
            "line",
            {"color": vega.INK, "strokeWidth": 1.3},
            strokeDash=dashes | vega.DASH_LEGEND,
        )
        return self._panel(f"{title}; shaded for lr={shaded}", self._shading([by_rate[shaded]]), [lines])


def decision_boundaries(outcome: Outcome) -> Chart:
    planes, panels = outcome.evidence["planes"], []
    groups = pictured_groups(outcome, [group for group in outcome.groups if str(group.number) in planes])
    for group in groups:
        found = planes[str(group.number)]
        outline = replace(group.outline, feature_names=found.get("names", group.outline.feature_names))
        plane = Plane(np.array(found["x"]), np.array(found["y"]), outline, group.subgrid.config.get("rule.tie"))
        if "pixels" in found:
            panels.append(
                plane.curved(f"{group.label}, lr={group.rate_text(group.leader['lr'])}", np.array(found["pixels"]))
            )
            continue
        by_rate = {group.rate_text(line["lr"]): np.array(line["weights"]) for line in found["lines"]}
        nearest = min(found["lines"], key=lambda line: abs(np.log(line["lr"] / group.leader["lr"])))
        panels.append(plane.final(group.label, by_rate, group.rate_text(nearest["lr"])))
    is_alike = len({group.outline.classes for group in groups}) == 1
    return Chart(
        "Final boundaries of the first seed",
        panels,
        SHADING + on_scaling(groups) + groups_left_out(outcome, groups),
        is_alike,
    )
