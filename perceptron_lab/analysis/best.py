"""The one meaning of "best": the setting that ranks first, unless to name it would mislead."""

import enum
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from perceptron_lab.analysis import comparison
from perceptron_lab.analysis.comparison import Sampling
from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.ranking import mostly_diverged
from perceptron_lab.analysis.tables import Tables
from perceptron_lab.analysis.wording import measure_text, span
from perceptron_lab.sweeps.spec import length
from perceptron_lab.text import counted, pasteable

MOST_COMPARED = 4 * 10**6  # runs; beyond that, a comparison takes the first seeds
NAMED_TIES = 3


class Verdict(enum.StrEnum):
    BEST = "best"
    ANY = "any"  # every rate gave the same
    UNFINISHED = "unfinished"
    DIVERGED = "diverged"
    CONSTANT = "no better than a constant"
    NOT_CONVERGED = "not converged"
    EDGE = "grid's edge"


@dataclass(frozen=True, eq=False, repr=False)
class Best:
    """The outcome of a comparison. Printed, it is the sentence that the terminal and the page give."""

    verdict: Verdict
    group: Group  # the leader's
    interval: tuple[float, float]  # 95%, of `value`; NaN where the runs are too few
    ties: pd.DataFrame  # the other rows of the summary that cannot be told from the leader, the closest first
    tie_names: list[str]  # of the first few
    rivals: int  # the settings that it was compared with

    @property
    def withheld(self) -> bool:
        return self.verdict not in (Verdict.BEST, Verdict.ANY)

    @property
    def leader(self) -> pd.Series:
        """The row of the summary that ranks first, even if it is not called best."""
        return self.group.leader

    @property
    def lr(self) -> float | None:
        return None if self.withheld else float(self.leader["lr"])

    @property
    def criterion(self) -> str:
        return self.group.criterion.name

    @property
    def value(self) -> float:
        return float(self.leader[self.group.criterion.column])

    def value_text(self, before_interval: str = "") -> str:
        value, low, high = (self._text(each) for each in (self.value, *self.interval))
        return value if math.isnan(self.interval[0]) or low == high else f"{value} ({before_interval}{span(low, high)})"

    def _text(self, value: float) -> str:
        return self.group.measure_text(self.group.criterion.measure, value)

    def reason(self) -> str:
        """Why it is withheld, as a clause, and then what to try."""
        group, lr = self.group, self.group.rates["lr"]
        lowest, highest = math.floor(math.log10(lr.iloc[0])), math.ceil(math.log10(lr.iloc[-1]))
        scaling = group.scaling_advice
        if self.verdict is Verdict.DIVERGED:
            where = " at every rate" * (len(lr) > 1)
            return f"most runs diverged{where}. Try smaller rates, as in {_grid(lowest - 4, lowest)}{scaling}."
        if self.verdict is Verdict.EDGE:
            is_top = self.leader["lr"] == lr.iloc[-1]
            first, last = (highest - 2, highest + 1) if is_top else (lowest - 1, lowest + 2)
            end = f"the {'largest' if is_top else 'smallest'} rate tried, {group.rate_text(self.leader['lr'])}"
            return f"the leader is on the grid's edge, at {end}. Try {_grid(first, last)}."
        if self.verdict is Verdict.CONSTANT:
            assert group.constant is not None
            level = f"whose {group.fit.name} is {measure_text(group.fit.measure, group.constant, group.cap)}"
            remedy = "Try other features." if _is_hopeless(group) else "Try other rates, more epochs or other features."
            return f"nothing here {'clearly ' * group.fit.metric.is_held_out}beats a constant, {level}. {remedy}"
        if self.verdict is Verdict.NOT_CONVERGED:
            return f"at no rate did half of the runs converge within {group.limits_text}."
        return "the sweep is not finished."

    def __repr__(self) -> str:
        return f"{self.choice_text()} {self._test_text()}".rstrip()

    def choice_text(self) -> str:
        """What was chosen, and by what."""
        group, criterion = self.group, self.group.criterion
        rate = "any lr" if self.verdict is Verdict.ANY else f"lr={group.rate_text(self.leader['lr'])}"
        result = f"{group.label}, {rate}, with {criterion.name} {self.value_text('95% interval ')}"
        if self.verdict in (Verdict.DIVERGED, Verdict.NOT_CONVERGED):
            return f"No best setting for {group.label}: {self.reason()}"
        if criterion.metric.is_held_out and group.constant is not None and self.verdict is not Verdict.CONSTANT:
            result += f", against {self._text(group.constant)} for a constant"
        if self.withheld:
            sentences = [f"No best setting: {self.reason()}", f"The leader is {result}."]
        else:
            sentences = [f"{'Best' if self.rivals else 'The only setting'}: {result}."]
        if len(self.ties):
            listed = "; ".join(self.tie_names + ["and more"] * (len(self.ties) > len(self.tie_names)))
            sentences.append(f"Ties with {len(self.ties):,} of {counted(self.rivals, 'other setting')}: {listed}.")
        if "balanced" in criterion.measure:
            sentences.append("The classes are lopsided, so errors are balanced: the mean of each class's own.")
        if criterion.measure.startswith("test") and self.rivals:
            sentences.append("The held-out rows chose it, so that figure is no test of it.")
        return " ".join(sentences)

    def _test_text(self) -> str:
        group, criterion = self.group, self.group.criterion
        if not criterion.measure.startswith("validation") or self.verdict in (Verdict.DIVERGED, Verdict.NOT_CONVERGED):
            return ""
        if not group.outline.test_samples:
            return "The held-out rows chose it, so that figure is no test of it." if self.rivals else ""
        figure = self._text(self.leader[f"mean_{criterion.measure.replace('validation', 'test')}"])
        if group.subgrid.tests_on_folds:
            name = criterion.name.replace("validation", "held-out")
            return f"Its {name} is {figure}; that is no test, as each fold's rows served the other folds' runs."
        return f"Its {criterion.name.replace('validation', 'test')} is {figure}; no test row had a say."


