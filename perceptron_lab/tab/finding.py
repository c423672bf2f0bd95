"""Finds the sweeps under a log folder. It follows no link."""

import os
from collections.abc import Iterator
from pathlib import Path


def sweep_folders(root: Path) -> Iterator[Path]:
    """Other programs write a manifest.json too, so a sweep is known by its work or its tables as well."""
    for place, folders, files in os.walk(root):
        if "manifest.json" in files and {"parts", "summary.parquet", "results.parquet"} & {*folders, *files}:
            folders.clear()
            yield Path(place)
        folders[:] = [name for name in folders if not name.startswith(".")]
