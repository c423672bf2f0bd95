"""The Triton back end as users get it: each kernel must first match the plain definition on a tiny job."""

from dataclasses import replace

import numpy as np

from perceptron_lab.backends import shapes
from perceptron_lab.backends.algorithm import Algorithm
from perceptron_lab.backends.contract import NO_SLOT, NO_STEP, Backend, Chunk, Job, Models, Snapshots, TrainState
from perceptron_lab.backends.cuda.backend import TritonBackend
from perceptron_lab.backends.eager import EagerBackend
from perceptron_lab.datasets.record import Samples
from perceptron_lab.errors import DeviceError, first_line
from perceptron_lab.formulas import Array
from perceptron_lab.learning import stopping

MODELS = 35  # more than a program holds
MODELS_PER_GROUP = 20  # that see the same samples
EPOCHS = 3
LARGE = 1e9  # beside any loss or length of the trial
ROUNDING = {"float32": 1e-3, "float64": 1e-8}
AGREEING_UPDATES = 0.75  # a step that lands on the margin may, by rounding, be followed by a tiny one

_trusted: set[tuple[str, Algorithm]] = set()  # in this process


class CheckedTritonBackend(TritonBackend):
    def advance(self, job: Job, state: TrainState, chunk: Chunk) -> None:
        if (self.device, job.algorithm) not in _trusted:
            self._check(job, chunk)
            _trusted.add((self.device, job.algorithm))
        super().advance(job, state, chunk)

    def _check(self, job: Job, chunk: Chunk) -> None:
        try:
            ours = Trial(TritonBackend(self.device), job, chunk).outcome()
        except self.out_of_memory:
            raise
        except Exception as error:  # Triton, its assembler and the driver each have their own
            raise DeviceError(f"the kernel fails on {self.device_name} ({first_line(error)})") from error
        plain = Trial(EagerBackend("cpu"), job, chunk).outcome()
        compared = plain["status"] != stopping.DIVERGED
        for name, expected in plain.items():
            if not _agree(name, ours[name], expected, compared, ROUNDING[job.algorithm.scoring.dtype]):
                raise DeviceError(
                    f"the kernel compiled for {self.device_name} differs from the plain definition on a trial, in "
                    f"`{name}`, so nothing was trained with it"
                )


def _agree(name: str, ours: np.ndarray, expected: np.ndarray, compared: np.ndarray, rounding: float) -> bool:
    if expected.dtype.kind == "i":
        needed_share = AGREEING_UPDATES if name.endswith("updates") else 1
        return bool(np.mean(ours == expected) >= needed_share)
    expected = expected[compared]
    scale = np.abs(expected).max(initial=0, where=np.isfinite(expected))
    return np.allclose(ours[compared], expected, 0, rounding * scale, equal_nan=True)


def _small_like(count: int) -> int:
    """A small count that gets the same compiled code: Triton tells apart 1, the multiples of 16, and the rest."""
    if count <= 18:
        return count
    return 16 if count % 16 == 0 else 18


class Trial:
    """A tiny job that needs the same kernel as a real one. Its Gaussian data has no ties for rounding to settle."""

    def __init__(self, backend: Backend, real_job: Job, real_chunk: Chunk):
        self.backend = backend
        self.real_job = real_job
        self.real_chunk = real_chunk
        self.algorithm = real_job.algorithm
        self.scoring = real_job.algorithm.scoring
        self.random = np.random.default_rng(0)
        self.rates = self.random.uniform(0.01, 0.03, MODELS)
        self.unit = self.rates if self.algorithm.is_plain else np.ones(MODELS)

    def outcome(self) -> dict[str, np.ndarray]:
        """All that training and measuring give, on the host."""
        job = self._job()
        state = self._state()
        chunk = self._chunk(job, state)
        self.backend.advance(job, state, chunk)
        measures = self.backend.measure(self.scoring, job.models, state.scaled_weights, job.train)
        outcome = state._asdict() | measures._asdict() | {"history": chunk.snapshots.scaled_weights}
        return {name: self.backend.to_host(values) for name, values in outcome.items()}

    def _job(self) -> Job:
        real = self.real_job
        backend = self.backend
        train = self._samples_like(real.train)
        group = np.arange(MODELS) // MODELS_PER_GROUP
        options = np.repeat(backend.to_host(real.models.options[:1]), MODELS, axis=0)
        models = Models(
            unit=self._reals(self.unit),
            rate=self._reals(self.rates),
            draw=backend.asarray(group),
            head=self._reals(group),
            options=self._reals(options),
        )
        return replace(
            real,
            train=train,
            loss_set=train if real.loss_set is real.train else self._samples_like(real.loss_set),
            validation=train if real.validation is real.train else self._samples_like(real.validation),
            norms=backend.dot(train.x, train.x),
            batch_size=_small_like(real.batch_size),
            models=models,
            order_key=backend.asarray(group + 1),
            criteria=backend.asarray(self._criteria()),
            snapshot_row=backend.asarray(np.arange(MODELS)),
        )

    def _criteria(self) -> np.ndarray:
        """Each is far too low for some models and far too high for the rest; but all are under their ceiling."""
        criteria = self.random.choice([-1.0, LARGE], (MODELS, len(self.algorithm.criteria)))
        criteria[:, self.algorithm.criteria.index("ceiling")] = LARGE
        return criteria

    def _state(self) -> TrainState:
        width = self.scoring.width
        weights = self.random.normal(size=(MODELS, width)) * 0.6 / self.unit[:, None]
        kept = weights.copy() if self.algorithm.has_kept else np.empty((MODELS, 0))
        optimizer_state = self.random.uniform(0.1, 1, (MODELS, len(self.scoring.optimizer_state), width))
        review_state = self.random.uniform(0, 1, (MODELS, len(self.algorithm.review_state)))
        counts = [self.backend.asarray(np.zeros(MODELS, np.int64)) for _ in shapes.COUNTS]
        vectors = [self._reals(vector) for vector in (weights, kept, optimizer_state)]
        return TrainState._make([*vectors, self.backend.asarray(review_state), *counts])

    def _chunk(self, job: Job, state: TrainState) -> Chunk:
        """Its one snapshot is taken after the first step, or else after the first epoch."""
        epochs = min(EPOCHS, job.limits["max_epochs"])
        factors = np.ones((epochs, 1 if self.real_chunk.factors.shape[1] == 1 else job.steps_per_epoch))
        if self.algorithm.has_factors:
            factors = self.random.uniform(0.5, 1, factors.shape)
        slots = np.full(epochs, 1 if self.algorithm.snapshots_by_step else NO_SLOT)
        slots[0] = 0
        return Chunk(
            live=self.backend.asarray(np.arange(MODELS)),
            first=0,
            last=epochs,
            steps_before=0,
            factors=self._reals(factors),
            snapshots=Snapshots.like(state, self.backend.xp, MODELS, 1),
            snapshot_steps=np.array([1, NO_STEP]),
            snapshot_slots=slots,
        )

    def _samples_like(self, real: Samples) -> Samples:
        features = self.scoring.features
        shape = (2 * EPOCHS, _small_like(real.y.shape[1]))  # two groups of models, which may each have fresh samples
        x = self.random.normal(size=(*shape, features)) / features**0.5
        y = self.random.integers(0, 3, shape) if self.scoring.one_vs_rest else self.random.choice([-1, 1], shape)
        weight = None if real.weight is None else self._reals(self.random.uniform(0.5, 2, shape))
        return Samples(self._reals(x), self._reals(y), weight)

    def _reals(self, values: np.ndarray) -> Array:
        return self.backend.asarray(values, self.scoring.dtype)