def _grid(first: int, last: int) -> str:
    return pasteable([f"lr=logspace({first},{last},13)"])


def judge(tables: Tables, group: Group, field: pd.DataFrame) -> Best:
    """`field` holds the settings that are compared. The first of them in merit is the group's leader."""
    criterion, leader = group.criterion, group.leader
    interval, tied = (leader["median_low"], leader["median_high"]), field[:0]
    if tables.partial:
        return Best(Verdict.UNFINISHED, group, (math.nan, math.nan), tied, [], len(field) - 1)
    rivals = field[~mostly_diverged(field) | (field["setting"] == leader["setting"])]
    if len(rivals) > 1 or criterion.measure != "epochs":
        values, place = _values(tables, group, rivals), rivals["setting"].tolist().index(leader["setting"])
        sampling = Sampling.of(group.subgrid, group.outline, criterion.measure, values.shape[1])
        # A few runs near divergence would make a loss vary so much that no gap could be told.
        compared = np.log(np.maximum(values, np.finfo(float).tiny)) if criterion.measure.endswith("loss") else values
        tied = rivals[comparison.ties(compared, place, sampling) & (np.arange(len(rivals)) != place)]
        if criterion.measure != "epochs":
            mean, sem = np.array([leader[criterion.column]]), comparison.standard_error(values[[place]])
            low, high = comparison.mean_interval(mean, sem, np.array([values.shape[1]]), sampling)[:, 0]
            interval = float(np.maximum(0.0, low)), float(high)
    tied = tied.sort_values(criterion.column, kind="stable")
    keys = [key for key in tables.varying_keys if field[key].nunique(dropna=False) > 1]
    names = [
        f"{tables.label(row, keys)}, " * bool(keys) + f"lr={group.rate_text(row['lr'])}"
        for _, row in tied[:NAMED_TIES].iterrows()
    ]
    return Best(_verdict(group, field, interval), group, interval, tied, names, len(field) - 1)


def _verdict(group: Group, field: pd.DataFrame, interval: tuple[float, float]) -> Verdict:
    rates, column = group.rates, group.criterion.column
    if mostly_diverged(field).all():
        return Verdict.DIVERGED
    best_fit = field[group.fit.column].min()
    if group.fit.metric.is_held_out and group.fit.metric.is_error:
        best_fit = np.fmax(best_fit, interval[1])
    if group.constant and best_fit >= group.constant * (1 - 1e-9):
        return Verdict.CONSTANT
    if math.isinf(group.leader[column]):
        return Verdict.NOT_CONVERGED if column == "epochs_median" else Verdict.DIVERGED
    if (
        len(rates) > 1
        and (rates.filter(regex=f"^(epochs_|share_|{group.fit.column})").nunique(dropna=False) == 1).all()
    ):
        return Verdict.ANY
    is_outermost = group.leader["lr"] in (rates["lr"].iloc[0], rates["lr"].iloc[-1])
    return Verdict.EDGE if is_outermost and rates[column].nunique() > 1 else Verdict.BEST


def _is_hopeless(group: Group) -> bool:
    """Whether theory shows that no weights at all beat the constant."""
    is_known = group.fit.name == "training squared loss" and "least_squares_loss" in group.theory
    return is_known and group.theory["least_squares_loss"] >= (group.constant or 0) * (1 - 1e-9)


def _values(tables: Tables, group: Group, settings: pd.DataFrame) -> np.ndarray:
    """[setting, run]"""
    measure, runs_each = group.criterion.measure, max(2, MOST_COMPARED // len(settings) // group.outline.folds)
    runs = tables.runs_of(
        settings["setting"].to_numpy(), min(length(group.subgrid.seeds), runs_each), [measure, "status"]
    )
    return comparison.comparable(runs, measure, settings["max_epochs"].max()).reshape(len(settings), -1)
