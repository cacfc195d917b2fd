"""Cold reads and synced checkpoints beside fio."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks import processes
from benchmarks.datasets import Datasets
from benchmarks.dlio import WORKLOADS
from benchmarks.processes import measure
from benchmarks.results import Result, compare

ROUNDS = 5
CHECKPOINT_BYTES = 2**31


def _fio_cold_read(folder: Path, threads: int) -> float:
    """MB/s with as many readers as the workload has, each taking its own files in turn."""
    files = sorted(folder.glob("train/*"))
    for path in files:
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    jobs = [files[first::threads] for first in range(threads)]
    job = processes.fio(
        *jobs, rw="read", bs="256k", invalidate=0, file_service_type="sequential", openfiles=1
    )
    return float(job["read"]["bw_bytes"] / 1e6)


def cold(datasets: Datasets) -> Iterator[Result]:
    for scaled in WORKLOADS:
        folder = scaled.folder(datasets)
        settings = scaled.settings(folder, train__epochs=1, reader__evict_cache=True)
        ours, theirs = [], []
        for _ in range(ROUNDS):
            theirs.append(_fio_cold_read(folder, scaled.threads))
            report = measure(processes.stoker(scaled.workload, settings)).report
            if report["device_bytes_read"] < 0.9 * report["bytes_read"]:
                raise RuntimeError(f"{folder} is not on a device that counts its reads")
            ours.append(report["bytes_read"] / report["seconds"] / 1e6)
        yield compare(f"{scaled.name}: cold MB/s against fio", ours, theirs, at_least=0.9)


def checkpoints(datasets: Datasets) -> Iterator[Result]:
    folder = datasets.root / "checkpoints"

    def fresh() -> Path:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        os.sync()
        return folder

    def save(size: int, watch: bool = False) -> processes.Measured:
        settings = {"model.type": "cnn", "model.num_layers": 0, "model.model_size_bytes": size}
        settings |= {f"checkpoint.num_checkpoints_{kind}": 1 for kind in ("write", "read")}
        settings |= {"checkpoint.time_between_checkpoints": 0}
        return measure(
            processes.stoker("llama3_8b", {**settings, "checkpoint.checkpoint_folder": fresh()}),
            watch,
        )

    ours, theirs = [], []
    for _ in range(ROUNDS):
        job = processes.fio(
            [fresh() / "fio"], rw="write", bs="4m", size=CHECKPOINT_BYTES, end_fsync=1
        )
        theirs.append(job["write"]["bw_bytes"] / 1e6)
        (saved,) = save(CHECKPOINT_BYTES).report["checkpoints"]
        ours.append(saved["bytes"] / saved["seconds"] / 1e6)
    yield compare("synced checkpoint: MB/s against fio", ours, theirs, at_least=0.9)
    peak = save(4 * CHECKPOINT_BYTES, watch=True).peak_pss_mib
    yield Result("checkpoint of 8 GiB, saved and loaded: peak PSS", peak, " MiB", at_most=128)
    shutil.rmtree(folder)
