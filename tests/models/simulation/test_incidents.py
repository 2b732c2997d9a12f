from dataclasses import asdict

import numpy as np
import pytest

from faultwatch.agent.core.inputs import LineSettings
from faultwatch.models.simulation import PAPER_GRID, Incident, random_incident, simulate_incident
from faultwatch.models.simulation.incidents import STORIES


def peaks(end, from_s, to_s):
    rate_hz = end.case.rate_hz
    return np.abs(end.case.samples[round(from_s * rate_hz) : round(to_s * rate_hz), 3:]).max(axis=0)


def test_single_pole_reclose_onto_the_fault_has_the_stated_times():
    timeline = {"trip_s": (0.05, 0.06), "reclose_s": (0.4, np.inf), "final_trip_s": (0.46, 0.47)}
    near, far = simulate_incident(Incident(PAPER_GRID, "BG", 100.0, 2.0, poles="B", after_s=0.6, **timeline))
    first, second = near.stages
    assert (near.distance_km, far.distance_km, len(far.stages)) == (100, 200, 1)
    assert far.stages[0].start_s - first.start_s == pytest.approx(100 * np.sqrt(0.934e-3 * 12.7e-9))
    assert near.opened_s == {"B": first.end_s}
    assert second.start_s == near.reclosed_s == pytest.approx(0.5)
    for stage in near.stages:
        assert peaks(near, stage.end_s - 0.02, stage.end_s)[1] > 2 * peaks(near, 0, 0.09)[1]
    a, b, c = peaks(near, first.end_s + 0.003, second.start_s)
    assert b < 1 and min(a, c) > 1000
    assert peaks(near, 0.6, 0.7).max() < 1


def test_a_fault_behind_one_end_is_ahead_of_the_other():
    near, far = simulate_incident(Incident(PAPER_GRID, "AB", 0.0, 1.0, position="behind"))
    assert (near.direction, far.direction, near.distance_km) == ("reverse", "forward", None)


@pytest.mark.parametrize("story", STORIES)
def test_random_stories_have_their_stages(story):
    for seed in range(3):
        incident = random_incident(np.random.default_rng(seed), story)
        assert 20 <= LineSettings(**asdict(incident.grid.line)).length_km <= 350
        near, _ = simulate_incident(incident)
        then = {"evolving": [incident.evolves_to], "reclose_onto_fault": [incident.label]}.get(story, [])
        assert [stage.label for stage in near.stages] == [incident.label, *then]
        assert (near.stages[-1].end_s is None) == (story == "held")
        if story in ("self_clearing", "reclose"):  # the load comes back
            end_s = len(near.case.samples) / near.case.rate_hz
            assert peaks(near, end_s - 0.05, end_s) == pytest.approx(peaks(near, 0, 0.05), rel=0.1, abs=100)
