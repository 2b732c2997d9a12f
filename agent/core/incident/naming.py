"""Has the network name a stage that physics has claimed."""

import cmath
import math

from faultwatch.agent.core.incident.stages import Claim
from faultwatch.agent.core.judge import Baseline, Judge, Verdict
from faultwatch.kernels.cycle import repeat

MIN_FAULT_PROBABILITY = 0.5


def carried_forward(baseline: Baseline, stop: int, turn: complex) -> Baseline:
    """The pre-fault cycle as if it had gone on until `stop`, and had drifted by `turn`."""
    rows = len(baseline.samples)
    shift = stop - rows - baseline.start + cmath.phase(turn) / (2 * math.pi) * baseline.period
    samples = repeat(baseline.samples, baseline.period, shift % baseline.period, rows)
    return baseline._replace(samples=samples, start=stop - rows)


def name_stage(judge: Judge, claim: Claim, baselines: list[Baseline], starts: list[int]) -> Verdict | None:
    """The first verdict that fits the claim and holds on the cycle from each of `starts`.

    Each baseline is tried in turn, so the likeliest to be right comes first.
    """
    for baseline in baselines:
        verdicts = []
        for start in starts:
            verdict = judge.verdict(baseline, start)
            if verdict.fault_probability < MIN_FAULT_PROBABILITY or not claim.fits(verdict.label):
                break
            verdicts.append(verdict)
        if len(verdicts) == len(starts) and len({verdict.label for verdict in verdicts}) == 1:
            return verdicts[-1]
    return None
