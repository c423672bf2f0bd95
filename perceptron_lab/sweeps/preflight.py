"""The checks that a sweep must pass before any of it trains. Each raises an `InputError` that names the remedy."""

from collections.abc import Mapping, Sequence

from perceptron_lab.datasets.record import DataInfo
from perceptron_lab.engine import checks, inits
from perceptron_lab.engine.keywords import from_keywords
from perceptron_lab.errors import InputError
from perceptron_lab.learning import stopping
from perceptron_lab.learning.learner import Learner
from perceptron_lab.sweeps.memory import draw_bytes
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.subgrids import Subgrid

MOST_RUNS = 10**11
MOST_SETTINGS = 10**7


def check_size(subgrids: Sequence[Subgrid]) -> None:
    """Checks the numbers of perceptrons and of settings."""
    runs = sum(subgrid.runs for subgrid in subgrids)
    settings = sum(subgrid.settings for subgrid in subgrids)
    for noun, count, limit in (("perceptrons", runs, MOST_RUNS), ("settings", settings, MOST_SETTINGS)):
        if count > limit:
            raise InputError(f"The sweep has {count:,} {noun}. The limit is {limit:,}.")


def check_budgets_are_reached(subgrids: Sequence[Subgrid], data_infos: Mapping[str, DataInfo]) -> None:
    """Checks that no run would meet `max_epochs` before `max_steps`."""

    def epochs_needed(subgrid: Subgrid) -> int:
        steps = subgrid.config.max_steps or 0
        return -(-steps // subgrid.steps_per_epoch(data_infos[subgrid.data_key]))

    longest = max(subgrids, key=epochs_needed)
    needed = epochs_needed(longest)
    allowed = longest.config.max_epochs
    if needed > allowed:
        raise InputError(f"max_epochs={allowed} would end some runs before their max_steps. Set max_epochs={needed}.")


def check_subgrid(subgrid: Subgrid, data_info: DataInfo, sources: Sources, free_memory: int) -> None:
    """Checks that the subgrid's keys suit each other, its data and this machine's memory."""
    classes = data_info.task.classes
    is_fresh = bool(subgrid.config.dataset.fresh)
    extremes = {key: [values.min(), values.max()] for key, values in subgrid.axes.items()}
    learner = from_keywords(sources.keywords(subgrid) | extremes)[0]
    learner = learner.suited_to(classes, is_fresh)
    shape = (data_info.samples, data_info.features)
    checks.check_suits(learner, shape, classes, bool(data_info.validation_samples), is_fresh)
    _check_range(subgrid, data_info, learner)
    _check_memory(subgrid, data_info, learner, free_memory)


def _check_range(subgrid: Subgrid, data_info: DataInfo, learner: Learner) -> None:
    """Checks that the data and the start fit the dtype. Weights are held in units of the rate."""
    largest_start = inits.largest_start(learner, data_info.features, data_info.task.heads, subgrid.axes)
    largest_feature, largest_target = data_info.largest_values
    start_in_rates = float(largest_start / subgrid.axes["lr"].min())
    checks.check_in_range(learner.dtype, largest_feature, largest_target, start_in_rates)


def _check_memory(subgrid: Subgrid, data_info: DataInfo, learner: Learner, free_memory: int) -> None:
    dataset = subgrid.config.dataset
    needs_a_copy = data_info.per_seed or data_info.is_sparse or dataset.expand
    if dataset.traits.is_real and not needs_a_copy:  # it has been read, so it fits
        return
    why_dense = _why_dense(subgrid, learner) if data_info.is_sparse else None
    needed = draw_bytes(data_info, dense=why_dense is not None)
    if needed > free_memory:
        cause = f", as {why_dense} needs it dense" if why_dense else ""
        raise InputError(
            f"One draw of dataset={dataset.label} ({data_info.rows:,} x {data_info.features:,}) needs "
            f"{needed / 1e9:,.1f} GB of memory{cause}, and {free_memory / 1e9:,.1f} GB is free."
        )


def _why_dense(subgrid: Subgrid, learner: Learner) -> str | None:
    """The keys for whose sake sparse data would be made dense, if there are any."""
    if subgrid.moves_every_weight:
        return key_that_moves_every_weight(subgrid)
    needs_least_loss = stopping.asks_for(learner.stop, "goal") and learner.loss.least
    if learner.init.is_own and learner.init.traits.needs_data:
        return f"init={learner.init.label}"
    if needs_least_loss or learner.init.traits.needs_data:
        return "stop=loss_gap or init=least_squares"
    return None


def key_that_moves_every_weight(subgrid: Subgrid) -> str:
    """Such as `penalty=l2` or `optimizer=adam`, for a subgrid that `moves_every_weight`."""
    config = subgrid.config
    if config.penalty.traits.is_none:
        return f"optimizer={config.optimizer.label}"
    return f"penalty={config.penalty.label}"
