"""The four kinds of event, exactly as they are published."""

from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType

SCHEMA = 1

Direction = Literal["forward", "reverse"]
Cause = Literal["inception", "evolution", "reclose", "new_fault"]
Reclose = Literal["successful", "failed", "none"]
# What closed an incident: the line is healthy, a pole stayed open for the whole reclose time, the
# fault is still on at the time limit, or the stream or record ended.
Ending = Literal["healthy", "open", "sustained", "signal_ended"]

ByPhase = dict[str, float | None]  # keys A, B and C; null for an absent channel


class Event(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind"):
    """The fields that every kind has. The unset ones are left out of the JSON."""

    schema: int = SCHEMA
    id: str
    incident: str
    bay: str
    time: str | None
    clock: Literal["synced", "assumed", "unknown"]
    source: Literal["stream", "record"]
    test: bool
    record: str | UnsetType = UNSET
    inception_s: float | UnsetType = UNSET
    channels: dict[str, int] | UnsetType = UNSET

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class Early(Event, frozen=True, kw_only=True, tag="early"):
    label: str = msgspec.field(name="class")
    confidence: float
    window_ms: float


class Fault(Event, frozen=True, kw_only=True, tag="fault"):
    label: str = msgspec.field(name="class")
    confidence: float
    window_ms: float
    phases: tuple[str, ...]
    ground: bool | None
    probabilities: dict[str, float]
    second_opinion: str | None
    model: str
    stage: int
    missing: tuple[str, ...]  # channels, `residual_voltage` or `pre_fault` that the verdict had to do without


class Disturbance(Event, frozen=True, kw_only=True, tag="disturbance"):
    reason: str


class Stage(msgspec.Struct, frozen=True, kw_only=True):
    """One stage of a report. Times count from the incident's inception."""

    stage: int
    label: str = msgspec.field(name="class")
    cause: Cause
    start_ms: float
    duration_ms: float | None
    current_rms_amps: ByPhase | None
    voltage_dip_percent: ByPhase | None


class Opening(msgspec.Struct, frozen=True, kw_only=True):
    """A spell in which one pole carried no current. Times count from the incident's inception."""

    phase: str
    opened_ms: float
    closed_ms: float | None


class Components(msgspec.Struct, frozen=True, kw_only=True):
    """RMS symmetrical components."""

    positive: float
    negative: float
    zero: float | None


class Report(Event, frozen=True, kw_only=True, tag="report"):
    """The class and the figures are those of the first stage, unless they say otherwise."""

    label: str = msgspec.field(name="class")
    direction: Direction | None
    distance_km: float | None
    distance_uncertainty_km: float | None
    distance_method: Literal["one_ended", "two_ended"] | None
    fault_resistance_ohm: float | None
    fault_resistance_uncertainty_ohm: float | None
    current_rms_amps: ByPhase | None
    voltage_dip_percent: ByPhase | None
    sequence_current_amps: Components | None
    sequence_voltage_volts: Components | None
    duration_ms: float | None  # to the first clearing, through any evolution
    reclose: Reclose | None
    dead_time_ms: float | None
    poles: tuple[Opening, ...]
    stages: tuple[Stage, ...]
    ct_saturation: tuple[str, ...]  # channels
    clipping: tuple[str, ...]
    ending: Ending
    remote_incident: str | None  # the other end's, where the distance is two-ended
    reasons: dict[str, str]  # why a figure is null, by its field's name


encode = msgspec.json.Encoder().encode
