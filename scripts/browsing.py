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

CHROMIUM_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--window-size=1280,1000",
    # These keep it from reaching any other machine.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
PATIENCE_SECONDS = 90
POLL_SECONDS = 0.03


def has_browser():
    return bool(shutil.which("chromium") and shutil.which("chromedriver"))


@contextmanager
def chromium():
    """Start a browser that keeps its console's log, and give its driver."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in CHROMIUM_FLAGS:
            options.add_argument(flag)
        options.add_argument(f"--user-data-dir={profile}")
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            options.add_argument("--no-sandbox")  # Chromium does not start as root without it
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        service = webdriver.ChromeService(shutil.which("chromedriver"))
        with webdriver.Chrome(options, service) as browser:
            yield browser


@contextmanager
def tensorboard(logdir, *flags):
    """Start a TensorBoard on a free port, and give its address."""
    command = [sys.executable, "-m", "tensorboard.main", f"--logdir={logdir}", "--host=127.0.0.1", "--port=0", *flags]
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        with log.open("w") as file, subprocess.Popen(command, stderr=file) as server:
            try:
                announcement = until(lambda: re.search(r"http://127\S+/", log.read_text()))
                yield announcement[0]
            finally:
                server.terminate()


def until(condition):
    """Wait for the condition to give a true value, and return that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("What was waited for did not happen.")
        time.sleep(POLL_SECONDS)
    return value


def open_tab(browser, address):
    """Open the Perceptrons tab, and leave the browser inside its frame."""
    browser.get("about:blank")
    browser.get(f"{address}#perceptrons")
    browser.switch_to.frame(find(browser, "iframe[src*=perceptrons]"))


def find(browser, selector):
    """The first element that matches, once there is one."""
    elements = until(lambda: browser.find_elements("css selector", selector))
    return elements[0]


def texts(browser, selector):
    """The text of each element that matches."""
    script = "return [...document.querySelectorAll(arguments[0])].map(element => element.textContent)"
    return browser.execute_script(script, selector)
