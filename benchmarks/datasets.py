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

    def repeated(self, source: Path, times: int) -> Path:
        """The shards several times over, as hard links: a file listed twice is read once."""

        def link(folder: Path) -> None:
            for index, file in enumerate(files_in(source) * times):
                link = folder / f"shard-{index:05d}.parquet"
                link.unlink(missing_ok=True)
                os.link(file, link)

        return self.folder(f"{source.name}-times-{times}", link)


def files_in(folder: Path) -> list[str]:
    return sorted(map(str, folder.glob("*.parquet")))
