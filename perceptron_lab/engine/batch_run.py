"""A batch's rows as one training, though they may need several runs: one for each width of their data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from perceptron_lab.engine.curves import joined
from perceptron_lab.engine.measures import Columns
from perceptron_lab.engine.run import Run


@dataclass(frozen=True)
class BatchRun:
    """Several runs that are used as one `Run` is. The first of them has the batch's first row."""

    runs: list[Run]
    places: list[np.ndarray]  # of each run's rows in the batch, ascending

    def chunks(self) -> Iterator[float]:
        """Train each run in turn. After each chunk, yield the share of all the rows that are done."""
        rows = sum(map(len, self.places))
        rows_done = 0
        for run, places in zip(self.runs, self.places, strict=True):
            for share in run.chunks():
                yield (rows_done + share * len(places)) / rows
            rows_done += len(places)

    @property
    def fingerprint(self) -> np.ndarray:
        """The first run's fingerprint, for as many of the batch's first rows as are its own."""
        places = self.places[0]
        leading_rows = np.count_nonzero(places == np.arange(len(places)))
        return self.runs[0].fingerprint[:leading_rows]

    def snapshot(self) -> Columns:
        checkpoint: Columns = {}
        for number, run in enumerate(self.runs):
            checkpoint |= {_prefix(number) + name: values for name, values in run.snapshot().items()}
        return checkpoint | {"fingerprint": self.fingerprint}

    def restore(self, checkpoint: Mapping[str, np.ndarray]) -> None:
        for number, run in enumerate(self.runs):
            prefix = _prefix(number)
            names = [name for name in checkpoint if name.startswith(prefix)]
            run.restore({name.removeprefix(prefix): checkpoint[name] for name in names})

    def results(self) -> Columns:
        parts = [run.results() for run in self.runs]
        if len(parts) == 1:
            return parts[0]
        return _sorted_by(np.concatenate(self.places), joined(parts))

    def history(self) -> Columns:
        parts = []
        for run, places in zip(self.runs, self.places, strict=True):
            history = run.history()
            if history:
                parts.append(history | {"row": places[history["row"]]})
        if not parts:
            return {}
        if len(parts) == 1:
            return parts[0]
        history = joined(parts)
        return _sorted_by(history["row"], history)


def _sorted_by(places: np.ndarray, columns: Columns) -> Columns:
    order = places.argsort(kind="stable")
    return {name: values[order] for name, values in columns.items()}


def _prefix(number: int) -> str:
    """What the names in a run's checkpoint begin with. The first run's are like those of a `Run` by itself."""
    return f"run {number}: " if number else ""
