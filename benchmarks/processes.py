"""Programs measured from outside, with all their children."""

import json
import multiprocessing
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import psutil

Parameters = ParamSpec("Parameters")
Value = TypeVar("Value")


def in_new_process(
    function: Callable[Parameters, Value], *arguments: Parameters.args, **options: Parameters.kwargs
) -> Value:
    """It sees the environment as it is now, and may have children, which a Pool's cannot."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


@dataclass
class Measured:
    cpu_seconds: float = 0
    seconds_to_epoch: float = 0
    cpu_at_epochs: list[float] = field(default_factory=list)  # as each starts
    peak_pss_mib: float = 0  # of all processes together, if watched
    most_process_pss_mib: float = 0
    report: Any = None


def process_tree(pid: int) -> list[psutil.Process]:
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def _cpu_so_far(pid: int) -> float:
    while True:
        with suppress(psutil.NoSuchProcess):  # then its parent has counted it
            return float(sum(sum(process.cpu_times()[:4]) for process in process_tree(pid)))


def _watch(pid: int, measured: Measured, done: threading.Event) -> None:
    while not done.wait(0.02):
        with suppress(psutil.Error):
            sizes = [process.memory_full_info().pss / 2**20 for process in process_tree(pid)]
            measured.peak_pss_mib = max(measured.peak_pss_mib, sum(sizes))
            measured.most_process_pss_mib = max(measured.most_process_pss_mib, *sizes)


def measure(command: Sequence[object], watch: bool = False) -> Measured:
    """Runs it in an empty folder, where it may leave out/report.json."""
    measured, done, lines = Measured(), threading.Event(), []
    with tempfile.TemporaryDirectory() as folder:
        # DLIO indexes TFRecord files with a program of DALI's, which only DALI needs.
        Path(folder, "tfrecord2idx").symlink_to("/bin/true")
        start = time.perf_counter()
        with subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=os.environ | {"PATH": f"{os.environ['PATH']}:{folder}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            if watch:
                threading.Thread(
                    target=_watch, args=(process.pid, measured, done), daemon=True
                ).start()
            for line in process.stdout or []:
                lines.append(line)
                if "Starting epoch" in line:
                    measured.cpu_at_epochs.append(_cpu_so_far(process.pid))
                if "Starting epoch 1:" in line:
                    measured.seconds_to_epoch = time.perf_counter() - start
            _, status, usage = os.wait4(process.pid, 0)
            done.set()
        if status != 0:
            raise RuntimeError(f"{command} failed:\n{''.join(lines[-30:])}")
        measured.cpu_seconds = usage.ru_utime + usage.ru_stime
        with suppress(FileNotFoundError):
            measured.report = json.loads(Path(folder, "out/report.json").read_text())
    return measured


def stoker(workload: str, settings: Mapping[str, object], ranks: int = 1) -> list[object]:
    launcher = ["mpirun", "-n", ranks] if ranks > 1 else []
    changes = [f"{key}={value}" for key, value in settings.items()]
    return [*launcher, "stoker", "run", workload, *changes, "--out", "out"]


def dlio(workload: str, settings: Mapping[str, object]) -> list[object]:
    peer = [os.environ["STOKER_PEERS_PYTHON"], "-P", Path(__file__).with_name("dlio_peer.py")]
    changes = [f"++workload.{key}={value}" for key, value in settings.items()]
    return [*peer, f"workload={workload}", *changes]


def fio(*jobs: Sequence[Path], **options: object) -> Any:
    """The figures of all jobs together. Each is given by its files."""
    lines = ["[global]", "ioengine=psync", "group_reporting", "thread"]
    lines += [f"{name}={value}" for name, value in options.items()]
    for files in jobs:
        lines += ["[peer]", *(f"filename={file}" for file in files)]
    command = ["fio", "--output-format=json", "-"]
    done = subprocess.run(
        command, input="\n".join(lines), text=True, capture_output=True, check=True
    )
    return json.loads(done.stdout)["jobs"][0]
