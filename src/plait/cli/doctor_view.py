"""What ``plait doctor`` prints. Commands are never wrapped, so that they can be copied."""

import textwrap
from collections.abc import Iterator
from typing import Any

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Column, Table

from plait.doctor.machine import DIALECTS
from plait.units import format_size

_WORKS = {True: "works", False: "does not work", None: "could not be tried"}


def print_summary(summary: dict[str, Any]) -> None:
    for label, text in _facts(summary):
        print(f"{label:16}{text}")
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(_interfaces(summary["interfaces"]))
    if known := [each for each in summary["interfaces"] if each["offloads"] and each["up"]]:
        console.print(_offloads(known))
    for what in summary["unseen"]:
        print(textwrap.fill(f"Cannot see {what}.", console.width), end="\n\n")
    print("To go faster:" if summary["advice"] else "Found nothing to change.")
    for advice in summary["advice"]:
        print(textwrap.fill(f"- {advice['reason']}", console.width, subsequent_indent="  "))
        if advice["command"]:
            print(f"    {advice['command']}")


def _facts(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    cpu = summary["cpu"]
    yield "plait", f"{summary['plait']}, on Python {summary['python']} and {summary['system']}"
    yield "CPU", ", ".join(filter(None, (cpu["architecture"], cpu["model"])))
    quota = f", with a quota of {cpu['quota_cores']:g}" if cpu["quota_cores"] else ""
    yield "cores", f"{cpu['cores']}{quota}"
    if cpu["features"]:
        yield "features", " ".join(cpu["features"])
    yield "code in use", f"{cpu['crc']} for CRCs, {cpu['reduction']} for reductions"
    if sockets := summary["sockets"]:
        yield "UDP offloads", f"GSO {_WORKS[sockets['gso']]}, GRO {_WORKS[sockets['gro']]}"
        asked = format_size(sockets["asked_bytes"])
        for use in ("receive", "send"):
            yield (
                f"{use} buffer",
                f"{format_size(sockets[f'{use}_bytes'])} of the {asked} asked for",
            )
    if limits := [f"{name}={value}" for name, value in summary["sysctls"].items() if value]:
        yield "limits", " ".join(limits)
    for extra in summary["extras"]:
        state = "installed" if extra["installed"] else f"to add it: {extra['command']}"
        yield f"extra {extra['name']}", state


def _table(*titles: str) -> Table:
    columns = (Column(title, overflow="fold") for title in titles)
    return Table(*columns, box=SIMPLE_HEAD, pad_edge=False, collapse_padding=True)


def _interfaces(interfaces: list[dict[str, Any]]) -> Table:
    pmtus = (f"{dialect.title}\nPMTU" for dialect in DIALECTS.values())
    table = _table("interface", "state", "addresses", "speed", "MTU", *pmtus)
    for each in interfaces:
        table.add_row(
            each["name"],
            "up" if each["up"] else "down",
            "\n".join(each["addresses"]) or "-",
            f"{each['speed_gbps']:g} Gb/s" if each["speed_gbps"] else "-",
            *(str(size or "-") for size in (each["mtu_bytes"], *each["pmtu_bytes"].values())),
        )
    return table


def _offloads(interfaces: list[dict[str, Any]]) -> Table:
    table = _table("offloads", *(name.replace("_", " ") for name in interfaces[0]["offloads"]))
    for each in interfaces:
        table.add_row(each["name"], *each["offloads"].values())
    return table
