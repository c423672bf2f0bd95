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
    """With TensorBoard's own start in the browser, and from the moment when it gives the tab its frame."""
    began = time.perf_counter()
    open_tab(browser, address)
    until(lambda: texts(browser, ".answer li") and texts(browser, ".answer svg .role-axis"))
    return time.perf_counter() - began, browser.execute_script("return performance.now()") / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the sweeps here, and use those that are there")
    kept = parser.parse_args().keep
    if not has_browser():
        sys.exit("This needs chromium and chromedriver on the PATH.")
    print("| sweep | goal | first visit | of which the tab | next visit | of which the tab |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        for name, (keys, goal) in SWEEPS.items():
            if not (folder := (kept or Path(scratch)) / name).exists():
                perceptron_lab.sweep(*keys.split(), folder=folder)
            with tensorboard(folder) as address:
                time.sleep(TYPING_SECONDS)
                seconds = [*seconds_to_show(browser, address), *seconds_to_show(browser, address)]
            print(f"| {name} | {goal} s | {' | '.join(f'{each:.1f} s' for each in seconds)} |", flush=True)


if __name__ == "__main__":
    main()
