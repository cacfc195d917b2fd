"""The benchmarks' data, written on first use and kept."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.make_shards import write_shards


@dataclass(frozen=True)
class Datasets:
    root: Path

    def folder(self, name: str, write: Callable[[Path], None]) -> Path:
        folder = self.root / name
        if not (folder / "_SUCCESS").exists():
            print(f"writing {folder}", file=sys.stderr)
            folder.mkdir(parents=True, exist_ok=True)
            write(folder)
            os.sync()  # or the write-back would run during a measurement
            (folder / "_SUCCESS").touch()
        return folder

    def shards(self, shards: int, **options: Any) -> Path:
        name = "-".join([str(shards), *(f"{key}={value}" for key, value in options.items())])
        return self.folder(name, lambda folder: write_shards(folder, shards, **options))


def files_in(folder: Path) -> list[str]:
    return sorted(map(str, folder.glob("*.parquet")))
