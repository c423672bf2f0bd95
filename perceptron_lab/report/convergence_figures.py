"""Figures of when and whether runs converge. Each function gives None if it does not suit the sweep."""

import numpy as np
import pandas as pd
from matplotlib import colormaps, colors
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from perceptron_lab.analysis import findings, theory
from perceptron_lab.analysis.best import Best, Verdict
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.regimes import Regime
from perceptron_lab.analysis.tables import Group, spread_over
from perceptron_lab.report import drawing
from perceptron_lab.report.drawing import BLUE, GREEN, GREY, RED, Panels, finite, log_axis, name_axes

MOST_PANELS = 20
RATES_A_PANEL = 5
REGIME_MARKS = {
    Regime.TOO_SLOW: ("^", GREY, "too slow"),
    Regime.HOVERING: ("D", drawing.ORANGE, "hovering"),
    Regime.LEVELLED: ("s", drawing.PURPLE, "levelled off"),
    Regime.GROWING: ("+", RED, "loss growing"),
    Regime.UNKNOWN: (".", GREY, "median not converged"),
    Regime.DIVERGED: ("x", RED, "most runs diverged"),
}


def epochs_against_rate(outcome: Outcome) -> Figure | None:
    groups = [group for group in outcome.groups if group.stop != "never"]
    if outcome.rate_count < 2 or not groups:
        return None
    labels = [group.label for group in groups]
    panels = Panels("Epochs to converge, by learning rate", labels, height=2.9, legend_rows=3 + (len(labels) == 1))
    for axes, group in zip(panels.axes, groups, strict=True):
        left, bottom, width, height = axes.get_position().bounds
        axes.set_position((left, bottom + 0.24 * height, width, 0.76 * height))
        strip, lr = panels.figure.add_axes((left, bottom, width, 0.18 * height)), group.drawn_rates["lr"]
        for each in (axes, strip):
            log_axis(each, "x", lr.min() / 1.3, lr.max() * 1.3)
        _draw_epochs(axes, outcome.best_rates[group], outcome.regimes[group])
        drawing.style(strip)
        strip.plot(lr, group.drawn_rates["share_converged"], color=GREEN, label="share converged")
        strip.plot(lr, group.drawn_rates["share_diverged"], "--", color=RED, label="share diverged")
        drawing.share_axis(strip, (0, 1))
        name_axes(strip, "learning rate", "runs")
        draw_stability_limit(axes, group)
    return panels.with_legend(4)


def draw_stability_limit(axes: Axes, group: Group) -> None:
    limit, lr = findings.stability_limit(group), group.rates["lr"]
    if limit and lr.min() <= limit.low <= lr.max():
        label, style = ("stability limit", "-.") if limit.is_sharp else ("stable below this", ":")
        source = "theory, first draws" if group.outline.per_seed else "theory"
        for rate in {limit.low, limit.high if limit.is_sharp else limit.low}:
            axes.axvline(rate, color="black", linestyle=style, linewidth=0.9, label=f"{label} ({source})")


def mark_best(axes: Axes, best: Best) -> None:
    point, text = (best.leader["lr"], best.value), best.group.rate_text(best.leader["lr"])
    axes.plot(*point, "*", color="black", markersize=9, label="best rate")
    axes.annotate(text, point, (0, -14), textcoords="offset points", ha="center", fontsize=drawing.TEXT_SIZE - 1)


def _draw_epochs(axes: Axes, best: Best, regimes: pd.Series) -> None:
    """Quantiles beyond the cap stand in a row of their own above it, and no line leads there."""
    rates, cap = best.group.drawn_rates, best.group.cap
    lr, beyond, is_sparse = rates["lr"], cap * (2 * cap) ** 0.09, len(rates) <= 60
    log_axis(axes, "y", 0.8, cap * (2 * cap) ** 0.16)
    ticks = [tick for tick in axes.get_yticks() if 1 <= tick <= cap]
    axes.set_yticks([*ticks, beyond], [*(f"{tick:g}" for tick in ticks), f">{cap:g}"])
    axes.axhline(cap, color=GREY, linewidth=0.6, linestyle=":")
    for low, high, label, alpha in (("q10", "q90", "10% to 90% of runs", 0.15), ("q25", "q75", "middle half", 0.3)):
        if rates["runs"].max() > 1:
            top = np.minimum(rates[f"epochs_{high}"], cap)
            axes.fill_between(lr, finite(rates[f"epochs_{low}"]), top, color=BLUE, alpha=alpha, lw=0, label=label)
    axes.plot(lr, finite(rates["epochs_median"]), "o-", color=BLUE, markersize=3.5 if is_sparse else 1, label="median")
    if best.verdict is Verdict.BEST and best.group.criterion.measure == "epochs":
        mark_best(axes, best)
    for regime, (marker, colour, label) in REGIME_MARKS.items():
        if (chosen := regimes[rates.index] == regime).any():
            size = 5 if is_sparse else 2
            axes.plot(lr[chosen], np.full(chosen.sum(), beyond), marker, color=colour, markersize=size, label=label)
    axes.tick_params(labelbottom=False)
    name_axes(axes, "", "epochs")


