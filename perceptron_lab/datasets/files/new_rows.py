"""A file of rows to predict for. What the model was trained on helps to read it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from perceptron_lab.datasets.files.reading import read_new_rows
from perceptron_lab.datasets.options import NO_SEPARATOR, FileLayout
from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.interview import as_overrides
from perceptron_lab.datasets.tabular.schema import Schema
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError


def read_to_predict(path: str, layout: FileLayout, schema: Schema, trained: Mapping[str, Any]) -> Table:
    """Where its layout leaves doubt, it is taken to be `trained`, that of the training file."""
    if len(schema.features) == 1 and not layout.separator and (lone := _lone_column(path, layout, schema, trained)):
        return lone
    table = read_new_rows(path, layout)
    doubts = {key for question in table.questions for key in question.keys}
    if unsettled := [question for question in table.questions if question.keys.keys() - trained.keys()]:
        raise InputError(f"{table.source}: {unsettled[0].doubt}. If so, add {as_overrides(unsettled[0].keys)}")
    return read_new_rows(path, replace(layout, **{key: trained[key] for key in doubts})) if doubts else table


def _lone_column(path: str, layout: FileLayout, schema: Schema, trained: Mapping[str, Any]) -> Table | None:
    """The file, if it holds the model's one column alone. Its commas and spaces then separate nothing."""
    layout = replace(layout, separator=NO_SEPARATOR, decimal=layout.decimal or trained.get("decimal"))
    try:
        lines = read_new_rows(path, replace(layout, header=False))
    except InputError:
        return None
    if lines.width > 1 or lines.layout["format"] not in ("text", "xlsx"):
        return None
    column, name = lines.column(0), schema.name(schema.features[0])
    if layout.header is not False and cells.likeness(column.cell(0)) == cells.likeness(name):
        return read_new_rows(path, replace(layout, header=True))
    all_have_separators = all(trained.get("separator", ",") in str(each) for each in column.words)
    if levels := schema.levels.get(schema.features[0]):
        is_lone = not all_have_separators or bool((column.positions_in(levels) >= 0).any())
        return read_new_rows(path, layout) if is_lone else None
    if not schema.vocabulary:
        has_several_names = column.unusable()[0] and "," in column.cell(0) if column.words else False
        is_lone = not (column.nominal or has_several_names or column.unusable()[1:].any())
        return read_new_rows(path, layout) if is_lone else None
    if all_have_separators or not schema.names:
        return None
    if layout.header is None and cells.likeness(name) not in cells.likeness(column.cell(0)):
        raise InputError(
            f"{lines.source}: column '{name}' is missing. For bare lines of text, add dataset.header=false"
        )
    return lines if layout.header is False else None
