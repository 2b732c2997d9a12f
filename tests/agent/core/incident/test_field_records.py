import cmath
import json
import math
import re

import pytest

from faultwatch.agent.comtrade.reader import read_record
from faultwatch.agent.config import Config
from faultwatch.agent.core.inputs import BaySettings, LineSettings
from faultwatch.agent.replay.analysis import analyse_record
from tests.support.incidents import classifier, reports


@pytest.fixture(scope="module")
def entries(shared):
    return {entry["path"]: entry for entry in json.loads((shared / "records/manifest.json").read_text())}


def events_of(shared, entry, settings=None):
    config = Config(bays={"line": settings or BaySettings()})
    record = read_record(shared / "records" / entry["path"])
    return analyse_record(record, classifier(), config, bay="line", channels=entry["channels"]).events


def test_every_later_stage_is_found(shared, entries):
    evolving = [entry for entry in entries.values() if entry.get("later") and len(entry["channels"]) == 6]
    assert evolving
    for entry in evolving:
        second = [event for event in events_of(shared, entry) if event.kind == "fault"][1]
        assert (second.stage, second.label) == (2, entry["later"])
        assert second.inception_s == pytest.approx(entry["later_s"], abs=0.02)


def test_no_breaker_opening_or_ring_down_adds_a_fault(shared, entries):
    # The notes name the records in which the fault really does return or change.
    changes = re.compile("reclose|disturbed again")
    plain = [
        e
        for e in entries.values()
        if e["scope"] == "core" and not e.get("later") and not changes.search(e["notes"])
    ]
    doubled = [e["path"] for e in plain if sum(event.kind == "fault" for event in events_of(shared, e)) > 1]
    assert len(plain) > 100
    assert doubled == []


@pytest.mark.parametrize("path", ["field/f002.cfg", "field/f003.cfg"])
def test_a_real_single_pole_reclose_onto_the_fault(shared, entries, path):
    (report,) = reports(events_of(shared, entries[path]))
    assert [(stage.label, stage.cause) for stage in report.stages] == [("AG", "inception"), ("AG", "reclose")]
    assert (report.reclose, report.poles[0].phase) == ("failed", "A")


def test_the_distance_agrees_with_a_relays_own(shared, entries):
    header = (shared / "records/field/f007.hdr").read_text()
    setting = {name: float(value) for name, value in re.findall(r"(\w+) *= ([\d.]+)\s", header)}
    z1, z0 = (
        cmath.rect(setting[f"{z}MAG"] * setting["PTR"] / setting["CTR"], math.radians(setting[f"{z}ANG"]))
        / 100
        for z in ("Z1", "Z0")
    )
    line = LineSettings(
        length_km=100,
        r1_ohm_per_km=z1.real,
        x1_ohm_per_km=z1.imag,
        r0_ohm_per_km=z0.real,
        x0_ohm_per_km=z0.imag,
    )
    (report,) = reports(events_of(shared, entries["field/f007.cfg"], BaySettings(line=line)))
    relay_km = 100 * setting["LOCATION"] / setting["LL"]
    assert abs(report.distance_km - relay_km) <= min(report.distance_uncertainty_km, 5)
