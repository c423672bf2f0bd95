"""What a sweep found, in the table and the sentences that the terminal, the page and TensorBoard share."""

from collections import defaultdict

from perceptron_lab.analysis import findings
from perceptron_lab.analysis.best import Best, Verdict
from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.wording import percent, shown
from perceptron_lab.engine.measures import CONVERGED, DIVERGED, EPOCHS, MEASURES, Measure
from perceptron_lab.learning import stopping
from perceptron_lab.report import notes
from perceptron_lab.report.charts.measures import has_stop_test
from perceptron_lab.text import pasteable

MOST_HEADLINES = 6
MOST_NAMED_GROUPS = 2  # before an explanation
FEWEST_TELLING_RUNS = 6  # of a setting; a note spells the number out


def setting_name(group: Group, lr: float) -> str:
    """A group at one of its rates, such as `delta, zeros, lr=0.01`."""
    return f"{group.label}, lr={group.rate_text(lr)}"


def best_rate_text(best: Best) -> str:
    """The best rate, or why none is."""
    if best.verdict is Verdict.ANY:
        return "any"
    rate = best.group.rate_text(best.leader["lr"])
    if best.verdict is Verdict.BEST:
        return rate
    if best.verdict is Verdict.EDGE:
        return f"none: {best.verdict} ({rate})"
    return f"none: {best.verdict}"


def best_rate_table(outcome: Outcome) -> list[dict[str, str]]:
    """A row for each group, with its leader's figures. A column that would be empty is left out."""
    rows = [_best_rate_row(best, has_rates=outcome.rate_count > 1) for best in outcome.best_rates.values()]
    if not rows:
        return []
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    return [{heading: row[heading] for heading in headings} for row in rows]


def _best_rate_row(best: Best, has_rates: bool) -> dict[str, str]:
    group = best.group
    leader = best.leader
    row = {"group": group.label, "stop test": _stop_text(group)}
    if has_rates:
        row["best lr"] = best_rate_text(best)
        row["ties"] = _ties_text(best)
    else:
        row["lr"] = group.rate_text(leader["lr"])

    figures = _figures(best)
    row[EPOCHS.title] = figures.get(EPOCHS, "")
    row[CONVERGED.label] = percent(leader[CONVERGED.column]) if has_stop_test(group) else ""
    row[DIVERGED.label] = percent(leader[DIVERGED.column]) if leader[DIVERGED.column] else ""
    for measure in MEASURES.values():
        row[measure.title] = figures.get(measure, "")
    return row


def _figures(best: Best) -> dict[Measure, str]:
    """The leader's epochs and training fit where it has them, and what it is ranked by, with that one's interval."""
    if best.verdict is Verdict.DIVERGED:  # such weights have no error worth the name
        return {}
    group = best.group
    measures = []
    if has_stop_test(group):
        measures.append(EPOCHS)
    if not group.subgrid.config.dataset.fresh:
        measures.append(MEASURES["train_loss" if group.data_info.task.is_regression else "train_error"])
    figures = {measure: group.measure_text(measure, best.leader[measure.column]) for measure in measures}
    figures[group.criterion.measure] = best.value_text()
    return figures


def _stop_text(group: Group) -> str:
    """A group's stop test, such as `loss_gap (tol 0.01, hold 5)`."""
    terms = []
    if stopping.has_tolerance(group.stop):
        terms.append(f"tol {shown(group.number_of('tol'))}")
    if group.hold > 1 and has_stop_test(group):
        hold_key = stopping.STOP_TESTS[group.stop].traits.hold_key
        terms.append(f"hold {group.hold}" if hold_key == "hold" else f"{group.hold} epochs")
    return f"{group.stop} ({', '.join(terms)})" if terms else group.stop


def _ties_text(best: Best) -> str:
    """The stretches of rates that tie with the leader."""
    if best.ties.empty or best.verdict not in (Verdict.BEST, Verdict.EDGE):
        return ""
    tied_settings = [best.leader["setting"], *best.ties["setting"]]
    is_tied = best.group.rates["setting"].isin(tied_settings).to_numpy()
    return "all" if is_tied.all() else findings.stretches(best.group, is_tied)


