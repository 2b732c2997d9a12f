"""Which way the fault lies. Current is positive from the bus into the line.

A fault is the only source of the superimposed signals, so the side that is sound only takes them in:
as energy, in the waveform, and as current into an inductive network, in the phasors. The first holds
for any network, the second for any drift of frequency, and each votes by how clear it is.
"""

import cmath
import math

import numpy as np

from faultwatch.agent.core.events import Direction
from faultwatch.agent.core.incident.evidence import Terminal
from faultwatch.agent.core.incident.phasors import Floats, Phasors, to_sequence
from faultwatch.agent.core.inputs import LineSettings

NETWORK_ANGLE = cmath.exp(1j * math.radians(70))  # between a grid's 85° and a feeder's 45°
MIN_VOTE = 0.15  # a vote is ±1 when beyond doubt
_VT_ERROR = 0.0005  # of the voltage: a change smaller than this is within what a VT repeats to


def _clearness(size: float, error: float) -> float:
    """From 0, for a quantity that is lost in its error, to 1."""
    return size**2 / (size**2 + (3 * error) ** 2) if size else 0.0


def _vote(volts: complex, amps: complex, volts_error: float, amps_error: float) -> float:
    """Positive if the impedance that the two show lies behind the relay."""
    if not (volts and amps):
        return 0.0
    torque = -volts * (amps * NETWORK_ANGLE).conjugate()
    return torque.real / abs(torque) * _clearness(abs(volts), volts_error) * _clearness(abs(amps), amps_error)


def _energy_vote(change: Floats, period: float) -> float:
    """Positive if the superimposed (n, 6) signals carry energy into the bus."""
    power = (change[:, :3] * change[:, 3:]).sum(axis=1)
    scale = math.sqrt((change[:, :3] ** 2).sum(axis=1).mean() * (change[:, 3:] ** 2).sum(axis=1).mean())
    stored = float(np.cumsum(power).mean()) * 2 * math.pi / period
    return -math.tanh(2 * stored / scale) if scale else 0.0


def _whole(phasors: Phasors) -> Phasors | None:
    """(3,) with a phase that has no CT or VT taken as what the other two leave."""
    absent = np.isnan(phasors)
    return None if absent.sum() > 1 else np.where(absent, -np.nansum(phasors), phasors)


def find_direction(
    terminal: Terminal, change: Floats | None, period: float, line: LineSettings | None
) -> Direction | str:
    """`forward`, `reverse`, or the reason for neither. `change` is the first cycle less the pre-fault one."""
    live = terminal.before is not None and terminal.was_live
    delta = terminal.during - terminal.before if terminal.before is not None and live else terminal.during
    volts, amps = _whole(delta[:3]), _whole(delta[3:])
    if volts is None or amps is None:
        return "it takes both voltages and currents"
    v, i = to_sequence(volts, terminal.acb), to_sequence(amps, terminal.acb)
    level = float(np.nanmax(np.abs(terminal.during[:3])))
    v_error = math.hypot(float(np.nanmax(terminal.errors[:3])), _VT_ERROR * level)
    i_error = math.hypot(float(np.nanmax(terminal.errors[3:])), 0.005 * float(np.abs(amps).max()))
    if line is not None:
        # A fault behind shows at least the line's impedance, so a stiff bus can be told from it.
        v[1:] -= 0.3 * line.length_km * complex(line.r1_ohm_per_km, line.x1_ohm_per_km) * i[1:]

    if terminal.label == "ABCG":
        # With no healthy state to take away, the impedance seen is that of the way to the fault.
        vote = (
            _vote(v[1], i[1], v_error, i_error)
            if live
            else -_vote(to_sequence(volts, terminal.acb)[1], i[1], v_error, i_error)
        )
    else:
        # Uneven ratio errors turn a little of the positive sequence into the others.
        leak = 0.0 if live else 0.003 * level
        vote = _vote(v[2], i[2], v_error + leak, i_error)
        if terminal.label.endswith("G") and terminal.residual == "measured" and np.isfinite(delta).all():
            # An unearthed or resonant network is no inductor in the zero sequence: the energy decides.
            if abs(v[0]) < 8 * abs(v[2]):
                vote += 0.5 * _vote(v[0], i[0], v_error + leak, i_error)
            else:
                vote *= 0.3
    if not live and terminal.label != "ABCG":
        # Between two phases and close by, the two sequences are equal, and the rotation cannot be told.
        _, positive, negative = np.abs(to_sequence(volts))
        vote *= _clearness(abs(positive - negative), v_error + 0.01 * level)
    if change is not None and live:
        vote += _energy_vote(change, period) * _clearness(float(np.abs(volts).max()), v_error + 0.002 * level)
    if abs(vote) < MIN_VOTE:
        return "the changes of voltage and current are too small, or disagree"
    return "forward" if vote > 0 else "reverse"
