"""Reads LLDP neighbours: lldpctl's plain, keyvalue, json and json0, and switches' tables."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise, zip_longest
from typing import Any

from plait.planning.accept.paste import Line, Paste, Stream, pattern
from plait.planning.accept.runs import Data, Run, key_for

KIND = "lldp"

_KEYS = ("interface", "neighbour", "chassis_id", "port_id_type", "port_id", "port_description")
_INTERFACE = pattern(r"Interface: ([^\s,]+), via:")
_FIELD = pattern(r"(SysName|ChassisID|PortID|PortDescr): ?(.*)")
_KEYVALUE = pattern(r"lldp\.(.+?)\.(via|chassis\.\w+|port\.\w+)=(.*)")
_ID_TYPES = ("ifname", "ifalias", "mac", "local", "ip")
_UNDERLINES = pattern(r"-+(?: -+){1,30}")
_COLUMNS = {  # of SONiC's show lldp table, and Cumulus's nv show interface and net show lldp
    "localport": "interface",
    "interface": "interface",
    "remotedevice": "neighbour",
    "remotehost": "neighbour",
    "remoteportid": "port_id",
    "remoteport": "port_id",
    "remoteportdescr": "port_description",
}


def read(paste: Paste) -> list[Run]:
    runs = []
    for stream in paste.streams:
        for run in (*_plain(stream), *_keyvalue(stream)):
            if run.rows and not has_port(run.rows[-1]):
                run.lacks(stream.lines[-1].number)
            runs.append(run)
        runs += (*_json(stream), *_tables(stream))
    return runs


def has_port(row: Data) -> bool:
    return bool(row["port_id"] or row["port_description"])


def _neighbour(interface: str) -> Data:
    return dict.fromkeys(_KEYS) | {"interface": interface}


def _plain(stream: Stream) -> list[Run]:
    runs: list[Run] = []
    for line in stream.lines:
        interface = _INTERFACE.match(line.text)
        if line.text.lower() == "lldp neighbors:" or (interface and not runs):
            runs.append(Run(KIND, line.number, stream.host))
        if interface:
            runs[-1].rows.append(_neighbour(interface[1]))
        elif runs and runs[-1].rows and (field := _FIELD.match(line.text)):
            kind, _, value = field[2].partition(" ")
            runs[-1].rows[-1] |= {
                "sysname": {"neighbour": field[2]},
                "chassisid": {"chassis_id": value},
                "portid": {"port_id_type": kind.lower(), "port_id": value},
                "portdescr": {"port_description": field[2]},
            }[field[1].lower()]
    return runs


def _keyvalue(stream: Stream) -> list[Run]:
    runs: list[Run] = []
    for line in stream.lines:
        if not (match := _KEYVALUE.fullmatch(line.text)):
            continue
        interface, key, value = match[1], match[2].lower(), match[3]
        runs = runs or [Run(KIND, line.number, stream.host)]
        rows, (part, _, name) = runs[0].rows, key.partition(".")
        if key == "via" or not rows or rows[-1]["interface"] != interface:
            rows.append(_neighbour(interface))
        if key == "chassis.name":
            rows[-1]["neighbour"] = value
        elif key == "port.descr":
            rows[-1]["port_description"] = value
        elif name in _ID_TYPES:
            port = {"port_id_type": name, "port_id": value}
            rows[-1] |= port if part == "port" else {"chassis_id": value}
    return runs


def _tables(stream: Stream) -> list[Run]:
    runs: list[Run] = []
    starts: list[int] = []
    columns: dict[str, int] = {}
    for above, line in pairwise(stream.lines):
        if _UNDERLINES.fullmatch(line.text):
            starts = [dashes.start() for dashes in re.finditer("-+", line.spaced.expandtabs())]
            titles = [key_for(title).replace("_", "") for title in _cells(above, starts) or ()]
            columns = {_COLUMNS[title]: at for at, title in enumerate(titles) if title in _COLUMNS}
            if columns.keys() >= {"interface", "neighbour", "port_id"}:
                runs.append(Run(KIND, above.number, stream.host))
            else:
                columns = {}
        elif line.is_command or line.text.lower().startswith(("---", "total entries")):
            columns = {}
        elif columns and (cells := _cells(line, starts)):
            row = dict.fromkeys(_KEYS)
            row |= {key: cells[at].strip("+ ") or None for key, at in columns.items()}
            runs[-1].rows += [row] if has_port(row) else []
        elif columns:
            runs[-1].lacks(line.number)
    return runs


def _cells(line: Line, starts: list[int]) -> list[str] | None:
    """A cell may be empty or have spaces, so the dashes under the titles give its place.

    None if tabs have moved the cells from their places, and there are not enough to tell them by.
    """
    if len(tabbed := line.spaced.split("\t")) == len(starts):
        return [cell.strip() for cell in tabbed]
    text = line.spaced.expandtabs()
    cells = [text[start:end] for start, end in zip_longest(starts, starts[1:])]
    moved = [cell.strip() for cell in cells if cell.strip()] != re.split("  +", text)
    return None if moved and len(tabbed) > 1 else cells


def _json(stream: Stream) -> Iterator[Run]:
    for line, document in stream.objects("lldp"):
        own = document.get("lldp_loc_chassis", {}).get("local-chassis", {})  # SONiC adds it
        run = Run(KIND, line, stream.host or _named(_first(own.get("chassis")))[0])
        for entry in _listed(_first(document["lldp"]).get("interface")):
            is_json0 = isinstance(entry.get("name"), str)
            for interface, found in [(entry["name"], entry)] if is_json0 else entry.items():
                run.rows += [_json_row(interface, each) for each in _listed(found)]
        yield run


def _json_row(interface: str, found: Data) -> Data:
    name, chassis = _named(_first(found.get("chassis")))
    port = _first(found.get("port"))
    port_id = _first(port.get("id"))
    id_type = port_id.get("type")
    cells = (chassis.get("id"), id_type and id_type.lower(), port_id, port.get("descr"))
    return dict(zip(_KEYS, (interface, name, *map(_text, cells)), strict=True))


def _named(chassis: Data) -> tuple[str | None, Data]:
    """json keys a chassis by its name, if it sent one."""
    if len(chassis) == 1 and "id" not in chassis:
        return next(iter(chassis.items()))
    return _text(chassis.get("name")), chassis


def _listed(value: Any) -> list[Any]:
    """json has a list only where there are several."""
    return value if isinstance(value, list) else [value] if value else []


def _first(value: Any) -> Any:
    return next(iter(_listed(value)), {})


def _text(value: Any) -> str | None:
    value = _first(value)
    value = value.get("value") if isinstance(value, dict) else value
    return None if value is None else str(value)
