"""The four kinds of event, exactly as they are published."""

from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType

SCHEMA = 1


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


class Report(Event, frozen=True, kw_only=True, tag="report"):
    label: str = msgspec.field(name="class")


encode = msgspec.json.Encoder().encode
