"""Finds the label of a table whose user has named none: the last column, unless another has as good a claim."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.column import Column
from perceptron_lab.datasets.tabular.labels import FEW_CLASSES, could_be_classes, is_one_hot
from perceptron_lab.datasets.tabular.questions import OpenQuestions
from perceptron_lab.datasets.tabular.table import Table

CLEAREST_NAMES = ("label", "target")  # which make a rival of a column in any place
LABEL_NAMES = (*CLEAREST_NAMES, "class", "y", "outcome")  # which leave no doubt about the last column
LIKELY_NAMES = (*LABEL_NAMES, "labels", "species", "diagnosis", "category", "survived", "sentiment", "response")
ANSWERS = ({"yes", "no"}, {"y", "n"}, {"true", "false"}, {"positive", "negative"})
SIGNS = {"-1.0", "1.0"}  # as `cells.likeness` spells them
MOST_RIVALS = 200
MOST_TRUTH_TABLE_INPUTS = 20

# The strength of a column's claim to be the label. Only the order matters.
NO_CLAIM, WEAK_CLAIM, CLAIM_OF_TWO_NUMBERS, CLAIM_OF_SIGNS, CLAIM_OF_WORDS, CLAIM_OF_ANSWERS, CLAIM_OF_NAME = range(7)


class Candidate(NamedTuple):
    """A column that could be the label."""

    column: int
    claim: int


def guess_labels(
    table: Table, indices: Sequence[int], features: Collection[int], questions: OpenQuestions, wants_classes: bool
) -> list[int]:
    """The label's column among `indices`, or its column for each class. `features` are known to be no label."""
    others = [index for index in indices[:-1] if index not in features]
    if not others or _plain_name(table, indices[-1]) in LABEL_NAMES:
        return [indices[-1]]

    block = _one_hot_block(table, indices)
    if block:
        keys = [table.key(index) for index in block]
        doubt = f"The last {len(block)} columns look like one label, with a column for each class"
        questions.ask(doubt, {"one_hot": keys}, {"label": keys[-1]})
        return block

    last = Candidate(indices[-1], _claim(table, indices[-1], neighbour=indices[-2]))
    rival = _find_rival(table, others, last, indices[1], wants_classes)
    if not _is_serious(table, rival, last, wants_classes) or _is_truth_table(table, indices[:-1]):
        return [last.column]
    if _is_likelier(table, rival, last, indices[-2], wants_classes):
        return [_ask_which(table, rival.column, last.column, questions)]
    return [_ask_which(table, last.column, rival.column, questions)]


def _find_rival(table: Table, others: Sequence[int], last: Candidate, second: int, wants_classes: bool) -> Candidate:
    """The column with the best claim after the last: one that is named as a label, or else as a rule the first."""
    named = [index for index in others if _plain_name(table, index) in CLEAREST_NAMES]
    index = named[0] if named else others[0]
    claim = _claim(table, index, neighbour=second)
    last_is_constant = len(table.column(last.column).levels) < 2
    if last_is_constant and table.column(index).is_whole:  # a label then, even in too few rows to look like one
        claim = max(claim, WEAK_CLAIM)
    if wants_classes and claim == last.claim == NO_CLAIM:  # the label may stand anywhere, then
        rivals = [Candidate(other, _claim(table, other, neighbour=last.column)) for other in others[:MOST_RIVALS]]
        return max(rivals, key=lambda rival: rival.claim)
    return Candidate(index, claim)


def _is_serious(table: Table, rival: Candidate, last: Candidate, wants_classes: bool) -> bool:
    """Whether a rival's claim is worth a question."""
    if rival.claim == NO_CLAIM or rival.claim < last.claim:
        return False
    is_likely_a_count = rival.claim == WEAK_CLAIM and bool(table.names) and not wants_classes
    return not is_likely_a_count  # such as bedrooms, before a price


def _is_likelier(table: Table, rival: Candidate, last: Candidate, before_last: int, wants_classes: bool) -> bool:
    """Whether a serious rival is likelier to be the label than the last column is."""
    if rival.claim == CLAIM_OF_NAME:
        return True
    if last.claim == NO_CLAIM:
        return wants_classes or not table.names
    last_column = table.column(last.column)
    last_stands_out = last_column.kind != table.column(before_last).kind and not last_column.absent().any()
    if last_stands_out:
        return False
    if rival.claim > last.claim:
        return True
    return len(table.column(rival.column).levels) < len(last_column.levels)


def _ask_which(table: Table, likelier: int, other: int, questions: OpenQuestions) -> int:
    """Ask which of two columns is the label, and return the likelier."""
    doubt = f"The label could be {table.title(likelier)} or {table.title(other)}"
    questions.ask(doubt, {"label": table.key(likelier)}, {"label": table.key(other)})
    return likelier


def _plain_name(table: Table, index: int) -> str:
    return cells.likeness(table.name(index))


def _claim(table: Table, index: int, neighbour: int) -> int:
    """How much a column looks like a label: by its name, by its values, and by differing from its neighbour."""
    column = table.column(index)
    distinct = column.levels if column.nominal else np.unique(column.numbers[~column.absent()])
    values = {cells.likeness(value) for value in distinct[: FEW_CLASSES + 1]}
    if len(values) < 2:
        return NO_CLAIM
    if _plain_name(table, index) in LIKELY_NAMES:
        return CLAIM_OF_NAME
    claim = _claim_of_values(column, values)
    if claim <= WEAK_CLAIM:
        return claim
    is_one_of_many = index != neighbour and table.column(neighbour).levels == column.levels
    if is_one_of_many or column.absent().any():
        return WEAK_CLAIM
    return claim


def _claim_of_values(column: Column, values: set[str]) -> int:
    if column.is_free_text:
        return NO_CLAIM
    if column.nominal:
        return CLAIM_OF_ANSWERS if values in ANSWERS else CLAIM_OF_WORDS
    if len(values) == 2:
        return CLAIM_OF_SIGNS if values == SIGNS else CLAIM_OF_TWO_NUMBERS
    if column.is_whole and could_be_classes(column):
        return WEAK_CLAIM
    return NO_CLAIM


def _one_hot_block(table: Table, indices: Sequence[int]) -> list[int]:
    """The fewest last columns that make a one-hot label, or none."""
    block: list[int] = []
    for index in reversed(indices[1:]):  # the first is left as a feature
        column = table.column(index)
        if len(column.levels) != 2 or column.nominal or len(block) > FEW_CLASSES:
            break
        block.insert(0, index)
        if len(block) > 1 and is_one_hot(table, block):
            return [] if _is_truth_table(table, indices[:-1]) else block
    return []


def _is_truth_table(table: Table, inputs: Sequence[int]) -> bool:
    """Whether these columns hold every combination of two values, once each. The label is then not among them."""
    if len(inputs) > MOST_TRUTH_TABLE_INPUTS or len(table) != 2 ** len(inputs):
        return False
    bits = []
    for column in map(table.column, inputs):
        if len(column.levels) != 2:
            return False
        bits.append(column.positions_in(column.levels))
    combinations = np.unique(bits, axis=1).shape[1]
    return combinations == len(table)
