"""The DLIO replacement beside DLIO itself, on its three training workloads scaled down."""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks import processes
from benchmarks.datasets import Datasets
from benchmarks.processes import Measured, measure
from benchmarks.results import Result, compare

ROUNDS = 3
Command = Callable[[str, Mapping[str, object]], list[object]]


@dataclass(frozen=True)
class Scaled:
    """A workload with fewer files, about 2 GB, and no compute time."""

    name: str
    files: int
    threads: int

    @property
    def workload(self) -> str:
        return f"{self.name}_h100"

    def settings(self, folder: Path, **more: object) -> dict[str, object]:
        settings = {"dataset.data_folder": folder, "dataset.num_files_train": self.files}
        settings |= {"train.computation_time": 0, "workflow.checkpoint": False}
        return settings | {key.replace("__", "."): value for key, value in more.items()}

    def generate(self, command: Command, folder: Path, **more: object) -> Measured:
        settings = self.settings(
            folder, workflow__generate_data=True, workflow__train=False, **more
        )
        return measure(command(self.workload, settings))

    def folder(self, datasets: Datasets) -> Path:
        def write(folder: Path) -> None:
            self.generate(processes.stoker, folder)

        return datasets.folder(self.name, write)


WORKLOADS = (Scaled("unet3d", 14, 4), Scaled("resnet50", 16, 8), Scaled("cosmoflow", 704, 4))


def gigabytes_in(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.glob("train/*")) / 1e9


def _bare_read_seconds(folder: Path, loops: int) -> float:
    """CPU-seconds per GB of reading every file into one small buffer, from the page cache."""
    buffer, start = bytearray(256 * 1024), time.process_time()
    for path in sorted(folder.glob("train/*")) * loops:
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    return (time.process_time() - start) / (loops * gigabytes_in(folder))


def _train(scaled: Scaled, folder: Path, command: Command, epochs: int) -> tuple[float, Measured]:
    """CPU-seconds per GB from the second epoch's start to the last's, so without start-up."""
    run = measure(command(scaled.workload, scaled.settings(folder, train__epochs=epochs + 2)))
    return (run.cpu_at_epochs[-1] - run.cpu_at_epochs[1]) / (epochs * gigabytes_in(folder)), run


def dlio(datasets: Datasets) -> Iterator[Result]:
    for scaled in WORKLOADS:
        name, folder = scaled.name, scaled.folder(datasets)
        _bare_read_seconds(folder, 1)  # warms the cache
        ours, theirs, bare = [], [], []
        for _ in range(ROUNDS):
            theirs.append(_train(scaled, folder, processes.dlio, 2))
            ours.append(_train(scaled, folder, processes.stoker, 6))
            bare.append(_bare_read_seconds(folder, 6))
        our_cpu, their_cpu = ([cpu for cpu, _ in runs] for runs in (ours, theirs))
        yield compare(f"{name}: CPU-s per GB against DLIO", our_cpu, their_cpu, at_most=0.2)
        yield compare(f"{name}: the same against a bare read loop", our_cpu, bare, at_most=3.5)
        our_start, their_start = (
            [run.seconds_to_epoch for _, run in runs] for runs in (ours, theirs)
        )
        yield compare(
            f"{name}: seconds to the first epoch against DLIO", our_start, their_start, at_most=0.1
        )
        settings = scaled.settings(folder, train__epochs=2)
        our_peak, their_peak = (
            [measure(command(scaled.workload, settings), watch=True).peak_pss_mib]
            for command in (processes.stoker, processes.dlio)
        )
        yield compare(f"{name}: peak PSS in MiB against DLIO", our_peak, their_peak, at_most=0.5)


def _generation_seconds(scaled: Scaled, folder: Path, command: Command) -> float:
    """CPU-seconds per GB, beyond those of generating one file."""
    figures = []
    for files in (1, scaled.files):
        cpu = scaled.generate(command, folder, dataset__num_files_train=files).cpu_seconds
        figures.append((cpu, gigabytes_in(folder)))
        shutil.rmtree(folder)
        os.sync()
    return (figures[1][0] - figures[0][0]) / (figures[1][1] - figures[0][1])


def generation(datasets: Datasets) -> Iterator[Result]:
    folder = datasets.root / "generated"
    shutil.rmtree(folder, ignore_errors=True)
    for scaled in WORKLOADS:
        rounds = [
            [_generation_seconds(scaled, folder, one) for one in (processes.stoker, processes.dlio)]
            for _ in range(ROUNDS)
        ]
        ours, theirs = zip(*rounds, strict=True)
        yield compare(
            f"{scaled.name}: CPU-s per GB generated against DLIO", ours, theirs, at_most=0.1
        )
