"""Cuts a sweep into batches. The cut depends only on what the manifest holds, so any process can repeat it."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from perceptron_lab.datasets.record import Outline
from perceptron_lab.engine import checks, inits
from perceptron_lab.engine.history import recorded_steps
from perceptron_lab.engine.keywords import from_keywords
from perceptron_lab.errors import InputError
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.spec import Spec, length
from perceptron_lab.sweeps.subgrids import Subgrid, subgrids_of

MOST_RUNS = 10**11
MOST_SETTINGS = 10**7
MOST_HISTORY = 2 * 10**7  # rows, were every run to last until max_epochs
THINNED_HISTORY = 2 * 10**6
BATCH_HISTORY = 10**6
HOST_BATCH_BYTES = 2**27
CARD_BATCH_BYTES = 2**30  # more would not fill a card any better, and the host holds a batch's results too
WORK_PER_BYTE = 100  # multiply-adds in one epoch of a batch, which is as often as it can be saved


@dataclass(frozen=True)
class Section:
    """Some settings of a subgrid, with all their seeds and folds: as much as is summarised at once."""

    subgrid: Subgrid = field(compare=False)
    outline: Outline = field(compare=False)
    settings: range
    first_setting: int  # its first row in the summary

    @property
    def runs_per_fold(self) -> int:
        return len(self.settings) * length(self.subgrid.seeds)


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one fold of a section, where rows run through the settings for one seed after another."""

    index: int
    section: Section
    fold: int
    rows: range

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's place among the subgrid's seeds, and among the section's settings."""
        return np.divmod(np.arange(self.rows.start, self.rows.stop), len(self.section.settings))