def rate_by_scale(outcome: Outcome) -> Figure | None:
    if outcome.rate_count < 2 or "init.scale" not in outcome.varying_keys:
        return None
    rows, others = (
        outcome.settings.dropna(subset="init.scale"),
        [k for k in outcome.varying_keys if k != "init.scale"],
    )
    maps = spread_over([each for _, each in rows.groupby(others, dropna=False, sort=False)] if others else [rows], 6)
    if not np.isfinite(rows["epochs_median"]).any():
        return None
    panels = Panels("Median epochs, by rate and initial scale", [outcome.label(m.iloc[0], others) for m in maps])
    palette = colormaps["viridis"].with_extremes(bad="#cccccc")
    for axes, cells in zip(panels.axes, maps, strict=True):
        grid = cells.pivot(index="init.scale", columns="lr", values="epochs_median")
        medians = finite(grid)
        norm = colors.LogNorm(1, max(10, np.nanmax(medians, initial=1)))
        image = axes.imshow(medians, origin="lower", aspect="auto", cmap=palette, norm=norm, interpolation="nearest")
        bar = panels.figure.colorbar(image, ax=axes, format="{x:g}", fraction=0.06, pad=0.03)
        bar.minorticks_off()
        bar.ax.tick_params(labelsize=drawing.TEXT_SIZE - 1)
        for set_ticks, values in ((axes.set_xticks, grid.columns), (axes.set_yticks, grid.index)):
            places = spread_over(range(len(values)), 5)
            set_ticks(places, [f"{values[place]:.2g}" for place in places])
        if np.isnan(medians).any():
            axes.fill([], [], color="#cccccc", label="median not converged, or diverged")
        name_axes(axes, "learning rate", "init.scale")
    return panels.with_legend()


def converged_by_epoch(outcome: Outcome) -> Figure | None:
    groups = spread_over(outcome.groups, MOST_PANELS)
    if outcome.settings["runs"].max() < 2 or not any(group.rates["share_converged"].any() for group in groups):
        return None
    chosen = [group.some_rates(RATES_A_PANEL) for group in groups]
    tally = outcome.tally(pd.concat(chosen)["setting"])
    panels = Panels("Share of runs converged, by epoch", [group.label for group in groups], legend_rows=2)
    for axes, group, rates in zip(panels.axes, groups, chosen, strict=True):
        for place, rate in enumerate(rates.itertuples()):
            own = tally[tally["setting"] == rate.setting]
            shares = np.r_[0, own["count"].cumsum() / rate.runs, rate.share_converged]
            look = {"color": drawing.ordered_colour(place, len(rates)), "linestyle": drawing.DASHES[place % 4]}
            axes.step(np.r_[0.8, own["epochs"], group.cap], shares, where="post", label=f"lr={rate.lr:.3g}", **look)
        log_axis(axes, "x", 0.8, group.cap * 1.1)
        drawing.share_axis(axes)
        name_axes(axes, "epoch", "converged")
    return panels.with_legend()


def converged_against_numbers(outcome: Outcome) -> Figure | None:
    best = outcome.leaders
    keys = [key for key in outcome.varying_keys if best[key].dtype.kind in "if" and best[key].nunique() > 2]
    if not keys or best["share_converged"].nunique() < 2:
        return None
    title = f"Share of runs converged{', at the leading rate' * (outcome.rate_count > 1)}, with 95% intervals"
    panels = Panels(title, [f"by {key}" for key in keys], height=2.8, legend_rows=5)
    looks: dict[str, int] = {}
    for axes, key in zip(panels.axes, keys, strict=True):
        rows, others = (
            best.dropna(subset=key).sort_values(key),
            [each for each in outcome.varying_keys if each != key],
        )
        lines = [line for _, line in rows.groupby(others, dropna=False)] if others else [rows]
        for line in spread_over(lines, len(drawing.COLOURS) // len(keys) or 1):
            label = outcome.label(line.iloc[0], others)
            place = looks.setdefault(label, len(looks) % len(drawing.COLOURS))
            colour, marker = drawing.COLOURS[place], drawing.MARKERS[place] if len(line) <= 60 else ""
            axes.plot(line[key], line["share_converged"], marker=marker, markersize=4, color=colour, label=label)
            axes.fill_between(line[key], line["converged_low"], line["converged_high"], color=colour, alpha=0.15, lw=0)
            _draw_cover(axes, outcome, line, key)
        if rows[key].min() > 0 and rows[key].max() > 30 * rows[key].min():
            log_axis(axes, "x", rows[key].min() / 1.2, rows[key].max() * 1.2)
        drawing.share_axis(axes)
        name_axes(axes, key, "converged")
    return panels.with_legend(2)


def _draw_cover(axes: Axes, outcome: Outcome, line: pd.DataFrame, key: str) -> None:
    if key in ("dataset.samples", "dataset.features") and (line["dataset"] == "random_labels").all():
        configs = [outcome.cell_of(setting).config for setting in line["setting"]]
        shares = [theory.cover_share(c["dataset.samples"], c["dataset.features"] + c["fit_bias"]) for c in configs]
        axes.plot(line[key], shares, "k--", linewidth=1, label="separable (Cover's theorem)")
