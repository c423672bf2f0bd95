"""The words and the table that the terminal, the page and TensorBoard share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from perceptron_lab import keys
from perceptron_lab.analysis import findings
from perceptron_lab.analysis.best import Best, Verdict
from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.wording import measure_name, percent, shown
from perceptron_lab.learning import stopping
from perceptron_lab.sweeps.merge import ALL_MEASURES
from perceptron_lab.sweeps.plan import Plan
from perceptron_lab.sweeps.spec import SpecBlock, length
from perceptron_lab.text import pasteable

MEASURE_NAMES = frozendict(epochs="median epochs") | {name: measure_name(name) for name in ALL_MEASURES}
MOST_HEADLINES = 6


def title(plan: Plan) -> str:
    """Such as `perceptron, delta on iris`."""
    blocks = plan.spec.blocks
    data = [Path(str(path)).name if path else b["dataset"][0] for b in blocks for path in b.get("dataset.path", [None])]
    return f"{values_text(plan.spec.axes['rule'])} on {values_text([*dict.fromkeys(data)])}"


def values_text(values: Sequence[Any]) -> str:
    if length(values) <= 6:
        return ", ".join(map(shown, values))
    return f"{shown(values[0])}, {shown(values[1])}, ... {shown(values[-1])} ({length(values):,} values)"


def brief_text(values: Sequence[Any]) -> str:
    return values_text(values) if not values[3:] else f"{shown(values[0])}..{shown(values[-1])} ({length(values):,})"


def plan_lines(plan: Plan) -> list[tuple[str, str]]:
    """Every key that shapes the result: the options with their own keys, the axes, and the rest."""
    axes, blocks = plan.spec.axes, plan.spec.blocks

    def fixed(block: SpecBlock, group: str) -> str:
        idle = {"name", "loss", "stop"} if group else {*keys.GROUPS, *keys.MACHINE_KEYS}
        idle |= {"reduction", "last_batch"} if list(block["batch_size"]) == [1] else set()
        idle |= _idle_keys(block)
        own = {key: key.rpartition(".")[2] for key in block if key.rpartition(".")[0] == group and key not in axes}
        values = {name: block[key][0] for key, name in own.items() if name not in idle}
        return ", ".join(f"{name}={shown(value)}" for name, value in values.items() if value is not None)

    def options(group: str) -> str:
        described = {block[group][0]: fixed(block, group) for block in blocks}
        return ", ".join(f"{name} ({own})" if own else name for name, own in described.items())

    folds = max(outline.folds for outline in plan.outlines.values())
    lines = [(group, text) for group in keys.GROUPS if (text := options(group)) not in ("sgd", "none")]
    lines += [(key, values_text(values)) for key, values in axes.items() if key not in keys.GROUPS]
    return [
        *lines,
        *[("dataset.fold", values_text(range(folds)))] * (folds > 1),
        ("and", fixed(blocks[0], "")),
        *_changed_stops(plan),
    ]


def _idle_keys(block: SpecBlock) -> set[str]:
    """Without their group: the keys that do nothing here, or only what the others imply."""

    def has(key: str, *values: Any) -> bool:
        return any(each in values for each in block.get(key, ())) if values else any(block.get(key, ()))

    needs = {
        "patience": has("stop", "patience"),
        "pocket_every": has("keep", "pocket"),
        "history_every": not has("history_every", "epoch"),
        "degree": has("dataset.expand", "polynomial"),
        "samples": not has("dataset.load"),
        **dict.fromkeys(("ngrams", "binary"), block.get("dataset.text", [None])[0] is not None),
        **{name: has(f"dataset.{name}") for name in ("fresh", "validation_samples")},
    }
    return {name for name, is_needed in needs.items() if not is_needed}


def _changed_stops(plan: Plan) -> list[tuple[str, str]]:
    left_to_us = (c for c in plan.subgrids if c.config["stop"] == "auto" and c.config.get("rule.stop") != "never")
    where = dict.fromkeys(
        "fresh samples"
        if c.config.get("dataset.fresh")
        else f"rule={c.config['rule']} with penalty={c.config['penalty']}"
        for c in left_to_us
        if c.loss_and_stop(plan.outline(c))[1] == "never"
    )
    return [("note", f"stop=auto is never for {', '.join(where)}, as no least loss is known there")] * bool(where)


def best_rate_table(outcome: Outcome) -> list[dict[str, str]]:
    return without_empty_columns([_best_rate_row(best, outcome.rate_count > 1) for best in outcome.best_rates.values()])


def without_empty_columns(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    names = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    return [{name: row[name] for name in names} for row in rows]


def best_rate_text(best: Best) -> str:
    if best.verdict is Verdict.BEST:
        return best.group.rate_text(best.leader["lr"])
    where = f" ({best.group.rate_text(best.leader['lr'])})" * (best.verdict is Verdict.EDGE)
    return f"none: {best.verdict}{where}" if best.withheld else "any"


def stop_text(group: Group) -> str:
    terms = [f"tol {shown(group.number_of('tol'))}"] * (group.stop in stopping.WITH_TOLERANCE)
    terms += [f"{group.hold} epochs" if group.stop == "patience" else f"hold {group.hold}"] * (
        group.hold > 1 and group.stop != "never"
    )
    return f"{group.stop} ({', '.join(terms)})" if terms else group.stop


def _best_rate_row(best: Best, has_choice: bool) -> dict[str, str]:
    group, leader, stops = best.group, best.leader, best.group.stop != "never"
    tied = group.rates["setting"].isin([leader["setting"], *best.ties["setting"]]).to_numpy()
    row = {"group": group.label, "stop test": stop_text(group)}
    if has_choice:
        row["best lr"] = best_rate_text(best)
        has_ties = len(best.ties) and best.verdict in (Verdict.BEST, Verdict.EDGE)
        row["ties"] = ("all" if tied.all() else findings.stretches(group, tied)) if has_ties else ""
    else:
        row["lr"] = group.rate_text(leader["lr"])
    kind = "error" if group.outline.classes else "loss"
    present = {
        "epochs": stops,
        f"train_{kind}": not group.subgrid.config.get("dataset.fresh"),
    }
    if best.verdict is Verdict.DIVERGED:  # such weights have no error worth the name
        present = {}
    for measure, name in MEASURE_NAMES.items():
        value = leader.get("epochs_median" if measure == "epochs" else f"mean_{measure}")
        row[name] = group.measure_text(measure, value) if present.get(measure) else ""
        if measure == "epochs":
            row["converged"] = percent(leader["share_converged"]) if stops else ""
            row["diverged"] = percent(leader["share_diverged"]) if leader["share_diverged"] else ""
    return row | {MEASURE_NAMES[group.criterion.measure]: best.value_text() if present else ""}


def table_notes(outcome: Outcome) -> str:
    """What the table's words mean."""
    bests, notes = outcome.best_rates.values(), []
    if outcome.rate_count > 1:
        criteria = " or ".join(dict.fromkeys(best.criterion for best in bests))
        notes.append(f"Best is the least {criteria}; ties are rates that a paired test does not put behind it.")
        notes += ["Where none is best, the figures are the leading rate's."] * any(best.withheld for best in bests)
    notes += ["Brackets after a figure hold its 95% interval."] * any("(" in best.value_text() for best in bests)
    if len(outcome.settings) > 1 and outcome.settings["runs"].max() < 6 and not outcome.partial:
        notes.append(f"Under six runs a setting say little about chance; {pasteable(['seed=range(20)'])} says more.")
    return " ".join(notes)


