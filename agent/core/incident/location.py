"""Distance to the fault and its resistance, from one end of the line or from both."""

import cmath
import math
from typing import Literal, NamedTuple

import numpy as np

from faultwatch.agent.core.incident.evidence import Terminal
from faultwatch.agent.core.incident.line import Line
from faultwatch.agent.core.incident.phasors import Floats, Phasors, to_phase, to_sequence
from faultwatch.agent.core.inputs import LineSettings
from faultwatch.models.spec import phases_of

MAX_UNCERTAINTY = 0.25  # of the line; a distance that is vaguer tells a crew nothing
RATIO_ERROR = 0.01  # of the CTs, the VTs and the positive-sequence constants together
EARTH_ERROR = 0.02  # of an earth loop, whose constants change with the soil

_SHARES = np.linspace(-0.3, 1.5, 91)  # of the line, where a solution is sought


class Location(NamedTuple):
    distance_km: float
    uncertainty_km: float
    resistance_ohm: float
    resistance_uncertainty_ohm: float
    method: Literal["one_ended", "two_ended"]


class _End(NamedTuple):
    """A terminal in symmetrical components."""

    volts: Phasors
    amps: Phasors
    volts_before: Phasors
    amps_before: Phasors
    volts_error: float
    amps_error: float


def _unfit(terminal: Terminal) -> str | None:
    if np.isnan(terminal.during).any():
        return "it takes three voltages and three currents"
    if terminal.distorted:
        return f"saturation or clipping spoils {', '.join(terminal.distorted)}"
    return None


def _end(terminal: Terminal) -> _End:
    def components(phasors: Phasors) -> Phasors:
        return to_sequence(phasors.reshape(2, 3).T, terminal.acb).T

    before = terminal.before if terminal.before is not None else np.zeros(6, complex)
    errors = np.sqrt((terminal.errors.reshape(2, 3) ** 2).sum(axis=1))
    return _End(*components(terminal.during), *components(np.nan_to_num(before)), *errors)


def _phases(terminal: Terminal) -> list[int]:
    return [("ACB" if terminal.acb else "ABC").index(phase) for phase in phases_of(terminal.label)]


def _loop(phases: list[int], volts: Phasors, into_fault: Phasors) -> tuple[Phasors, Phasors]:
    """The voltage across the fault and the current through it, from (3, ...) components.

    The current's zero sequence is not used: that none flows in a sound phase fixes it.
    """
    if len(phases) == 3:
        return volts[1], into_fault[1]
    weights = np.zeros(3)
    weights[phases] = [1, -1][: len(phases)]
    row = weights @ to_phase(np.eye(3, dtype=complex))
    current = row[1] * into_fault[1] + row[2] * into_fault[2]
    return np.tensordot(row, volts, 1), current * (1.5 if len(phases) == 1 else 0.5)


def _resistance(terminal: Terminal, volts: Phasors, into_fault: Phasors) -> Floats:
    """To earth for an earth fault, between the phases for two, and of each phase for three."""
    phases = _phases(terminal)
    across, through = _loop(phases, volts, into_fault)
    if len(phases) == 2 and terminal.label.endswith("G") and terminal.residual == "measured":
        rows = to_phase(np.eye(3, dtype=complex))
        sound = rows[3 - sum(phases)]
        across = np.tensordot(rows[phases].mean(axis=0), volts, 1)
        through = -3 * (sound[1] * into_fault[1] + sound[2] * into_fault[2])
    return np.asarray((across / through).real, dtype=np.float64)


def _crossings(values: Floats) -> Floats:
    """Where each row of (m, len(_SHARES)) first falls through zero, as a fractional column; else NaN."""
    falls = (values[:, :-1] > 0) & (values[:, 1:] <= 0)
    rows, first = np.arange(len(values)), falls.argmax(axis=1)
    high, low = values[rows, first], values[rows, first + 1]
    return np.where(falls.any(axis=1), first + high / (high - low), np.nan)


def _share_at(column: float) -> float:
    return float(np.interp(column, np.arange(len(_SHARES)), _SHARES))


