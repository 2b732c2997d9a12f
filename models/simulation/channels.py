"""Recordings that lack channels, or lack the time before the fault."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from faultwatch.models.simulation.case import Case
from faultwatch.models.simulation.draw import log_uniform, pick, sign, uniform

# Each is a voltage arrangement, a current arrangement, or one of each joined by "+".
REMOVALS = (
    "currents_only",
    "voltages_only",
    "line_to_line",
    "open_delta",
    "two_cts",
    "line_to_line+two_cts",
    "open_delta+two_cts",
    "currents_only+two_cts",
    "line_to_line+voltages_only",
    "open_delta+voltages_only",
)
OPEN_DELTA_GAIN = (0.25, 3.5)


def remove_channels(case: Case, how: str, rng: Generator) -> Case:
    """The case as a relay with fewer inputs records it. `how` is one of REMOVALS.

    The label stays the true class, also where the remaining signals cannot show it.
    """
    if how not in REMOVALS:
        raise ValueError(f"{how!r} is none of {', '.join(REMOVALS)}")
    samples, residual, tags = case.samples.copy(), case.residual, case.tags | {"removed": how}
    zero_sequence = samples[:, :3].mean(axis=1, keepdims=True)
    for part in how.split("+"):
        if part == "currents_only":
            samples[:, :3] = np.nan
        elif part == "voltages_only":
            samples[:, 3:] = np.nan
        elif part == "two_cts":
            samples[:, pick(rng, (3, 4, 4, 4, 5))] = np.nan
        elif part == "line_to_line":
            samples[:, :3] -= zero_sequence
            residual = "absent"
        else:
            tags["residual_gain"] = gain = sign(rng) * log_uniform(rng, *OPEN_DELTA_GAIN)
            samples[:, :3] += (gain - 1) * zero_sequence
            residual = "unscaled"
    return replace(case, samples=samples, residual=residual, tags=tags)


def cut_into_fault(case: Case, rng: Generator, cycles: tuple[float, float] = (0.1, 2.5)) -> Case:
    """Start the record some `cycles` after the inception, which becomes 0. `tags["cut_s"]` is that delay."""
    if case.inception_s is None:
        raise ValueError("a quiet case has no inception")
    first = round((case.inception_s + uniform(rng, *cycles) / case.nominal_hz) * case.rate_hz)
    from_s = first / case.rate_hz
    times = {name: case.tags[name] - from_s for name in ("earlier_s", "cleared_s") if name in case.tags}
    tags = case.tags | times | {"cut_s": from_s - case.inception_s}
    return replace(case, samples=case.samples[first:].copy(), inception_s=0.0, tags=tags)
