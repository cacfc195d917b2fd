"""Where the time, the bytes and the memory went."""

import json
from typing import Any


class Report:
    """A loader's account of its passes so far. Print it, or take `to_dict()`."""

    def __init__(self, figures: str, text: str) -> None:
        self._figures = figures
        self._text = text

    def to_dict(self) -> dict[str, Any]:
        """The keys of report.json."""
        figures: dict[str, Any] = json.loads(self._figures)
        return figures

    def __repr__(self) -> str:
        return self._text.rstrip("\n")
