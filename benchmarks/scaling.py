"""Many ranks, many files and short steps."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks import processes
from benchmarks.datasets import Datasets
from benchmarks.dlio import WORKLOADS
from benchmarks.processes import measure
from benchmarks.results import Result, compare

ROUNDS = 3
SAMPLES = 200_000
BATCH = 32
TINY = {"dataset.record_length_bytes": 256, "dataset.record_length_bytes_stdev": 0}
TINY |= {"reader.batch_size": BATCH, "train.computation_time": 0}


def _microseconds_per_sample(datasets: Datasets, files: int) -> float:
    """CPU time of the whole process, over about 200,000 samples and the listing."""

    def command(folder: Path, **workflow: bool) -> list[object]:
        settings = {"dataset.data_folder": folder, "dataset.num_files_train": files}
        settings |= {f"workflow.{key}": value for key, value in workflow.items()}
        settings |= {"train.epochs": max(1, SAMPLES // files)}
        settings |= {"train.total_training_steps": min(files, SAMPLES) // BATCH}
        return processes.stoker("unet3d_h100", {**TINY, **settings})

    def write(folder: Path) -> None:
        measure(command(folder, generate_data=True, train=False, checkpoint=False))

    train = command(datasets.folder(f"tiny-{files}", write), checkpoint=False)
    measure(train)  # warms the cache with the same samples
    run = measure(train)
    return float(1e6 * run.cpu_seconds / run.report["samples"])


def files(datasets: Datasets) -> Iterator[Result]:
    rounds = [
        [_microseconds_per_sample(datasets, n) for n in (10**6, 10**4)] for _ in range(ROUNDS)
    ]
    many, few = zip(*rounds, strict=True)
    yield compare("CPU-us per sample: a million files against 10,000", many, few, at_most=1.2)

    huge = {**TINY, "dataset.num_files_train": 10**8, "reader.data_loader": "synthetic"}
    huge |= {"train.epochs": 1, "train.total_training_steps": 20000, "workflow.checkpoint": False}
    plan = ["stoker", "plan", "cosmoflow_h100", f"dataset.num_files_train={10**8}"]
    for what, command in (("plan", plan), ("shuffle", processes.stoker("unet3d_h100", huge))):
        peak = measure(command, watch=True).peak_pss_mib
        yield Result(f"100 million files, {what}: peak PSS", peak, " MiB", at_most=64)


def ranks(datasets: Datasets) -> Iterator[Result]:
    cosmoflow = WORKLOADS[-1]
    command = processes.stoker(
        cosmoflow.workload, cosmoflow.settings(cosmoflow.folder(datasets)), 16
    )
    peak = measure(command, watch=True).most_process_pss_mib
    yield Result("16 cosmoflow ranks: peak PSS of the largest", peak, " MiB", at_most=64)

    synthetic = {
        "reader.data_loader": "synthetic",
        "train.epochs": 1,
        "train.total_training_steps": 1000,
    }
    for count in (1, 2):
        command = processes.stoker(cosmoflow.workload, synthetic, count)
        busy = median(100 * measure(command).report["utilization"] for _ in range(ROUNDS))
        yield Result(
            f"utilization at 3.5 ms a step, synthetic, ranks: {count}", busy, "%", at_least=98
        )
