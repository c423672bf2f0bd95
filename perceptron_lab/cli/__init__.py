"""The command line."""

import sys

# pip refuses an older Python, but a checkout can still be started with one.
if sys.version_info < (3, 15):
    sys.exit(f"perceptron_lab needs Python 3.15 or later, and this is {sys.version.split()[0]}.")
