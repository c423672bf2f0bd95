"""The benchmark's peers do the same work as we do. Nothing here is timed."""

from dataclasses import replace
from pathlib import Path

import pytest


@pytest.fixture
def scripts(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    import benchmark
    import workloads

    return benchmark, workloads


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_every_peer_agrees_on_equal_epochs_and_a_wrong_one_is_caught(scripts):
    benchmark, workloads = scripts
    contest = benchmark.Contest(workloads.equal_epochs("perceptron", 3, 20, 30, 3), "float64", repeats=1)

    def too_slow(task):
        return benchmark.PEERS["torch"](replace(task, lr=task.lr * 0.99))

    assert contest.compare(benchmark.PEERS | {"too slow": too_slow})[2] == ["too slow"]


def test_the_gpus_peers_agree_on_a_ragged_job(scripts):
    benchmark, workloads = scripts
    contest = benchmark.Contest(workloads.ragged("perceptron", 3, 2, samples=12, rates=3), "float64", repeats=1)
    assert contest.compare({name: benchmark.PEERS[name] for name in benchmark.GPU_PEERS})[2] == []
