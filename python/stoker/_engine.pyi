from collections.abc import Sequence
from typing import Any

__version__: str

class ColumnRequest:
    def __init__(
        self,
        name: str,
        source: str,
        dtype: str | None,
        shape: Sequence[int] | None,
        ragged: bool,
        pad: float | None,
        fill: float | None,
    ) -> None: ...

class Split:
    def __init__(self, validation: bool, fraction: float, seed: int) -> None: ...

class OrderOptions:
    def __init__(
        self,
        batch_size: int,
        shuffle: bool,
        seed: int,
        shuffle_window: int,
        drop_last: bool,
        rank: int,
        world_size: int,
        split: Split | None,
    ) -> None: ...

class Pass:
    def next(self) -> list[list[Any]] | None: ...

class Loader:
    def steps(self) -> int: ...
    def rows(self) -> int: ...
    def fields(self) -> list[tuple[str, str]]: ...
    def warnings(self) -> list[str]: ...
    def start(self) -> Pass: ...
    def release(self) -> None: ...
    def epoch(self) -> int: ...
    def set_epoch(self, epoch: int) -> None: ...
    def would_repeat(self) -> bool: ...
    def save(self) -> str: ...
    def restore(self, state: str) -> None: ...
    def report(self) -> tuple[str, str]: ...

def open(
    patterns: Sequence[bytes],
    columns: Sequence[ColumnRequest] | None,
    narrow_to_32_bits: bool,
    format: str | None,
    dlio_layout: bool | None,
    check_crc: bool,
    direct_io: bool,
    order: OrderOptions,
    threads: int | None,
    memory: int | None,
) -> Loader: ...
def parse_bytes(text: str, setting: str) -> int: ...
def launch() -> tuple[int, int] | None: ...
