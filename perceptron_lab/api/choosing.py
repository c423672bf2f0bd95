"""From the best setting to a model that one can use."""

from dataclasses import dataclass, replace

import numpy as np

from perceptron_lab.analysis.best import Best, Verdict
from perceptron_lab.backends import open_backend
from perceptron_lab.datasets.expansion import Expanded
from perceptron_lab.datasets.real import RealData
from perceptron_lab.datasets.record import Dataset, Streams
from perceptron_lab.datasets.tabular.encoding import Encoder, Scaling
from perceptron_lab.datasets.tabular.schema import Schema
from perceptron_lab.errors import InputError
from perceptron_lab.sweeps.plan import Batch
from perceptron_lab.sweeps.runner import Trainer, problems_of
lazy from perceptron_lab.model import PerceptronBatch


@dataclass(frozen=True, eq=False, repr=False)
class Choice(Best):
    """A `Best` that can train its setting again."""

    trainer: Trainer
    first_run: Batch

    def refit(self) -> PerceptronBatch:
        """The leader, with its first seed, trained on all but the test rows, or `dataset.train_size` of those."""
        return self.refit_and_measure()[0]

    def refit_and_measure(self) -> tuple[PerceptronBatch, dict[str, float]]:
        """With that model's own measures on the test rows, if there are any."""
        if self.verdict in (Verdict.DIVERGED, Verdict.UNFINISHED):
            raise InputError(f"There is no setting to refit: {self.reason()}")
        trainer, batch, (subgrid, outline) = self.trainer, self.first_run, (self.group.subgrid, self.group.outline)
        dataset, changes = _with_nothing_to_choose(trainer.sources.dataset(subgrid, outline)), {}
        is_fresh = bool(subgrid.config.get("dataset.fresh"))
        learner = trainer.module(batch).learner.suited_to(len(outline.classes), is_fresh)
        if learner.validates:
            keep = "average" if learner.keep == "average" else "last"
            changes = {"stop": "never", "keep": keep, "max_epochs": self._epochs_that_validation_chose()}
        module, backend = trainer.module(batch, dataset.outline.features, **changes), trainer.backend(batch)
        streams = Streams(backend, module.seed.cpu().numpy())
        ((_, problem),) = problems_of(subgrid, dataset, backend, streams, 0)
        run = module.begin(problem).finish()
        module.take(run.outcome(), run.progress())
        measures = {name: float(values[0]) for name, values in run.results().items() if name.startswith("test_")}
        return for_raw_data(module, dataset, 0), measures

    def _epochs_that_validation_chose(self) -> int:
        """The test of `patience` fails just when the validation rows find better weights than any before."""
        run = self.trainer.start(self.first_run).finish()
        if run.learner.stop != "patience":
            epochs = int(run.state.epochs.max())
            run = self.trainer.start(self.first_run, stop="patience", patience=epochs, max_epochs=epochs).finish()
        return max(1, int(run.state.failed_at.max()))


def _with_nothing_to_choose(dataset: Dataset) -> Dataset:
    if isinstance(dataset, Expanded):
        return replace(dataset, plain=_with_nothing_to_choose(dataset.plain))
    return dataset.with_nothing_to_choose() if isinstance(dataset, RealData) else dataset


def for_raw_data(module: PerceptronBatch, dataset: Dataset, fold: int) -> PerceptronBatch:
    """Give a module of one row its data's own labels, and the encoding that its training rows had."""
    plain, seed = dataset.plain if isinstance(dataset, Expanded) else dataset, int(module.seed[0])
    if isinstance(plain, RealData):
        module.encoder, module.labels = plain.encoder(seed, fold), plain.labels
    else:
        module.labels = [int(name) for name in plain.outline.classes]
    if isinstance(dataset, Expanded):
        train = plain.draw(Streams(open_backend("cpu", 1), np.array([seed])), fold).train
        (expansion,) = dataset.expansions_of(train)
        encoder = module.encoder or Encoder(Schema.of_numbers(plain.outline.features), Scaling())
        module.encoder = replace(encoder, expansion=expansion)
    return module
