"""Any mix of keys is refused by name before any work, or else is right in every way. See `mixes.checks`.

The quick form covers every pair of keys. For a longer run, of mixes drawn at random:

    python scripts/test tests/test_all_options.py --mixes 3000
"""

import itertools
import shutil
from pathlib import Path

import bounds
import pytest
from mixes import drawing, tables
from mixes.checks import Trial

from perceptron_lab.backends.cpu.schedule import block_kinds

MIXES_A_ROUND = 20
MOST_FRAGILE = 0.25  # the share of rows whose course may hang on rounding, as that of whole numbers with ties does


@pytest.fixture(autouse=True)
def small_bundled_data(monkeypatch):
    monkeypatch.setattr("perceptron_lab.datasets.real.bundled_table", tables.small_bundled_table)


def check_mixes(mixes, drawer, subtests, caplog, monkeypatch):
    for refusal, mix in drawer.refusals.items():
        assert drawing.keys_named_in(refusal) or refusal.startswith(drawing.FILE_NAMES), (refusal, mix)
    fragile = 0
    for number, mix in enumerate(mixes):
        monkeypatch.setattr(block_kinds, "COMPILE_CYCLES", 0 if number % 4 == 0 else 1e18)  # wide blocks compile slowly
        caplog.clear()
        with subtests.test(msg=drawing.as_command(mix)), bounds.checked_kernels():
            fragile += Trial(mix, Path(str(number)), number).check_all()
            assert "the views lack" not in caplog.text
            shutil.rmtree(str(number))
    assert fragile <= MOST_FRAGILE * len(mixes) + 2


@pytest.mark.parametrize("of_files", [True, False], ids=["with a key of files", "others"])
def test_every_pair_of_keys(of_files, subtests, caplog, monkeypatch):
    pairs = {
        pair for pair in drawing.possible_pairs() if (drawing.options_with("dataset", pair) == ["file"]) == of_files
    }
    drawer = drawing.Drawer(0, "files")
    mixes, refused_pairs = drawer.covering(pairs)
    covered = {pair for mix in mixes for pair in itertools.combinations(drawing.keys_set_in(mix), 2)}
    assert pairs - covered <= refused_pairs
    for pair in refused_pairs:
        assert any(set(pair) <= set(drawing.keys_named_in(refusal)) for refusal in drawer.refusals), pair
    check_mixes(mixes, drawer, subtests, caplog, monkeypatch)


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        rounds = -(-metafunc.config.getoption("mixes") // MIXES_A_ROUND)
        no_rounds = pytest.param(0, marks=pytest.mark.skip(reason="the longer run needs --mixes"))
        metafunc.parametrize("seed", range(rounds) or [no_rounds])


def test_random_mixes(seed, subtests, caplog, monkeypatch):
    drawer = drawing.Drawer(seed, "files")
    mixes = [drawer.random_mix() for _ in range(MIXES_A_ROUND)]
    check_mixes(mixes, drawer, subtests, caplog, monkeypatch)
