"""A batch's rows as one training, though they may need several runs: one for each width of their data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from perceptron_lab.engine.measures import Columns
from perceptron_lab.engine.run import Run, joined


@dataclass(frozen=True)
class BatchRun:
    """It is used as a `Run` is. The first of its runs has the batch's first row."""

    runs: list[Run]
    places: list[np.ndarray]  # of each run's rows in the batch, ascending

    def chunks(self) -> Iterator[float]:
        rows = sum(map(len, self.places))
        done = 0
        for run, places in zip(self.runs, self.places, strict=True):
            for share in run.chunks():
                yield (done + share * len(places)) / rows
            done += len(places)

    @property
    def fingerprint(self) -> np.ndarray:
        """Of those first rows of the batch that the first run has."""
        places = self.places[0]
        leading = np.count_nonzero(places == np.arange(len(places)))
        return self.runs[0].fingerprint[:leading]

    def snapshot(self) -> Columns:
        saved: Columns = {}
        for number, run in enumerate(self.runs):
            saved |= {_prefix(number) + name: values for name, values in run.snapshot().items()}
        return saved | {"fingerprint": self.fingerprint}

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        for number, run in enumerate(self.runs):
            prefix = _prefix(number)
            run.restore({name.removeprefix(prefix): saved[name] for name in saved if name.startswith(prefix)})

    def results(self) -> Columns:
        parts = [run.results() for run in self.runs]
        if len(parts) == 1:
            return parts[0]
        order = np.concatenate(self.places).argsort()
        return {name: values[order] for name, values in joined(parts).items()}

    def history(self) -> Columns:
        parts = []
        for run, places in zip(self.runs, self.places, strict=True):
            if history := run.history():
                parts.append(history | {"row": places[history["row"]]})
        if len(parts) < 2:
            return parts[0] if parts else {}
        history = joined(parts)
        order = history["row"].argsort(kind="stable")
        return {name: values[order] for name, values in history.items()}


def _prefix(number: int) -> str:
    """Of the names in a run's snapshot. The first run's have none, like those of a `Run` by itself."""
    return f"run {number}: " if number else ""
