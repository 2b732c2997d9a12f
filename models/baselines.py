"""Two classical phase selectors: the second opinion, and the network's rivals in `evaluate`."""

import numpy as np

from faultwatch.kernels.cycle import fit_sinusoids
from faultwatch.models.spec import class_of
from faultwatch.models.window import Window

_GROUND_SHARE = 0.1
_PAIRS = ("AB", "BC", "CA")


def delta_selector(window: Window) -> str | None:
    """The relays' principle: compare the superimposed phase-to-phase currents. None without all three."""
    if window.cold or not all(window.present.tolist()[3:]):
        return None
    change = window.samples - window.reference[: len(window.samples)]
    a, b, c = fit_sinusoids(change, window.period)[0].tolist()[3:]
    pairs = [abs(a - b), abs(b - c), abs(c - a)]
    if not max(pairs) > 0:
        return None
    ground = abs(a + b + c) > _GROUND_SHARE * max(abs(a), abs(b), abs(c))
    ratio = min(pairs) / max(pairs)
    if ratio < 0.25:
        return class_of("CAB"[pairs.index(min(pairs))], True)
    if ratio > 0.8 and not ground:
        return "ABCG"
    return class_of(_PAIRS[pairs.index(max(pairs))], ground)


def rms_ratio_rule(window: Window) -> str | None:
    """The fault recorders' rule: the phases whose RMS current, or its rise, stands out."""
    if not window.present[3:].all():
        return None
    currents = window.samples[:, 3:].astype(np.float64)
    rms = np.sqrt(np.mean(currents**2, axis=0))
    before = np.sqrt(np.mean(window.reference[:, 3:].astype(np.float64) ** 2, axis=0))
    ground = bool(np.sqrt(np.mean(currents.sum(axis=1) ** 2)) > _GROUND_SHARE * rms.sum())
    for levels, factor in ((rms, 4.0), (rms - before, 1.5)):
        low, middle, high = np.argsort(levels)
        if levels[high] > factor * levels[middle]:
            return class_of("ABC"[high], True)
        if levels[middle] > factor * levels[low]:
            return class_of("ABC"[high] + "ABC"[middle], ground)
    return "ABCG"
