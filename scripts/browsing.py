"""A headless browser and a TensorBoard on this machine, for the tests and for benchmark_tab.py."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

lazy from selenium import webdriver

QUIET = "disable-background-networking disable-component-update disable-sync disable-quic no-first-run"
PATIENCE = 90  # seconds


def has_browser():
    return bool(shutil.which("chromium") and shutil.which("chromedriver"))


@contextmanager
def chromium():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in ["headless", "disable-gpu", "window-size=1280,1000", f"user-data-dir={profile}", *QUIET.split()]:
            options.add_argument(f"--{flag}")
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            options.add_argument("--no-sandbox")  # Chromium does not start as root without it
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
            yield browser


@contextmanager
def tensorboard(logdir, *flags):
    """Gives its address."""
    command = [sys.executable, "-m", "tensorboard.main", f"--logdir={logdir}", "--host=127.0.0.1", "--port=0", *flags]
    with (
        tempfile.TemporaryDirectory() as scratch,
        (log := Path(scratch, "log")).open("w") as file,
        subprocess.Popen(command, stderr=file) as server,
    ):
        try:
            yield until(lambda: re.search(r"http://127\S+/", log.read_text()))[0]
        finally:
            server.terminate()


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("What was waited for did not happen.")
        time.sleep(0.03)
    return found


def open_tab(browser, address):
    """Leaves the browser inside the Perceptrons tab's frame."""
    browser.get("about:blank")
    browser.get(f"{address}#perceptrons")
    browser.switch_to.frame(until(lambda: browser.find_elements("css selector", "iframe[src*=perceptrons]"))[0])


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
    )
