"""How well shuffling mixes data that is sorted by label."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import stoker
from benchmarks.datasets import Datasets
from benchmarks.results import Result

LABELS = 100
SHARD_ROWS = 4500
BATCH = 512
ROW_BYTES = 16384


def write_sorted(folder: Path, group_rows: int) -> None:
    """A shard for each label. The order depends on the rows' size, but not on their values."""
    zeros = pa.FixedSizeListArray.from_arrays(np.zeros(SHARD_ROWS * ROW_BYTES // 8), ROW_BYTES // 8)
    for label in range(LABELS):
        table = pa.table({"label": np.full(SHARD_ROWS, label), "values": zeros})
        pq.write_table(table, folder / f"{label:03d}.parquet", row_group_size=group_rows)


def mixing(datasets: Datasets) -> Iterator[Result]:
    for group_rows in (SHARD_ROWS, 64):
        folder = datasets.folder(
            f"sorted-{group_rows}", partial(write_sorted, group_rows=group_rows)
        )
        for window in ("64MiB", "512MiB", "2GiB"):
            loader = stoker.Loader(
                folder, BATCH, shuffle=True, shuffle_window=window, drop_last=True
            )
            distinct = np.mean([len(np.unique(batch["label"])) for batch in loader])
            what = f"labels per batch: groups of {group_rows}, window {window}"
            yield Result(what, float(distinct), "")
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(LABELS), SHARD_ROWS))
    batches = labels[: len(labels) // BATCH * BATCH].reshape(-1, BATCH)
    distinct = np.mean([len(np.unique(batch)) for batch in batches])
    yield Result("labels per batch: a perfect shuffle", float(distinct), "")
