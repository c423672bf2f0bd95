"""Asking once: reading goes on under the likelier answer to each doubt, and all are then put in one error."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from perceptron_lab.datasets.options import Options
from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.table import Question, Table
from perceptron_lab.errors import InputError
from perceptron_lab.keys import as_text
from perceptron_lab.text import pasteable

SHOWN_AT_EACH_END = 7  # columns of a wide table
SHOWN_LEVELS = 4
RULE = "rule"  # the one key in an answer that is not the dataset's


def as_overrides(keys: Mapping[str, Any]) -> str:
    """An answer's keys, as the user would type them on the command line."""
    overrides = []
    for key, value in keys.items():
        full_key = key if key == RULE else f"dataset.{key}"
        overrides.append(f"{full_key}={as_text(value)}")
    return pasteable(overrides)


class OpenQuestions:
    """Collects the questions that come up in a `with` block, and raises them as one error at its end.

    Its `options` are the user's, with the likelier answer to each question so far.
    """

    def __init__(
        self, tables: Sequence[Table], options: Options, spell: Callable[[Mapping[str, Any]], str] = as_overrides
    ):
        self.options = options
        self._shown_table = tables[0]
        self._spell = spell
        self._questions = [question for table in tables for question in table.questions]

    def ask(self, doubt: str, likelier: dict[str, Any], otherwise: dict[str, Any] | None = None) -> None:
        """Note a question, and go on under its likelier answer."""
        self._questions.append(Question(doubt, likelier, otherwise))
        dataset_keys = {key: value for key, value in likelier.items() if key != RULE}
        self.options = replace(self.options, **dataset_keys)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if not self._questions or self.options.is_settled:
            return
        if error is None or isinstance(error, InputError):
            raise InputError(self._message(error)) from None

    def _message(self, error: InputError | None) -> str:
        lines = [f"{self._shown_table.source} needs a word from you. Its columns:"]
        lines += _column_lines(self._shown_table)
        answers: dict[str, Any] = {}
        for question in self._questions:
            line = f"- {question.doubt}: {self._spell(question.likelier)}"
            if question.otherwise:
                line += f", or else {self._spell(question.otherwise)}"
            lines.append(line)
            answers |= question.likelier
        if error:  # it may only come from a wrong answer, so it is told with the questions
            lines.append(f"- Read like that, there is still this to mend: {error}")
        lines.append(f"For the likelier reading, set: {self._spell(answers)}")
        return "\n".join(lines)


def _column_lines(table: Table) -> list[str]:
    """A line about each column, or about those at both ends of a wide table."""
    indices = range(table.width)
    shown = sorted({*indices[:SHOWN_AT_EACH_END], *indices[-SHOWN_AT_EACH_END:]})
    lines = _aligned([_describe_column(table, index) for index in shown])
    if len(shown) < table.width:
        lines.insert(SHOWN_AT_EACH_END, "  ...")
    return lines


def _describe_column(table: Table, index: int) -> list[str]:
    column = table.column(index)
    name = table.name(index)[: cells.SHOWN_CHARACTERS] if table.names else ""
    contents = f"{column.kind}, {len(column.levels):,} different"
    return [str(index), name, contents, cells.listed(column.levels, SHOWN_LEVELS)]


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The rows as indented lines, with their fields below one another. A field that is empty in all takes no room."""
    widths = [max(map(len, fields)) for fields in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        padded = [field.ljust(width) for field, width in zip(row, widths, strict=True) if width]
        lines.append("  " + "  ".join(padded).rstrip())
    return lines
