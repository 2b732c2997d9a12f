"""Finds the sample at which a steady state begins or ends."""

import numpy as np

from faultwatch.agent.core.incident.phasors import Fitter, Samples, waveform

# A sample belongs to the other state when it strays this far from the steady one. A sinusoid is
# under 12% of its peak only within 7° of a zero, and a CT's tail after a fault is smaller still.
STRAY_SHARE = 0.12
STRAY_SIGMAS = 2.0


def settles_at(samples: Samples, fitter: Fitter, period: float) -> int:
    """The index from which (n, channels) of one unit keep to the steady state of their last cycle."""
    lead = len(samples) - fitter.length
    steady = fitter(samples[lead:], lead)
    known = np.isfinite(steady.residual)
    if lead <= 0 or not known.any():
        return max(lead, 0)
    expected = waveform(steady.phasors[known], period, 0, len(samples)) + steady.level[known]
    stray = np.nan_to_num(((samples[:, known] - expected) ** 2).sum(axis=1))
    noise = float((steady.residual[known] ** 2).sum())
    limit = max(STRAY_SHARE**2 * float(stray.max()), STRAY_SIGMAS**2 * noise)
    # The peak of a cumulative sum ignores zero crossings before the edge and, capped, spikes after it.
    score = np.cumsum(np.minimum(stray, 4 * limit) - limit)
    return int(np.argmax(score)) + 1


def departs_at(samples: Samples, fitter: Fitter, period: float) -> int:
    """The index of the first sample that leaves the steady state of the first cycle."""
    return len(samples) - settles_at(samples[::-1], fitter, period)
