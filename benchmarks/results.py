"""One line of the benchmarks' table."""

from dataclasses import dataclass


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
        target = ""
        for sign, bound in ((">=", self.at_least), ("<=", self.at_most)):
            if bound is not None:
                target = f"{sign} {bound:g}{self.unit} {'MISSED' if self.is_missed else 'met'}"
        return f"{self.what:<60}{f'{self.value:.3g}{self.unit}':>9}  {target:<20}{self.detail}"
