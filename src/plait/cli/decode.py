"""``plait decode``: the packets of a capture, and the rules that they break."""

import signal
from typing import Annotated

import typer
from typer import Argument, Option

from plait.cli.flags import AsJson
from plait.errors import ConfigError

PURPOSE = "Show and check the MRC, MetaRoCE and RoCEv2 packets in a capture."


def decode(
    file: Annotated[
        str, Argument(metavar="FILE", help="pcap or pcapng, gzipped or not; - is standard input.")
    ],
    check: Annotated[
        bool, Option("--check", help="List the packets that break a rule, and exit 1 if any does.")
    ] = False,
    full: Annotated[bool, Option("--full", help="Show every field of every packet.")] = False,
    summary: Annotated[bool, Option("--summary", help="Show only the totals.")] = False,
    port: Annotated[
        list[str] | None,
        Option(metavar="N[=PROTOCOL]", help="A UDP port that carries RDMA. May be repeated."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    from plait.capture.decoder import Decoder
    from plait.capture.files import open_capture
    from plait.cli import decode_view

    if full and summary:
        raise ConfigError("give --full or --summary, not both")
    decoder = Decoder(dict(map(_parse_port, port or ())), check=check)
    if hasattr(signal, "SIGPIPE"):  # end quietly under `| head`
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    with open_capture(file) as frames:
        if as_json:
            decode_view.print_json(decoder, frames, full=full)
        else:
            decode_view.print_text(decoder, frames, full=full, summary=summary, check=check)
    if decoder.damage:
        error = ConfigError(f"{file}: {decoder.damage}")
        if not decoder.violations:
            raise error
        typer.echo(f"plait: {error}", err=True)
    raise typer.Exit(1 if decoder.violations else 0)


def _parse_port(text: str) -> tuple[int, str | None]:
    from plait.capture.recognition import PROTOCOLS

    number, equals, protocol = (part.strip() for part in text.lower().partition("="))
    if not (number.isdecimal() and len(number) <= 5 and 0 < int(number) < 65536):
        raise ConfigError(f"--port: {number!r} is not a port from 1 to 65535")
    if equals and protocol not in PROTOCOLS:
        raise ConfigError(f"--port: the protocol {protocol!r} is not one of {', '.join(PROTOCOLS)}")
    return int(number), protocol or None
