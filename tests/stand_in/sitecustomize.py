"""With this folder on PYTHONPATH, every process has the stand-in cards, a launcher's jobs too."""

import json
import os
import sys

if "resource_tracker" not in " ".join(sys.orig_argv):  # multiprocessing's helper needs none, and should start at once
    import cards

    cards.install(cards.Hardware(**json.loads(os.environ["STAND_IN_CARDS"])))