def _far_sources(line: Line, end: _End, terminal: Terminal) -> Phasors:
    """Impedances that the network beyond the far end may have: one end cannot see it."""
    sequence = 1 if terminal.label == "ABCG" else 2
    change = end.amps[sequence] - end.amps_before[sequence]
    near = -(end.volts[sequence] - end.volts_before[sequence]) / change if change else 0j
    # Grids are alike at the two ends of a line more often than not, so the near source is a guide.
    known = terminal.was_live and math.radians(50) < cmath.phase(near) < math.radians(95)
    size = math.sqrt(abs(near) * line.impedance_ohm) if known else line.impedance_ohm
    angle = (cmath.phase(line.series[1]) + (cmath.phase(near) if known else math.radians(84))) / 2
    if not terminal.was_live and terminal.before is not None:
        return np.array([1e6j * line.impedance_ohm])  # the line was dead, so its far end is open
    sizes = size * np.array([0.3, 0.6, 1.0, 1.7, 3.3])
    return np.outer(sizes, np.exp(1j * (angle + np.radians([-4, -1.5, 0, 1.5, 4])))).ravel()


def locate_one_ended(terminal: Terminal, settings: LineSettings) -> Location | str:
    """The point at which the voltage is in phase with the fault's whole current, or why there is none.

    That current includes the far end's share, which depends on the source there. It is worked out for
    a spread of sources: the median is the answer, and the spread is part of the uncertainty.
    """
    phases = _phases(terminal)
    if reason := _unfit(terminal):
        return reason
    if len(phases) == 1 and terminal.residual != "measured":
        return "an earth fault takes phase-to-earth voltages"
    line, end = Line(settings, terminal.frequency_hz), _end(terminal)
    distances = _SHARES * line.length_km
    volts, amps = line.carry(end.volts, end.amps, distances)
    volts_before, amps_before = line.carry(end.volts_before, end.amps_before, distances)
    rest = np.maximum(line.length_km - distances, 0)
    ones, zeros = np.ones(3, complex), np.zeros(3, complex)
    (a, c), (b, d) = line.carry(ones, zeros, -rest), line.carry(zeros, ones, -rest)
    sources = _far_sources(line, end, terminal)[:, None]
    onward = (c[1] * sources + d[1]) / (a[1] * sources + b[1])  # the admittance seen past each point
    into_fault = (amps - amps_before)[:, None] - (volts - volts_before)[:, None] * onward
    if terminal.before is None or not terminal.was_live:
        into_fault = amps[:, None] - volts[:, None] * onward * (
            terminal.before is not None or terminal.label != "ABCG"
        )
        if terminal.before is None and terminal.label != "ABCG":
            into_fault[1] = (
                _positive_from_negative(phases, into_fault[2]) if len(terminal.label) == 2 else amps[1]
            )

    across, through = _loop(phases, volts[:, None], into_fault)
    reactance = (across * through.conj()).imag / np.abs(through)
    columns = _crossings(reactance)
    found = np.flatnonzero(np.isfinite(columns))
    if len(found) < len(columns) / 2:
        return "the fault is not on this line, or its resistance is too high to place it from one end"
    columns = columns[found]
    shares = np.interp(columns, np.arange(len(_SHARES)), _SHARES)
    share = float(np.median(shares))
    left = columns.astype(int).clip(0, len(_SHARES) - 2)
    all_resistances = _resistance(terminal, volts[:, None], into_fault)
    resistances = all_resistances[found, left] + (columns - left) * np.diff(all_resistances)[found, left]

    # An error of the loop's voltage moves the answer by this much a volt.
    per_volt = (_SHARES[1] - _SHARES[0]) / float(np.median(np.abs(np.diff(reactance)[found, left])))
    near_amps = max(float(np.abs(end.amps - end.amps_before).max()), 1e-30)
    across_fault = float(np.median(np.abs(across[0, left])))
    noise = end.volts_error + end.amps_error * (line.impedance_ohm * abs(share) + across_fault / near_amps)
    uncertainty = math.hypot(
        1.5 * float(shares.std()),
        per_volt * math.hypot(1.7 * noise, RATIO_ERROR * across_fault),
        share * (EARTH_ERROR if len(phases) == 1 else RATIO_ERROR),
        share * _charging_error(settings),
    )
    resistance, spread = float(np.median(resistances)), 1.5 * float(resistances.std())
    return _checked(line, share, uncertainty, resistance, spread, "one_ended")


def _positive_from_negative(phases: list[int], negative: Phasors) -> Phasors:
    """The positive-sequence current of a fault on one phase, or between two clear of earth."""
    special = phases[0] if len(phases) == 1 else 3 - sum(phases)
    row = to_phase(np.eye(3, dtype=complex))[special]
    return np.asarray(negative * row[2] / row[1] * (1 if len(phases) == 1 else -1), dtype=np.complex128)