def headlines(outcome: Outcome) -> list[str]:
    """The best rates in sentences, if they are few and no winner is announced."""
    named = [best for best in outcome.best_rates.values() if best.verdict is Verdict.BEST and best.rivals]
    return [
        f"{best.group.label}: best lr {best_rate_text(best)}, with {best.criterion} {best.value_text('95% interval ')}."
        for best in (named if len(named) <= MOST_HEADLINES and not outcome.winners else ())
    ]


def explanations(outcome: Outcome) -> list[tuple[str, str]]:
    """Each distinct explanation, after the groups that it is about."""
    about: dict[str, list[str]] = {}
    for group in outcome.groups:
        if sentence := findings.explain(outcome, group):
            about.setdefault(sentence, []).append(group.label)
    return [
        ("; ".join(labels) if len(labels) <= 2 else f"{labels[0]} (and {len(labels) - 1} more groups)", sentence)
        for sentence, labels in about.items()
    ]


def caveats(outcome: Outcome) -> list[str]:
    notes = []
    if outcome.partial:
        notes.append(f"This sweep is partial: {outcome.finished_runs:,} of {outcome.plan.runs:,} perceptrons are done.")
    if any(g.subgrid.config.get("dataset.fresh") and g.criterion.measure.startswith("train") for g in outcome.groups):
        notes.append("Fresh runs are judged on their first epoch's samples. dataset.test_samples=1000 gives new ones.")
    if len(outcome.groups) < len(outcome.leaders):
        notes.append(f"Showing {len(outcome.groups)} of {len(outcome.leaders):,} groups; summary.csv has them all.")
    if len(outcome.winners) < len(outcome.announced_groups):
        shown_of = f"{len(outcome.winners)} of {len(outcome.announced_groups):,}"
        notes.append(f"Showing the winners of {shown_of} tasks; from Python, `best` gives any other.")
    return notes


def command_for(action: str, folder: Path) -> str:
    return f"python -m perceptron_lab {action} {pasteable([str(folder)])}"
