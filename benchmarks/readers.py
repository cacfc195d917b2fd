"""Ways to turn make_shards.py's files into torch batches of 512: Stoker's and its rivals'."""

import ctypes
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import torch

import stoker
from benchmarks.make_shards import COLUMNS, WIDTH

BATCH = 512
SHAPE = (16, 16, 4)
Batch = dict[str, torch.Tensor]


def with_stoker(files: list[str], **options: Any) -> Iterator[Batch]:
    columns = {"labels": stoker.Column("label", dtype="int64")}
    columns |= {name: stoker.Column(shape=(16, 16, -1), dtype="float32") for name in COLUMNS}
    yield from stoker.Loader(
        files, BATCH, columns=columns, shuffle=True, framework="torch", **options
    )


def with_pyarrow(files: list[str]) -> Iterator[Batch]:
    """Tuned, on one thread. It wraps Arrow's buffers without a copy, and does not shuffle."""
    for file in files:
        reader = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 16)
        for rows in reader.iter_batches(BATCH, use_threads=False):
            batch = {"labels": torch.from_numpy(rows["label"].to_numpy())}
            for name in COLUMNS:
                flat = torch.from_numpy(rows[name].flatten().to_numpy())
                batch[name] = flat.float().view(-1, *SHAPE)
            yield batch


def _page_sizes(data: bytes, at: int) -> tuple[int, int, int]:
    """From a Thrift PageHeader: the body's offset, its compressed size and its raw size."""

    def varint() -> int:
        nonlocal at
        value = shift = 0
        while True:
            byte, at = data[at], at + 1
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value

    def struct() -> list[int]:
        nonlocal at
        integers = []
        while kind := varint() & 15:  # field deltas below 8 fit one varint byte
            if kind in (5, 6):
                integers.append(varint() >> 1)
            elif kind == 8:
                length = varint()
                at += length
            elif kind == 12:
                struct()
        return integers

    _, raw, compressed, *_ = struct()
    return at, compressed, raw


@cache
def page_index(file: str) -> tuple[int, list[tuple[int, int, int]]]:
    """The file's rows, and _page_sizes() of each page. Also warms the page cache."""
    metadata, data = pq.read_metadata(file), Path(file).read_bytes()
    pages = []
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            at = chunk.dictionary_page_offset or chunk.data_page_offset
            end = at + chunk.total_compressed_size
            while at < end:
                pages.append(_page_sizes(data, at))
                at = pages[-1][0] + pages[-1][1]
    return metadata.num_rows, pages


def at_the_limit(files: list[str]) -> Iterator[Batch]:
    """Reads every page and has the Snappy library decompress it in place; delivers nothing."""
    uncompress = ctypes.CDLL(f"{sys.prefix}/lib/libsnappy.so").snappy_uncompress
    uncompress.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_void_p]
    source, target = np.empty((2, 32 << 20), np.uint8)
    for file in files:
        rows, pages = page_index(file)
        with open(file, "rb") as stream:
            for offset, compressed, raw in pages:
                os.preadv(stream.fileno(), [source[:compressed]], offset)
                room = ctypes.byref(ctypes.c_size_t(min(raw, len(target))))
                if uncompress(source.ctypes.data, compressed, target.ctypes.data, room):
                    raise ValueError(f"{file}: cannot decompress the page at {offset}")
        yield {"labels": torch.empty(rows)}


def checksum(batches: Iterator[Batch]) -> str:
    """Covers every bit of every value and its place in its row, but not the order of rows."""
    weights = np.random.default_rng(0).integers(0, 2**63, (4, WIDTH), dtype=np.uint64) | 1
    total = 0
    for batch in batches:
        rows = batch["labels"].numpy().astype(np.uint64)
        for name, weight in zip(COLUMNS, weights, strict=True):
            if batch[name].dtype != torch.float32 or batch[name].shape[1:] != SHAPE:
                raise ValueError(f"{name} is {batch[name].dtype} {batch[name].shape}")
            rows += batch[name].numpy().reshape(len(rows), -1).view(np.uint32) @ weight
        total += int((rows * (rows >> 32 | 1)).sum())
    return f"{total % 2**64:016x}"
