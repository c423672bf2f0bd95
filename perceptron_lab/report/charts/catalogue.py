"""The charts by name, and which of them suit a sweep."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from perceptron_lab.analysis.best import Verdict
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.engine.measures import BEST_RATE, CONVERGED, EPOCHS, UPDATES, Measure
from perceptron_lab.errors import InputError, suggest
from perceptron_lab.report.charts import bifurcation, classifiers, classroom, maps, planes, vega
from perceptron_lab.report.charts.against import AgainstKey
from perceptron_lab.report.charts.arranging import arrange
from perceptron_lab.report.charts.by_epoch import ByEpoch
from perceptron_lab.report.charts.measures import has_stop_test
from perceptron_lab.report.charts.vega import Chart

OPENING_CHARTS = 2
MOST_PLAIN_PANELS = 6  # of more groups, one key goes into colour
FEWEST_VALUES_ON_AN_AXIS = 3


class Charts:
    """The charts of one sweep. What several of them need is worked out once."""

    def __init__(self, outcome: Outcome):
        self.outcome = outcome
        self.by_epoch = ByEpoch(outcome)
        self._arranged: dict[tuple[str, str | None], AgainstKey] = {}
        self._drawn: dict[str, Chart] = {}

    @cached_property
    def names(self) -> list[str]:
        """The names of the charts that suit the sweep, with those that answer its question first."""
        if not self.outcome.groups:
            return []
        suitable = [name for name, entry in CHARTS.items() if entry.suits(self)]
        first = [name for name in self._answers() if name in suitable]
        return first + [name for name in suitable if name not in first]

    def _answers(self) -> list[str]:
        """The charts that would best answer what the sweep asks."""
        outcome = self.outcome
        names = []
        if any(group.subgrid.config.dataset.expand for group in outcome.groups):
            names.append("decision_boundaries")
        if outcome.records_steps or (outcome.is_on_line and not self.has_number_key):
            names.append("learning_curves")
        if self.number_key == "batch_size":
            names.append("best_rate_against_numbers")
        if self.varies_the_data and self.is_race:
            names.append("epochs_against_numbers")
        if not (self.is_race and self.converges):
            names += ["fit_against_data", "fit_against_rate"]
        return names

    @property
    def opening(self) -> list[str]:
        """The names of the charts that every sweep writes as files."""
        return self.names[:OPENING_CHARTS]

    def named(self, name: str) -> Chart:
        if name not in self.names:
            raise InputError(f"This sweep has no chart called {name}. {suggest(name, self.names)}")
        if name not in self._drawn:
            self._drawn[name] = CHARTS[name].draw(self)
        return self._drawn[name]

    def against(self, x: str, colour: str | None, measure: Measure | None) -> Chart:
        """A measure against the key `x`. Without a measure, each panel has that by which its fit is judged."""
        if (x, colour) not in self._arranged:
            self._arranged[x, colour] = AgainstKey(self.outcome, arrange(self.outcome, x, colour))
        return self._arranged[x, colour].chart(measure)

    def against_rate(self, measure: Measure | None = None) -> Chart:
        has_many_groups = len(self.outcome.groups) > MOST_PLAIN_PANELS
        colour = self._colour_beside("lr") if has_many_groups else None
        return self.against("lr", colour, measure)

    def against_number(self, measure: Measure | None = None) -> Chart:
        return self.against(self.number_key, self._colour_beside(self.number_key), measure)

    def _colour_beside(self, x: str) -> str | None:
        """The key with the most values that colours can tell apart."""
        excluded = {x}
        measures_of_fit = {group.fit.measure for group in self.outcome.groups}
        if len(measures_of_fit) > 1:  # a panel keeps to one of them
            excluded |= {"dataset", "rule"}
        keys = [key for key in self.outcome.varying_keys if key not in excluded]
        few_valued = [key for key in keys if self._value_count(key) <= len(vega.COLOURS)]
        return max(few_valued, key=self._value_count, default=None)

    def _value_count(self, key: str) -> int:
        return len(self.outcome.plan.spec.axes[key])

    # What decides whether a chart suits the sweep

    @cached_property
    def number_key(self) -> str:
        """The main numeric key that is swept beside the rate, or "" if none has enough values for an axis."""
        for key in self.outcome.numeric_keys:
            if key != "lr" and self._value_count(key) >= FEWEST_VALUES_ON_AN_AXIS:
                return key
        return ""

    @property
    def has_number_key(self) -> bool:
        return bool(self.number_key)

    @property
    def varies_the_data(self) -> bool:
        """Whether the main numeric key is the data's, as in a study of the number of samples."""
        return self.number_key.startswith("dataset.")

    @property
    def has_rates(self) -> bool:
        return self.outcome.rate_count > 1

    @property
    def has_curves(self) -> bool:
        return bool(self.outcome.plan.spec.value("history_seeds"))

    @property
    def has_stop_test(self) -> bool:
        return has_stop_test(*self.outcome.groups)

    @property
    def names_a_best_rate(self) -> bool:
        return self.has_rates and any(best.verdict is Verdict.BEST for best in self.outcome.best_rates.values())

    @property
    def converges(self) -> bool:
        """Whether any run converged."""
        return bool(self.outcome.settings[CONVERGED.column].any())

    @property
    def is_race(self) -> bool:
        """Whether any group is ranked by how soon its runs converge."""
        return any(group.criterion.is_race for group in self.outcome.groups)

    @property
    def fit_matters(self) -> bool:
        """Whether any group is ranked by its fit, or has nothing else to show because no run converged."""
        groups = self.outcome.groups
        return any(group.criterion == group.fit or not group.rates[CONVERGED.column].any() for group in groups)

    def has_evidence(self, kind: str, entry: str | None = None) -> bool:
        """Whether any group has evidence of this kind, in which the entry, if one is named, is not empty."""
        by_group = self.outcome.evidence.get(kind, {})
        for group in self.outcome.groups:
            evidence = by_group.get(str(group.number))
            if evidence and (entry is None or evidence[entry]):
                return True
        return False


