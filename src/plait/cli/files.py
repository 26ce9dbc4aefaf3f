"""``plait send`` and ``plait recv``. They use argparse, since their start counts in their rate."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from plait import units
from plait.cli.quick import Parser, quick_start
from plait.cli.values import choose_planes, parse_flag
from plait.errors import ConfigError, MismatchError, PlaitError

if TYPE_CHECKING:
    from plait.commit.files.transfer import Transfer
    from plait.transport.endpoint import Endpoint

PURPOSES = {
    "send": "Send a file or a folder. Run it again to resume.",
    "recv": "Receive files and folders, each whole or not at all.",
}


def make_parser(command: str) -> Parser:
    token = "Beyond loopback, both ends need the same PLAIT_TOKEN."
    operands = "PATH HOST:PORT" if command == "send" else "DIR --listen [HOST:]PORT"
    parser = Parser(command, operands, f"{PURPOSES[command]}\n\n{token}")
    add = parser.add_option
    if command == "send":
        parser.add_operand("path", metavar="PATH", help="The file or folder.")
        parser.add_operand("address", metavar="HOST:PORT", help="Where plait recv listens.")
    else:
        parser.add_operand("folder", metavar="DIR", help="Where to put what arrives.")
        add("--listen", metavar="[HOST:]PORT", required=True, help="Where to wait for senders.")
        add("--once", action="store_true", help="Exit after one transfer.")
    add("--bind", metavar="ADDR,...", help="An address or interface for each plane.")
    add("--planes", metavar="N", type=int, help="Planes to use: by default 1, or all of --bind.")
    add("--protocol", metavar="NAME", default="mrc", help="mrc (the default) or metaroce.")
    add("--loss", metavar="P", default="0", help="Arriving packets to drop, as 1%%.")
    add(
        "--timeout", metavar="N", default="10", help="Seconds to bear a silent peer: by default 10."
    )
    parser.add_shared_options(json="Print one JSON object for each transfer.")
    return parser


def _parse(command: str, arguments: Sequence[str]) -> argparse.Namespace:
    args = make_parser(command).parse_args(arguments)
    args.timeout = parse_flag("--timeout", units.parse_seconds, args.timeout)
    args.loss = parse_flag("--loss", units.parse_share, args.loss)
    if args.loss == 1:
        raise ConfigError("--loss must be under 100%, or nothing would arrive")
    return args


def main(command: str, arguments: Sequence[str]) -> int:
    """Returns the exit status."""
    run = _send if command == "send" else _receive
    return 0 if run(_parse(command, arguments)).committed else 1


def _send(args: argparse.Namespace) -> Transfer:
    with quick_start():
        from plait.commit.files import sending
        from plait.commit.files.source import Source
        from plait.commit.files.transfer import Transfer

    with _endpoint(args, connect=args.address) as endpoint:
        with _exiting_if_stuck():
            transfer, source = Transfer(args.address), Source(args.path)
        with _shown(transfer, args.json):
            sending.send(endpoint, args.address, source, transfer)
    return transfer


def _receive(args: argparse.Namespace) -> Transfer:
    with quick_start():
        from plait.commit.files.receiving import Server
        from plait.commit.files.transfer import Transfer
        from plait.transport.addresses import join_host_port, split_host_port
        from plait.transport.operations import DEFAULT_TIMEOUT

    if not args.folder:
        raise ConfigError("DIR is empty: write . for the working folder")
    with contextlib.ExitStack() as stack:
        endpoint = stack.enter_context(_endpoint(args, listen=args.listen))
        listener = stack.enter_context(endpoint.listen(args.listen))
        with _exiting_if_stuck():
            server = Server(endpoint, listener, Path(args.folder), args.timeout)
        stack.enter_context(server)
        if sys.stderr.isatty() or split_host_port(args.listen)[1] == 0:
            print(f"listening on {join_host_port(*listener.address)}", file=sys.stderr)
        while True:
            dialogue = server.next_sender(DEFAULT_TIMEOUT if args.once else None)
            if args.once:
                listener.close()  # a later sender keeps trying, and finds the next receiver
            transfer = Transfer(dialogue.peer)
            with _shown(transfer, args.json):
                server.serve(dialogue, transfer)
            if args.once:
                return transfer


def _endpoint(
    args: argparse.Namespace, *, listen: str | None = None, connect: str | None = None
) -> Endpoint:
    from plait.transport.endpoint import Endpoint
    from plait.transport.faults import Faults

    return Endpoint(
        choose_planes(args.bind, args.planes, listen, connect),
        protocol=args.protocol.lower(),
        timeout=args.timeout,
        faults=Faults(loss=args.loss),
    )


def _complain(cause: object) -> None:
    print(f"plait: {cause}", file=sys.stderr)


def _exiting_if_stuck(
    report: Callable[[PlaitError], None] = _complain,
) -> contextlib.AbstractContextManager[None]:
    """A stuck call to the disk may yet write, so nothing is tidied or reused. A rerun resumes."""
    from plait.commit.files.watchdog import watchdog

    def leave(error: PlaitError) -> None:
        try:
            report(error)
            sys.stdout.flush()
        finally:
            os._exit(1)

    return watchdog(leave)


@contextlib.contextmanager
def _shown(transfer: Transfer, as_json: bool) -> Iterator[None]:
    """Shows the progress and then the outcome, which takes the place of any failure."""

    def report(error: PlaitError) -> None:
        transfer.end(error)
        bar.close()
        _print_outcome(transfer, as_json)

    try:
        with contextlib.ExitStack() as bar, _exiting_if_stuck(report):
            if sys.stderr.isatty():
                from plait.cli.files_view import progress_bar

                bar.enter_context(progress_bar(transfer))
            yield
    except KeyboardInterrupt:
        _print_outcome(transfer, as_json)
        raise
    except PlaitError as error:
        if isinstance(error, ConfigError | MismatchError):
            raise
    _print_outcome(transfer, as_json)


def _print_outcome(transfer: Transfer, as_json: bool) -> None:
    if as_json:
        print(json.dumps(transfer.report()), flush=True)
    else:
        from plait.cli.files_view import print_report

        print_report(transfer.report())
    if transfer.reason:
        _complain(transfer.reason)
