"""Every view of one sweep, by its address."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import product
from pathlib import Path

from perceptron_lab.analysis import findings, laws
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.engine.measures import BEST_RATE, CONVERGED, MEASURES, Measure
from perceptron_lab.errors import InputError
from perceptron_lab.report import overview, plan_text
from perceptron_lab.report.charts.catalogue import Charts
from perceptron_lab.report.charts.maps import outcome_map
from perceptron_lab.report.charts.measures import offered_measures
from perceptron_lab.report.charts.vega import Chart
from perceptron_lab.report.page.markup import html
from perceptron_lab.report.page.ranking import ranking
from perceptron_lab.report.page.runs import Replayer, RunViews

type Address = Mapping[str, str]  # a query, such as {"chart": "learning_curves"}

CURVE = "curve."  # before a measure's name, it chooses that measure's learning curves
MOST_DIGITS = 17  # a number with more might not fit in 64 bits


class SweepViews:
    """Makes the HTML of one sweep's views. `name` stands for the sweep in addresses."""

    def __init__(self, name: str, outcome: Outcome, folder: Path, replay: Replayer):
        self.name = name
        self.outcome = outcome
        self.folder = folder
        self.charts = Charts(outcome)
        self.runs = RunViews(outcome, folder, replay)

    def view(self, address: Address) -> str:
        """The view at an address. One that names no view gives the opening view, which holds the others."""
        match address:
            case {"chart": name}:
                return html("figure", chart=self.charts.named(name))
            case {"measure": name}:
                chart = self._explored_chart(name, address.get("x", ""), address.get("colour", ""))
                return html("figure", chart=chart)
            case {"across": x, "up": y}:
                return html("figure", chart=self._map(x, y))
            case {"ranking": _}:
                return ranking(self.outcome)
            case {"setting": number}:
                return self.runs.setting_view(_whole_number(number))
            case {"row": number}:
                return self.runs.run_view(_whole_number(number))
            case _:
                return self._opening_view()

    def choices(self) -> Iterator[Address]:
        """The addresses that the page's forms can make, the likeliest first."""
        for x, y in product(self.outcome.numeric_keys, repeat=2):
            yield {"across": x, "up": y}
        for name in self._curves:
            yield {"measure": name}
        for colour, x, name in product(["", *self._keys], self._keys, self._measures):
            yield {"measure": name, "x": x, "colour": colour}

    @cached_property
    def _keys(self) -> list[str]:
        """The keys that a measure can be plotted against. There is always one."""
        other_keys = self.outcome.varying_keys
        if other_keys and self.outcome.rate_count == 1:
            return other_keys
        return ["lr", *other_keys]

    @cached_property
    def _measures(self) -> dict[str, Measure]:
        """The measures that can be plotted against a key, by their names in addresses."""
        measures = offered_measures(self.outcome)
        if self.outcome.rate_count > 1 and self.outcome.varying_keys:
            measures.append(BEST_RATE)
        return {measure.name: measure for measure in measures}

    @cached_property
    def _curves(self) -> dict[str, Measure]:
        """The measures that have learning curves, by their names in addresses."""
        if "learning_curves" not in self.charts.names:
            return {}
        return {CURVE + measure.name: measure for measure in self.outcome.mean_measures}

    def _explored_chart(self, name: str, x: str, colour: str) -> Chart:
        if name in self._curves:
            return self.charts.by_epoch.learning_curves(self._curves[name])
        if name not in self._measures or x not in self._keys or colour not in ("", *self._keys):
            raise InputError("This sweep has no such measure or key.")
        measure = self._measures[name]
        if measure is BEST_RATE and "lr" in (x, colour):
            raise InputError("The best rate is chosen among all rates. Plot it against other keys than lr.")
        colour_key = None if colour in ("", x) else colour
        return self.charts.against(x, colour_key, measure)

    def _map(self, x: str, y: str) -> Chart:
        numeric_keys = self.outcome.numeric_keys
        if x == y or x not in numeric_keys or y not in numeric_keys:
            raise InputError("A map needs two different numeric keys.")
        return outcome_map(self.outcome, x, y)

    def _opening_view(self) -> str:
        outcome = self.outcome
        measure_titles = {name: measure.title for name, measure in self._measures.items()}
        curve_titles = {name: f"learning curves: {measure.label}" for name, measure in self._curves.items()}
        first_explored = CONVERGED if self.charts.converges else MEASURES["train_loss"]  # not the main chart's
        return html(
            "sweep",
            name=self.name,
            title=plan_text.title(outcome.plan),
            folder=str(self.folder),
            manifest=outcome.manifest,
            caveats=overview.caveats(outcome),
            headlines=[*overview.headlines(outcome), *laws.scaling_laws(outcome)],
            explanations=overview.explanations(outcome),
            data_findings=[*outcome.plan.descriptions(), *findings.data_findings(outcome)],
            best_rates=overview.best_rate_table(outcome),
            table_note=overview.table_note(outcome),
            charts=self.charts.names,
            measures=measure_titles | curve_titles,
            first_measure=first_explored.name,
            keys={key: key for key in self._keys},
            numeric_keys={key: key for key in outcome.numeric_keys},
            plan_lines=plan_text.plan_lines(outcome.plan),
        )


def _whole_number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= MOST_DIGITS):
        raise InputError(f"{text} is not the number of a row.")
    return int(text)
