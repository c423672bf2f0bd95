"""Why a sweep came out as it did, in sentences. Theory is offered only for the rules and draws that it covers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from perceptron_lab.analysis.best import Best, Verdict
from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.regimes import Regime
from perceptron_lab.analysis.statistics import true_stretches
from perceptron_lab.analysis.wording import percent, span
from perceptron_lab.engine.measures import EPOCHS
from perceptron_lab.learning import stopping
from perceptron_lab.sweeps.spec import length
from perceptron_lab.text import counted

SEEKING_SEPARATION = ("perceptron", "hinge", "passive_aggressive")
MOST_STRETCHES = 4
NEGLIGIBLE = 1e-24  # a fact of the theory that is no larger is rounding, and reads 0
NOTABLY_SLOWER = 1.5  # times the leader's median epochs
NEARLY_ALL = 0.9  # of a rate's runs; where more converge, there is nothing to explain
WHAT_THE_LOSS_DOES = frozendict(
    {
        Regime.TOO_SLOW: "Too slow at lr {}: the loss is still falling at the end.",
        Regime.HOVERING: "It hovers at lr {}: the loss goes up and down, and does not stay at its goal.",
        Regime.LEVELLED: "At lr {} the loss levels off above its goal.",
        Regime.GROWING: "At lr {} the loss is growing.",
    }
)


class StabilityLimit(NamedTuple):
    """The rate below which the delta rule is stable. It differs from draw to draw."""

    low: float
    high: float
    is_sharp: bool  # whether the rule is unstable at every rate above


def stability_limit(group: Group) -> StabilityLimit | None:
    """Return the limit, if theory gives one for this group."""
    config = group.subgrid.config
    if group.subgrid.built_in_rule != "delta" or not config.schedule.traits.is_constant:
        return None
    samples = group.data_info.samples
    batch = group.subgrid.batch_of(group.data_info)
    eigenvalues = _range_of(group, "largest_eigenvalue")
    if batch == samples and config.order != "random" and eigenvalues and all(eigenvalues):
        divisor = samples if config.reduction == "mean" else 1
        least, greatest = eigenvalues
        return StabilityLimit(2 * divisor / greatest, 2 * divisor / least, is_sharp=True)
    radii = _range_of(group, "radius")
    if batch == 1 and radii and all(radii):
        least, greatest = radii
        return StabilityLimit(2 / greatest**2, 2 / least**2, is_sharp=False)
    return None


def _range_of(group: Group, fact: str) -> list[float]:
    """Return a fact's least and greatest value over the draws that were solved; nothing if that is not known."""
    theory = group.theory
    if theory.get("draws") == 1 and fact in theory:
        return [theory[fact], theory[fact]]
    return theory.get("ranges", {}).get(fact, [])


def _range_text(group: Group, fact: str) -> str:
    ends = [f"{value:,.4g}" if value > NEGLIGIBLE else "0" for value in _range_of(group, fact)]
    return span(*ends)


def _solved_draws(group: Group) -> str:
    """Return such as `the first 20 draws`, or nothing if the data has only one draw."""
    total = length(group.subgrid.seeds) * group.data_info.folds if group.data_info.per_seed else 1
    if total == 1:
        return ""
    solved = group.theory.get("draws", 0)
    if solved == 1:
        return "the first draw"
    return f"the first {solved} draws" if solved < total else f"the {solved} draws"


def data_findings(outcome: Outcome) -> list[str]:
    """Return a sentence for each dataset of which theory says something."""
    keys = [key for key in outcome.plan.spec.axes if key.startswith("dataset") or key == "fit_bias"]
    by_data: dict[tuple[str, tuple[str, ...]], list[Group]] = {}
    for group in outcome.groups:
        label = outcome.label(group.leader, keys)
        by_data.setdefault((label, group.data_info.classes), []).append(group)
    by_label = {label: _on_the_data(groups) for (label, _), groups in by_data.items()}
    return [f"{label}: {facts}." for label, facts in by_label.items() if facts]


