"""The Perceptrons tab and report.html, in a real browser against a running TensorBoard."""

import json
import shutil
import threading
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest
from browsing import chromium, find, has_browser, open_tab, tensorboard, texts, until
from selenium.webdriver.common.keys import Keys

import perceptron_lab
from perceptron_lab.sweeps import checksums
from perceptron_lab.sweeps.trainer import Trainer

pytestmark = pytest.mark.skipif(not has_browser(), reason="needs chromium and chromedriver")

NAMES = ["<script>window.ran=1</script>", "$x^2$", "学习率"]
STUDY = ["experiment=null", "dataset=line", "rule=delta", "init=zeros,normal", "lr=logspace(-3,1,9)", "tol=0.02"]
STUDY += ["seed=range(9)", "max_epochs=100"]


@pytest.fixture(scope="module")
def shared_browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def browser(shared_browser):
    """The browser, with no page and nothing in its log."""
    shared_browser.get("about:blank")
    shared_browser.get_log("browser")
    return shared_browser


def wait_for(browser, selector, words):
    until(lambda: any(words in text for text in texts(browser, selector)))


def choose(browser, folder):
    """Click on a sweep in the list."""
    wait_for(browser, "nav small", folder)
    index = texts(browser, "nav small").index(folder)
    browser.find_elements("css selector", "nav button")[index].click()


def drawn(browser, selector):
    """The points that have a tooltip, as the chart on the screen holds them."""
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.__data__.datum).filter(d => d?.tip)"
    return until(lambda: browser.execute_script(script, f"{selector} .role-mark path"))


def assert_stays_at_home(browser, address):
    """The page has asked for nothing beyond this address, and has logged no error of ours."""
    urls = browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert all(url.startswith(address) for url in urls)
    errors = [entry["message"] for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]
    for sign_of_ours in ("perceptrons/", "Content Security", "file:"):
        assert not [error for error in errors if sign_of_ours in error]


def test_from_the_answer_to_a_run_with_the_tables_numbers(browser):
    done = perceptron_lab.sweep(*STUDY, folder="logs/first", views=False)
    summary = done.summary
    best = done.best(init="zeros")
    with tensorboard("logs") as address:
        open_tab(browser, address)
        points = {point["opens"]: point for point in drawn(browser, ".answer")}
        for setting in summary.itertuples():
            point = points[f"setting={setting.setting}"]
            assert point["x"] == setting.lr
            assert (point["y"] or np.inf) == setting.epochs_median
        first_diverging = summary.query("share_diverged > 0.5")["lr"].min()
        assert {f"best {best.lr:.3g}", f"diverges at {first_diverging:.3g}"} <= {*texts(browser, ".answer svg text")}
        ticks = browser.find_elements("css selector", ".answer .role-axis-label text")
        places = {tick.text: tick.rect["x"] + tick.rect["width"] / 2 for tick in ticks[4::-1]}
        assert places["1"] - places["0.1"] == pytest.approx(places["0.1"] - places["0.01"], abs=1.5)

        find(browser, ".answer .mark-symbol.role-mark path").click()
        converging_rates = summary["lr"][np.isfinite(summary["epochs_median"])]
        wait_for(browser, "dialog h2", f"zeros, lr={converging_rates.iloc[0]:.3g}")
        browser.switch_to.active_element.send_keys(Keys.ESCAPE)

        # From here on, with the keyboard alone.
        find(browser, "select[name=measure]").send_keys("best rate")
        wait_for(browser, "#explore .notice", "other keys than lr")
        find(browser, "select[name=x]").send_keys("init")
        wait_for(browser, "#explore h3", "Best rate, by init")
        assert [point["y"] for point in drawn(browser, "#explore")] == [best.lr, done.best(init="normal").lr]

        leader = done.best()
        wait_for(browser, "#ranking td", leader.value_text())
        assert sum("tie" in text for text in texts(browser, "#ranking td:nth-child(2)")) == len(leader.ties)
        for _ in range(2):
            find(browser, "#ranking th:nth-child(4) button").send_keys(Keys.ENTER)
        rates = [*map(float, texts(browser, "#ranking td:nth-child(4)"))]
        assert rates == pytest.approx(sorted(summary["lr"], reverse=True), rel=0.01)

        find(browser, f"#ranking [data-opens='setting={best.leader['setting']}']").send_keys(Keys.ENTER)
        find(browser, "dialog p button:last-child").send_keys(Keys.ENTER)
        wait_for(browser, "dialog pre", "trace logs/first --row")
        command = texts(browser, "dialog pre")[0]
        row = int(command.split()[-1])
        run = done.results.loc[row]
        assert run["epochs"] == done.results.query("init == 'zeros' and lr == @best.lr")["epochs"].max()
        curve = [point for point in drawn(browser, "dialog") if "training loss" in point["tip"]]
        assert (curve[-1]["x"], curve[-1]["y"]) == (run["epochs"], run["train_loss"])
        find(browser, "dialog input[type=range]").send_keys(Keys.HOME)
        wait_for(browser, "dialog svg text", "epoch 1, update 1")
        browser.switch_to.active_element.send_keys(Keys.ESCAPE)
        until(lambda: not texts(browser, "dialog[open]"))
        assert_stays_at_home(browser, address)


