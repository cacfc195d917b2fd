"""Ten times the files, rows and ranks, and ten minutes of loading."""

import json
import multiprocessing
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median

import psutil

import stoker
from benchmarks.datasets import Datasets, files_in
from benchmarks.processes import measure
from benchmarks.results import Result, compare

NOISE = 1.2  # of one pair of runs
MINUTES = 10

Command = Callable[[int], str]


def _grow(what: str, command: Command, usual: int, large: int) -> Iterator[Result]:
    small, big = (measure(command(size).split(), watch=True) for size in (usual, large))
    what, bound = f"{what}, {large:,} against {usual:,}", round(NOISE * large / usual, 1)
    yield compare(f"{what}: CPU", [big.cpu_seconds], [small.cpu_seconds], at_most=bound)
    yield compare(f"{what}: PSS", [big.peak_pss_mib], [small.peak_pss_mib], at_most=bound)


def _made(datasets: Datasets, name: str, command: str) -> Path:
    """The folder that `command` writes in place of {}."""

    def write(folder: Path) -> None:
        measure(command.format(folder).split())

    return datasets.folder(f"growth-{name}", write)


def _clicks(datasets: Datasets, rows: int) -> Path:
    return _made(datasets, f"clicks-{rows}", f"stoker criteo generate {{}}/a.tsv --rows {rows}")


def _partition(nodes: int) -> str:
    return f"stoker partition --dataset synthetic --num_nodes {nodes} --part_method streaming"


def _graph(datasets: Datasets, nodes: int) -> Path:
    return _made(datasets, f"graph-{nodes}", f"{_partition(nodes)} --output {{}}")


def _dlrm(clicks: Path) -> str:
    model = "--bottom_stack 16 --top_stack 16 1 --embedding_vec_size 16 --max_vocab_size 100000"
    return f"stoker dlrm --train_file_pattern {clicks}/a.tsv {model} --checkpoint_dir model"


def _sage(graph: Path) -> str:
    return f"stoker sage --part_config {graph} --num_epochs 1 --fan_out 5,5 --checkpoint_dir model"


WORKLOAD = (
    "stoker run unet3d_h100 workflow.generate_data=true train.epochs=1 train.computation_time=0 "
    "dataset.record_length_bytes=4096 dataset.record_length_bytes_stdev=0 model.model_size=100000 "
    "checkpoint.checkpoint_after_epoch=1 dataset.record_length_bytes_resize=0"
)


def growth(datasets: Datasets) -> Iterator[Result]:
    def loading(folder: Path) -> str:
        return (
            f"stoker run --data {folder} --batch-size 512 --step-time 0 --shuffle --memory 256MiB"
        )

    def prepare(rows: int) -> str:
        return f"stoker criteo prepare --train {_clicks(datasets, rows)}/a.tsv --output_path out"

    cases: list[tuple[str, Command, int]] = [
        ("Parquet files", lambda n: loading(datasets.shards(n, rows=8)), 400),
        ("Parquet rows", lambda n: loading(datasets.shards(1, rows=n)), 4500),
        ("generate, train: files", lambda n: f"{WORKLOAD} dataset.num_files_train={n}", 10000),
        ("criteo prepare: rows", prepare, 300000),
        ("dlrm: rows", lambda n: _dlrm(_clicks(datasets, n)), 300000),
        ("partition: nodes", lambda n: f"{_partition(n)} --output out", 100000),
        ("sage: nodes", lambda n: _sage(_graph(datasets, n)), 100000),
    ]
    for what, command, usual in cases:
        yield from _grow(what, command, usual, 10 * usual)


def many_ranks(datasets: Datasets) -> Iterator[Result]:
    """Each rank has the same work in both runs, or less in the larger."""
    cases: dict[str, Command] = {
        "generate, train": lambda n: f"{WORKLOAD} dataset.num_files_train={350 * n}",
        "dlrm": lambda n: (
            f"{_dlrm(_clicks(datasets, 300000))} --global_batch_size {256 * n} --train_steps 10"
        ),
        "sage": lambda n: f"{_sage(_graph(datasets, 100000))} --batch_size 10 --max_steps 10",
    }
    for what, job in cases.items():

        def launched(ranks: int, job: Command = job) -> str:
            return f"mpirun -n {ranks} {job(ranks)}"

        yield from _grow(f"{what}: ranks", launched, 6, 64)


def _load_for_good(files: list[str], parent: Connection) -> None:
    """Epochs of a new order each, half of them given up early, with states and reports."""
    loader = stoker.Loader(files, 64, shuffle=True, memory="256MiB")
    epoch = 0
    while not parent.poll():
        loader.set_epoch(epoch := epoch + 1)
        for step, _ in enumerate(loader):
            time.sleep(0.002)
            if epoch % 2 == 0 and step == 100:
                break
        json.dumps([loader.state_dict(), loader.report().to_dict()])
    parent.send((epoch, loader.report().to_dict()["samples"]))


def endurance(datasets: Datasets) -> Iterator[Result]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=_load_for_good, args=(files_in(datasets.shards(4)), theirs))
    child.start()
    theirs.close()
    watched = psutil.Process(child.pid)
    by_minute = []
    for _ in range(MINUTES):
        sizes = []
        for _ in range(60):
            time.sleep(1)
            # Not PSS, whose share of the libraries moves with the other processes.
            sizes.append(watched.memory_info().rss / 2**20)
        by_minute.append(median(sizes))
    ours.send("stop")
    epochs, rows = ours.recv()
    child.join()
    detail = f"{epochs} epochs, {rows:,} rows; {' '.join(f'{size:.0f}' for size in by_minute)}"
    what = f"resident memory in minute {MINUTES}, above minute 2"
    yield Result(what, by_minute[-1] - by_minute[1], " MiB", detail, at_most=5)