def _on_the_data(groups: list[Group]) -> str:
    """Return the facts of the data that these groups share, as far as they bear on the groups' rules."""
    first = groups[0]
    if "gave_up" in first.theory:
        return f"no theory, as {first.theory['gave_up']}"
    facts = []
    if "separable" in first.theory:
        facts.append(_separability(first))
    if _range_of(first, "margin"):
        facts.append(f"margin {_range_text(first, 'margin')}, radius {_range_text(first, 'radius')}")
        if any(map(_is_novikoffs_perceptron, groups)):
            unit = "updates a class" if first.data_info.task.is_multiclass else "updates"
            facts.append(f"Novikoff's bound from zero weights {_range_text(first, 'novikoff_bound')} {unit}")
    if _range_of(first, "least_squares_loss") and any(group.loss == "squared" for group in groups):
        facts.append(f"least squared loss {_range_text(first, 'least_squares_loss')}")

    text = "; ".join(facts)
    draws = _solved_draws(first)
    return f"on {draws}, {text}" if facts and draws else text


def _separability(group: Group) -> str:
    separable = group.theory["separable"]
    if not separable:
        text = "not separable"
    elif separable == group.theory["draws"]:
        text = "separable"
    else:
        text = f"{separable} separable"
    if not group.subgrid.config.fit_bias:
        text += " through the origin"
    if group.data_info.task.is_multiclass:
        which = "each" if separable else "at least one"
        text += f" ({which} class from the rest)"
    return text


def _is_novikoffs_perceptron(group: Group) -> bool:
    config = group.subgrid.config
    is_perceptron = group.subgrid.built_in_rule == "perceptron"
    return is_perceptron and config.batch_size == 1 and config.schedule.traits.is_constant


def explain(outcome: Outcome, group: Group) -> str:
    """Return why a group's rates did as they did, and what to try. It may be empty."""
    best = outcome.best_rates[group]
    regimes = outcome.regimes[group].to_numpy()
    sentences: list[str] = []
    if not _is_announced(outcome, best):
        sentences += _on_the_verdict(best)
    sentences += _on_the_rate(best)
    sentences += _on_the_loss(group, regimes)
    sentences += _on_divergence(best, regimes)
    sentences += _on_convergence(best, regimes)
    return " ".join(sentences)


def _is_announced(outcome: Outcome, best: Best) -> bool:
    """Return whether a winner's sentence gives this verdict on this group already."""
    return any(
        winner.group.number == best.group.number and winner.verdict is best.verdict for winner in outcome.winners
    )


def _on_the_verdict(best: Best) -> Iterator[str]:
    if not best.withheld or best.verdict is Verdict.UNFINISHED:
        return
    reason = best.reason()
    if best.rivals:
        yield f"No best rate: {reason}"
    elif best.verdict is not Verdict.NOT_CONVERGED:
        yield reason[0].upper() + reason[1:]


def _on_the_rate(best: Best) -> Iterator[str]:
    group = best.group
    is_perceptron = group.subgrid.built_in_rule == "perceptron"
    from_zero = _starts_from_zero(group)
    if best.verdict is Verdict.ANY:
        if is_perceptron and from_zero and not stopping.asks_for(group.stop, "movement"):
            yield "From zero weights the rate cannot matter: it only scales the weights, so the mistakes are the same."
        else:
            yield f"Every rate gave the same {group.criterion.name}."
        return

    smallest = group.rates.iloc[0]
    is_slower = smallest[EPOCHS.column] > NOTABLY_SLOWER * best.leader[EPOCHS.column]
    if not is_slower or smallest["share_diverged"]:
        return
    fall = f"Median epochs fall from {_epochs_at_rate(group, smallest)} to {_epochs_at_rate(group, best.leader)}"
    if is_perceptron and not from_zero and _needs_separation(group):
        yield f"{fall}: the larger the rate, the less the start weighs."
    elif group.stop != "loss_gap" and best.verdict is not Verdict.CONSTANT:
        yield f"{fall}."


def _starts_from_zero(group: Group) -> bool:
    if group.subgrid.config.init.is_built_in("zeros"):
        return True
    return "init.scale" in group.subgrid.axes and group.number_of("init.scale") == 0


def _epochs_at_rate(group: Group, setting: pd.Series) -> str:
    return f"{group.measure_text(EPOCHS, setting[EPOCHS.column])} at lr={group.rate_text(setting['lr'])}"