def test_a_live_sweep_fills_in_under_the_python_loader(browser, monkeypatch):
    start = Trainer.start_all
    may_go_on = threading.Event()

    def held_up(trainer, batch, *arguments, **keywords):
        assert not batch.index or may_go_on.wait(90)
        return start(trainer, batch, *arguments, **keywords)

    monkeypatch.setattr(Trainer, "start_all", held_up)
    training = threading.Thread(target=lambda: perceptron_lab.sweep(*STUDY, folder="logs/live"))
    training.start()
    try:
        until(lambda: [*Path("logs/live").glob("parts/*.part.npz")])
        with tensorboard("logs", "--load_fast=false", "--reload_interval=1") as address:
            open_tab(browser, address)
            wait_for(browser, "main .notice", "81 of 162 perceptrons are done")
            assert texts(browser, "nav mark") == ["unfinished"]
            assert len(drawn(browser, ".answer")) == 9
            may_go_on.set()
            until(lambda: len(drawn(browser, ".answer")) == 18 and not texts(browser, "nav mark, main .notice"))
            until(lambda: b"share converged by each epoch" in urlopen(f"{address}data/plugin/scalars/tags").read())
    finally:
        may_go_on.set()
        training.join()


def test_names_stay_text_and_bad_folders_fail_alone(browser, sweep, lab):
    x = np.random.default_rng(0).normal(size=(30, 2))
    pd.DataFrame(x, columns=NAMES[:2]).assign(label=NAMES * 10).to_csv("data.csv", index=False)
    named = sweep("dataset=file dataset.path=data.csv max_epochs=3", folder="logs/<img src=x> 学习")
    sweep("dataset=and lr=0.1,1 seed=range(6)", folder="logs/shuffled")
    lab("sweep --from logs/shuffled order=fixed hydra.run.dir=logs/fixed")
    for version in ("project_1/sweeps/unfinished", "project_2/sweeps/finished", "version_1"):
        shutil.copytree(Path(__file__).parent / "fixtures" / version, f"logs/{version}")
    for copy in ("logs/garbled", "logs/linked", "logs/coded", "outside"):
        shutil.copytree("logs/shuffled", copy)
    Path("logs/garbled/manifest.json").write_text("[")
    Path("logs/linked/summary.parquet").unlink()
    Path("logs/linked/summary.parquet").symlink_to(Path("outside/summary.parquet").absolute())
    Path("logs/door").symlink_to(Path("outside").absolute())
    Path("trap.py").write_text("open('sprung', 'w')")
    manifest = checksums.unsealed_json(json.loads(Path("logs/coded/manifest.json").read_text()))
    manifest["config"]["blocks"][0]["rule.name"] = ["trap.py:rule"]
    Path("logs/coded/manifest.json").write_text(checksums.sealed_json(manifest))

    with tensorboard("logs") as address:
        open_tab(browser, address)
        choose(browser, named.path.name)
        wait_for(browser, "main svg text", "class 学习率")
        assert {*NAMES[:2], f"class {NAMES[0]}"} <= {*texts(browser, "main svg text")}
        assert browser.execute_script("return window.ran ?? document.images.length") == 0
        assert "door" not in texts(browser, "nav small")
        assert texts(browser, "nav mark") == ["unfinished", "damaged", "damaged"]
        for folder, words in {"garbled": "is damaged", "linked": "leads out of the log folder"}.items():
            choose(browser, folder)
            wait_for(browser, "main .notice", words)
        for folder in ("project_1/sweeps/unfinished", "project_2/sweeps/finished", "version_1", "coded"):
            choose(browser, folder)
            wait_for(browser, "h1 + p", folder)
            until(lambda: texts(browser, "#ranking td") and texts(browser, "#explore svg"))
        find(browser, "#ranking [data-opens]").click()
        find(browser, "dialog [data-opens]").click()
        wait_for(browser, "dialog .notice", "no rule called trap.py:rule")
        assert not Path("sprung").exists()
        find(browser, "dialog form button:last-child").click()

        choose(browser, "fixed")
        find(browser, "nav input[aria-label$='in shuffled']").click()
        wait_for(browser, "#pairs td", "times the epochs")
        wait_for(browser, "main svg text", "order=fixed")
        for name in ("../outside", str(Path("outside").absolute()), "door"):
            answer = urlopen(f"{address}data/plugin/perceptrons/view?{urlencode({'sweep': name})}").read()
            assert b"not under the log folder" in answer
        assert_stays_at_home(browser, address)


def test_the_report_needs_no_server_and_fits_a_phone(browser):
    done = perceptron_lab.sweep(*STUDY, folder="run")
    Path("run/report.html").rename("alone.html")
    browser.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride", {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": True}
    )
    try:
        browser.get(Path("alone.html").absolute().as_uri())
        assert len(drawn(browser, ".answer")) == len(done.summary)
        find(browser, "select[name=colour]").send_keys("init")
        wait_for(browser, "#explore .role-legend text", "normal")
        until(lambda: not texts(browser, "[data-view]:empty"))
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 390
        find(browser, "#ranking [data-opens]").click()
        for place in (1, 2, 3):
            find(browser, f"dialog p button:nth-child({place})").click()
            find(browser, "dialog input[type=range]")
            find(browser, "#back").click()
        assert_stays_at_home(browser, "data:")
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
