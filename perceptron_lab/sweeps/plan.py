"""Cuts a sweep into batches. The cut depends only on what the manifest holds, so any process can repeat it.

A sweep is made of subgrids, a subgrid of sections, and each fold of a section of batches.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from perceptron_lab.datasets.record import DataInfo
from perceptron_lab.engine.history import recorded_steps
from perceptron_lab.errors import InputError
from perceptron_lab.sweeps import preflight
from perceptron_lab.sweeps.memory import HOST_BATCH_BYTES, NUMBER_BYTES, draw_bytes, stored_features
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.spec import Spec, length
from perceptron_lab.sweeps.subgrids import Subgrid, subgrids_of

# Rows of history, were every run to last until max_epochs
MOST_HISTORY = 2 * 10**7
THINNED_HISTORY = 2 * 10**6  # what a sweep keeps if it would have more than the most
BATCH_HISTORY = 10**6

# Sections. The order of the results rests on these, so a change would break every stored folder.
SECTION_RUNS = 2**18
LEAST_SECTION_SETTINGS = 2**12

# Batches
BYTES_PER_WEIGHT = 48  # with its copies and its optimizer's state
BYTES_PER_MODEL = 200  # beside its weights
WORK_PER_BYTE = 100  # multiply-adds in one epoch of a batch, which is as often as it can be saved
WORK_PER_SAMPLE = 4  # beside that for its features
LEAST_ROWS_FOR_WORK = 16  # however long an epoch takes, since fewer would not fill the vector lanes

# Disk
VIEWS_BYTES = 2**24
SUMMARY_ROW_BYTES = 300
HISTORY_ROW_BYTES = 112
RESULT_COLUMNS = 12  # beside the weights


@dataclass(frozen=True)
class Section:
    """Some settings of a subgrid, with all their seeds and folds: as much as is summarised at once."""

    subgrid: Subgrid = field(compare=False)
    data_info: DataInfo = field(compare=False)
    settings: range  # counted within the subgrid
    first_setting: int  # its first row in the summary

    @property
    def runs_per_fold(self) -> int:
        return len(self.settings) * length(self.subgrid.seeds)


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one fold of a section, where rows run through the settings for one seed after another."""

    index: int  # among all the sweep's batches
    section: Section
    fold: int
    rows: range

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's place among the subgrid's seeds, and among the section's settings."""
        rows = np.arange(self.rows.start, self.rows.stop)
        return np.divmod(rows, len(self.section.settings))


