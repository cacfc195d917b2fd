"""The build backend for pip. It needs no package: ./dev brings its own toolchain."""

import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class UnsupportedOperation(Exception):  # noqa: N818 (the name is PEP 517's)
    pass


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    # pip hides every package from the Python that it starts, and so would from the environment's.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        [ROOT / "dev", "package", "wheel"], env=environment, stdout=subprocess.PIPE, check=True
    )
    wheel = Path(os.fsdecode(done.stdout.splitlines()[-1]))
    shutil.copy(wheel, wheel_directory)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("Stoker's source is its git repository: pip install git+URL")