@dataclass(frozen=True)
class Plan:
    spec: Spec
    outlines: Mapping[str, Outline]  # by `Subgrid.data_key`
    batch_bytes: int = HOST_BATCH_BYTES

    @cached_property
    def subgrids(self) -> list[Subgrid]:
        return subgrids_of(self.spec)

    @property
    def shards(self) -> int:
        return self.spec.value("shards")

    @cached_property
    def runs(self) -> int:
        return sum(subgrid.runs * self.outline(subgrid).folds for subgrid in self.subgrids)

    @cached_property
    def settings(self) -> int:
        return sum(subgrid.settings for subgrid in self.subgrids)

    def outline(self, subgrid: Subgrid) -> Outline:
        return self.outlines[subgrid.data_key]

    def descriptions(self, only_users_data: bool = False) -> list[str]:
        """The lines that say what was read, each once."""
        outlines = (each for each in self.outlines.values() if each.file_hashes or not only_users_data)
        lines = [each.description for each in outlines if each.description]
        for subgrid in (each for each in self.subgrids if self.outline(each).is_sparse and each.moves_every_weight):
            lines.append(
                f"{_step_of(subgrid)} moves every weight at each step, so for it the sparse data is made dense."
            )
        return list(dict.fromkeys(lines))

    def history_per_setting(self, subgrid: Subgrid) -> int:
        seeds = min(self.spec.value("history_seeds"), length(subgrid.seeds))
        return seeds * self.outline(subgrid).folds * self._points(subgrid)

    def _points(self, subgrid: Subgrid) -> int:
        """The most in one learning curve."""
        config, steps = subgrid.config, subgrid.steps_per_epoch(self.outline(subgrid))
        return max(1, len(recorded_steps(config["history_every"], steps, config["max_epochs"], config["max_steps"])))

    @cached_property
    def history_stride(self) -> int:
        """A history is kept for every so-manyth setting: 1, unless the grid is very wide."""
        rows = sum(subgrid.settings * self.history_per_setting(subgrid) for subgrid in self.subgrids)
        return 1 if rows <= MOST_HISTORY else -(-rows // THINNED_HISTORY)

    @cached_property
    def disk_bytes(self) -> int:
        """At most, at the moment when the parts and the merged tables both exist."""
        total = 2**24 + 300 * self.settings
        for subgrid in self.subgrids:
            outline = self.outline(subgrid)
            weights = outline.heads * (outline.features + 1) * self.spec.value("save_weights")
            total += 2 * subgrid.runs * outline.folds * 8 * (weights + 12)
            total += 2 * 112 * subgrid.settings * self.history_per_setting(subgrid) // self.history_stride
        return total

    def sections(self) -> Iterator[Section]:
        first = 0
        for subgrid in self.subgrids:
            size = max(2**12, 2**18 // length(subgrid.seeds))
            for begin in range(0, subgrid.settings, size):
                yield Section(
                    subgrid, self.outline(subgrid), range(begin, min(subgrid.settings, begin + size)), first + begin
                )
            first += subgrid.settings

    def rows_of(self, settings: np.ndarray, seeds: int) -> np.ndarray:
        """[setting, run]: the rows of the results that hold their first seeds. They must have as many folds."""
        sections = np.array(
            [(s.first_setting, len(s.settings), s.runs_per_fold, s.outline.folds) for s in self.sections()]
        )
        own = np.searchsorted(sections[:, 0], settings, side="right") - 1
        first_setting, width, per_fold, folds = sections[own].T[..., None]
        first_row = np.cumsum([0, *(sections[:, 2] * sections[:, 3])])[own, None] + settings[:, None] - first_setting
        fold, seed = np.divmod(np.arange(folds[0, 0] * seeds), seeds)
        return first_row + fold * per_fold + seed * width

    def batches(self) -> Iterator[Batch]:
        """Batch i belongs to shard i mod shards."""
        index = itertools.count()
        for section in self.sections():
            runs, width = section.runs_per_fold, len(section.settings)
            # Whole seeds where they fit, since rows of one seed share their data and their order.
            most = self._rows_that_fit(section)
            unit = width if width <= most and runs >= width * self.shards else 1
            units = runs // unit
            count = min(units, self.shards * math.ceil(units / (most // unit) / self.shards))
            for fold, part in itertools.product(range(section.outline.folds), range(count)):
                rows = range(units * part // count * unit, units * (part + 1) // count * unit)
                yield Batch(next(index), section, fold, rows)

    def shard_of(self, batch: Batch) -> int:
        return batch.index % self.shards

    def pieces(self, batch: Batch) -> Iterator[Batch]:
        """The batch, cut further if its histories could outgrow memory."""
        kept = -(-len(batch.section.settings) // self.history_stride) / len(batch.section.settings)
        most = int(BATCH_HISTORY / kept) // self._points(batch.section.subgrid) + 1
        start, watched = batch.rows.start, self.spec.value("history_seeds") * len(batch.section.settings)
        while min(watched, batch.rows.stop) - start > most:
            yield replace(batch, rows=range(start, start := start + most))
        yield replace(batch, rows=range(start, batch.rows.stop))

    def _rows_that_fit(self, section: Section) -> int:
        outline, width = section.outline, len(section.settings)
        own_bytes = outline.heads * (48 * (outline.features + 1) + 200)
        # One seed's data is needed however few of its rows are in the batch, so only further seeds count.
        fitting = self.batch_bytes / (
            own_bytes + outline.per_seed * draw_bytes(outline, section.subgrid.moves_every_weight) / width
        )
        fitting = max(fitting, min(width, self.batch_bytes / own_bytes))
        work = outline.heads * outline.samples * (_visited(outline, section.subgrid.moves_every_weight) + 4)
        return int(max(1, min(fitting, max(16, WORK_PER_BYTE * self.batch_bytes / work))))


def _visited(outline: Outline, dense: bool) -> int:
    """The features of a sample that are stored."""
    return outline.non_zeros if outline.is_sparse and not dense else outline.features


def draw_bytes(outline: Outline, dense: bool = True) -> int:
    """One draw of the data, with the copies that making it needs."""
    return 3 * 8 * outline.rows * (_visited(outline, dense) + 2)


def card_batch_bytes(free_bytes: int) -> int:
    """The memory for one batch, on a card that has so much free."""
    return max(2**20, min(CARD_BATCH_BYTES, free_bytes // 4))


def make_plan(spec: Spec, sources: Sources, batch_bytes: int, free_memory: int) -> Plan:
    """Read the data and check everything that can be checked before training."""
    subgrids = subgrids_of(spec)
    _check_size("perceptrons", sum(subgrid.runs for subgrid in subgrids), MOST_RUNS)
    _check_size("settings", sum(subgrid.settings for subgrid in subgrids), MOST_SETTINGS)
    outlines: dict[str, Outline] = {}
    classified = {
        repr(subgrid.group("dataset")) for subgrid in subgrids if subgrid.needs_classes
    }  # for every rule, then
    for subgrid in subgrids:
        if subgrid.data_key not in outlines:
            outlines[subgrid.data_key] = sources.read(subgrid, repr(subgrid.group("dataset")) in classified)
        _check_subgrid(subgrid, outlines[subgrid.data_key], sources, free_memory)
    plan = Plan(spec, outlines, batch_bytes)
    _check_budgets(plan)
    if max(map(plan.history_per_setting, plan.subgrids)) > MOST_HISTORY:
        raise InputError(f"One setting's history could exceed {MOST_HISTORY:,} rows. Lower history_seeds.")
    return plan


def _step_of(subgrid: Subgrid) -> str:
    group = "optimizer" if subgrid.config["penalty.name"] == "none" else "penalty"
    return f"{group}={subgrid.config[group]}"


def _check_size(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise InputError(f"The sweep has {count:,} {what}. The limit is {limit:,}.")


def _check_budgets(plan: Plan) -> None:
    """A swept budget becomes an axis of the charts and the scaling laws, so runs must be able to reach it."""
    if "max_steps" in plan.spec.axes and "max_epochs" not in plan.spec.axes:
        needed, epochs = max(
            (-(-(each.config["max_steps"] or 0) // each.steps_per_epoch(plan.outline(each))), each.config["max_epochs"])
            for each in plan.subgrids
        )
        if needed > epochs:
            raise InputError(
                f"max_epochs={epochs} would end some runs before their max_steps. Set max_epochs={needed}."
            )


def _check_subgrid(subgrid: Subgrid, outline: Outline, sources: Sources, free_memory: int) -> None:
    config, classes, is_fresh = subgrid.config, len(outline.classes), bool(subgrid.config.get("dataset.fresh"))
    extremes = {key: [values.min(), values.max()] for key, values in subgrid.axes.items()}
    learner = from_keywords(sources.keywords(subgrid) | extremes)[0].suited_to(classes, is_fresh)
    checks.check_suits(
        learner, (outline.samples, outline.features), classes, bool(outline.validation_samples), is_fresh
    )
    start = subgrid.axes.get("init.scale", [0.0])
    if config["init.name"] == "given":
        inits.check_given(config["init.weights"], config["init.bias"], outline.features, learner.fit_bias)
        start = [*config["init.weights"], config["init.bias"]]
    features, targets = outline.largest_values
    checks.check_in_range(learner.dtype, features, targets, float(np.abs(start).max() / subgrid.axes["lr"].min()))
    solves = (learner.stop == "loss_gap" and learner.loss.least) or config["init.name"] == "least_squares"
    dense = not outline.is_sparse or subgrid.moves_every_weight or bool(solves)
    is_in_memory = "dataset.task" in config and not (
        outline.per_seed or outline.is_sparse or config.get("dataset.expand")
    )
    if not is_in_memory and (needed := draw_bytes(outline, dense)) > free_memory:
        why = _step_of(subgrid) if subgrid.moves_every_weight else "stop=loss_gap or init=least_squares"
        raise InputError(
            f"One draw of dataset={config['dataset']} ({outline.rows:,} x {outline.features:,}) needs "
            f"{needed / 1e9:,.1f} GB of memory{f', as {why} needs it dense' * (outline.is_sparse and dense)}, "
            f"and {free_memory / 1e9:,.1f} GB is free."
        )
