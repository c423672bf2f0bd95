"""Times the Perceptrons tab: from opening its address in a browser until the findings and the main chart are drawn.

Each sweep gets a TensorBoard of its own that has never shown it. Run it as `.venv/bin/python scripts/benchmark_tab.py`.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from browsing import chromium, has_browser, open_tab, tensorboard, texts, until

import perceptron_lab

SMALL = "experiment=null dataset=and max_epochs=30"
SWEEPS = frozendict(
    {  # the keys, and the goal in seconds
        "the default sweep": ("", 2),
        "10 million rows": (
            f"{SMALL} rule=perceptron,hinge init=zeros,normal lr=logspace(-3,0,25) seed=range(100000)",
            5,
        ),
        "a 1000 x 1000 map": (f"{SMALL} rule=delta tol=0.05 lr=logspace(-3,1,1000) init.scale=logspace(-2,2,1000)", 5),
    }
)
TYPING_SECONDS = 3  # between starting TensorBoard and opening its address


def seconds_to_show(browser, address):
    """The seconds until the answer is drawn: from opening the address, and from when the tab is given its frame."""
    began = time.perf_counter()
    open_tab(browser, address)
    until(lambda: texts(browser, ".answer li") and texts(browser, ".answer svg .role-axis"))
    in_all = time.perf_counter() - began
    in_the_tab = browser.execute_script("return performance.now()") / 1000
    return in_all, in_the_tab


def time_two_visits(browser, folder):
    """The `seconds_to_show` of a first visit to a new TensorBoard, and then those of the next."""
    with tensorboard(folder) as address:
        time.sleep(TYPING_SECONDS)
        first_visit = seconds_to_show(browser, address)
        next_visit = seconds_to_show(browser, address)
    return [*first_visit, *next_visit]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the sweeps here, and use those that are there")
    kept = parser.parse_args().keep
    if not has_browser():
        sys.exit("This needs chromium and chromedriver on the PATH.")
    print("| sweep | goal | first visit | of which the tab | next visit | of which the tab |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        parent = kept or Path(scratch)
        for name, (keys, goal) in SWEEPS.items():
            folder = parent / name
            if not folder.exists():
                perceptron_lab.sweep(*keys.split(), folder=folder)
            times = " | ".join(f"{seconds:.1f} s" for seconds in time_two_visits(browser, folder))
            print(f"| {name} | {goal} s | {times} |", flush=True)


if __name__ == "__main__":
    main()
