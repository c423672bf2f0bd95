"""The outcome of a comparison of settings, and its sentences. `judging` works it out."""

import enum
import math
from dataclasses import dataclass

import pandas as pd

from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.wording import measure_text, span
from perceptron_lab.engine.measures import MEASURES
from perceptron_lab.text import counted, pasteable

RATES_OF_A_SUGGESTED_GRID = 13
NO_TEST = "The held-out rows chose it, so that figure is no test of it."


class Verdict(enum.StrEnum):
    """Whether the setting that ranks first is called best, or else why to call it so would mislead."""

    BEST = "best"
    ANY = "any"  # every rate gave the same
    UNFINISHED = "unfinished"
    DIVERGED = "diverged"
    CONSTANT = "no better than a constant"
    NOT_CONVERGED = "not converged"
    EDGE = "grid's edge"


def fails_to_beat(value: float, constant: float) -> bool:
    """Return whether a loss or error is no less than a constant answer's, but for rounding."""
    return value >= constant * (1 - 1e-9)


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
        """Whether no setting is called best."""
        return self.verdict not in (Verdict.BEST, Verdict.ANY)

    @property
    def leader(self) -> pd.Series:
        """The row of the summary that ranks first, even if it is not called best."""
        return self.group.leader

    @property
    def lr(self) -> float | None:
        """The best rate, if one is named."""
        return None if self.withheld else float(self.leader["lr"])

    @property
    def criterion(self) -> str:
        """What the settings were ranked by, in words."""
        return self.group.criterion.name

    @property
    def value(self) -> float:
        """The leader's value of the criterion."""
        return float(self.leader[self.group.criterion.column])

    def __repr__(self) -> str:
        return f"{self.choice_text()} {self._test_text()}".rstrip()

    def value_text(self, before_interval: str = "") -> str:
        """Return the value, and in brackets any interval that says more."""
        value = self._as_criterion(self.value)
        low, high = map(self._as_criterion, self.interval)
        if math.isnan(self.interval[0]) or low == high:
            return value
        return f"{value} ({before_interval}{span(low, high)})"

    def reason(self) -> str:
        """Return why no setting is called best, as a clause, and then what to try."""
        match self.verdict:
            case Verdict.DIVERGED:
                return _diverged_reason(self.group)
            case Verdict.EDGE:
                return _edge_reason(self.group)
            case Verdict.CONSTANT:
                return _constant_reason(self.group)
            case Verdict.NOT_CONVERGED:
                return f"at no rate did half of the runs converge within {self.group.limits_text}."
            case _:
                return "the sweep is not finished."

    def choice_text(self) -> str:
        """Return what was chosen, and by what."""
        if not self._has_a_figure:
            return f"No best setting for {self.group.label}: {self.reason()}"
        if self.withheld:
            sentences = [f"No best setting: {self.reason()}", f"The leader is {self._leader_text()}."]
        elif self.rivals:
            sentences = [f"Best: {self._leader_text()}."]
        else:
            sentences = [f"The only setting: {self._leader_text()}."]
        if len(self.ties):
            sentences.append(self._ties_text())
        measure = self.group.criterion.measure
        if measure.is_balanced:
            sentences.append("The classes are lopsided, so errors are balanced: the mean of each class's own.")
        if measure.samples == "test" and self.rivals:
            sentences.append(NO_TEST)
        return " ".join(sentences)

    @property
    def _has_a_figure(self) -> bool:
        return self.verdict not in (Verdict.DIVERGED, Verdict.NOT_CONVERGED)

    def _as_criterion(self, value: float) -> str:
        return self.group.measure_text(self.group.criterion.measure, value)

    def _leader_text(self) -> str:
        group = self.group
        rate = "any lr" if self.verdict is Verdict.ANY else f"lr={group.rate_text(self.leader['lr'])}"
        text = f"{group.label}, {rate}, with {self.criterion} {self.value_text('95% interval ')}"
        if group.criterion.measure.is_held_out and group.constant is not None and self.verdict is not Verdict.CONSTANT:
            text += f", against {self._as_criterion(group.constant)} for a constant"
        return text

    def _ties_text(self) -> str:
        listed = "; ".join(self.tie_names)
        if len(self.ties) > len(self.tie_names):
            listed += "; and more"
        return f"Ties with {len(self.ties):,} of {counted(self.rivals, 'other setting')}: {listed}."

    def _test_text(self) -> str:
        """Return what the test rows say of a setting that validation rows chose."""
        criterion = self.group.criterion
        if criterion.measure.samples != "validation" or not self._has_a_figure:
            return ""
        on_test_rows = criterion.measure.on("test")
        if not (on_test_rows and self.group.data_info.test_samples):
            return NO_TEST if self.rivals else ""
        figure = self._as_criterion(self.leader[on_test_rows.column])
        if self.group.subgrid.tests_on_folds:
            return (
                f"Its held-out {criterion.quantity} is {figure}; "
                "that is no test, as each fold's rows served the other folds' runs."
            )
        return f"Its test {criterion.quantity} is {figure}; no test row had a say."


def _diverged_reason(group: Group) -> str:
    where = " at every rate" if len(group.rates) > 1 else ""
    lowest = math.floor(math.log10(group.rates["lr"].min()))
    return f"most runs diverged{where}. Try smaller rates, as in {_grid(lowest - 4, lowest)}{group.scaling_advice}."


def _edge_reason(group: Group) -> str:
    lr = group.leader["lr"]
    if lr == group.rates["lr"].max():
        end = "largest"
        exponent = math.ceil(math.log10(lr))
        grid = _grid(exponent - 2, exponent + 1)
    else:
        end = "smallest"
        exponent = math.floor(math.log10(lr))
        grid = _grid(exponent - 1, exponent + 2)
    return f"the leader is on the grid's edge, at the {end} rate tried, {group.rate_text(lr)}. Try {grid}."


def _constant_reason(group: Group) -> str:
    assert group.constant is not None
    fit = group.fit
    beats = "clearly beats" if fit.measure.is_held_out else "beats"
    level = measure_text(fit.measure, group.constant, group.cap)
    remedy = "other features" if _is_hopeless(group, group.constant) else "other rates, more epochs or other features"
    return f"nothing here {beats} a constant, whose {fit.name} is {level}. Try {remedy}."


def _is_hopeless(group: Group, constant: float) -> bool:
    """Return whether theory shows that no weights at all beat the constant."""
    is_least_squares = group.fit.measure is MEASURES["train_loss"] and group.fit.loss == "squared"
    least_loss = group.theory.get("least_squares_loss")
    return is_least_squares and least_loss is not None and fails_to_beat(least_loss, constant)


def _grid(first_exponent: int, last_exponent: int) -> str:
    return pasteable([f"lr=logspace({first_exponent},{last_exponent},{RATES_OF_A_SUGGESTED_GRID})"])
