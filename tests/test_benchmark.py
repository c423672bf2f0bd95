"""The benchmark's peers do the same work as we do. Nothing here is timed."""

from dataclasses import replace

from workloads import equal_epochs, ragged
lazy from benchmark import PEERS
lazy from contest import Contest


def test_every_peer_agrees_on_equal_epochs_and_a_wrong_one_is_caught():
    contest = Contest(equal_epochs("perceptron", features=3, models=20, samples=30, epochs=3), "float64", repeats=1)

    def too_slow(task):
        return PEERS["torch"](replace(task, lr=task.lr * 0.99))

    _, _, differing = contest.compare(PEERS | {"too slow": too_slow})
    assert differing == ["too slow"]


def test_the_gpus_peers_agree_on_a_ragged_job():
    contest = Contest(ragged("perceptron", features=3, seeds=2, samples=12, rates=3), "float64", repeats=1)
    _, _, differing = contest.compare({name: PEERS[name] for name in ("jax", "torch")})
    assert differing == []
