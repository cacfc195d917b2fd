"""How a column is asked for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from stoker import _arguments, _engine
from stoker.errors import ConfigError


@dataclass(frozen=True)
class Column:
    """One column of each batch. Whatever is left out is taken as stored.

    Attributes:
        source: The stored column, if not named as in the batch. "a.b" is a struct's field.
        dtype: A name such as "float32", or a numpy, torch or JAX dtype. A value that it cannot
            hold is an error.
        shape: Of one row; one dimension may be -1. With `pad`, -1 is the batch's longest.
        ragged: Deliver lists of any length as a `Ragged`. Strings and binary are by default.
        pad: Fill lists up with this value, and add their lengths to the batch as NAME_lengths.
        fill: Stands in for a null, which is otherwise an error. A null list or string in a
            ragged or padded column becomes empty.
    """

    source: str | None = None
    _: KW_ONLY
    dtype: Any = None
    shape: Sequence[int] | int | None = None
    ragged: bool = False
    pad: float | None = None
    fill: float | str | bytes | None = None


Columns = Mapping[str, Column | str] | Iterable[str | Column] | str


def _dtype_name(dtype: Any) -> str:
    for builtin, name in ((float, "float64"), (int, "int64")):
        if dtype is builtin:
            return name
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def _request(name: object, column: object) -> _engine.ColumnRequest:
    if isinstance(column, str):
        column = Column(column)
    if not isinstance(column, Column) or not isinstance(column.source, str | None):
        raise ConfigError(
            f"column {name!r} is {column!r}. Give a stored column's name or a Column."
        )
    if not isinstance(name, str):
        raise ConfigError(f"a column is named {name!r}. Give each column a string as its name.")

    def setting(key: str) -> str:
        return f'the {key} of column "{name}"'

    shape = None
    if column.shape is not None:
        sizes = column.shape if isinstance(column.shape, Iterable) else [column.shape]
        shape = [_arguments.integer(size, f"a size in {setting('shape')}", -1) for size in sizes]
    fill = 0 if column.fill in ("", b"") else column.fill
    return _engine.ColumnRequest(
        name=name,
        source=name if column.source is None else column.source,
        dtype=None if column.dtype is None else _dtype_name(column.dtype),
        shape=shape,
        ragged=_arguments.flag(column.ragged, setting("ragged setting")),
        pad=None if column.pad is None else _arguments.number(column.pad, setting("pad")),
        fill=None if fill is None else _arguments.number(fill, setting("fill")),
    )


def to_requests(columns: Columns) -> list[_engine.ColumnRequest]:
    if isinstance(columns, Mapping):
        return [_request(name, column) for name, column in columns.items()]
    listed = (
        columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
    )
    return [_request(item.source if isinstance(item, Column) else item, item) for item in listed]
