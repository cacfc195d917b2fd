"""Write seeded Snappy Parquet shards of wide float rows.

Each row has an int64 `label` and `col1` to `col4`, lists of 1024 floats that a model takes as
16 x 16 x 4. The writer keeps pyarrow's defaults.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

COLUMNS = ("col1", "col2", "col3", "col4")
WIDTH = 1024
VALUES = ("normal", "relu", "pixels")


def draw(rng: np.random.Generator, count: int, values: str) -> NDArray[np.float64]:
    if values == "pixels":  # 256 distinct values: stays dictionary-encoded
        return rng.integers(0, 256, count) / 255.0
    normal = rng.standard_normal(count)  # incompressible: Snappy stores literals
    return np.maximum(normal, 0.0) if values == "relu" else normal  # half zeros


def make_table(rng: np.random.Generator, rows: int, values: str, double: bool) -> pa.Table:
    offsets = np.arange(rows + 1, dtype=np.int32) * WIDTH
    columns = {"label": pa.array(rng.integers(0, 1000, rows))}
    for name in COLUMNS:
        flat = draw(rng, rows * WIDTH, values).astype(np.float64 if double else np.float32)
        columns[name] = pa.ListArray.from_arrays(offsets, flat)
    return pa.table(columns)


def write_shards(
    out: Path, shards: int, rows: int = 4500, values: str = "normal", double: bool = False
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for shard in range(shards):
        table = make_table(np.random.default_rng([0, shard]), rows, values, double)
        pq.write_table(table, out / f"shard-{shard:05d}.parquet", compression="snappy")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--shards", type=int, default=16)
    parser.add_argument("--rows", type=int, default=4500)
    parser.add_argument("--values", choices=VALUES, default="normal")
    parser.add_argument("--double", action="store_true", help="store list<double>")
    write_shards(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
