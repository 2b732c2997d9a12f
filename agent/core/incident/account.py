"""Turns the course of an incident into its report and evidence."""

import math
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from faultwatch.agent.core.events import ByPhase, Components, Ending, Opening, Reclose, Report, Stage
from faultwatch.agent.core.incident.direction import find_direction
from faultwatch.agent.core.incident.evidence import Evidence, Piece, Terminal
from faultwatch.agent.core.incident.gauge import Gauge
from faultwatch.agent.core.incident.location import Location, locate_one_ended
from faultwatch.agent.core.incident.measure import STAGE_CYCLES, LeadIn, measure_before, measure_stage
from faultwatch.agent.core.incident.phasors import Floats, Phasors, Samples, to_sequence, waveform
from faultwatch.agent.core.incident.poles import Spell
from faultwatch.agent.core.incident.quality import clipped_samples, saturated_cts
from faultwatch.agent.core.incident.recorder import Recorder
from faultwatch.agent.core.incident.stages import Episode
from faultwatch.agent.core.inputs import LineSettings
from faultwatch.agent.core.judge import Baseline
from faultwatch.models.spec import CHANNELS, Residual

TAIL_S = 0.5  # of waveform that is kept after the last change
_INSPECTED_CYCLES = 15  # of a stage, for saturation and clipping
_TOO_SHORT = "less than a cycle of the fault was seen"
_LOCATION_FIELDS = ("distance_km", "fault_resistance_ohm")


@dataclass(frozen=True, slots=True)
class Course:
    """What the tracker saw. Positions are sample indexes."""

    stages: list[Episode]
    spells: list[Spell]
    ending: Ending
    stop: int
    changed: int
    onset_ns: int
    rate_hz: float
    nominal_hz: float
    lead_in: LeadIn
    gauge: Gauge
    baseline: Baseline
    recorder: Recorder

    @property
    def onset(self) -> int:
        return self.stages[0].onset

    def ms(self, samples: int) -> float:
        return round(samples * 1e3 / self.rate_hz, 1)

    def read(self, start: int, stop: int) -> Samples:
        """The waveform, with a reversed CT put right."""
        samples = self.recorder.read(start, max(stop, start))
        samples[:, 3:] *= self.baseline.ct_signs
        return samples


def significant(value: float) -> float:
    """To four digits, which is more than any CT or VT gives."""
    return float(f"{value:.4g}")


def _by_phase(values: Floats) -> ByPhase | None:
    if np.isnan(values).all():
        return None
    return {p: None if math.isnan(x) else significant(x) for p, x in zip("ABC", values.tolist(), strict=True)}


def _currents(terminal: Terminal | None) -> ByPhase | None:
    return None if terminal is None else _by_phase(np.abs(terminal.during[3:]))


def _dips(terminal: Terminal | None) -> ByPhase | None:
    if terminal is None or terminal.before is None or not terminal.was_live:
        return None
    before = np.abs(terminal.before[:3])
    before[before < 0.1 * np.nanmax(before, initial=0)] = np.nan
    return _by_phase(np.round(100 * (1 - np.abs(terminal.during[:3]) / before), 1) + 0.0)


def _components(phasors: Phasors, acb: bool, has_zero: bool) -> Components | None:
    if np.isnan(phasors).any():
        return None
    zero, positive, negative = map(significant, np.abs(to_sequence(phasors, acb)).tolist())
    return Components(positive=positive, negative=negative, zero=zero if has_zero else None)


def _names(channels: Any) -> tuple[str, ...]:
    return tuple(CHANNELS[index] for index in np.flatnonzero(channels))


