"""Any measure against any key, with its intervals."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from perceptron_lab.analysis import findings, predictions
from perceptron_lab.analysis.best import Best, Verdict
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.regimes import Regime
from perceptron_lab.analysis.wording import shown
from perceptron_lab.report import overview
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.arranging import Arrangement, Row
from perceptron_lab.report.charts.measures import BEST_RATE, CONVERGED, EPOCHS, Measure, training_twin
from perceptron_lab.report.charts.vega import Chart, Json, Overlay, layer, number

SOME_DIVERGED, NO_BEST = "some runs diverged", "no best rate"
MARKS = frozendict(
    {  # for settings that have no value to draw
        Regime.TOO_SLOW: "triangle-up",
        Regime.HOVERING: "diamond",
        Regime.LEVELLED: "square",
        Regime.GROWING: "cross",
        Regime.UNKNOWN: "circle",
        Regime.DIVERGED: vega.CROSS,
        SOME_DIVERGED: vega.CROSS,
        NO_BEST: "circle",
    }
)


@dataclass
class Against:
    outcome: Outcome
    arranged: Arrangement

    def chart(self, measure: Measure | None) -> Chart:
        """Without a measure, each panel has the one by which its fit is judged."""
        arranged, outcome = self.arranged, self.outcome
        if measure is BEST_RATE and len(outcome.groups) < len(outcome.leaders):  # the others were never judged
            measure = replace(BEST_RATE, title="leading rate")
        measures = [measure or self._fit(next(iter(lines.values()))[0]) for _, lines in arranged.panels]
        drawn = [
            [self._point(row, own, name) for name, rows in lines.items() for row in rows]
            for own, (_, lines) in zip(measures, arranged.panels, strict=True)
        ]
        marks = [mark for mark in MARKS if any(point.get("mark") == mark for each in drawn for point in each)]
        panels = []
        for own, points, (title, lines) in zip(measures, drawn, arranged.panels, strict=True):
            rows = [*each for each in lines.values()]
            alike = [point for other, each in zip(measures, drawn, strict=True) if other == own for point in each]
            y = self._y_axis(own, points if own.name.endswith("loss") else alike)
            layers = [
                *self._layers(points, marks),
                *self._landmarks(lines, own),
                vega.overlaid([*self._theory(lines, own)]),
            ]
            panels.append(vega.panel(title, layers, self._x_axis(rows), y))
        titles = " or ".join(dict.fromkeys(each.title for each in measures)) or "Nothing yet"
        return Chart(f"{titles.capitalize()}, by {self._x_title}", panels, self._note(measures, drawn))

    @property
    def _x_title(self) -> str:
        return "learning rate" if self.arranged.x == "lr" else self.arranged.x

    @cached_property
    def _is_numeric(self) -> bool:
        return self.arranged.x in ("lr", *self.outcome.numeric_keys)

    @cached_property
    def _bests(self) -> dict[int, Best]:
        return {group.number: best for group, best in self.outcome.best_rates.items()}

    @cached_property
    def _regimes(self) -> dict[int, Regime]:
        each = self.outcome.regimes.items()
        return {setting: kind for group, own in each for setting, kind in zip(group.rates["setting"], own, strict=True)}

    @cached_property
    def _cap(self) -> int:
        return int(self.outcome.settings["max_epochs"].max())

    @property
    def _beyond(self) -> float:
        """Where medians stand that lie beyond the cap."""
        return self._cap * (2 * self._cap) ** 0.12

    @cached_property
    def _colour(self) -> Json:
        names = [*dict.fromkeys(name for _, lines in self.arranged.panels for name in lines)]
        return vega.category("line", names) if self.arranged.colour else {"value": vega.BLUE}

    def _best(self, row: Row) -> Best | None:
        return self._bests.get(row["setting"] // self.outcome.rate_count)

    def _fit(self, row: Row) -> Measure:
        best = self._best(row)
        group = best.group if best else self.outcome.group(row["setting"] // self.outcome.rate_count)
        return Measure.mean_of(group.fit.measure)

    def _x(self, row: Row) -> Any:
        return row[self.arranged.x] if self._is_numeric else shown(row[self.arranged.x])

    def _point(self, row: Row, measure: Measure, line: str) -> Json:
        x, best = self.arranged.x, self._best(row)
        where = [line, f"{x}={shown(row[x])}" * (x != "lr"), f"lr={row['lr']:.6g}" * (self.arranged.colour != "lr")]
        point = {"x": self._x(row), "line": line, "opens": f"setting={row['setting']}"}
        if measure.name == BEST_RATE.name:
            ties = [row["lr"], *(best.ties["lr"] if best else ())]
            value, low, high, text = row["lr"], min(ties), max(ties), overview.best_rate_text(best) if best else "this"
            mark = NO_BEST if best and best.verdict is not Verdict.BEST else None
        else:
            value, low, high = (row[measure.column + end] for end in ("", "_low", "_high"))
            text, mark = (
                measure.with_interval(row),
                SOME_DIVERGED if measure.is_mean and row["share_diverged"] else None,
            )
        if measure is EPOCHS:
            low, high = row["epochs_q25"], min(row["epochs_q75"], row["max_epochs"])
            text += f"\nconverged: {CONVERGED.with_interval(row)}"
            if math.isinf(value):
                otherwise = Regime.DIVERGED if row["share_diverged"] > 0.5 else Regime.UNKNOWN
                point["beyond"], mark = self._beyond, self._regimes.get(row["setting"], otherwise)
        point["tip"] = f"{', '.join(filter(None, where))}\n{measure.title}: {text}" + f"\n{mark}" * bool(mark)
        if mark:
            return point | {"y": None, "mark": str(mark)}
        if twin := training_twin(measure.name, self.outcome):
            point["twin"] = number(row[f"mean_{twin}"])
        is_drawable = high >= low and (low > 0 or not measure.name.endswith("loss"))
        return point | {"y": number(value)} | ({"low": number(low), "high": number(high)} if is_drawable else {})

    def _x_axis(self, rows: list[Row]) -> Json:
        values = [self._x(row) for row in rows]
        if not self._is_numeric:
            look = {"axis": {"labelAngle": 0 if len("".join(set(values))) < 36 else -35}, "sort": None}
            return {"field": "x", "type": "nominal", "title": self._x_title, "scale": {"type": "point"}} | look
        return vega.axis("x", self._x_title, values, log=self.arranged.x == "lr" or max(values) >= 16 * min(values))

    def _y_axis(self, measure: Measure, points: list[Json]) -> Json:
        if measure is not EPOCHS:
            return measure.axis([point.get(name) for point in points for name in ("y", "low", "high", "twin")])
        y, ticks = measure.axis([1, self._beyond * 1.2]), [t for t in vega.log_ticks(1, self._cap + 0.5) if t % 1 == 0]
        beyond = f">{self._cap:,}" if "max_epochs" not in self.outcome.varying_keys else "over cap"
        labels = f"datum.value > {self._cap} ? '{beyond}' : format(datum.value, ',')"
        return y | {"axis": {"values": [*ticks, self._beyond], "labelExpr": labels}}

    def _layers(self, points: list[Json], marks: list[str]) -> Iterator[Json | None]:
        colour, is_sparse = self._colour, len(points) <= 80

        def having(*names: str) -> list[Json]:
            has_any = any(point.get(names[0]) is not None for point in points)
            return [{name: point.get(name) for name in ("x", "line", *names)} for point in points] * has_any

        span = {"y": vega.amount("low"), "y2": {"field": "high"}}
        if self._is_numeric:
            yield layer(having("low", "high"), "area", {"opacity": 0.22}, color=colour, **span)
            dashed = {"strokeDash": [4, 3], "strokeWidth": 1.2}
            yield layer(having("twin"), "line", dashed, color=colour, y=vega.amount("twin"))
            yield layer(having("y"), "line", color=colour)
        else:
            yield layer(having("low", "high"), "rule", {"strokeWidth": 2}, color=colour, **span)
        dots = [point for point in points if point["y"] is not None]
        halo = {"stroke": "transparent", "strokeWidth": 8}  # makes a point easier to hit
        yield layer(dots, "circle", {"size": 42 if is_sparse else 12, "opacity": 1} | halo, color=colour)
        marked = [point for point in points if "mark" in point]
        top = vega.amount("beyond") if marked and "beyond" in marked[0] else {"value": 0}
        shape = vega.category("mark", marks, [MARKS[mark] for mark in marks])
        shape["legend"] = {"symbolStrokeColor": vega.GREY}
        look = {"size": 42 if is_sparse else 16, "opacity": 1, "strokeWidth": 1.4, "fill": "transparent"}
        grey = colour if self.arranged.colour else {"value": vega.GREY}
        yield layer(marked, "point", look, y=top, shape=shape, color=grey)

    def _theory(self, lines: dict[str, list[Row]], measure: Measure) -> Iterator[Overlay]:
        for rows in (each for each in lines.values() if self._is_numeric and len(each) > 1):
            subgrids = ((self.outcome.subgrid_of(row["setting"]), row) for row in rows)
            each = (
                predictions.at_the_end(subgrid, self.outcome.plan.outline(subgrid), row, measure.name)
                for subgrid, row in subgrids
            )
            if len(found := [*itertools.takewhile(bool, each)]) == len(rows):
                sources, values = zip(*found, strict=True)
                yield Overlay(sources[0], [*map(self._x, rows)], np.concatenate(values).tolist())

    def _landmarks(self, lines: dict[str, list[Row]], measure: Measure) -> Iterator[Json | None]:
        """The best rate, the first at which most runs diverge, and theory's limit."""
        stars: list[Json] = []
        limits = {}
        for rows in lines.values() if self.arranged.x == "lr" else ():
            best = self._best(rows[0])
            assert best
            group, is_alone = best.group, len(lines) == 1
            if best.verdict is Verdict.BEST and group.criterion.measure == measure.name:
                stars.append(
                    {"x": best.lr, "y": number(best.value), "text": f"best {group.rate_text(best.leader['lr'])}"}
                )
            if first := next((row["lr"] for row in rows if row["share_diverged"] > 0.5), None):
                limits[first] = f"diverges at {group.rate_text(first)}", vega.RED
            if is_alone and (limit := findings.stability_limit(group)) and rows[0]["lr"] < limit.low < rows[-1]["lr"]:
                source = "first draws" if group.outline.per_seed else "theory"
                limits.setdefault(limit.low, (f"{source}: stable below {limit.low:.4g}", vega.GREY))
        yield layer(stars, "point", {"size": 150, "color": vega.INK, "opacity": 1, "fill": None})
        texts = {star["x"]: star for star in sorted(stars, key=lambda star: -(star["y"] or 0))}
        below = 18 if measure is EPOCHS else -18  # any other axis ends just under the best
        yield layer([*texts.values()], "text", {"dy": below, "fontWeight": "bold"}, text={"field": "text"})
        for place, (rate, (text, colour)) in enumerate(sorted(limits.items())):
            at, foot = [{"x": rate, "text": text}], {"value": "height"}
            yield layer(at, "rule", {"color": colour, "strokeDash": [3, 3]}, y={"value": 0}, y2=foot)
            look = {"angle": 270, "align": "left", "dx": 4, "dy": 9 if place else -8}
            yield layer(at, "text", look, y=foot, text={"field": "text"})

    def _note(self, measures: list[Measure], drawn: list[list[Json]]) -> str:
        arranged, names = self.arranged, {each.name for each in measures}
        has = {*point for points in drawn for point in points}
        has_intervals = any(point.get("low") != point.get("high") for points in drawn for point in points)
        holds = "the middle half of the runs" if "epochs" in names else "95% intervals"
        holds = "the rates that tie" if BEST_RATE.name in names else holds
        is_leading = "lr" not in (arranged.x, arranged.colour) and self.outcome.rate_count > 1
        notes = {
            "Each point is at its leading rate.": is_leading and BEST_RATE.name not in names,
            f"{'Bands' if self._is_numeric else 'Bars'} span {holds}.": has_intervals,
            "Dashed lines are on the training data.": "twin" in has and self._is_numeric,
            "In the top row, most runs did not converge.": "beyond" in has,
        }
        return (" ".join(note for note, applies in notes.items() if applies) + arranged.note).strip()
