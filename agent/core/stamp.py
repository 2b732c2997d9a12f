"""Turns findings into events: ids, times and the fields that say where they came from."""

import hashlib
from datetime import UTC, datetime, timedelta
from typing import Any

from faultwatch.agent.core.events import Disturbance, Early, Fault
from faultwatch.agent.core.history import History
from faultwatch.agent.core.inputs import SYNCED, TEST, Origin
from faultwatch.agent.core.judge import Verdict
from faultwatch.models.spec import CLASSES, phases_of

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# Sample times at the usual rates fall on exact half microseconds, where the nanosecond by which two
# framings of one stream differ would change the rounding, and with it the id. So round just off them.
_ROUNDING_NS = 507


def _microseconds(time_ns: int) -> int:
    return (time_ns + _ROUNDING_NS) // 1000


def format_time(time_ns: int) -> str:
    """RFC 3339 in UTC, with microseconds."""
    moment = _EPOCH + timedelta(microseconds=_microseconds(time_ns))
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


class Stamp:
    """Makes the events of one incident. Positions are sample indexes of the history."""

    def __init__(self, origin: Origin, history: History, onset: int) -> None:
        self._origin = origin
        self._history = history
        self._flags = history.flags
        self.incident = self._hash("incident", history.time_ns(onset))

    def _hash(self, what: str, time_ns: int) -> str:
        origin = self._origin
        circuit = sorted((origin.channels or {}).items())
        text = repr(
            (origin.bay, circuit, origin.digest, bool(self._flags & TEST), what, _microseconds(time_ns))
        )
        return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()

    def fields(self, kind: str, time_ns: int, label: str, stage: int = 0) -> dict[str, Any]:
        """The fields that all events share, for a message whose inception is at `time_ns`."""
        origin = self._origin
        fields: dict[str, Any] = {
            "id": self._hash(f"{self.incident} {kind} {stage} {label}", time_ns),
            "incident": self.incident,
            "bay": origin.bay,
            "time": format_time(time_ns) if origin.dated else None,
            "clock": "unknown" if not origin.dated else "synced" if self._flags & SYNCED else "assumed",
            "source": origin.source,
            "test": bool(self._flags & TEST),
        }
        if origin.record is not None:
            fields["record"] = origin.record
            fields["inception_s"] = _microseconds(time_ns - origin.start_ns) / 1e6
            fields["channels"] = origin.channels or {}
        return fields

    def _named(self, kind: str, verdict: Verdict, onset: int, stage: int) -> dict[str, Any]:
        return self.fields(kind, self._history.time_ns(onset), verdict.label, stage) | {
            "label": verdict.label,
            "confidence": round(verdict.confidence, 4),
            "window_ms": round((verdict.last - onset) * 1e3 / self._history.rate_hz, 3),
        }

    def early(self, verdict: Verdict, onset: int) -> Early:
        return Early(**self._named("early", verdict, onset, 0))

    def fault(self, verdict: Verdict, onset: int, stage: int) -> Fault:
        phases = phases_of(verdict.label)
        return Fault(
            **self._named("fault", verdict, onset, stage),
            phases=phases,
            ground=None if len(phases) == 3 else verdict.label.endswith("G"),
            probabilities={name: round(p, 4) for name, p in zip(CLASSES, verdict.probabilities, strict=True)},
            second_opinion=verdict.second_opinion,
            model=verdict.model,
            stage=stage,
            missing=verdict.missing,
        )

    def disturbance(self, reason: str, onset: int) -> Disturbance:
        return Disturbance(**self.fields("disturbance", self._history.time_ns(onset), reason), reason=reason)
