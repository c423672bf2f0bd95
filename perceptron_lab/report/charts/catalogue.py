"""The charts by name, and which of them suit a sweep."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from perceptron_lab.analysis.best import Verdict
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.errors import InputError, suggest
from perceptron_lab.report.charts import classifiers, classroom, maps, planes, vega
from perceptron_lab.report.charts.against import Against
from perceptron_lab.report.charts.arranging import arrange
from perceptron_lab.report.charts.by_epoch import ByEpoch
from perceptron_lab.report.charts.measures import BEST_RATE, CONVERGED, EPOCHS, Measure
from perceptron_lab.report.charts.vega import Chart

OPENING_CHARTS = 2
PLAIN_PANELS = 6  # of more groups, one key goes into colour


class Charts:
    """Those of one sweep. What several of them need is worked out once."""

    def __init__(self, outcome: Outcome):
        self.outcome, self.by_epoch = outcome, ByEpoch(outcome)
        self._arranged: dict[tuple[str, str | None], Against] = {}
        self._drawn: dict[str, Chart] = {}

    @cached_property
    def names(self) -> list[str]:
        """Those that suit the sweep, with the answer first."""
        names = [name for name, entry in CHARTS.items() if self.outcome.groups and entry.suits(self)]
        is_about_fit = not (self.is_race and self.converges)
        leading = {
            "decision_boundaries": any(group.subgrid.config.get("dataset.expand") for group in self.outcome.groups),
            "learning_curves": self.outcome.records_steps or (self.outcome.is_on_line and not self.number),
            "best_rate_against_numbers": self.number == "batch_size",
            "epochs_against_numbers": self.number.startswith("dataset.") and self.is_race,
            **dict.fromkeys(("fit_against_data", "fit_against_rate"), is_about_fit),
        }
        first = [name for name, leads in leading.items() if leads and name in names]
        return first + [name for name in names if name not in first]

    @property
    def opening(self) -> list[str]:
        return self.names[:OPENING_CHARTS]

    def named(self, name: str) -> Chart:
        if name not in self.names:
            raise InputError(f"This sweep has no chart called {name}. {suggest(name, self.names)}")
        if name not in self._drawn:
            self._drawn[name] = CHARTS[name].draw(self)
        return self._drawn[name]

    def against(self, x: str, colour: str | None) -> Against:
        if (x, colour) not in self._arranged:
            self._arranged[x, colour] = Against(self.outcome, arrange(self.outcome, x, colour))
        return self._arranged[x, colour]

    def by_rate(self) -> Against:
        return self.against("lr", self._colour_beside("lr") if len(self.outcome.groups) > PLAIN_PANELS else None)

    def by_number(self) -> Against:
        return self.against(self.number, self._colour_beside(self.number))

    def _colour_beside(self, x: str) -> str | None:
        """The key with the most values that colours can tell apart. A panel keeps to one measure of fit."""
        outcome = self.outcome
        sizes = {key: len(outcome.plan.spec.axes[key]) for key in outcome.varying_keys if key != x}
        mixed = ("dataset", "rule") if len({group.fit.measure for group in outcome.groups}) > 1 else ()
        fitting = [key for key, size in sizes.items() if size <= len(vega.COLOURS) and key not in mixed]
        return max(fitting, key=sizes.__getitem__, default=None)

    @cached_property
    def number(self) -> str:
        """The main swept number beside the rate, if one has three values or more."""
        keys = (key for key in self.outcome.numeric_keys if key != "lr" and len(self.outcome.plan.spec.axes[key]) > 2)
        return next(keys, "")

    @property
    def has_rates(self) -> bool:
        return self.outcome.rate_count > 1

    @property
    def has_curves(self) -> bool:
        return bool(self.outcome.plan.spec.value("history_seeds"))

    @property
    def stops(self) -> bool:
        return any(group.stop != "never" for group in self.outcome.groups)

    @property
    def names_a_best_rate(self) -> bool:
        return self.has_rates and any(best.verdict is Verdict.BEST for best in self.outcome.best_rates.values())

    @property
    def converges(self) -> bool:
        return bool(self.outcome.settings["share_converged"].any())

    @property
    def is_race(self) -> bool:
        return any(group.criterion.measure == "epochs" for group in self.outcome.groups)

    @property
    def fit_matters(self) -> bool:
        return any(g.criterion == g.fit or not g.rates["share_converged"].any() for g in self.outcome.groups)

    @property
    def is_about_the_data(self) -> bool:
        """As in a study of the error against the number of samples."""
        return self.number.startswith("dataset.") and not self.is_race


class Entry(NamedTuple):
    suits: Callable[[Charts], object]
    draw: Callable[[Charts], Chart]


def _has(kind: str, entry: str | None = None) -> Callable[[Charts], object]:
    def has(c: Charts) -> bool:
        found = (c.outcome.evidence.get(kind, {}).get(str(group.number)) for group in c.outcome.groups)
        return any(each and (not entry or each.get(entry)) for each in found)

    return has


def _may_cycle(c: Charts) -> bool:
    """Where every epoch is the same map, and it is applied long enough at enough rates."""
    configs = [group.subgrid.config for group in c.outcome.groups]
    is_a_map = all(each["order"] == "fixed" and not each.get("dataset.fresh") for each in configs)
    is_long = not c.stops and min(each["max_epochs"] for each in configs) >= 200 and c.outcome.rate_count >= 20
    return is_a_map and is_long and c.has_curves and "weight_norm" in c.outcome.measures


def _is_by(key: str) -> Callable[[Charts], object]:
    return lambda c: c.has_rates and key in c.outcome.numeric_keys and (c.converges or not c.stops)


# In the order of the page.
CHARTS = frozendict(
    fit_against_data=Entry(lambda c: c.is_about_the_data, lambda c: c.by_number().chart(None)),
    rate_by_momentum=Entry(_is_by("optimizer.beta"), lambda c: maps.outcome_map(c.outcome, "lr", "optimizer.beta")),
    rate_by_scale=Entry(_is_by("init.scale"), lambda c: maps.outcome_map(c.outcome, "lr", "init.scale")),
    epochs_against_rate=Entry(lambda c: c.has_rates and c.stops, lambda c: c.by_rate().chart(EPOCHS)),
    fit_against_rate=Entry(lambda c: c.has_rates and c.fit_matters, lambda c: c.by_rate().chart(None)),
    fit_against_numbers=Entry(
        lambda c: c.number and not c.is_race and not c.is_about_the_data, lambda c: c.by_number().chart(None)
    ),
    converged_against_numbers=Entry(
        lambda c: c.number and c.outcome.leaders["share_converged"].nunique() > 1,
        lambda c: c.by_number().chart(CONVERGED),
    ),
    epochs_against_numbers=Entry(
        lambda c: c.number and c.is_race and c.converges, lambda c: c.by_number().chart(EPOCHS)
    ),
    best_rate_against_numbers=Entry(
        lambda c: c.number and c.names_a_best_rate, lambda c: c.by_number().chart(BEST_RATE)
    ),
    updates_against_numbers=Entry(
        lambda c: c.number and "updates" in c.outcome.measures and c.outcome.is_on_line,
        lambda c: c.by_number().chart(Measure.mean_of("updates")),
    ),
    decision_boundaries=Entry(_has("planes"), lambda c: planes.decision_boundaries(c.outcome)),
    fitted_lines=Entry(_has("fits"), lambda c: classroom.fitted_lines(c.outcome)),
    confusion_matrices=Entry(_has("confusion"), lambda c: classifiers.confusion_matrices(c.outcome)),
    scores_by_class=Entry(_has("confusion"), lambda c: classifiers.scores_by_class(c.outcome)),
    largest_weights=Entry(_has("confusion", "weights"), lambda c: classifiers.largest_weights(c.outcome)),
    worst_mistakes=Entry(_has("confusion", "mistakes"), lambda c: classifiers.worst_mistakes(c.outcome)),
    bifurcation=Entry(_may_cycle, lambda c: c.by_epoch.bifurcation()),
    learning_curves=Entry(lambda c: c.has_curves, lambda c: c.by_epoch.learning_curves()),
    converged_by_epoch=Entry(
        lambda c: c.outcome.settings["runs"].max() > 1 and c.converges,
        lambda c: c.by_epoch.converged_by_epoch(),
    ),
    loss_functions=Entry(lambda c: True, lambda c: classroom.loss_functions()),
)
