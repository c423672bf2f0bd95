"""Finds the sweeps under a log folder. It follows no link."""

import os
from collections.abc import Iterator
from pathlib import Path

# Other programs write a manifest.json too, so a sweep is known by its work or its tables as well.
SIGNS_OF_A_SWEEP = frozenset({"parts", "summary.parquet", "results.parquet"})


def sweep_folders(root: Path) -> Iterator[Path]:
    """Each sweep's folder. The walk enters no sweep and no hidden folder."""
    for folder, subfolders, files in os.walk(root):
        if "manifest.json" in files and SIGNS_OF_A_SWEEP.intersection(subfolders + files):
            subfolders.clear()
            yield Path(folder)
        else:
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
