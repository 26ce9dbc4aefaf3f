"""The device file: what the tester and the device have agreed, and what the device offers."""

import re
from ipaddress import ip_address
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from plait import units
from plait.capture import metaroce, mrc
from plait.config import AnyCase, Bytes, Document, KeyedError, Section, Several, hint, quantity
from plait.errors import ConfigError
from plait.text import StrPath

VERSION = 1
REGION_MTUS = 4  # what the checks use of the region
Protocol = Literal["mrc", "metaroce"]
FEATURES = {
    "metaroce": (
        "send_immediate",
        "send_last",
        "read",
        "read_immediate",
        "atomics",
        "rnr_cancel",
        "echo",
        "immediate_sack",
        "cdmsn_completion",
    ),
    "mrc": ("trim_nack",),
}
_MTUS = {"metaroce": (1024, 2048, 4096, 8192), "mrc": (256, 512, 1024, 2048, 4096)}


def _number(text: str) -> int:
    if re.fullmatch(r"0x(_?[0-9a-f]){1,32}", text, re.IGNORECASE):
        return int(text, 16)
    return units.parse_whole(text)


def _address(text: str) -> str:
    try:
        address = ip_address(text)
    except ValueError:
        raise ConfigError(f"must be an IPv4 or IPv6 address, not {text!r:.60}") from None
    if address.is_unspecified or address.is_multicast:
        raise ConfigError(f"must be the address of one host, not {text}")
    return str(address)


Number = Annotated[int, quantity(_number), Field(ge=0)]
Word = Annotated[Number, Field(le=0xFFFFFFFF)]
Seconds = Annotated[float, quantity(units.parse_seconds), Field(gt=0, le=600)]
Command = Annotated[tuple[str, ...], Field(min_length=1)]


class End(Section):
    address: Annotated[str, quantity(_address)]
    port: Annotated[Number, Field(ge=1, le=65535)] | None = None
    qp: Word
    psn: Word = 0  # the first that this end sends; in MetaRoCE, CSN << 16 | MSN


class Region(Section):
    key: Word
    address: Annotated[Number, Field(le=(1 << 64) - 1, multiple_of=8)] = 0
    size: Bytes
    unused_key: Word | None = None
    read_only_key: Word | None = None
    write_only_key: Word | None = None


class Commands(Section):
    reset: Command | None = None
    receive: Command | None = None
    post: Command | None = None
    memory: Command | None = None
    completions: Command | None = None
    timeout: Seconds = 10


class Description(Section):
    FORMAT = "device"

    protocol: Annotated[Protocol, AnyCase]
    device: End
    tester: End
    mtu: Bytes = 4096
    region: Region
    lacks: Several[Annotated[str, AnyCase]] = ()
    commands: Commands = Field(default_factory=Commands)
    patience: Seconds = 1
    retry_timeout: Seconds | None = None
    # MetaRoCE.
    unused_qp: Word | None = None
    tags: Annotated[Several[Annotated[Number, Field(le=255)]], Field(min_length=1)] = (0,)
    # MRC.
    mpr: Annotated[Number, Field(ge=1, le=255)] | None = None
    max_immediates: Annotated[Number, Field(ge=1, le=1024)] | None = None
    trimmed_dscp: Annotated[Number, Field(ge=1, le=63)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        features, mtus = FEATURES[self.protocol], _MTUS[self.protocol]
        for name in self.lacks:
            if name not in features:
                raise KeyedError("lacks", f"{name!r} is unknown{hint(name, features)}")
        if self.mtu not in mtus:
            raise KeyedError("mtu", f"must be one of {', '.join(map(str, mtus))}, not {self.mtu}")
        if self.region.size < REGION_MTUS * self.mtu:
            raise KeyedError("region", f"its size must be at least {REGION_MTUS * self.mtu} bytes")
        if (":" in self.device.address) != (":" in self.tester.address):
            raise KeyedError("tester", "its address must be of the device's IP version")
        if self.socket_of(self.device) == self.socket_of(self.tester):
            raise KeyedError("tester", "needs another address or port than the device's")
        if len(set(self.tags)) < len(self.tags):
            raise KeyedError("tags", "lists a tag twice")
        for key, end in ("device", self.device), ("tester", self.tester):
            if self.protocol == "mrc" and max(end.qp, end.psn) >= mrc.PSNS:
                raise KeyedError(key, "in MRC its qp and psn have 24 bits")
        return self

    def socket_of(self, end: End) -> tuple[str, int]:
        return end.address, end.port or (mrc.PORT if self.protocol == "mrc" else metaroce.PORT)


PROTOCOLS: tuple[Protocol, ...] = get_args(Protocol)


def read_description(path: StrPath) -> Description:
    return Document.read(path).validate(Description, version=VERSION)