def _charging_error(settings: LineSettings) -> float:
    """What leaving out the capacitance costs at the far end of an overhead line, as a share."""
    return 0.0 if settings.c1_nf_per_km else (settings.length_km * 1.5e-3) ** 2 / 3


def _checked(
    line: Line,
    share: float,
    uncertainty: float,
    resistance: float,
    spread: float,
    method: Literal["one_ended", "two_ended"],
) -> Location | str:
    uncertainty = math.hypot(uncertainty, 0.002)  # no line's length is known better
    if not uncertainty <= MAX_UNCERTAINTY:
        return "it would be uncertain by more than a quarter of the line"
    if share > 1.02 + uncertainty:
        return "the fault is beyond the far end of the line"
    spread = math.hypot(spread, uncertainty * line.impedance_ohm / 2, 0.03 * resistance)
    if share < -0.02 - uncertainty or resistance < -2 * spread - 0.05 * line.impedance_ohm:
        return "the signals do not fit a fault on a line with these settings"
    length_km = line.length_km
    return Location(
        min(max(share, 0), 1) * length_km, uncertainty * length_km, max(resistance, 0), spread, method
    )


def locate_two_ended(near: Terminal, far: Terminal, settings: LineSettings) -> tuple[Location, float] | None:
    """The point at which both ends give one voltage, and how badly they otherwise disagree.

    No clock is needed: only magnitudes place the fault, and the load flow before it lines up the angles.
    None unless the two are the ends of this line during one fault on it.
    """
    if _unfit(near) or _unfit(far) or near.acb != far.acb or not (near.was_live and far.was_live):
        return None
    if near.before is None or far.before is None or _phases(near) != _phases(far):
        return None
    line, here, there = Line(settings, near.frequency_hz), _end(near), _end(far)
    carried = line.carry(here.volts_before, here.amps_before, np.array([line.length_km]))
    expected_volts, expected_amps = carried[0][1, 0], -carried[1][1, 0]
    ratio = complex(expected_volts / there.volts_before[1])
    turn = ratio / abs(ratio)
    misfit = abs(abs(ratio) - 1) + abs(near.frequency_hz - far.frequency_hz) / 5

    distances = _SHARES * line.length_km
    left = line.carry(here.volts - here.volts_before, here.amps - here.amps_before, distances)
    right = line.carry(
        there.volts - there.volts_before, there.amps - there.amps_before, line.length_km - distances
    )
    sequence = 1 if len(_phases(near)) == 3 else 2
    gap = np.abs(right[0][sequence]) - np.abs(left[0][sequence])
    column = float(_crossings(gap[None])[0])
    if math.isnan(column):
        return None
    share, at = _share_at(column), min(int(column), len(_SHARES) - 2)
    per_volt = (_SHARES[1] - _SHARES[0]) / abs(gap[at] - gap[at + 1])

    point = np.array([share * line.length_km])
    volts, amps = line.carry(here.volts, here.amps, point)
    far_volts, far_amps = line.carry(there.volts * turn, there.amps * turn, line.length_km - point)
    flow = line.carry(here.volts_before, here.amps_before, point)[1]
    far_flow = line.carry(there.volts_before * turn, there.amps_before * turn, line.length_km - point)[1]
    into_fault = amps - flow + far_amps - far_flow
    fault_amps = float(np.abs(into_fault[sequence, 0]))
    if fault_amps < 0.7 * max(abs(left[1][sequence, at]), abs(right[1][sequence, at])):
        return None  # the current passes through: the fault is outside
    change = abs(left[0][sequence, at])
    misfit += float(np.abs(volts - far_volts)[1:].max()) / (change + 0.1 * abs(expected_volts))
    misfit += 0.1 * abs(expected_amps - turn * there.amps_before[1]) / max(abs(expected_amps), fault_amps)

    noise = (
        math.hypot(
            here.volts_error, there.volts_error, line.impedance_ohm / 2 * (here.amps_error + there.amps_error)
        )
        / 3
    )
    uncertainty = math.hypot(
        per_volt * math.hypot(2 * noise, 0.5 * RATIO_ERROR * change), _charging_error(settings) / 4
    )
    resistance = float(_resistance(near, (volts + far_volts) / 2, into_fault)[0])
    location = _checked(line, share, uncertainty, resistance, 0.0, "two_ended")
    return None if isinstance(location, str) else (location, misfit)
