"""A job that does not fit its sizes never reaches a kernel, and the bounds checks would see one that did."""

import gc
import weakref
from dataclasses import replace

import bounds
import numpy as np
import parity
import pytest
from scipy.sparse import csr_array

from perceptron_lab import InputError, PerceptronBatch
from perceptron_lab.backends import open_backend, shapes
from perceptron_lab.datasets.record import Samples
from perceptron_lab.engine.run import Run

VALIDATING = parity.Case("logistic", 6, recipe={"keep": "best_validation", "optimizer": "momentum"})


def fewer_draws(samples):
    return Samples(samples.x[:1].copy(), samples.y[:1].copy())


FAULTS = {
    "validation has 1 draws": lambda job: replace(job, validation=fewer_draws(job.validation)),
    "train.x has the shape": lambda job: replace(job, train=replace(job.train, x=job.train.x[:, 1:].copy())),
    "train.x is not a contiguous": lambda job: replace(job, train=replace(job.train, x=job.train.x[:, ::-1])),
    "norms is not a contiguous array of float64": lambda job: replace(job, norms=job.norms.astype(np.float32)),
    "snapshot_row leaves the range": lambda job: replace(job, snapshot_row=job.snapshot_row + 1),
    "criteria has the shape": lambda job: replace(job, criteria=job.criteria[1:]),
}


def run_with(fault):
    run = Run(*parity.set_up(open_backend("cpu", 1), VALIDATING))
    run.job = FAULTS[fault](run.job)
    return run


@pytest.mark.parametrize("fault", FAULTS)
def test_a_job_that_does_not_fit_is_refused(fault):
    run = run_with(fault)
    with pytest.raises(shapes.ShapeError, match=fault):
        run.finish()
    assert not run.state.epochs.any()


def test_measuring_checks_its_samples_too():
    run = Run(*parity.set_up(open_backend("cpu", 1), VALIDATING))
    with pytest.raises(shapes.ShapeError, match="samples has 1 draws"):
        run.backend.measure(
            run.job.algorithm.scoring, run.job.models, run.state.scaled_weights, fewer_draws(run.job.train)
        )


@pytest.mark.parametrize("fault", ["validation has 1 draws", "train.x has the shape", "snapshot_row leaves the range"])
def test_the_bounds_checks_see_what_the_shape_checks_keep_out(fault, monkeypatch):
    monkeypatch.setattr(shapes, "check_training", lambda *arguments: None)
    with pytest.raises(AssertionError, match="outside its array"), bounds.checked_kernels():
        next(run_with(fault).chunks())


def test_a_sparse_matrix_with_stray_indices_is_refused():
    x = csr_array((np.ones(2), [0, 1], [0, 1, 2]), shape=(2, 2000))
    x.indices[1] = 2000
    with pytest.raises(InputError, match="damaged"):
        PerceptronBatch(2000).fit(x, [0, 1])


@pytest.mark.parametrize("eager", [False, True])
def test_a_finished_runs_arrays_are_freed_without_the_garbage_collector(eager):
    """Or each batch of a sweep would hold its memory well into the next."""
    Run(*parity.set_up(open_backend("cpu", 1, eager=eager), VALIDATING)).finish().results()  # compiles
    gc.disable()
    try:
        run = Run(*parity.set_up(open_backend("cpu", 1, eager=eager), VALIDATING)).finish()
        run.results()
        run.history()
        arrays = [weakref.ref(run.state.scaled_weights), weakref.ref(run.problem.train.x)]
        del run
        assert [array() for array in arrays] == [None, None]
    finally:
        gc.enable()
