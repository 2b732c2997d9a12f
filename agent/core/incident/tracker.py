"""Follows one incident from its first verdict to its report.

Invariants:
- It looks at whole cycles that end at fixed sample indexes, so chunking cannot change an event.
- Nothing is concluded from one cycle: it takes two, half a cycle apart.
- The fault is either on, when it may spread, shrink or go, or off, when one may strike.
- A stage needs both a claim by physics and a class from the network that fits the claim.
- Every state has a time limit, and the stages a count, so an incident always ends.
"""

import cmath
from collections import deque

import numpy as np

from faultwatch.agent.core.events import Ending, Event
from faultwatch.agent.core.history import History
from faultwatch.agent.core.incident import stages
from faultwatch.agent.core.incident.account import give_account
from faultwatch.agent.core.incident.edges import departs_at, settles_at
from faultwatch.agent.core.incident.evidence import Evidence
from faultwatch.agent.core.incident.gauge import Cycle, Gauge
from faultwatch.agent.core.incident.measure import read_lead_in
from faultwatch.agent.core.incident.naming import carried_forward, name_stage
from faultwatch.agent.core.incident.phasors import Fitter, Floats, Samples
from faultwatch.agent.core.incident.poles import Poles
from faultwatch.agent.core.incident.recorder import Recorder
from faultwatch.agent.core.incident.stages import Cause, Claim, Episode
from faultwatch.agent.core.incident.survey import Course
from faultwatch.agent.core.inputs import BaySettings, Origin
from faultwatch.agent.core.judge import Baseline, Judge, Verdict
from faultwatch.agent.core.stamp import Stamp

MAX_STAGES = 12
MAX_FAULT_S = 10.0  # longer than any back-up protection takes
MAX_BLIND_S = 1.0
MAX_HEALTHY_S = 0.85  # the report is due within a second of the line's being healthy
HOLD_S = 0.15  # of steady signal that shows a reclose to have held, or a new state to have settled
HOLD_CYCLES = 1.5  # likewise, where the line is back as it was before the fault
MIN_DEAD_TIME_S = 0.2  # a fault that is back sooner, with no pole opened, has only struck again
STALE_S = 1.0  # a state that has lasted this long can hide another fault of the same class

_LOOK_BACK_CYCLES = 2.5  # to a cycle that is clear of a change which the last two both show
_SHRUNK_STEPS = 5  # three cycles: far longer than a breaker's poles lie apart


