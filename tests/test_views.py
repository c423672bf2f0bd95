"""Figures, the page and TensorBoard, read as files and in a real browser."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import perceptron_lab

HOSTILE = ["<script>alert(1)</script>", r"=1+$\frac{$", "../[bold]x"]


def figures_of(done):
    names = {path.stem for path in (done.path / "figures").glob("*.png")}
    assert names == {path.stem for path in (done.path / "figures").glob("*.pdf")}
    return names


def scalars(run, tag_pattern):
    events = EventAccumulator(str(run)).Reload()
    (tag,) = [tag for tag in events.Tags()["scalars"] if re.search(tag_pattern, tag)]
    return {event.step: event.value for event in events.Scalars(tag)}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("", {"learning_curves"}),
        (
            "dataset=xor lr=0.1,1 seed=0,1",
            {"epochs_against_rate", "fit_against_rate", "learning_curves", "decision_boundaries"},
        ),
        ("dataset=wine max_epochs=3 history_seeds=0", {"confusion_matrices"}),
        (
            "dataset=regression rule=delta lr=1e100,1e120",
            {"epochs_against_rate", "fit_against_rate", "learning_curves"},
        ),
        ("stop=never lr=0.1,1 max_epochs=3", {"fit_against_rate", "learning_curves"}),
        (
            "lr=0.1,1 init.scale=0,1,1000 max_epochs=5 seed=0,1 history_seeds=0",
            {
                "epochs_against_rate",
                "fit_against_rate",
                "rate_by_scale",
                "converged_against_numbers",
                "converged_by_epoch",
            },
        ),
    ],
)
def test_only_the_figures_that_suit_are_drawn(sweep, overrides, expected):
    assert figures_of(sweep(overrides, views=True)) == expected


def test_tensorboard_never_shows_a_capped_median_as_epochs(sweep):
    done = sweep("rule=delta init=zeros lr=0.0001,0.01,1 seed=range(9) hold=1", views=True)
    board = done.path / "tensorboard"
    assert scalars(board / "group/iris, delta, zeros", "epochs by rate.*/median") == {
        -200: done.summary["epochs_median"][1]
    }
    assert scalars(board / "group/iris, delta, zeros", "share diverged") == {-400: 0, -200: 0, 0: 1}
    row = board / "table/iris, delta, zeros, lr=0.01"
    assert scalars(row, "median") == {0: done.summary["epochs_median"][1]}
    assert (
        "table/epochs_median"
        not in EventAccumulator(str(row.with_name("iris, delta, zeros, lr=1"))).Reload().Tags()["scalars"]
    )
    lengths = [len(scalars(board / f"lr={lr}", "learning curves.*train_error")) for lr in ("0.0001", "0.01", "1")]
    assert lengths == [1000, done.results.query("lr == 0.01 and seed < 8")["epochs"].max(), 1]


def test_users_names_stay_text_and_views_are_rebuilt_without_the_data(lab, sweep):
    x = np.random.default_rng(0).normal(size=(30, 2))
    frame = pd.DataFrame(x, columns=HOSTILE[:2]).assign(label=HOSTILE * 10)
    frame.to_csv("data.csv", index=False)
    done = sweep(
        "dataset=file dataset.path=data.csv max_epochs=3", **{"dataset.positive": [*HOSTILE, None]}, views=True
    )
    figures, page = figures_of(done), (done.path / "report.html").read_text()
    assert {"decision_boundaries", "confusion_matrices"} <= figures
    assert "<script>" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    with (done.path / "summary.csv").open() as file:
        assert [row["dataset.positive"] for row in csv.DictReader(file)] == [
            HOSTILE[0],
            f"'{HOSTILE[1]}",
            HOSTILE[2],
            "",
        ]
    assert {path.parent.parent.name for path in Path().rglob("events.out*")} == {"tensorboard", "group", "table"}

    Path("data.csv").unlink()
    shutil.rmtree(done.path / "figures")
    assert "../[bold]x" in lab(f"report {done.path}").out
    assert figures_of(done) == figures
    assert (done.path / "report.html").read_text() == page


@pytest.fixture
def browser(tmp_path):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs Chromium and its driver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = program
    quiet = "disable-background-networking disable-component-update disable-sync disable-quic no-first-run"
    for flag in [
        "headless",
        "disable-gpu",
        "window-size=1500,1300",
        f"user-data-dir={tmp_path}/profile",
        *quiet.split(),
    ]:
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root without it
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def test_three_sweeps_open_in_tensorboard_with_their_runs_selected(browser):
    from selenium.webdriver.support.ui import WebDriverWait

    first = perceptron_lab.sweep("seed=range(16)", folder="outputs/0")
    for copy in ("1", "2"):
        shutil.copytree(first.path, f"outputs/{copy}")
    runs = len({path.parent for path in Path("outputs").rglob("events.out*")})
    assert runs <= 40  # above that, the Scalars page selects none

    command = [
        sys.executable,
        "-m",
        "tensorboard.main",
        "--logdir=outputs",
        "--host=127.0.0.1",
        "--port=0",
        "--load_fast=false",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"http://127\S+", line)))

            def is_ready(page):
                page.get(f"{address}?smoothing=0#timeseries")
                WebDriverWait(page, 60).until(lambda page: page.find_elements("css selector", "scalar-card line-chart"))
                selected = page.find_elements("css selector", "runs-data-table tb-data-table-content-row input:checked")
                return len(selected) == runs

            WebDriverWait(browser, 90, poll_frequency=2).until(is_ready)
            assert "epochs by rate" in browser.find_element("tag name", "body").text
        finally:
            server.kill()

    browser.get((first.path / "report.html").absolute().as_uri())
    assert browser.execute_script("return [...document.images].map(image => image.naturalWidth > 500)") == [True] * 3
    assert "the rate cannot matter" in browser.find_element("tag name", "body").text
