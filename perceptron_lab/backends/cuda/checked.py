"""The Triton back end as users get it: each kernel must first match the plain definition on a tiny job."""

from dataclasses import replace

import numpy as np

from perceptron_lab.backends.contract import Backend, Chunk, Job, Method, Models, State, Trail
from perceptron_lab.backends.cuda.backend import TritonBackend
from perceptron_lab.backends.eager import EagerBackend
from perceptron_lab.datasets.record import Samples
from perceptron_lab.errors import DeviceError, first_line
from perceptron_lab.formulas import Array
from perceptron_lab.learning import stopping

MODELS = 35  # more than a program holds
EPOCHS = 3

_trusted: set[tuple[str, Method]] = set()  # in this process


class CheckedTritonBackend(TritonBackend):
    def advance(self, job: Job, state: State, chunk: Chunk) -> None:
        if (self.device, job.method) not in _trusted:
            try:
                wrong = _disagreement(TritonBackend(self.device), job, chunk)
            except self.out_of_memory:
                raise
            except Exception as error:  # Triton, its assembler and the driver each have their own
                raise DeviceError(f"the kernel fails on {self.device_name} ({first_line(error)})") from error
            if wrong:
                raise DeviceError(
                    f"the kernel compiled for {self.device_name} differs from the plain definition on a trial, in "
                    f"`{wrong}`, so nothing was trained with it"
                )
            _trusted.add((self.device, job.method))
        super().advance(job, state, chunk)


def _disagreement(backend: Backend, job: Job, chunk: Chunk) -> str:
    """The first thing in which the back end differs from plain torch on the CPU, on a job like this one; if any."""
    ours, plain = (_outcome(each, job, chunk) for each in (backend, EagerBackend("cpu")))
    compared = plain["status"] != stopping.DIVERGED
    rounding = 1e-3 if job.method.scoring.dtype == "float32" else 1e-8
    for name, expected in plain.items():
        if expected.dtype.kind == "i":  # a step that lands on the margin may, by rounding, be followed by a tiny one
            agrees = np.mean(ours[name] == expected) >= (0.75 if name in ("updates", "recent") else 1)
        else:
            scale = np.abs(expected[compared]).max(initial=0, where=np.isfinite(expected[compared]))
            agrees = np.allclose(ours[name][compared], expected[compared], 0, rounding * scale, equal_nan=True)
        if not agrees:
            return name
    return ""


def _like(count: int) -> int:
    """A small count that gets the same compiled code: Triton tells apart 1, the multiples of 16, and the rest."""
    return count if count <= 18 else 16 if count % 16 == 0 else 18


def _outcome(backend: Backend, like: Job, like_chunk: Chunk) -> dict[str, np.ndarray]:
    """Gaussian data has no ties, which rounding could settle either way."""
    rng, scoring = np.random.default_rng(0), like.method.scoring

    def reals(values: np.ndarray) -> Array:
        return backend.asarray(values, scoring.dtype)

    def samples(count: int) -> Samples:
        shape = 2 * EPOCHS, count  # two groups of models, which may each have fresh samples
        labels = rng.integers(0, 3, shape) if scoring.one_vs_rest else rng.choice([-1, 1], shape)
        weights = None if like.train.weight is None else reals(rng.uniform(0.5, 2, shape))
        return Samples(
            reals(rng.normal(size=(*shape, scoring.features)) / scoring.features**0.5), reals(labels), weights
        )

    train, group = samples(_like(like.train.y.shape[1])), np.arange(MODELS) // 20
    options, rates = (
        np.repeat(backend.to_host(like.models.options[:1]), MODELS, axis=0),
        rng.uniform(0.01, 0.03, MODELS),
    )
    everyone = backend.asarray(np.arange(MODELS))
    unit = rates if like.method.is_plain else np.ones(MODELS)
    loss_set, judged = (
        train if own is like.train else samples(_like(own.y.shape[1])) for own in (like.loss_set, like.judged)
    )
    job = replace(
        like,
        train=train,
        loss_set=loss_set,
        judged=judged,
        norms=backend.dot(train.x, train.x),
        batch_size=_like(like.batch_size),
        models=Models(reals(unit), reals(rates), backend.asarray(group), reals(group), reals(options)),
        key=backend.asarray(group + 1),
        goal=backend.asarray(rng.choice([-1.0, 1e9], MODELS)),
        ceiling=backend.asarray(np.full(MODELS, 1e9)),
        safe=backend.asarray(rng.choice([0.0, 1e3], MODELS)),
        watch=everyone,
    )
    units = rng.normal(size=(MODELS, scoring.width)) * 0.6 / unit[:, None]
    memory = units[:, : 0 if like.method.keep == "last" else None].copy()
    moments = rng.uniform(0.1, 1, (MODELS, len(scoring.states), scoring.width))
    counters = (backend.asarray(np.zeros(MODELS, np.int64)) for _ in State._fields[4:])
    state = State(reals(units), reals(memory), reals(moments), backend.asarray(np.full(MODELS, 1e9)), *counters)
    trail, epochs = Trail.like(state, backend.xp, MODELS, 1), min(EPOCHS, job.max_epochs)
    steps = 1 if like_chunk.factors.shape[1] == 1 else -(-train.y.shape[1] // job.batch_size)
    factors = reals(rng.uniform(0.5, 1, (epochs, steps)) if job.method.scheduled else np.ones((epochs, steps)))
    slots = np.r_[0, [1 if job.method.records_steps else -1] * (epochs - 1)].astype(np.int64)
    marks = np.array([like_chunk.extra_steps + 1, -1])
    backend.advance(job, state, Chunk(everyone, 0, epochs, factors, slots, marks, trail, like_chunk.extra_steps))
    measures = backend.measure(scoring, job.models, state.units, train)
    outcome = state._asdict() | measures._asdict() | {"history": trail.units}
    return {name: backend.to_host(values) for name, values in outcome.items()}
