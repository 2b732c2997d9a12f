"""The agent's retained status."""

from typing import Literal

import msgspec

from faultwatch.agent.core.events import SCHEMA


class Status(msgspec.Struct, frozen=True, kw_only=True):
    """All that the last will can say, since the broker is given it when the agent connects."""

    schema: int = SCHEMA
    state: Literal["online", "stopped", "lost"]
    agent_id: str
    version: str
    model: str
    provider: str
    started: str


class FullStatus(Status, frozen=True, kw_only=True):
    problems: list[str]
    bays: int
    undelivered_events: int
    set_aside_events: int
    dropped_events: int
    refused_frames: int
    handled_records: int
    refused_records: int