class _Survey:
    """Measures each stage against the one pre-fault state."""

    def __init__(self, course: Course, residual: Residual) -> None:
        self._course, self._residual = course, residual
        lead_in = course.lead_in
        self._quiet = (
            course.read(lead_in.start, lead_in.stop) if lead_in.last_cycle else np.zeros((0, 6), np.float32)
        )
        self.before: Phasors | None = None
        self.period = course.baseline.period
        if lead_in.last_cycle is not None:
            last = lead_in.last_cycle.phasors * np.concatenate([np.ones(3), course.baseline.ct_signs])
            self.before, self.period = measure_before(
                self._quiet, lead_in.start - course.onset, self.period, last
            )
        self.saturated, self.clipped = np.zeros(6, bool), np.zeros(6, bool)

    def terminal(self, stage: Episode) -> Terminal | None:
        course, period = self._course, self.period
        opened = [
            spell.opened for spell in course.spells if stage.timed and spell.opened > stage.onset + period
        ]
        end = stage.end if stage.end is not None and (stage.timed or not stage.cleared) else course.stop
        stop = min(end, course.stop, stage.onset + round(_INSPECTED_CYCLES * period), *opened)
        samples = course.read(stage.onset, stop)
        clipped = clipped_samples(samples, period)
        self.clipped |= clipped.any(axis=0)
        edge = round(period / 8)  # keeps the steps at either end out of the harmonics
        saturated = saturated_cts(samples[edge:-edge], period, self._quiet) & ~clipped[:, 3:].any(axis=0)
        self.saturated[3:] |= saturated

        rows = round(STAGE_CYCLES * period)
        offset = stage.onset - course.onset
        settled = measure_stage(samples[:rows], offset, period, clipped[:rows])
        if settled is None:
            return None
        distorted = settled.clipped.copy()
        if saturated.any():
            distorted[3:] |= saturated & saturated_cts(
                samples[max(settled.start, edge) : settled.stop], period, self._quiet
            )
        return Terminal(
            label=stage.event.label,
            before=self.before,
            during=settled.phasors,
            errors=settled.errors,
            frequency_hz=course.rate_hz / period,
            acb=course.baseline.acb,
            residual=self._residual,
            was_live=course.gauge.was_live,
            distorted=_names(distorted),
        )

    def change(self) -> Floats | None:
        """The first cycle less the pre-fault signal, with what is unknown as zero."""
        course = self._course
        if self.before is None or course.lead_in.last_cycle is None:
            return None
        samples = course.read(course.onset, course.onset + round(self.period))
        level = course.lead_in.last_cycle.level * np.concatenate([np.ones(3), course.baseline.ct_signs])
        change: Floats = np.nan_to_num(samples - level - waveform(self.before, self.period, 0, len(samples)))
        if self._residual != "measured":
            change[:, :3] -= change[:, :3].mean(axis=1, keepdims=True)
        return change


def _duration(course: Course) -> float | str:
    for stage in course.stages:
        if stage.cleared and stage.end is not None:
            if not stage.timed:
                return "these channels do not show when the fault was cleared"
            return course.ms(stage.end - course.onset)
    return "the fault was still on when the " + (
        "report was due" if course.ending == "sustained" else "signal ended"
    )


def _reclose(course: Course) -> tuple[Reclose | None, str]:
    """The outcome of the last reclose, or why there is none."""
    last = course.stages[-1]
    since = [spell for spell in course.spells if spell.opened > last.onset]
    if since and last.cleared and all(spell.closed is not None for spell in course.spells):
        return "successful", ""
    if any(stage.cause == "reclose" for stage in course.stages):
        return "failed", ""
    if not course.spells:
        return None, "no pole was seen to open at this end" if course.gauge.has_amps else "it takes currents"
    if course.ending == "open":
        return "none", ""
    return None, "the signal ended before the reclose time had passed"


def location_fields(location: Location | str, reasons: dict[str, str]) -> dict[str, Any]:
    """The report's fields for a location, or for the reason why there is none."""
    others = {name: reason for name, reason in reasons.items() if name not in _LOCATION_FIELDS}
    if isinstance(location, str):
        nulls = (
            "distance_uncertainty_km",
            "distance_method",
            "fault_resistance_uncertainty_ohm",
            *_LOCATION_FIELDS,
        )
        return dict.fromkeys(nulls) | {"reasons": others | dict.fromkeys(_LOCATION_FIELDS, location)}
    return {
        "distance_km": round(location.distance_km, 2),
        "distance_uncertainty_km": math.ceil(100 * location.uncertainty_km) / 100,
        "distance_method": location.method,
        "fault_resistance_ohm": round(location.resistance_ohm, 1),
        "fault_resistance_uncertainty_ohm": math.ceil(10 * location.resistance_uncertainty_ohm) / 10,
        "reasons": others,
    }


def _locate(terminal: Terminal | None, direction: str, line: LineSettings | None) -> Location | str:
    if line is None:
        return "the bay has no line settings"
    if terminal is None:
        return _TOO_SHORT
    if direction == "reverse":
        return "the fault is behind this end"
    location = locate_one_ended(terminal, line)
    return location if direction == "forward" or isinstance(location, str) else "the direction is unknown"


