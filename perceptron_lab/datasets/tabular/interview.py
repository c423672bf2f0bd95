"""Asking once: reading goes on under the likelier answer to each doubt, and all are then put in one error."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from perceptron_lab.datasets.options import Options
from perceptron_lab.datasets.tabular.table import Question, Table, listed
from perceptron_lab.errors import InputError
from perceptron_lab.keys import as_text
from perceptron_lab.text import pasteable

SHOWN_COLUMNS = 14


def as_overrides(keys: Mapping[str, Any]) -> str:
    return pasteable(f"{'dataset.' * (key != 'rule')}{key}={as_text(value)}" for key, value in keys.items())


class Interview:
    def __init__(
        self, tables: Sequence[Table], options: Options, spell: Callable[[Mapping[str, Any]], str] = as_overrides
    ):
        self.options, self._table, self._spell = options, tables[0], spell
        self._questions = [question for table in tables for question in table.questions]

    def ask(self, doubt: str, otherwise: dict[str, Any] | None = None, **keys: Any) -> None:
        self._questions.append(Question(doubt, keys, otherwise))
        self.options = replace(self.options, **{key: value for key, value in keys.items() if key != "rule"})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        """An error that follows a doubt may only come from the wrong answer to it, so it is told with the doubts."""
        if not self._questions or self.options.is_settled or (error and not isinstance(error, InputError)):
            return
        lines = [f"{self._table.source} needs a word from you. Its columns:", *_columns(self._table)]
        for doubt, keys, otherwise in self._questions:
            lines.append(f"- {doubt}: {self._spell(keys)}{f', or else {self._spell(otherwise)}' if otherwise else ''}")
        lines += [f"- Read like that, there is still this to mend: {error}"] * bool(error)
        answers = {key: value for question in self._questions for key, value in question.keys.items()}
        raise InputError("\n".join([*lines, f"For the likelier reading, set: {self._spell(answers)}"])) from None


def _columns(table: Table) -> list[str]:
    indices = range(table.width)
    rows = []
    for index in sorted({*indices[: SHOWN_COLUMNS // 2], *indices[-SHOWN_COLUMNS // 2 :]}):
        column = table.column(index)
        kind = "words" if column.nominal else "whole numbers" if column.is_whole else "numbers"
        name = table.name(index)[:30] if table.names else ""
        rows.append((str(index), name, f"{kind}, {len(column.levels):,} different", listed(column.levels, 4)))
    widths = [max(map(len, each)) for each in zip(*rows, strict=True)]
    lines = [
        "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width) for row in rows
    ]
    if table.width > SHOWN_COLUMNS:
        lines.insert(SHOWN_COLUMNS // 2, "  ...")
    return [line.rstrip() for line in lines]
