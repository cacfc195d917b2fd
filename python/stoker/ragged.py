"""Rows of different lengths."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any


@dataclass(frozen=True, eq=False)
class Ragged:
    """Row i is `values[offsets[i]:offsets[i + 1]]`.

    Attributes:
        values: A flat tensor; uint8 for strings and binary. For lists of lists, another Ragged.
        offsets: An integer tensor with one entry more than there are rows.
    """

    values: Any
    offsets: Any

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int | slice) -> Any:
        """One row, or a Ragged of consecutive rows, without a copy."""
        if isinstance(index, slice):
            start, stop, step = index.indices(len(self))
            if step != 1:
                raise IndexError("a Ragged can be sliced only with a step of 1")
            return Ragged(self.values, self.offsets[start : max(start, stop) + 1])
        row = range(len(self))[operator.index(index)]
        return self.values[int(self.offsets[row]) : int(self.offsets[row + 1])]

    def __iter__(self) -> Iterator[Any]:
        return (self.values[start:stop] for start, stop in pairwise(self.offsets.tolist()))

    @property
    def lengths(self) -> Any:
        return self.offsets[1:] - self.offsets[:-1]

    def tolist(self) -> list[Any]:
        """Nested lists of numbers; `bytes(row)` turns a string's back into its bytes."""
        return [row.tolist() for row in self]
