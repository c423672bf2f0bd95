"""Where the package's own files are: its configs, and the code that it has compiled."""

import os
from pathlib import Path

import platformdirs

# A wheel carries configs/ inside the package; a checkout has it alongside.
_PACKAGE = Path(__file__).parent
CONFIG_DIR = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def cache_folder() -> Path:
    return Path(os.environ.get("PERCEPTRON_LAB_CACHE") or platformdirs.user_cache_dir("perceptron_lab"))