def table_note(outcome: Outcome) -> str:
    """What the words in the table of best rates mean."""
    bests = list(outcome.best_rates.values())
    sentences = []
    if outcome.rate_count > 1:
        sentences.append(f"Best is {_aim_text(bests)}; ties are rates that a paired test does not put behind it.")
        if any(best.withheld for best in bests):
            sentences.append("Where none is best, the figures are the leading rate's.")
    if any("(" in best.value_text() for best in bests):
        sentences.append("Brackets after a figure hold its 95% interval.")
    if len(outcome.settings) > 1 and outcome.settings["runs"].max() < FEWEST_TELLING_RUNS and not outcome.partial:
        more_seeds = pasteable(["seed=range(20)"])
        sentences.append(f"Under six runs a setting say little about chance; {more_seeds} says more.")
    return notes.joined(*sentences)


def _aim_text(bests: list[Best]) -> str:
    """What the groups are ranked by, such as `the least median epochs or training error`."""
    criteria = {best.criterion: best.group.criterion.measure for best in bests}
    names_by_direction = defaultdict(list)
    for name, measure in criteria.items():
        direction = "least" if measure.less_is_better else "greatest"
        names_by_direction[direction].append(name)
    return " or ".join(f"the {direction} {' or '.join(names)}" for direction, names in names_by_direction.items())


def winner_sentences(outcome: Outcome) -> list[str]:
    return [str(best) for best in outcome.winners]


def headlines(outcome: Outcome) -> list[str]:
    """The winners in sentences. If none is announced, the groups' best rates are, as long as they are few."""
    if outcome.winners:
        return winner_sentences(outcome)
    named = [best for best in outcome.best_rates.values() if best.verdict is Verdict.BEST and best.rivals]
    if len(named) > MOST_HEADLINES:
        return []
    return [
        f"{best.group.label}: best lr {best_rate_text(best)}, with {best.criterion} {best.value_text('95% interval ')}."
        for best in named
    ]


def explanations(outcome: Outcome) -> list[tuple[str, str]]:
    """Each distinct explanation, after the groups that it is about."""
    labels_by_sentence = defaultdict(list)
    for group in outcome.groups:
        sentence = findings.explain(outcome, group)
        if sentence:
            labels_by_sentence[sentence].append(group.label)
    return [(_groups_text(labels), sentence) for sentence, labels in labels_by_sentence.items()]


def explanation_lines(outcome: Outcome) -> list[str]:
    return [f"{groups}: {sentence}" for groups, sentence in explanations(outcome)]


def _groups_text(labels: list[str]) -> str:
    if len(labels) <= MOST_NAMED_GROUPS:
        return "; ".join(labels)
    return f"{labels[0]} (and {len(labels) - 1} more groups)"


def caveats(outcome: Outcome) -> list[str]:
    """What a reader must know so as not to take too much from the views."""
    sentences = []
    if outcome.partial:
        done = f"{outcome.finished_runs:,} of {outcome.plan.runs:,}"
        sentences.append(f"This sweep is partial: {done} perceptrons are done.")
    if any(_is_judged_on_its_first_epoch(group) for group in outcome.groups):
        remedy = "dataset.test_samples=1000 gives new ones."
        sentences.append(f"Fresh runs are judged on their first epoch's samples. {remedy}")
    if len(outcome.groups) < len(outcome.leaders):
        sentences.append(f"Showing {len(outcome.groups)} of {len(outcome.leaders):,} groups; summary.csv has them all.")
    if len(outcome.winners) < len(outcome.announced_groups):
        some = f"{len(outcome.winners)} of {len(outcome.announced_groups):,}"
        sentences.append(f"Showing the winners of {some} tasks; from Python, `best` gives any other.")
    return sentences


def _is_judged_on_its_first_epoch(group: Group) -> bool:
    return bool(group.subgrid.config.dataset.fresh) and group.criterion.measure.samples == "train"
