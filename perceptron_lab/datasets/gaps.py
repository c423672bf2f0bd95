"""Missing values and stray text."""

from collections.abc import Sequence

import numpy as np

from perceptron_lab.datasets import cells
from perceptron_lab.datasets.sheet import Sheet, counted
from perceptron_lab.errors import InputError

DROP = "dataset.missing=drop leaves such rows out"
MEAN = "dataset.missing=mean fills in the training mean"


def settle_gaps(sheet: Sheet, indices: Sequence[int], missing: str, remedies: Sequence[str]) -> Sheet:
    """Refuse, drop or count the unusable cells of some columns, as `missing` says."""
    gaps = {index: rows for index in _suspects(sheet, indices) if (rows := sheet.columns[index].unusable()).any()}
    if not gaps:
        return sheet
    for index, rows in gaps.items():
        _refuse_unreadable(sheet, index, rows)
    total = sum(int(rows.sum()) for rows in gaps.values())
    incomplete = np.logical_or.reduce(list(gaps.values()))
    if missing == "mean":
        return sheet.with_note(f"{counted(total, 'missing value')} filled with the training mean")
    if missing == "drop":
        if incomplete.all():
            raise InputError(f"Every row of {sheet.source} has a missing value. Use dataset.missing=mean.")
        return sheet.keep(~incomplete).with_note(f"{counted(incomplete.sum(), 'incomplete row')} dropped")

    row = int(incomplete.argmax())
    index = next(index for index, rows in gaps.items() if rows[row])
    column = sheet.columns[index]
    problem = "the value is missing" if column.absent()[row] else f"'{column.cell(row)}' is not a finite number"
    if row == 0 and _is_wordy(sheet, row):
        problem += ", and the row looks like units or a second header"
        remedies = [DROP, "dataset.skip_rows skips rows above the header"]
    elif column.codes is not None and column.codes[row] >= 0 and np.isnan(column.numbers[row]):
        remedies = [*remedies, f"dataset.nominal={sheet.key(index)} reads the column as categories"]
    others = f" ({total:,} such cells in all)" if total > 1 else ""
    raise InputError(
        f"{sheet.place(row)}, {sheet.title(index)}: {problem}{others}. Correct it, or: {'; '.join(remedies)}."
    )


def _suspects(sheet: Sheet, indices: Sequence[int]) -> Sequence[int]:
    """The columns worth a look. One pass clears a whole matrix, whose columns are slow to walk."""
    if sheet.matrix is None:
        return indices
    outside = [index for index in indices if index >= sheet.matrix.shape[1]]
    with np.errstate(all="ignore"):
        return outside if len(outside) == len(indices) or np.isfinite(sheet.matrix.sum()) else indices


def _refuse_unreadable(sheet: Sheet, index: int, gaps: np.ndarray) -> None:
    """Stop at what no way of treating missing values should hide."""
    column, key = sheet.columns[index], sheet.key(index)
    if len(sheet) > 1 and column.absent().all():
        raise InputError(
            f"{sheet.source}: {sheet.title(index)} is empty. Fill it in, or train with dataset.drop={key}."
        )
    if column.codes is None:
        return
    for row in np.flatnonzero(gaps & np.isnan(column.numbers) & ~column.absent()).tolist():
        if cells.looks_numeric(column.cell(row)):
            raise InputError(
                f"{sheet.place(row)}, {sheet.title(index)}: '{column.cell(row)}' is not a plain number. "
                "Write it like -1234.5, without thousands marks or units, or: dataset.decimal=comma or point "
                f"names the decimal mark; dataset.nominal={key} reads the column as categories."
            )


def _is_wordy(sheet: Sheet, row: int) -> bool:
    """Whether a row has words, and no number, in the numeric columns."""
    numeric = [column for column in sheet.columns if not column.nominal]
    no_number = all(np.isnan(column.numbers[row]) for column in numeric)
    return no_number and any(not column.absent()[row] for column in numeric)