def stretches(group: Group, chosen: np.ndarray) -> str:
    """Return the chosen ones of a group's rates in words, such as `0.001 to 0.01 and 0.5`."""
    rates = group.rates["lr"].to_numpy()
    ends = true_stretches(chosen)
    texts = [span(group.rate_text(low), group.rate_text(high)) for low, high in rates[ends[:MOST_STRETCHES]]]
    if len(ends) > MOST_STRETCHES:
        first_unnamed = ends[MOST_STRETCHES, 0]
        texts.append(counted(int(chosen[first_unnamed:].sum()), "larger rate"))
    if len(texts) > 1:
        return f"{', '.join(texts[:-1])} and {texts[-1]}"
    return "".join(texts)


def _on_the_loss(group: Group, regimes: np.ndarray) -> Iterator[str]:
    for regime, sentence in WHAT_THE_LOSS_DOES.items():
        chosen = regimes == regime
        if chosen.any():
            yield sentence.format(stretches(group, chosen))


def _on_divergence(best: Best, regimes: np.ndarray) -> Iterator[str]:
    group = best.group
    diverging = regimes == Regime.DIVERGED
    if not diverging.any():
        share = group.rates["share_diverged"].max()
        if share and best.verdict is not Verdict.DIVERGED:
            yield f"Up to {percent(share)} of a rate's runs diverge."
        return
    if not diverging.all():
        has_islands = len(true_stretches(diverging)) > 1 and group.subgrid.config.order == "fixed"
        islands = ", with islands of stability between" if has_islands else ""
        yield f"Most runs diverge at lr {stretches(group, diverging)}{islands}."
    if limit := stability_limit(group):
        yield _limit_sentence(limit, _solved_draws(group))


def _limit_sentence(limit: StabilityLimit, draws: str) -> str:
    low = f"{limit.low:.4g}"
    high = f"{limit.high:.4g}"
    claim = f"puts the limit at {span(low, high)}" if limit.is_sharp else f"promises stability below {low}"
    return f"For {draws}, theory {claim}." if draws else f"Theory {claim}."


def _on_convergence(best: Best, regimes: np.ndarray) -> Iterator[str]:
    group = best.group
    share = group.rates["share_converged"].max()
    if group.stop == "never" or share > NEARLY_ALL or best.verdict in (Verdict.DIVERGED, Verdict.UNFINISHED):
        return
    verdict_says_so = best.verdict is Verdict.NOT_CONVERGED and best.rivals
    if not verdict_says_so:
        yield f"{_share_of_runs(share, is_of_several_rates=best.rivals > 0)} converged within {group.limits_text}."
    has_inseparable_draws = group.theory.get("separable", np.inf) < group.theory.get("draws", 0)
    if has_inseparable_draws and _needs_separation(group):
        yield _inseparable_sentence(group)
        yield "For the least error instead, try stop=never keep=pocket."
    else:
        yield _advice(group, regimes)


def _share_of_runs(share: float, is_of_several_rates: bool) -> str:
    if not share:
        return "No run"
    return f"At most {percent(share)} of runs" if is_of_several_rates else f"{percent(share)} of runs"


def _needs_separation(group: Group) -> bool:
    """Return whether a run converges only by separating its data."""
    if group.stop == "clean_epoch":
        return group.subgrid.built_in_rule in SEEKING_SEPARATION
    return group.stop == "separated"


def _inseparable_sentence(group: Group) -> str:
    if draws := _solved_draws(group):
        return f"Of {draws}, {group.theory['draws'] - group.theory['separable']} cannot be separated."
    if group.subgrid.config.fit_bias:  # without one, a score of exactly 0 may still count as right
        return "The data is not separable, so no rate can converge."
    return "No plane through the origin separates the data with a margin."


def _advice(group: Group, regimes: np.ndarray) -> str:
    scaling = group.scaling_advice
    hovers = Regime.HOVERING in regimes
    if hovers and group.stop == "loss_gap" and group.subgrid.config.schedule.traits.is_constant:
        return f"Against hovering, try a rate that decays (schedule=inverse_epoch), or a larger tol{scaling}."
    if hovers or Regime.LEVELLED in regimes:
        return f"Try another schedule or a larger tol{scaling}."
    larger_rates = ", larger rates" if regimes[-1] == Regime.TOO_SLOW else ""
    return f"Try a larger {' or '.join(group.limits)}{larger_rates}{scaling}."
