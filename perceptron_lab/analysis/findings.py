"""Why a sweep came out as it did, in sentences. Theory is offered only for the rules and draws that it covers."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from perceptron_lab.analysis.best import Best, Verdict
from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.regimes import Regime
from perceptron_lab.analysis.wording import percent, span
from perceptron_lab.sweeps.spec import length
from perceptron_lab.text import counted

SEEKING_SEPARATION = ("perceptron", "hinge", "passive_aggressive")
MOST_STRETCHES = 4
WHAT_THE_LOSS_DOES = frozendict(
    {
        Regime.TOO_SLOW: "Too slow at lr {}: the loss is still falling at the end.",
        Regime.HOVERING: "It hovers at lr {}: the loss goes up and down, and does not stay at its goal.",
        Regime.LEVELLED: "At lr {} the loss levels off above its goal.",
        Regime.GROWING: "At lr {} the loss is growing.",
    }
)


class StabilityLimit(NamedTuple):
    """The delta rule is stable below it. It differs from draw to draw."""

    low: float
    high: float
    is_sharp: bool  # whether the rule is unstable at every rate above


def stability_limit(group: Group) -> StabilityLimit | None:
    config, samples = group.subgrid.config, group.outline.samples
    if group.subgrid.built_in_rule != "delta" or config["schedule.name"] != "constant":
        return None
    batch = group.subgrid.batch_of(group.outline)
    if (
        batch == samples
        and config["order"] != "random"
        and all(values := _range_of(group, "largest_eigenvalue") or [0])
    ):
        reach = 2 * (samples if config["reduction"] == "mean" else 1)
        return StabilityLimit(reach / values[1], reach / values[0], is_sharp=True)
    if batch == 1 and all(radii := _range_of(group, "radius") or [0]):
        return StabilityLimit(2 / radii[1] ** 2, 2 / radii[0] ** 2, is_sharp=False)
    return None


def _range_of(group: Group, fact: str) -> list[float]:
    """Its least and greatest value over the draws that were solved; nothing if that is not known."""
    theory = group.theory
    return [theory[fact]] * 2 if theory.get("draws") == 1 and fact in theory else theory.get("ranges", {}).get(fact, [])


def _solved_draws(group: Group) -> str:
    """Such as `the first 20 draws`. It is empty where there is only one."""
    solved = group.theory.get("draws", 0)
    total = length(group.subgrid.seeds) * group.outline.folds if group.outline.per_seed else 1
    if total == 1:
        return ""
    return "the first draw" if solved == 1 else f"the {'first ' * (solved < total)}{solved} draws"


def data_findings(outcome: Outcome) -> list[str]:
    """The theory of each dataset."""
    keys = [key for key in outcome.plan.spec.axes if key.startswith("dataset") or key == "fit_bias"]
    by_data: dict[tuple[str, str], list[Group]] = {}
    for group in outcome.groups:
        by_data.setdefault((outcome.label(group.leader, keys), str(group.outline.classes)), []).append(group)
    found = {label: "; ".join(_on_the_data(groups)) for (label, _), groups in by_data.items()}
    return [f"{label}: {facts}." for label, facts in found.items() if facts]


def _on_the_data(groups: list[Group]) -> Iterator[str]:
    group, theory = groups[0], groups[0].theory

    def values(fact: str) -> str:
        return span(*(f"{each:,.4g}" if each > 1e-24 else "0" for each in _range_of(group, fact)))

    if "gave_up" in theory:
        yield f"no theory, as {theory['gave_up']}"
    facts = []
    if "separable" in theory:
        how = " through the origin" * (not group.subgrid.config["fit_bias"])
        if group.outline.heads > 1:
            how += f" ({'each' if theory['separable'] else 'at least one'} class from the rest)"
        share = "separable" if theory["separable"] == theory["draws"] else f"{theory['separable']} separable"
        facts.append((share if theory["separable"] else "not separable") + how)
    if _range_of(group, "margin"):
        facts.append(f"margin {values('margin')}, radius {values('radius')}")
        if any(each.subgrid.built_in_rule == "perceptron" and _is_online(each) for each in groups):
            each_class = " a class" * (group.outline.heads > 1)
            facts.append(f"Novikoff's bound from zero weights {values('novikoff_bound')} updates{each_class}")
    if _range_of(group, "least_squares_loss") and any(each.loss == "squared" for each in groups):
        facts.append(f"least squared loss {values('least_squares_loss')}")
    if facts:
        yield (f"on {draws}, " if (draws := _solved_draws(group)) else "") + "; ".join(facts)


def _is_online(group: Group) -> bool:
    return group.subgrid.config["batch_size"] == 1 and group.subgrid.config["schedule.name"] == "constant"


def explain(outcome: Outcome, group: Group) -> str:
    best, regimes = outcome.best_rates[group], outcome.regimes[group].to_numpy()
    is_announced = any(
        winner.group.number == group.number and winner.verdict is best.verdict for winner in outcome.winners
    )
    sentences = [] if is_announced else [*_on_the_verdict(best)]
    sentences += [*_on_the_rate(best), *_on_the_loss(group, regimes), *_on_divergence(best, regimes)]
    return " ".join([*sentences, *_on_convergence(best, regimes)])


def _on_the_verdict(best: Best) -> Iterator[str]:
    if best.withheld and best.verdict is not Verdict.UNFINISHED:
        if best.rivals:
            yield f"No best rate: {best.reason()}"
        elif best.verdict is not Verdict.NOT_CONVERGED:
            yield best.reason()[0].upper() + best.reason()[1:]


def _on_the_rate(best: Best) -> Iterator[str]:
    group, slowest = best.group, best.group.rates.iloc[0]
    from_zero = group.subgrid.config["init.name"] == "zeros" or (
        "init.scale" in group.subgrid.axes and group.number_of("init.scale") == 0
    )
    is_perceptron = group.subgrid.built_in_rule == "perceptron"
    if best.verdict is Verdict.ANY and is_perceptron and from_zero and group.stop != "small_step":
        yield "From zero weights the rate cannot matter: it only scales the weights, so the mistakes are the same."
    elif best.verdict is Verdict.ANY:
        yield f"Every rate gave the same {group.criterion.name}."
    elif slowest["epochs_median"] > 1.5 * best.leader["epochs_median"] and not slowest["share_diverged"]:
        ends = (
            f"{group.measure_text('epochs', row['epochs_median'])} at lr={group.rate_text(row['lr'])}"
            for row in (slowest, best.leader)
        )
        if is_perceptron and not from_zero:
            yield f"Median epochs fall from {' to '.join(ends)}: the larger the rate, the less the start weighs."
        elif group.stop != "loss_gap" and best.verdict is not Verdict.CONSTANT:
            yield f"Median epochs fall from {' to '.join(ends)}."


def stretches(group: Group, chosen: np.ndarray) -> str:
    """Some of a group's rates, such as `0.001 to 0.01 and 0.5`."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2) - [0, 1]
    rates = group.rates["lr"].to_numpy()
    texts = [span(*map(group.rate_text, rates[pair])) for pair in edges[:MOST_STRETCHES]]
    if len(edges) > MOST_STRETCHES:
        texts.append(counted(int(chosen[edges[MOST_STRETCHES, 0] :].sum()), "larger rate"))
    return " and ".join([", ".join(texts[:-1]), texts[-1]] if texts[1:] else texts)


