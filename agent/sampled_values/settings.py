"""The configuration's `bridge` section. Imports nothing heavy."""

from typing import Annotated, Literal

import msgspec

Role = Literal["va", "vb", "vc", "ia", "ib", "ic"]
Mac = Annotated[str, msgspec.Meta(pattern=r"^([0-9A-Fa-f]{2}[:-]){5}[0-9A-Fa-f]{2}$")]
Position = Annotated[int, msgspec.Meta(ge=1, le=255)]


class StreamSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Which stream feeds a bay, and from which of its values."""

    sv_id: str
    source_mac: Mac | None = None
    app_id: Annotated[int, msgspec.Meta(ge=0, le=0xFFFF)] | None = None
    channels: Annotated[dict[Role, Position], msgspec.Meta(min_length=1)] | None = None  # 1-based


class BridgeSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    interface: str | None = None
    nominal_hz: Literal[50, 60] | None = None
    streams: dict[str, StreamSettings] = {}  # by bay name