class Entry(NamedTuple):
    """Whether a chart suits a sweep, and how to draw it."""

    suits: Callable[[Charts], bool]
    draw: Callable[[Charts], Chart]


def _map_of_rate_by(key: str) -> Entry:
    def suits(charts: Charts) -> bool:
        has_values_to_shade = charts.converges or not charts.has_stop_test
        return charts.has_rates and key in charts.outcome.numeric_keys and has_values_to_shade

    return Entry(suits, draw=lambda charts: maps.outcome_map(charts.outcome, "lr", key))


def _from_evidence(draw: Callable[[Outcome], Chart], kind: str, entry: str | None = None) -> Entry:
    return Entry(suits=lambda charts: charts.has_evidence(kind, entry), draw=lambda charts: draw(charts.outcome))


# In the order of the page.
CHARTS = frozendict(
    fit_against_data=Entry(
        suits=lambda charts: charts.varies_the_data and not charts.is_race,
        draw=lambda charts: charts.against_number(),
    ),
    rate_by_momentum=_map_of_rate_by("optimizer.beta"),
    rate_by_scale=_map_of_rate_by("init.scale"),
    epochs_against_rate=Entry(
        suits=lambda charts: charts.has_rates and charts.has_stop_test,
        draw=lambda charts: charts.against_rate(EPOCHS),
    ),
    fit_against_rate=Entry(
        suits=lambda charts: charts.has_rates and charts.fit_matters,
        draw=lambda charts: charts.against_rate(),
    ),
    fit_against_numbers=Entry(
        suits=lambda charts: charts.has_number_key and not charts.varies_the_data and not charts.is_race,
        draw=lambda charts: charts.against_number(),
    ),
    converged_against_numbers=Entry(
        suits=lambda charts: charts.has_number_key and charts.outcome.leaders[CONVERGED.column].nunique() > 1,
        draw=lambda charts: charts.against_number(CONVERGED),
    ),
    epochs_against_numbers=Entry(
        suits=lambda charts: charts.has_number_key and charts.is_race and charts.converges,
        draw=lambda charts: charts.against_number(EPOCHS),
    ),
    best_rate_against_numbers=Entry(
        suits=lambda charts: charts.has_number_key and charts.names_a_best_rate,
        draw=lambda charts: charts.against_number(BEST_RATE),
    ),
    updates_against_numbers=Entry(
        suits=lambda charts: (
            charts.has_number_key and charts.outcome.is_on_line and UPDATES in charts.outcome.mean_measures
        ),
        draw=lambda charts: charts.against_number(UPDATES),
    ),
    decision_boundaries=_from_evidence(planes.decision_boundaries, "planes"),
    fitted_lines=_from_evidence(classroom.fitted_lines, "fits"),
    confusion_matrices=_from_evidence(classifiers.confusion_matrices, "confusion"),
    scores_by_class=_from_evidence(classifiers.scores_by_class, "confusion"),
    largest_weights=_from_evidence(classifiers.largest_weights, "confusion", "weights"),
    worst_mistakes=_from_evidence(classifiers.worst_mistakes, "confusion", "mistakes"),
    bifurcation=Entry(
        suits=lambda charts: charts.has_curves and bifurcation.may_cycle(charts.outcome),
        draw=lambda charts: bifurcation.bifurcation(charts.outcome),
    ),
    learning_curves=Entry(
        suits=lambda charts: charts.has_curves,
        draw=lambda charts: charts.by_epoch.learning_curves(),
    ),
    converged_by_epoch=Entry(
        suits=lambda charts: charts.outcome.settings["runs"].max() > 1 and charts.converges,
        draw=lambda charts: charts.by_epoch.converged_by_epoch(),
    ),
    loss_functions=Entry(
        suits=lambda charts: True,
        draw=lambda charts: classroom.loss_functions(),
    ),
)
