"""One line of the benchmarks' table."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Result:
    what: str
    value: float
    unit: str
    detail: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def is_missed(self) -> bool:
        return (self.at_least is not None and self.value < self.at_least) or (
            self.at_most is not None and self.value > self.at_most
        )

    def __str__(self) -> str:
        bounds = ((">=", self.at_least), ("<=", self.at_most))
        target = ", ".join(f"{sign} {at:g}{self.unit}" for sign, at in bounds if at is not None)
        if target:
            target += " MISSED" if self.is_missed else " met"
        return f"{self.what:<60}{f'{self.value:.3g}{self.unit}':>9}  {target:<19} {self.detail}"


def compare(
    what: str,
    ours: Sequence[float],
    theirs: Sequence[float],
    at_least: float | None = None,
    at_most: float | None = None,
) -> Result:
    """The median of the rounds' ratios: the machine drifts, so only one round's figures compare."""
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    shown = [f"{mid:,.0f}" if mid >= 100 else f"{mid:.3g}" for mid in map(median, (ours, theirs))]
    detail = f"{' against '.join(shown)}; ratios {min(ratios):.3g} to {max(ratios):.3g}"
    return Result(what, median(ratios), "x", detail, at_least, at_most)
