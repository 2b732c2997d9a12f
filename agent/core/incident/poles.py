"""Follows the breaker's poles from the currents."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from faultwatch.agent.core.incident.gauge import Cycle, Gauge, Mask


@dataclass(slots=True)
class Spell:
    """A time in which one pole was open, in sample indexes."""

    phase: int
    opened: int
    closed: int | None = None


class Poles:
    """A pole is open when its current has stopped and something shows that it should flow."""

    def __init__(self, gauge: Gauge) -> None:
        self._gauge = gauge
        self.open: Mask = np.zeros(3, bool)
        self.spells: list[Spell] = []
        # True while a faulted phase shows no current and no load would show either: it may be open.
        self.in_doubt = False

    def closed_in(self, cycle: Cycle) -> Mask:
        """The poles that are closed in `cycle`, or have just closed."""
        return ~self._shared(self.open & ~cycle.flowing)

    def _shared(self, opened: Mask) -> Mask:
        """A phase with no CT is taken to follow the others."""
        measured = self._gauge.present[3:]
        return opened | ~measured if opened.any() and opened[measured].all() else opened

    def update(
        self, before: Cycle, now: Cycle, stopped_at: Callable[[int], int], started_at: Callable[[int], int]
    ) -> bool:
        """Take in two cycles in a row; true if a pole moved. The callables date a phase's change."""
        gauge = self._gauge
        if not (self.open.any() or now.silent.any()):
            self.in_doubt = False
            return False
        silent = before.silent & now.silent
        unloaded = ~gauge.loaded
        in_service = gauge.in_service(before, now)
        opens = silent & ~self.open & (~unloaded | (gauge.carried & ~in_service))
        flows = before.flowing & now.flowing
        closes = self.open & (flows | (unloaded & in_service & gauge.present[:3] & gauge.present[3:]))
        for phase in np.flatnonzero(opens).tolist():
            self.spells.append(Spell(phase, stopped_at(phase)))
        for spell in self.spells:
            if spell.closed is None and closes[spell.phase]:
                spell.closed = max(started_at(spell.phase), spell.opened)
        self.open = (self.open | opens) & ~closes
        self.in_doubt = bool((silent & ~self.open & gauge.carried).any())
        return bool(opens.any() or closes.any())
