"""From the best setting to a model that one can use."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from perceptron_lab.analysis.best import Best, Verdict
from perceptron_lab.analysis.pictures import plain_of
from perceptron_lab.backends import open_backend
from perceptron_lab.datasets.expansion import Expanded
from perceptron_lab.datasets.real import RealData
from perceptron_lab.datasets.record import Dataset, Streams
from perceptron_lab.datasets.tabular.encoding import Encoder, Scaling
from perceptron_lab.datasets.tabular.schema import Schema
from perceptron_lab.engine.measures import MEASURES
from perceptron_lab.errors import InputError
from perceptron_lab.sweeps.plan import Batch
from perceptron_lab.sweeps.trainer import Trainer, problems_of
lazy from perceptron_lab.model import PerceptronBatch


@dataclass(frozen=True, eq=False, repr=False)
class Choice(Best):
    """A `Best` that can train its setting again."""

    trainer: Trainer
    first_run: Batch

    def refit(self) -> PerceptronBatch:
        """Return the leader, with its first seed, trained on all but the test rows, or `dataset.train_size` of them."""
        model, _ = self.refit_and_measure()
        return model

    def refit_and_measure(self) -> tuple[PerceptronBatch, dict[str, float]]:
        """Return the model that `refit` gives, and its measures on the test rows by name, if there are any."""
        if self.verdict in (Verdict.DIVERGED, Verdict.UNFINISHED):
            raise InputError(f"There is no setting to refit: {self.reason()}")
        subgrid = self.group.subgrid
        dataset = _with_nothing_to_choose(self.trainer.sources.dataset(subgrid, self.group.data_info))
        module = self.trainer.module(self.first_run, dataset.data_info.features, **self._keys_without_validation())
        backend = self.trainer.backend(self.first_run)
        streams = Streams(backend, module.seed.cpu().numpy())
        ((_, problem),) = problems_of(subgrid, dataset, backend, streams, fold=0)
        run = module.begin(problem).finish()
        module.take(run.outcome(), run.progress())

        results = run.results()
        on_test_rows = [name for name, measure in MEASURES.items() if measure.samples == "test" and name in results]
        measures = {name: float(results[name][0]) for name in on_test_rows}
        return for_raw_data(module, dataset, fold=0), measures

    def _keys_without_validation(self) -> dict[str, Any]:
        """Return the keys that must change, now that there are no validation rows to end training."""
        is_fresh = bool(self.group.subgrid.config.dataset.fresh)
        learner = self.trainer.module(self.first_run).learner.suited_to(self.group.data_info.task.classes, is_fresh)
        if not learner.validates:
            return {}
        keep = "last" if learner.keeper.stores else learner.keep
        return {"stop": "never", "keep": keep, "max_epochs": self._epochs_that_validation_chose()}

    def _epochs_that_validation_chose(self) -> int:
        """Return the epoch with the best weights on the validation rows: the last in which `patience` failed."""
        run = self.trainer.start(self.first_run).finish()
        if run.learner.stop != "patience":
            epochs = int(run.epochs_by_model().max())
            run = self.trainer.start(self.first_run, stop="patience", patience=epochs, max_epochs=epochs).finish()
        return max(1, run.last_failed_epoch())


def _with_nothing_to_choose(dataset: Dataset) -> Dataset:
    """Return the dataset with its validation rows and folds given back to training."""
    if isinstance(dataset, Expanded):
        return replace(dataset, plain=_with_nothing_to_choose(dataset.plain))
    return dataset.with_nothing_to_choose() if isinstance(dataset, RealData) else dataset


def for_raw_data(module: PerceptronBatch, dataset: Dataset, fold: int) -> PerceptronBatch:
    """Give a module of one row its data's own labels, and the encoding that its training rows had."""
    plain = plain_of(dataset)
    seed = int(module.seed[0])
    if isinstance(plain, RealData):
        module.encoder = plain.encoder(seed, fold)
        module.labels = plain.labels
    else:
        module.labels = [int(name) for name in plain.data_info.classes]
    if isinstance(dataset, Expanded):
        streams = Streams(open_backend("cpu", 1), np.array([seed]))
        (expansion,) = dataset.expansions_of(plain.draw(streams, fold).train)
        encoder = module.encoder or Encoder(Schema.of_numbers(plain.data_info.features), Scaling())
        module.encoder = replace(encoder, expansion=expansion)
    return module
