"""Words that differ only in case or a last point: `Yes` and `yes` are one value typed twice, but `AA` and `Aa` two."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.questions import OpenQuestions
from perceptron_lab.datasets.tabular.table import Table

LONGEST_CODE = 2  # letters
ABBREVIATIONS = ({"y", "n"}, {"m", "f"})  # which are as short as codes, and are not
SHOWN_SPELLINGS = 3


def settle_spellings(table: Table, indices: Sequence[int], questions: OpenQuestions) -> Table:
    """The table with like spellings merged in these columns, if that is what the user wants or likely wants."""
    for index in indices:
        column = table.column(index)
        if not column.nominal:
            continue
        spellings = _group_by_likeness(column.levels)
        if len(spellings) == len(column.levels):
            continue
        if not questions.options.spellings:
            _ask_about_spellings(table.title(index), spellings, questions)
        if questions.options.spellings == "merge":
            table = table.with_columns([index], merges_spellings=True)
            table = table.with_note(f"spellings of one value merged in {table.title(index)}")
    return table


def _group_by_likeness(levels: Sequence[Any]) -> dict[str, list[Any]]:
    spellings = defaultdict(list)
    for level in levels:
        spellings[cells.likeness(level)].append(level)
    return spellings


def _ask_about_spellings(title: str, spellings: Mapping[str, list[Any]], questions: OpenQuestions) -> None:
    shown = cells.listed(max(spellings.values(), key=len), SHOWN_SPELLINGS)
    doubt = f"In {title}, {shown} could be one value or several"
    are_codes = max(map(len, spellings)) <= LONGEST_CODE and set(spellings) not in ABBREVIATIONS
    if are_codes or len(spellings) == 1:
        questions.ask(doubt, {"spellings": "keep"}, {"spellings": "merge"})
    else:
        questions.ask(doubt, {"spellings": "merge"}, {"spellings": "keep"})