class Incident:
    """Positions are sample indexes of the history. Call `step` when its count reaches `due`."""

    evidence: Evidence  # once over

    def __init__(
        self,
        history: History,
        judge: Judge,
        stamp: Stamp,
        settings: BaySettings,
        origin: Origin,
        baseline: Baseline,
        onset: int,
        verdict: Verdict,
    ) -> None:
        self._history, self._judge, self._stamp = history, judge, stamp
        self._settings, self._origin, self._baseline = settings, origin, baseline
        self._onset, self._onset_ns = onset, history.time_ns(onset)
        self._period = baseline.period
        self._fitter = Fitter(round(baseline.period), baseline.period)
        self._cycle = self._fitter.length

        self._lead_in = read_lead_in(history, baseline, onset, self._fitter)
        self._recorder = Recorder(history, self._lead_in.start)
        self._recorder.follow(None)
        start = verdict.last + 1 - len(verdict.window.samples)
        first = self._fitter(history.read(start, start + self._cycle), start - onset)
        self._gauge = Gauge(self._fitter, self._period, self._lead_in.last_cycle, first, baseline.ct_signs)
        self._poles = Poles(self._gauge)
        self._stages = [Episode(stamp.fault(verdict, onset, 1), verdict, "inception", onset)]

        self._recent: deque[Cycle] = deque(maxlen=12)  # since the fault last came or went
        self._first: Cycle | None = None  # of the current stage
        self._changed = onset  # when the fault last came or went, or a pole moved
        self._moved = self._seen = self._next = onset + self._cycle
        self._drift: complex = 1  # of the system's angle since the onset, jumps left out
        self.over = False
        self.due = max(self._next, history.count + 1)

    def step(self) -> list[Event]:
        events = self._catch_up()
        self.due = self._next
        return events

    def close(self) -> list[Event]:
        """The signal has ended: judge what is there, and report."""
        events = self._catch_up()
        if self.over:
            return events
        stop = self._history.count
        now = self._read(stop) if stop >= self._stages[-1].onset + self._cycle else None
        if now and self._recent:
            # No later cycle will come, so this one must speak for two.
            self._recent.append(now)
            self._follow_poles(now, now)
            self._follow_clearing(now, now)
        healthy = self._stages[-1].cleared and not self._poles.open.any()
        return [*events, self._finish("healthy" if healthy else "signal_ended")]

    def _catch_up(self) -> list[Event]:
        events: list[Event] = []
        while not self.over and self._next <= self._history.count:
            stop = self._next
            if now := self._read(stop):
                self._seen = stop
                events += self._take(now)
            busy = stop - max(self._changed, self._moved) < 6 * self._cycle
            self._recorder.follow(stop - 5 * self._cycle if busy else None)
            self._next = stop + (self._cycle // 2 if busy else self._cycle)
            if ending := self._ending(stop):
                events.append(self._finish(ending))
        return events

    def _read(self, stop: int) -> Cycle | None:
        start = stop - self._cycle
        return self._gauge.read(self._history.read(start, stop), stop, start - self._onset)

    def _take(self, now: Cycle) -> list[Event]:
        stage, gauge = self._stages[-1], self._gauge
        before = self._recent[-1] if self._recent else None
        self._recent.append(now)
        if before is None:
            self._first = now
            stage.note(gauge, now, self._poles.closed_in(now))
            return []

        volts, amps = gauge.movement(before, now)
        if self._poles.open.any():
            volts = float(np.abs(now.dips - before.dips)[:3].max(where=~self._poles.open, initial=0.0))
        if volts > 0.02 or amps > 0.08:
            self._moved = now.stop
        elif now.stop - before.stop <= self._cycle and now.stop > self._moved + self._cycle:
            self._drift *= now.turn / before.turn

        was_open = self._poles.open
        self._follow_poles(before, now)
        if stage.cleared:
            return self._look_for_strike(before, now, bool(was_open.any()))
        if self._follow_clearing(before, now):
            return []
        events = self._look_for_evolution(before, now)
        if not events and amps < 0.4:
            stage.note(gauge, before, self._poles.closed_in(before))
        return events

    def _old(self, now: Cycle, cycles: float = _LOOK_BACK_CYCLES) -> Cycle:
        """The latest cycle that ended that long before `now`, or else the earliest."""
        limit = now.stop - cycles * self._cycle + 2
        return next((cycle for cycle in reversed(self._recent) if cycle.stop <= limit), self._recent[0])

    def _blend(self, start: int, stop: int, weights: Floats) -> Samples:
        samples = self._history.read(start, stop)
        samples[:, 3:] *= self._baseline.ct_signs
        used = weights.any(axis=1)
        return np.asarray(samples[:, used] @ weights[used], dtype=np.float32)

    def _settles_at(self, now: Cycle, weights: Floats, cycles: float = 3.5) -> int:
        start = max(self._stages[-1].onset, now.stop - round(cycles * self._cycle))
        return start + settles_at(self._blend(start, now.stop, weights), self._fitter, self._period)

    def _departs_at(self, old: Cycle, now: Cycle, weights: Floats) -> int:
        start = max(old.stop - self._cycle, now.stop - 8 * self._cycle)
        return start + departs_at(self._blend(start, now.stop, weights), self._fitter, self._period)

    def _follow_poles(self, before: Cycle, now: Cycle) -> None:
        def current(phase: int) -> Floats:
            return stages.channels(np.arange(3) == phase, currents=True)

        if self._poles.update(
            before,
            now,
            lambda phase: self._settles_at(now, current(phase)),
            lambda phase: self._departs_at(self._old(now), now, current(phase)),
        ):
            self._changed = now.stop

    def _follow_clearing(self, before: Cycle, now: Cycle) -> bool:
        stage, gauge = self._stages[-1], self._gauge
        closed = self._poles.closed_in(now)
        if stage.cleared or self._first is None:
            return False
        if not all(stages.is_gone(gauge, stage, self._first, cycle, closed) for cycle in (now, before)):
            return False
        measured = stage.phases & gauge.present[3:]
        by_current = bool(measured.any()) and (stage.shows_in_current(gauge) or not closed[measured].any())
        witness = stages.channels(measured if by_current else gauge.present[:3], by_current)
        stage.end, stage.cleared = self._settles_at(now, witness), True
        stage.timed = (
            stage.weigh(gauge, stage.dip, stage.surge) > 0 and not self._first.silent[measured].all()
        )
        if not by_current:
            # Voltages alone cannot tell a fault from the dead time that follows it.
            brief = stage.end - stage.onset < MIN_DEAD_TIME_S * self._history.rate_hz
            stage.timed = stage.dip > 0 and (gauge.has_amps or (brief and not now.dips.max() > 0.3))
        self._restart(before, now)
        return True

    def _restart(self, *cycles: Cycle) -> None:
        self._recent.clear()
        self._recent.extend(cycles)
        self._changed = cycles[-1].stop

    def _look_for_evolution(self, before: Cycle, now: Cycle) -> list[Event]:
        stage, gauge = self._stages[-1], self._gauge
        if now.stop > self._moved + 5 * self._cycle:
            return []
        old, cause = self._old(now), "evolution"
        claim = stages.spreads(gauge, stage, old, before, now)
        if claim is None and len(self._recent) > _SHRUNK_STEPS:
            old = self._old(now, 4.0)
            claim = stages.shrinks(gauge, stage, old, list(self._recent)[-_SHRUNK_STEPS:])
        if claim is None and old.stop - stage.onset > STALE_S * self._history.rate_hz:
            old, cause = self._old(now), "new_fault"
            claim = stages.overshadows(gauge, stage, old, before, now)
        if claim is None:
            return []
        onset = self._departs_at(old, now, claim.witness)
        turns = [self._drift]
        if abs(cmath.phase(now.turn / self._drift)) > 0.2:  # as when a test set jumps to its next state
            turns.append(now.turn)
        baselines = [carried_forward(self._baseline, onset, turn) for turn in turns]
        verdict = self._name(claim, baselines, onset, before, now)
        if verdict is None or (verdict.label == stage.event.label and cause == "evolution"):
            return []
        stage.end = onset
        return self._begin(verdict, "evolution" if cause == "evolution" else "new_fault", onset, now)

    def _look_for_strike(self, before: Cycle, now: Cycle, was_open: bool) -> list[Event]:
        stage, gauge = self._stages[-1], self._gauge
        if now.stop > self._moved + 2 * self._cycle:
            return []
        old, closed = self._old(now), self._poles.closed_in(now)
        claim = stages.strikes(gauge, stage, old, before, now, closed)
        if claim is None or stage.end is None:
            return []
        onset = self._departs_at(old, now, claim.witness)
        baselines = [
            self._judge.baseline(old.stop)._replace(acb=self._baseline.acb, ct_signs=self._baseline.ct_signs)
        ]
        if closed.all():
            baselines.insert(0, carried_forward(self._baseline, onset, now.turn))
        verdict = self._name(claim, baselines, onset, before, now)
        if verdict is None:
            return []
        spells = [spell for spell in self._poles.spells if spell.opened >= stage.onset]
        soon = onset - stage.end < MIN_DEAD_TIME_S * self._history.rate_hz
        same = verdict.label == stage.event.label
        if same and soon and (not spells or onset - stage.end < 3 * self._cycle):
            stage.end, stage.cleared = None, False
            self._restart(now)
            return []
        reclosed = any(spell.closed is not None for spell in spells) or (same and not soon and not was_open)
        return self._begin(verdict, "reclose" if reclosed else "new_fault", onset, now)

    def _name(self, claim: Claim, baselines: list[Baseline], onset: int, *cycles: Cycle) -> Verdict | None:
        if cycles[-1].stop < onset + 1.2 * self._cycle:
            return None
        # A window takes a sample or two more than a cycle.
        starts = [max(onset, cycle.stop - self._cycle - 2) for cycle in cycles]
        return name_stage(self._judge, claim, baselines, starts)

    def _begin(self, verdict: Verdict, cause: Cause, onset: int, now: Cycle) -> list[Event]:
        event = self._stamp.fault(verdict, onset, len(self._stages) + 1)
        stage = Episode(event, verdict, cause, onset)
        stage.note(self._gauge, now, self._poles.closed_in(now))
        self._stages.append(stage)
        self._first = now
        self._restart(now)
        return [event]

    def _ending(self, stop: int) -> Ending | None:
        stage, gauge, rate_hz = self._stages[-1], self._gauge, self._history.rate_hz
        if stop - self._seen > MAX_BLIND_S * rate_hz:
            return "signal_ended"
        if stage.end is None:
            return "sustained" if stop - stage.onset > MAX_FAULT_S * rate_hz else None
        if self._seen != stop:
            return None
        now = self._recent[-1]
        steady = stop - max(self._moved, stage.end + self._cycle)
        is_open = bool(self._poles.open.any()) or stages.is_waiting(gauge, now)
        if is_open:
            waited = (stop - stage.end) / rate_hz
            if len(self._stages) >= MAX_STAGES or waited > self._settings.reclose_time_s:
                # A change that is under way may be the reclose itself, so it is seen through.
                return "open" if steady > 0 or waited > self._settings.reclose_time_s + 0.2 else None
            return None
        if (
            len(self._stages) >= MAX_STAGES
            or stop - stage.end > (self._settings.reclose_time_s + 2) * rate_hz
        ):
            return "healthy"
        if stop - self._changed > MAX_HEALTHY_S * rate_hz and (
            steady > 0 or stop - self._changed > 0.92 * rate_hz
        ):
            return "healthy"
        if self._poles.in_doubt:
            return None
        as_before = not self._poles.spells and stage.timed and stage.severity(gauge, now, ~now.silent) < 0.1
        return "healthy" if steady >= (HOLD_CYCLES * self._cycle if as_before else HOLD_S * rate_hz) else None

    def _finish(self, ending: Ending) -> Event:
        self.over = True
        self._recorder.follow(None)
        course = Course(
            stages=self._stages,
            spells=self._poles.spells,
            ending=ending,
            stop=self._history.count,
            changed=self._changed,
            onset_ns=self._onset_ns,
            rate_hz=self._history.rate_hz,
            nominal_hz=self._history.nominal_hz,
            residual=self._origin.residual,
            lead_in=self._lead_in,
            was_live=self._gauge.was_live,
            has_amps=self._gauge.has_amps,
            baseline=self._baseline,
            recorder=self._recorder,
        )
        fields = self._stamp.fields("report", self._onset_ns, self._stages[0].event.label)
        self.evidence = give_account(course, fields, self._settings.line)
        return self.evidence.report
