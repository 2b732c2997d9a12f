"""A seeded series of cases that goes evenly through chosen classes and kinds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from faultwatch.models.simulation.case import Case
from faultwatch.models.simulation.draw import pick
from faultwatch.models.simulation.faults import FAULT_KINDS, fault_cases
from faultwatch.models.simulation.healthy import healthy_cases
from faultwatch.models.simulation.profiles import Profile


def select_cases(profile: Profile, kinds: Sequence[str], count: int, seed: int) -> Iterator[Case]:
    """One case a run. A larger `count` only adds cases after those of a smaller one."""
    for index in range(count):
        rng = np.random.default_rng([seed, index])
        turn, place = divmod(index, len(kinds))
        if kinds[place] in FAULT_KINDS:
            label = profile.classes[(turn + place) % len(profile.classes)]
            yield pick(rng, fault_cases(rng, replace(profile, views=1, classes=(label,)), kinds[place]))
        else:
            yield pick(rng, healthy_cases(rng, replace(profile, views=1), kinds[place]))
