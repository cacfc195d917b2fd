"""The tutorial's DLRM from raw text, beside PyTorch's, which reads no file."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import dlrm_peer
from benchmarks.datasets import Datasets
from benchmarks.processes import in_new_process, measure
from benchmarks.results import Result, compare

ROUNDS = 5
STEPS = {2048: 24, 16384: 5}  # by batch size


def dlrm(datasets: Datasets) -> Iterator[Result]:
    def write(folder: Path) -> None:
        measure(["stoker", "criteo", "generate", folder / "clicks.tsv", "--rows=200000"])

    clicks = datasets.folder("dlrm", write) / "clicks.tsv"
    for batch, steps in STEPS.items():
        flags = [
            f"--global_batch_size={batch}",
            f"--train_steps={steps}",
            "--max_vocab_size=1000000",
        ]
        command = ["stoker", "dlrm", "--train_file_pattern", clicks, "--out=out", *flags]
        ours, theirs, limits = zip(
            *[
                (
                    measure([*command, "--threads", dlrm_peer.THREADS]).report[
                        "samples_per_second"
                    ],
                    in_new_process(dlrm_peer.samples_per_second, batch, steps),
                    in_new_process(dlrm_peer.sgemm_samples_per_second),
                )
                for _ in range(ROUNDS)
            ],
            strict=True,
        )
        yield compare(
            f"DLRM, batch {batch}: samples per s, to PyTorch", ours, theirs, at_least=1.15
        )
        yield compare("The same, to the limit of sgemm", ours, limits)