def _figures(terminal: Terminal | None, reasons: dict[str, str]) -> dict[str, Any]:
    """The first stage's currents and voltages. Adds to `reasons` for those that are null."""
    figures: dict[str, Any] = {
        "current_rms_amps": _currents(terminal),
        "voltage_dip_percent": _dips(terminal),
    }
    if terminal is None:
        figures |= {"sequence_current_amps": None, "sequence_voltage_volts": None}
        reasons |= dict.fromkeys(figures, _TOO_SHORT)
        return figures
    volts, amps = terminal.during[:3], terminal.during[3:]
    figures["sequence_current_amps"] = _components(amps, terminal.acb, True)
    figures["sequence_voltage_volts"] = _components(volts, terminal.acb, terminal.residual == "measured")
    why = {
        "current_rms_amps": "it takes currents",
        "voltage_dip_percent": "it takes voltages"
        if np.isnan(volts).all()
        else "there was no voltage before the fault",
        "sequence_current_amps": "it takes three currents",
        "sequence_voltage_volts": "it takes three voltages",
    }
    reasons |= {name: why[name] for name, figure in figures.items() if figure is None}
    return figures


def _stages(course: Course, terminals: list[Terminal | None]) -> tuple[Stage, ...]:
    return tuple(
        Stage(
            stage=stage.event.stage,
            label=stage.event.label,
            cause=stage.cause,
            start_ms=course.ms(stage.onset - course.onset),
            duration_ms=course.ms(stage.end - stage.onset) if stage.end is not None and stage.timed else None,
            current_rms_amps=_currents(terminal),
            voltage_dip_percent=_dips(terminal),
        )
        for stage, terminal in zip(course.stages, terminals, strict=True)
    )


def _poles(course: Course) -> tuple[Opening, ...]:
    return tuple(
        Opening(
            phase="ABC"[spell.phase],
            opened_ms=course.ms(spell.opened - course.onset),
            closed_ms=None if spell.closed is None else course.ms(spell.closed - course.onset),
        )
        for spell in sorted(course.spells, key=lambda spell: (spell.opened, spell.phase))
    )


def _dead_time(course: Course) -> float | None:
    """Of the first reclose: from the last pole's opening to the first one's closing."""
    closed = min((spell.closed for spell in course.spells if spell.closed is not None), default=None)
    if closed is None:
        return None
    return course.ms(closed - max(spell.opened for spell in course.spells if spell.opened <= closed))


def give_account(
    course: Course, fields: dict[str, Any], line: LineSettings | None, residual: Residual
) -> Evidence:
    """`fields` are those that all events share."""
    reasons: dict[str, str] = {}
    with np.errstate(all="ignore"):  # a dead channel divides by zero, and its figures come out as null
        survey = _Survey(course, residual)
        terminals = [survey.terminal(stage) for stage in course.stages]
        first = terminals[0]
        direction = (
            _TOO_SHORT if first is None else find_direction(first, survey.change(), survey.period, line)
        )
        location = _locate(first, direction, line)
        figures = _figures(first, reasons)
        stages = _stages(course, terminals)
    duration, (reclose, no_reclose), dead_time = _duration(course), _reclose(course), _dead_time(course)
    if direction not in ("forward", "reverse"):
        reasons["direction"] = direction
    if isinstance(duration, str):
        reasons["duration_ms"] = duration
    if reclose is None:
        reasons["reclose"] = no_reclose
    if dead_time is None:
        reasons["dead_time_ms"] = "no pole was seen to reclose"
    report = Report(
        **fields,
        **figures,
        **location_fields(location, reasons),
        label=course.stages[0].event.label,
        direction="forward" if direction == "forward" else "reverse" if direction == "reverse" else None,
        duration_ms=None if isinstance(duration, str) else duration,
        reclose=reclose,
        dead_time_ms=dead_time,
        poles=_poles(course),
        stages=stages,
        ct_saturation=_names(survey.saturated),
        clipping=_names(survey.clipped),
        ending=course.ending,
        remote_incident=None,
    )
    pieces = course.recorder.pieces(course.changed + round(TAIL_S * course.rate_hz))
    return Evidence(
        report=report,
        faults=tuple(stage.event for stage in course.stages),
        onset_ns=course.onset_ns,
        rate_hz=course.rate_hz,
        nominal_hz=course.nominal_hz,
        residual=residual,
        terminal=first,
        pieces=tuple(
            Piece(course.onset_ns + round((start - course.onset) * 1e9 / course.rate_hz), samples)
            for start, samples in pieces
        ),
        windows=tuple(stage.verdict.window for stage in course.stages),
        features=course.stages[0].verdict.features,
    )


def with_location(evidence: Evidence, location: Location, remote_incident: str) -> Evidence:
    """The evidence with the distance that the two ends give. A fault between them lies ahead of both."""
    fields = location_fields(location, evidence.report.reasons)
    fields["reasons"].pop("direction", None)
    report = msgspec.structs.replace(
        evidence.report, **fields, direction="forward", remote_incident=remote_incident
    )
    return msgspec.structs.replace(evidence, report=report)
