"""Every view of one sweep, by its address."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from perceptron_lab.analysis import findings, laws
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.retraining import Replayed
from perceptron_lab.analysis.wording import measure_name
from perceptron_lab.errors import InputError
from perceptron_lab.report import overview
from perceptron_lab.report.charts.catalogue import Charts
from perceptron_lab.report.charts.maps import outcome_map
from perceptron_lab.report.charts.measures import BEST_RATE, Measure, measures_of
from perceptron_lab.report.charts.vega import Chart
from perceptron_lab.report.page.markup import html
from perceptron_lab.report.page.ranking import ranking
from perceptron_lab.report.page.runs import Runs

type Address = Mapping[str, str]
CURVE = "curve."  # before a measure's name


class SweepViews:
    def __init__(self, name: str, outcome: Outcome, folder: Path, replay: Callable[[int, int], Replayed]):
        self.name, self.outcome, self.folder = name, outcome, folder
        self.charts, self.runs = Charts(outcome), Runs(outcome, folder, replay)

    def view(self, address: Address) -> str:
        match address:
            case {"chart": name}:
                return html("figure", chart=self.charts.named(name))
            case {"measure": measure, **keys}:
                return html("figure", chart=self._explored(measure, **{k: keys.get(k, "") for k in ("x", "colour")}))
            case {"across": x, "up": y}:
                if x == y or not {x, y} <= {*self.outcome.numeric_keys}:
                    raise InputError("A map needs two different numeric keys.")
                return html("figure", chart=outcome_map(self.outcome, x, y))
            case {"ranking": _}:
                return ranking(self.outcome)
            case {"setting": number}:
                return self.runs.setting(_whole(number))
            case {"row": number}:
                return self.runs.run(_whole(number))
        return self._opening()

    def choices(self) -> Iterator[Address]:
        """The addresses that the page's forms can make, the likeliest first."""
        yield from ({"across": x, "up": y} for x, y in product(self.outcome.numeric_keys, repeat=2))
        yield from ({"measure": name} for name in self._curves)
        for colour, x, measure in product(["", *self._keys], self._keys, self._measures):
            yield {"measure": measure, "x": x, "colour": colour}

    @cached_property
    def _keys(self) -> list[str]:
        return ["lr"] * (self.outcome.rate_count > 1) + self.outcome.varying_keys or ["lr"]

    @cached_property
    def _measures(self) -> dict[str, Measure]:
        has_best_rates = self.outcome.rate_count > 1 and self.outcome.varying_keys
        return measures_of(self.outcome) | ({BEST_RATE.name: BEST_RATE} if has_best_rates else {})

    @cached_property
    def _curves(self) -> dict[str, str]:
        names = self.outcome.measures if "learning_curves" in self.charts.names else []
        return {CURVE + name: f"learning curves: {measure_name(name)}" for name in names}

    def _explored(self, measure: str, x: str, colour: str) -> Chart:
        if measure in self._curves:
            return self.charts.by_epoch.learning_curves(measure.removeprefix(CURVE))
        if measure not in self._measures or x not in self._keys or colour not in ("", *self._keys):
            raise InputError("This sweep has no such measure or key.")
        if measure == BEST_RATE.name and "lr" in (x, colour):
            raise InputError("The best rate is chosen among all rates. Plot it against other keys than lr.")
        return self.charts.against(x, colour if colour not in ("", x) else None).chart(self._measures[measure])

    def _opening(self) -> str:
        outcome = self.outcome
        measures = {name: each.title for name, each in self._measures.items()} | self._curves
        words: dict[str, Any] = {
            "caveats": overview.caveats(outcome),
            "winners": [*map(str, outcome.winners), *overview.headlines(outcome), *laws.scaling_laws(outcome)],
            "explanations": overview.explanations(outcome),
            "data": [*outcome.plan.descriptions(), *findings.data_findings(outcome)],
            "best": overview.best_rate_table(outcome),
            "notes": overview.table_notes(outcome),
            "plan": overview.plan_lines(outcome.plan),
        }
        return html(
            "sweep",
            name=self.name,
            title=overview.title(outcome.plan),
            place=str(self.folder),
            manifest=outcome.manifest,
            charts=self.charts.names,
            measures=measures,
            explored="share_converged" if self.charts.converges else "train_loss",  # which the main chart is not
            keys={key: key for key in self._keys},
            numbers={key: key for key in outcome.numeric_keys},
            **words,
        )


def _whole(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 18):
        raise InputError(f"{text} is not the number of a row.")
    return int(text)