def _on_the_loss(group: Group, regimes: np.ndarray) -> Iterator[str]:
    for regime, sentence in WHAT_THE_LOSS_DOES.items():
        if (chosen := regimes == regime).any():
            yield sentence.format(stretches(group, chosen))


def _on_divergence(best: Best, regimes: np.ndarray) -> Iterator[str]:
    group, diverging = best.group, regimes == Regime.DIVERGED
    if not diverging.any():
        if (share := group.rates["share_diverged"].max()) and best.verdict is not Verdict.DIVERGED:
            yield f"Up to {percent(share)} of a rate's runs diverge."
        return
    if not diverging.all():
        has_islands = sum(bool(is_diverging) for is_diverging, _ in itertools.groupby(diverging)) > 1
        islands = ", with islands of stability between" * (has_islands and group.subgrid.config["order"] == "fixed")
        yield f"Most runs diverge at lr {stretches(group, diverging)}{islands}."
    if limit := stability_limit(group):
        claim = f"promises stability below {limit.low:.4g}"
        if limit.is_sharp:
            claim = f"puts the limit at {span(f'{limit.low:.4g}', f'{limit.high:.4g}')}"
        yield f"For {draws}, theory {claim}." if (draws := _solved_draws(group)) else f"Theory {claim}."


def _on_convergence(best: Best, regimes: np.ndarray) -> Iterator[str]:
    group, theory, config = best.group, best.group.theory, best.group.subgrid.config
    most = group.rates["share_converged"].max()
    if group.stop == "never" or most > 0.9 or best.verdict in (Verdict.DIVERGED, Verdict.UNFINISHED):
        return
    if best.verdict is not Verdict.NOT_CONVERGED or not best.rivals:
        share = f"{'At most ' * bool(best.rivals)}{percent(most)} of runs" if most else "No run"
        yield f"{share} converged within {group.limits_text}."
    seeks_separation = group.subgrid.built_in_rule in SEEKING_SEPARATION
    needs_separation = group.stop == "separated" or (group.stop == "clean_epoch" and seeks_separation)
    scaling = group.scaling_advice
    if needs_separation and theory.get("separable", np.inf) < theory.get("draws", 0):
        if draws := _solved_draws(group):
            yield f"Of {draws}, {theory['draws'] - theory['separable']} cannot be separated."
        elif config["fit_bias"]:  # without one, a score of exactly 0 may still count as right
            yield "The data is not separable, so no rate can converge."
        else:
            yield "No plane through the origin separates the data with a margin."
        yield "For the least error instead, try stop=never keep=pocket."
    elif group.stop == "loss_gap" and Regime.HOVERING in regimes and config["schedule.name"] == "constant":
        yield f"Against hovering, try a rate that decays (schedule=inverse_epoch), or a larger tol{scaling}."
    elif {Regime.HOVERING, Regime.LEVELLED} & {*regimes}:
        yield f"Try another schedule or a larger tol{scaling}."
    else:
        larger = ", larger rates" * bool(regimes[-1] == Regime.TOO_SLOW)
        yield f"Try a larger {' or '.join(group.limits)}{larger}{scaling}."
