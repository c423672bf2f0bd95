"""The benchmark's peers do the same work as we do. Nothing here is timed."""

from dataclasses import replace

from workloads import equal_epochs, ragged
lazy from benchmark import PEERS
lazy from contest import Contest


def test_every_peer_agrees_on_equal_epochs_and_a_wrong_one_is_caught():
    contest = Contest(equal_epochs("perceptron", 3, 20, 30, 3), "float64", repeats=1)

    def too_slow(task):
        return PEERS["torch"](replace(task, lr=task.lr * 0.99))

    assert contest.compare(PEERS | {"too slow": too_slow})[2] == ["too slow"]


def test_the_gpus_peers_agree_on_a_ragged_job():
    contest = Contest(ragged("perceptron", 3, 2, samples=12, rates=3), "float64", repeats=1)
    assert contest.compare({name: PEERS[name] for name in ("jax", "torch")})[2] == []
