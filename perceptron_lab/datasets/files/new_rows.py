"""A file of rows to predict for. What the model was trained on helps to read it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from perceptron_lab.datasets.files.reading import read_new_rows
from perceptron_lab.datasets.options import NO_SEPARATOR, FileLayout
from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.column import Column
from perceptron_lab.datasets.tabular.questions import as_overrides
from perceptron_lab.datasets.tabular.schema import Schema
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError


def read_to_predict(path: str, layout: FileLayout, schema: Schema, trained: Mapping[str, Any]) -> Table:
    """The table in a file. Where its layout leaves doubt, it is taken to be `trained`, that of the training file."""
    if len(schema.features) == 1 and not layout.separator:
        lone_column = _read_lone_column(path, layout, schema, trained)
        if lone_column:
            return lone_column

    table = read_new_rows(path, layout)
    answers = {}
    for question in table.questions:
        for key in question.likelier:
            if key not in trained:
                raise InputError(f"{table.source}: {question.doubt}. If so, add {as_overrides(question.likelier)}")
            answers[key] = trained[key]
    if not answers:
        return table
    return read_new_rows(path, replace(layout, **answers))


def _read_lone_column(path: str, layout: FileLayout, schema: Schema, trained: Mapping[str, Any]) -> Table | None:
    """The file's table, if it holds the model's one column alone. Its commas and spaces then separate nothing."""
    layout = replace(layout, separator=NO_SEPARATOR, decimal=layout.decimal or trained.get("decimal"))
    lines = _read_lines(path, layout)
    if lines is None:
        return None
    column = lines.column(0)
    (index,) = schema.features
    name = schema.name(index)
    if layout.header is not False and cells.likeness(column.cell(0)) == cells.likeness(name):
        return read_new_rows(path, replace(layout, header=True))

    separator = trained.get("separator", ",")
    all_have_separators = all(separator in str(line) for line in column.words)
    if index in schema.vocabulary:
        if all_have_separators or not schema.names:
            return None
        return _bare_texts(lines, name, layout)
    if schema.levels.get(index):
        is_lone = not all_have_separators or bool((column.positions_in(schema.levels[index]) >= 0).any())
    else:
        is_lone = _holds_one_number_a_line(column)
    return read_new_rows(path, layout) if is_lone else None


def _read_lines(path: str, layout: FileLayout) -> Table | None:
    """A table with each line of a text file or worksheet as one cell, if the file can be read so."""
    try:
        lines = read_new_rows(path, replace(layout, header=False))
    except InputError:
        return None
    if lines.width > 1 or lines.layout["format"] not in ("text", "xlsx"):
        return None
    return lines


def _holds_one_number_a_line(lines: Column) -> bool:
    """Whether each line is a number. The first may be one name instead."""
    is_unusable = lines.unusable()
    if lines.nominal or is_unusable[1:].any():
        return False
    has_several_names = bool(lines.words) and is_unusable[0] and "," in lines.cell(0)
    return not has_several_names


def _bare_texts(lines: Table, name: str, layout: FileLayout) -> Table | None:
    """The lines as texts, if the user says that they have no header. It asks if none seems to name the column."""
    if layout.header is False:
        return lines
    first_line = lines.column(0).cell(0)
    if layout.header is None and cells.likeness(name) not in cells.likeness(first_line):
        raise InputError(
            f"{lines.source}: column '{name}' is missing. For bare lines of text, add dataset.header=false"
        )
    return None
