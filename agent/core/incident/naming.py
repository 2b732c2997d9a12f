"""Has the network name a stage that physics has claimed.

The network knows a fault beside the healthy cycle before it. A later stage has none, so the
incident's own is carried forward to stand in.
"""

import cmath
import math

from faultwatch.agent.core.incident.gauge import Cycle, Mask
from faultwatch.agent.core.incident.stages import Claim
from faultwatch.agent.core.judge import Baseline, Judge, Verdict
from faultwatch.kernels.cycle import repeat

MIN_FAULT_PROBABILITY = 0.5
_JUMP_RAD = 0.2  # a greater turn of the voltages may be a test set's jump, and not the fault's own


class Namer:
    def __init__(self, judge: Judge, baseline: Baseline, cycle: int) -> None:
        self._judge, self._baseline, self._cycle = judge, baseline, cycle
        self.drift: complex = 1  # of the system's angle since the inception, with jumps left out

    def evolved(self, claim: Claim, onset: int, before: Cycle, now: Cycle) -> Verdict | None:
        turns = (
            [self.drift, now.turn] if abs(cmath.phase(now.turn / self.drift)) > _JUMP_RAD else [self.drift]
        )
        for turn in turns:
            if verdict := self._name(claim, self._carried(onset, turn), onset, before, now):
                return verdict
        return None

    def struck(
        self, claim: Claim, label: str, onset: int, cycles: tuple[Cycle, Cycle, Cycle], closed: Mask
    ) -> Verdict | None:
        old, before, now = cycles
        recent = self._judge.baseline(old.stop)._replace(
            acb=self._baseline.acb, ct_signs=self._baseline.ct_signs
        )
        for baseline in [self._carried(onset, now.turn), recent] if closed.all() else [recent]:
            if verdict := self._name(claim, baseline, onset, before, now):
                return verdict
        return None

    def _carried(self, stop: int, turn: complex) -> Baseline:
        """The pre-fault cycle as if it had gone on until `stop`, and had drifted by `turn`."""
        baseline = self._baseline
        rows = len(baseline.samples)
        shift = stop - rows - baseline.start + cmath.phase(turn) / (2 * math.pi) * baseline.period
        samples = repeat(baseline.samples, baseline.period, shift % baseline.period, rows)
        return baseline._replace(samples=samples, start=stop - rows)

    def _name(self, claim: Claim, baseline: Baseline, onset: int, *cycles: Cycle) -> Verdict | None:
        """The verdict on the last of `cycles`, if it fits the claim and they all have its class."""
        if cycles[-1].stop < onset + 1.2 * self._cycle:
            return None
        labels = set()
        for cycle in cycles:
            # A window takes a sample or two more than a cycle.
            verdict = self._judge.verdict(baseline, max(onset, cycle.stop - self._cycle - 2))
            labels.add(verdict.label)
            if verdict.fault_probability < MIN_FAULT_PROBABILITY or not claim.fits(verdict.label):
                return None
        return verdict if len(labels) == 1 else None
