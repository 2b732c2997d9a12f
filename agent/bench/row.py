"""One line of the benchmark table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    path: str  # what was timed, with the input's size
    baseline_name: str
    ours: float
    baseline: float
    unit: str  # of both figures, such as "ms"; less is better
    target_ratio: float | None = None  # the least `ratio` that meets the target
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.baseline / self.ours
