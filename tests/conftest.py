import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bench import Bench

os.environ["JAX_PLATFORMS"] = "cpu"  # or JAX asks a metadata address whether there is a TPU
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """A cache of its own for each test, and no launcher's variables."""
    monkeypatch.setenv("STOKER_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    for name in list(os.environ):
        if name == "RANK" or name.startswith(("SLURM_", "PMI_", "OMPI_COMM_")):
            monkeypatch.delenv(name)


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    return folder


@pytest.fixture
def write(data):
    """Writes columns as the next shard in `data`, and returns its path."""

    def write_shard(columns, **options):
        path = data / f"shard-{len(list(data.iterdir())):03d}.parquet"
        pq.write_table(pa.table(columns), path, **options)
        return path

    return write_shard


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