@dataclass(frozen=True)
class Plan:
    """A sweep's spec with the facts of its data: all that decides its rows, their order and their batches."""

    spec: Spec
    data_infos: Mapping[str, DataInfo]  # by `Subgrid.data_key`
    batch_bytes: int = HOST_BATCH_BYTES

    @cached_property
    def subgrids(self) -> list[Subgrid]:
        return subgrids_of(self.spec)

    @property
    def shards(self) -> int:
        return self.spec.value("shards")

    @cached_property
    def runs(self) -> int:
        """The number of rows in the results."""
        return sum(subgrid.runs * self.data_info(subgrid).folds for subgrid in self.subgrids)

    @cached_property
    def settings(self) -> int:
        """The number of rows in the summary."""
        return sum(subgrid.settings for subgrid in self.subgrids)

    @property
    def feature_counts(self) -> set[int]:
        """The numbers of features that its datasets have."""
        return {data_info.features for data_info in self.data_infos.values()}

    def data_info(self, subgrid: Subgrid) -> DataInfo:
        return self.data_infos[subgrid.data_key]

    def descriptions(self, only_users_data: bool = False) -> list[str]:
        """The lines that say what was read, each once."""
        lines = []
        for data_info in self.data_infos.values():
            if data_info.description and (data_info.file_hashes or not only_users_data):
                lines.append(data_info.description)
        for subgrid in self.subgrids:
            if self.data_info(subgrid).is_sparse and subgrid.moves_every_weight:
                cause = preflight.key_that_moves_every_weight(subgrid)
                lines.append(f"{cause} moves every weight at each step, so for it the sparse data is made dense.")
        return list(dict.fromkeys(lines))

    def history_per_setting(self, subgrid: Subgrid) -> int:
        """The most rows of history that one of the subgrid's settings can have."""
        seeds = min(self.spec.value("history_seeds"), length(subgrid.seeds))
        return seeds * self.data_info(subgrid).folds * self._history_per_run(subgrid)

    def _history_per_run(self, subgrid: Subgrid) -> int:
        config = subgrid.config
        steps_per_epoch = subgrid.steps_per_epoch(self.data_info(subgrid))
        steps = recorded_steps(config.history_every, steps_per_epoch, config.max_epochs, config.max_steps)
        return max(1, len(steps))

    @cached_property
    def history_stride(self) -> int:
        """A history is kept for one setting in so many: 1, unless the grid is very wide."""
        rows = sum(subgrid.settings * self.history_per_setting(subgrid) for subgrid in self.subgrids)
        return 1 if rows <= MOST_HISTORY else _divide_up(rows, THINNED_HISTORY)

    @cached_property
    def disk_bytes(self) -> int:
        """The most disk that the folder needs, which is when the parts and the merged tables both exist."""
        copies = 2
        total = VIEWS_BYTES + SUMMARY_ROW_BYTES * self.settings
        for subgrid in self.subgrids:
            data_info = self.data_info(subgrid)
            columns = RESULT_COLUMNS
            if self.spec.value("save_weights"):
                columns += data_info.task.heads * (data_info.features + 1)
            result_rows = subgrid.runs * data_info.folds
            history_rows = subgrid.settings * self.history_per_setting(subgrid)
            total += copies * result_rows * columns * NUMBER_BYTES
            total += copies * history_rows * HISTORY_ROW_BYTES // self.history_stride
        return total

    def sections(self) -> Iterator[Section]:
        """Yields every section, in the order of the results."""
        settings_before = 0
        for subgrid in self.subgrids:
            size = max(LEAST_SECTION_SETTINGS, SECTION_RUNS // length(subgrid.seeds))
            for start in range(0, subgrid.settings, size):
                settings = range(start, min(start + size, subgrid.settings))
                yield Section(subgrid, self.data_info(subgrid), settings, settings_before + start)
            settings_before += subgrid.settings

    def batches(self) -> Iterator[Batch]:
        """Yields every batch, in the order of the results."""
        indices = itertools.count()
        for section in self.sections():
            for fold in range(section.data_info.folds):
                for rows in self._cut_fold(section):
                    yield Batch(next(indices), section, fold, rows)

    def shard_of(self, batch: Batch) -> int:
        return batch.index % self.shards

    def _cut_fold(self, section: Section) -> Iterator[range]:
        """Yields the rows of each batch in a fold. The batches are even, and as many go to each shard."""
        rows_per_seed = len(section.settings)
        most_rows = self._rows_that_fit(section)
        # Rows of one seed share their data and their order, so they stay in one block if they can.
        keeps_seeds_whole = rows_per_seed <= most_rows and length(section.subgrid.seeds) >= self.shards
        block_rows = rows_per_seed if keeps_seeds_whole else 1
        blocks = section.runs_per_fold // block_rows
        blocks_per_batch = most_rows // block_rows
        batches_per_shard = math.ceil(blocks / blocks_per_batch / self.shards)
        batches = min(blocks, batches_per_shard * self.shards)
        for number in range(batches):
            first_block = blocks * number // batches
            end_block = blocks * (number + 1) // batches
            yield range(first_block * block_rows, end_block * block_rows)

    def _rows_that_fit(self, section: Section) -> int:
        """The most rows that one batch of the section may have."""
        rows = min(self._rows_within_memory(section), self._rows_within_work(section))
        return int(max(1, rows))

    def _rows_within_memory(self, section: Section) -> float:
        data_info = section.data_info
        rows_per_seed = len(section.settings)
        row_bytes = data_info.task.heads * (BYTES_PER_WEIGHT * (data_info.features + 1) + BYTES_PER_MODEL)
        seed_bytes = draw_bytes(data_info, section.subgrid.moves_every_weight) if data_info.per_seed else 0
        rows_with_their_data = self.batch_bytes / (row_bytes + seed_bytes / rows_per_seed)
        # One seed's data is needed however few of its rows are in the batch, so it does not count against them.
        rows_of_one_seed = min(rows_per_seed, self.batch_bytes / row_bytes)
        return max(rows_with_their_data, rows_of_one_seed)

    def _rows_within_work(self, section: Section) -> float:
        data_info = section.data_info
        features = stored_features(data_info, section.subgrid.moves_every_weight)
        work_per_row = data_info.task.heads * data_info.samples * (features + WORK_PER_SAMPLE)
        return max(LEAST_ROWS_FOR_WORK, WORK_PER_BYTE * self.batch_bytes / work_per_row)

    def pieces(self, batch: Batch) -> Iterator[Batch]:
        """Yields the batch, cut further if its histories could outgrow memory."""
        settings = len(batch.section.settings)
        share_with_history = _divide_up(settings, self.history_stride) / settings
        most_rows = int(BATCH_HISTORY / share_with_history) // self._history_per_run(batch.section.subgrid) + 1
        end_of_history = min(self.spec.value("history_seeds") * settings, batch.rows.stop)
        start = batch.rows.start
        while end_of_history - start > most_rows:
            yield replace(batch, rows=range(start, start + most_rows))
            start += most_rows
        yield replace(batch, rows=range(start, batch.rows.stop))


def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def make_plan(spec: Spec, sources: Sources, batch_bytes: int, free_memory: int) -> Plan:
    """Reads the data, checks everything that can be checked before training, and returns the plan."""
    subgrids = subgrids_of(spec)
    preflight.check_size(subgrids)

    # If any rule needs a dataset's targets as classes, every rule gets them so.
    datasets_of_classes = {_dataset_identity(subgrid) for subgrid in subgrids if subgrid.needs_classes}
    data_infos: dict[str, DataInfo] = {}
    for subgrid in subgrids:
        if subgrid.data_key not in data_infos:
            wants_classes = _dataset_identity(subgrid) in datasets_of_classes
            data_infos[subgrid.data_key] = sources.read(subgrid, wants_classes)
        preflight.check_subgrid(subgrid, data_infos[subgrid.data_key], sources, free_memory)

    if "max_steps" in spec.axes and "max_epochs" not in spec.axes:  # it is then an axis of charts and scaling laws
        preflight.check_budgets_are_reached(subgrids, data_infos)
    plan = Plan(spec, data_infos, batch_bytes)
    if any(plan.history_per_setting(subgrid) > MOST_HISTORY for subgrid in plan.subgrids):
        raise InputError(f"One setting's history could exceed {MOST_HISTORY:,} rows. Lower history_seeds.")
    return plan


def _dataset_identity(subgrid: Subgrid) -> str:
    return repr(subgrid.stored_dataset)
