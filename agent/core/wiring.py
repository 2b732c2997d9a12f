"""What steady phasors say about how a circuit is wired."""

import cmath
import math
from collections.abc import Sequence

_TURN = cmath.rect(1, 2 * math.pi / 3)


def rotates_acb(phasors: Sequence[complex]) -> bool | None:
    """Whether three phasors rotate A, C, B; None if they do not clearly rotate. One may be absent (NaN)."""
    total = sum(p for p in phasors if not cmath.isnan(p))
    a, b, c = (-total if cmath.isnan(p) else p for p in phasors)
    positive, negative = abs(a + _TURN * b + c / _TURN), abs(a + b / _TURN + _TURN * c)
    return negative > positive if max(positive, negative) > 1.3 * min(positive, negative) else None


def reversed_phase(phasors: Sequence[complex]) -> int | None:
    """The one phase (0 is A) whose reversal turns three like-sized phasors into a balanced set."""
    sizes = [abs(p) for p in phasors]
    total, mean = sum(phasors), sum(sizes) / 3
    if not (min(sizes) > 0.6 * max(sizes) and abs(total) > 1.5 * mean):
        return None
    phase = min(range(3), key=lambda k: abs(total - 2 * phasors[k]))
    return phase if abs(total - 2 * phasors[phase]) < 0.45 * mean else None
