"""Why a sweep came out as it did, in sentences. Theory is offered only where the measurements bear it out."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from perceptron_lab.analysis.tables import Group, Tables
from perceptron_lab.sweeps.cells import Cell


def epochs_text(epochs: float, cap: int) -> str:
    return f">{cap:,}" if math.isinf(epochs) else "" if math.isnan(epochs) else f"{epochs:,.0f}"


def percent(share: float) -> str:
    """Never 100% or 0% by rounding."""
    return ">99%" if 0.995 <= share < 1 else "<1%" if 0 < share <= 0.005 else f"{share:.0%}"


def theory_of(tables: Tables, group: Group) -> dict[str, Any]:
    return tables.evidence.get("theory", {}).get(str(group.number), {})


def stability_limit(group: Group, theory: dict[str, Any]) -> tuple[float, bool] | None:
    """For the delta rule: a rate below which it is stable, and whether it is unstable at every rate above."""
    config, samples = group.cell.config, group.outline.samples
    if config["rule.name"] != "delta" or config["schedule.name"] != "constant" or not theory.get("radius"):
        return None
    batch = samples if config["batch_size"] == "full" else min(samples, config["batch_size"])
    averaging = batch if config["reduction"] == "mean" else 1
    if batch == samples and config["order"] != "random":
        return 2 * averaging / theory["largest_eigenvalue"], True
    return 2 * averaging / (batch * theory["radius"] ** 2), False


def best_held_out(tables: Tables) -> list[pd.Series]:
    """For each task that has held-out data, the setting that does best on it."""
    rows = tables.summary[tables.summary["mean_test_loss"].notna()]
    tasks = [key for key in tables.plan.spec.axes if key.startswith("dataset") and key != "dataset.standardize"]
    merit = rows["mean_test_error"].fillna(rows["mean_test_loss"])
    # Errors can be compared across rules, but a squared loss and an absolute one cannot.
    losses = np.array([_loss_of(tables, cell) for cell in tables.plan.cells])
    measure = np.where(rows["mean_test_error"].isna(), losses[tables.cell_numbers(rows["setting"])], "error")
    best = merit.groupby([*(rows[key] for key in tasks), measure], dropna=False, sort=False).idxmin()
    return [rows.loc[index] for index in best[:10]]


def _loss_of(tables: Tables, cell: Cell) -> str:
    return cell.loss_and_stop(tables.plan.outline(cell))[0]


def held_out_findings(tables: Tables) -> list[str]:
    sentences = []
    for row in best_held_out(tables):
        setting = f"{tables.label(row, tables.varying_keys)}, lr={row['lr']:.4g}"
        baseline = tables.evidence.get("baselines", {}).get(str(row["setting"]))
        if pd.isna(row["mean_test_error"]):
            loss = _loss_of(tables, tables.cell_of(row["setting"]))
            result = f"mean {loss} loss {row['mean_test_loss']:.4g}"
        else:
            result = f"mean error {row['mean_test_error']:.2%}"
            result += "" if baseline is None else f", against {baseline:.2%} for the majority class"
        sentences.append(f"Best on held-out data: {setting}, with {result}.")
    return sentences


def explain(tables: Tables, group: Group) -> str:
    theory = theory_of(tables, group)
    return " ".join([*_on_the_rate(group), *_on_divergence(group, theory), *_on_convergence(tables, group, theory)])


def data_findings(tables: Tables) -> list[str]:
    """The theory of each dataset."""
    keys = [key for key in tables.plan.spec.axes if key.startswith("dataset") or key == "fit_bias"]
    sentences: dict[str, None] = {}
    for group in tables.groups:
        theory, facts = theory_of(tables, group), []
        if "gave_up" in theory:
            facts.append(f"no theory, as {theory['gave_up']}")
        if "separable" in theory:
            some = f"{theory['separable']} of {theory['draws']} sampled draws are separable"
            facts.append(some if group.outline.per_seed else "separable" if theory["separable"] else "not separable")
            if group.outline.heads > 1:
                facts[-1] += f" ({'at least one' if facts[-1] == 'not separable' else 'every'} class from the rest)"
        if "margin" in theory:
            facts.append(
                f"{'median ' * (theory['draws'] > 1)}margin {theory['margin']:.4g}, radius {theory['radius']:.4g}"
            )
            facts.append(f"Novikoff's bound {theory['novikoff_bound']:,.3g} updates")
        if "least_squares_loss" in theory:
            facts.append(f"least squared loss {round(theory['least_squares_loss'], 12):.4g}")
        if facts:
            sentences[f"{tables.label(group.best, keys)}: {'; '.join(facts)}."] = None
    return list(sentences)


def _on_the_rate(group: Group) -> Iterator[str]:
    config, rates, best = group.cell.config, group.rates, group.best
    from_zero = config["init.name"] == "zeros" or best.get("init.scale", group.cell.axes.get("init.scale", [1])[0]) == 0
    is_perceptron, slowest = config["rule.name"] == "perceptron", rates.iloc[0]
    if group.ignores_rate and is_perceptron and from_zero:
        yield "From zero weights the rate cannot matter: it only scales the weights, so the mistakes are the same."
    elif group.ignores_rate:
        yield "Every rate gave the same result."
    elif slowest["epochs_median"] > 1.5 * best["epochs_median"]:
        ends = (f"{epochs_text(row['epochs_median'], group.cap)} at lr={row['lr']:.3g}" for row in (slowest, best))
        reason = ", as a larger rate outgrows the start sooner" * (is_perceptron and not from_zero)
        yield f"Median epochs fall from {' to '.join(ends)}{reason}."


def _on_divergence(group: Group, theory: dict[str, Any]) -> Iterator[str]:
    rates = group.rates
    diverging = rates.loc[rates["share_diverged"] > 0.5, "lr"]
    if len(diverging):
        calm_above = (rates["lr"] > diverging.min()).sum() - (len(diverging) - 1)
        where = f"from lr={diverging.min():.3g} up" if len(rates) > 1 else "at this rate"
        yield f"It diverges {where}{f', but for {calm_above} rates in islands of stability' * bool(calm_above)}."
        if limit := stability_limit(group, theory):
            yield f"Theory {'puts the limit at' if limit[1] else 'promises stability only below'} {limit[0]:.4g}."


def _on_convergence(tables: Tables, group: Group, theory: dict[str, Any]) -> Iterator[str]:
    config, most = group.cell.config, group.rates["share_converged"].max()
    if group.stop == "never" or most > 0.9 or group.rates["share_diverged"].min() > 0.5:
        return
    separable, draws = theory.get("separable"), theory.get("draws", 0)
    seeks_separation = config["rule.name"] in ("perceptron", "hinge", "passive_aggressive")
    needs_separation = group.stop == "separated" or (group.stop == "clean_epoch" and seeks_separation)
    if needs_separation and separable == 0 and most == 0 and not group.outline.per_seed:
        yield "The data is not separable, so no rate can converge."
    elif needs_separation and separable is not None and separable < draws and group.outline.per_seed:
        yield f"No rate converges on a draw that is not separable, as {draws - separable} of {draws} sampled are not."
    elif needs_separation and seeks_separation and separable and theory["novikoff_bound"] > 10 * group.cap:
        remedy = " or set dataset.standardize=true" * (config.get("dataset.standardize") is False)
        yield f"The data is separable but the margin is tiny ({theory['margin']:.2g}): raise max_epochs{remedy}."
    else:
        yield f"{f'At best {percent(most)} of runs' if most else 'No run'} converged within {group.cap:,} epochs."
        if group.stop == "loss_gap":
            yield from _on_the_loss(tables, group)


def _on_the_loss(tables: Tables, group: Group) -> Iterator[str]:
    """Too slow and too noisy call for opposite remedies. The end of the best rate's curve tells them apart."""
    config, curve = group.cell.config, tables.curves([group.best["setting"]]).get(group.best["setting"])
    if curve is None or len(curve) < 20 or config["keep"] != "last":
        return
    changes = np.diff(curve["train_loss"][len(curve) // 2 :])
    if np.mean(changes < 0) > 0.9:
        yield f"At lr={group.best['lr']:.3g} the loss is still falling: raise max_epochs, or try a larger rate."
    elif np.mean(changes > 0) > 0.3 and config["schedule.name"] == "constant":
        yield f"At lr={group.best['lr']:.3g} the loss goes up and down: try a smaller rate, or one that decays."
