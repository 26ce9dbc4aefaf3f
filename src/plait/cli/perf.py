"""``plait perf``: goodput and latency between two endpoints."""

from __future__ import annotations

import contextlib
import json
import secrets
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from plait import units
from plait.cli import flags
from plait.cli.values import choose_planes, parse_flag
from plait.errors import ConfigError

if TYPE_CHECKING:
    from plait.perf.job import Job, Test

app = typer.Typer(
    help="Measure writes and collectives, on one host or between several.", no_args_is_help=True
)


def _command(test: Test, default_size: str) -> Callable[..., None]:
    def run(
        size: Annotated[str, Option(metavar="S", help="Of each write.")] = default_size,
        seconds: Annotated[str, Option(metavar="N", help="How long to run.")] = "3",
        commit: Annotated[
            bool, Option("--commit", help="Make committed writes, and time their stages.")
        ] = False,
        planes: flags.Planes = None,
        loss: flags.Loss = "0",
        listen: Annotated[
            str | None, Option(metavar="[HOST:]PORT", help="Serve one run for --connect.")
        ] = None,
        connect: Annotated[
            str | None, Option(metavar="HOST:PORT", help="Run against a --listen there.")
        ] = None,
        bind: flags.Bind = None,
        protocol: flags.Protocol = "mrc",
        profile: Annotated[str, Option(metavar="NAME", help="Policies: host or spec.")] = "host",
        timeout: Annotated[str, Option(metavar="N", help="Seconds to bear a silent peer.")] = "10",
        seed: flags.Seed = 1,
        pcap: Annotated[
            str | None, Option(metavar="FILE", help="Capture what this end sends and receives.")
        ] = None,
        snaplen: flags.Snaplen = None,
        page: flags.Report = None,
        as_json: flags.AsJson = False,
    ) -> None:
        from plait.perf.job import Job
        from plait.report import output

        if page is not None:
            output.check(page)
        if listen is not None and connect is not None:
            raise ConfigError("give --listen on one host and --connect on the other, not both")
        share = parse_flag("--loss", units.parse_share, loss)
        job = Job(test, parse_flag("--size", units.parse_size, size), share, seed, commit)
        duration = parse_flag("--seconds", units.parse_seconds, seconds)
        if duration <= 0:
            raise ConfigError("--seconds must be more than 0")
        options = {
            "planes": choose_planes(bind, planes, listen, connect),
            "protocol": protocol.lower(),
            "profile": profile.lower(),
            "timeout": parse_flag("--timeout", units.parse_seconds, timeout),
            "pcap": pcap,
            "snaplen": snaplen,
        }
        if listen is not None:
            report = _serve(options, listen, share)
        else:
            report = _measure(options, connect, job, duration)

        if as_json:
            print(json.dumps(report))
        else:
            from plait.cli.perf_view import print_report

            print_report(report)
        if page is not None:
            from plait.report.perf import pair_page

            asked = {"size": size, "seconds": seconds, "commit": commit, "seed": seed}
            given = {"listen": listen} if listen is not None else asked | {"connect": connect}
            output.write(pair_page(report, given | {"loss": loss} | options), page)
        if not report["verified"]:
            print("plait: the data that arrived is not the data that was sent", file=sys.stderr)
            raise typer.Exit(1)

    return run


_TWO_HOSTS = "Both ends start here, unless --listen or --connect is given; those share PLAIT_TOKEN."
app.command("write", help=f"Stream verified writes.\n\n{_TWO_HOSTS}")(_command("write", "1MiB"))
app.command("latency", help=f"Time round trips.\n\n{_TWO_HOSTS}")(_command("latency", "8"))


def _serve(options: dict[str, Any], address: str, loss: float) -> dict[str, Any]:
    from plait.perf.responder import respond
    from plait.transport.addresses import join_host_port, split_host_port
    from plait.transport.endpoint import Endpoint

    with Endpoint(**options) as endpoint:
        with endpoint.listen(address) as listener:
            if sys.stderr.isatty() or split_host_port(address)[1] == 0:
                print(f"listening on {join_host_port(*listener.address)}", file=sys.stderr)
            peer = listener.accept()
        return respond(endpoint, peer, loss)


def _measure(
    options: dict[str, Any], address: str | None, job: Job, seconds: float
) -> dict[str, Any]:
    from plait.perf.initiator import initiate
    from plait.perf.local import local_responder
    from plait.transport.endpoint import Endpoint

    if address is None:
        options = options | {"token": secrets.token_hex(16)}
    with Endpoint(**options) as endpoint, contextlib.ExitStack() as stack:
        far_end = options | {"pcap": None, "snaplen": None}
        where = stack.enter_context(local_responder(far_end)) if address is None else address
        peer = stack.enter_context(endpoint.connect(where))
        watcher = None
        if sys.stderr.isatty():
            from plait.cli.perf_view import live_view

            watcher = stack.enter_context(live_view())
        return initiate(endpoint, peer, job, seconds, watcher)
