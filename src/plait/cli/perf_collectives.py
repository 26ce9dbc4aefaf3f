"""``plait perf allreduce`` and its siblings: one collective over a range of sizes."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from plait import units
from plait.cli import flags
from plait.cli.values import choose_planes, parse_flag
from plait.errors import ConfigError

if TYPE_CHECKING:
    from plait.collectives.launchers import Place
    from plait.collectives.plan import Collective
    from plait.perf.sweep import Row, Sweep

_COLLECTIVES: tuple[Collective, ...] = (
    "all_reduce",
    "all_gather",
    "reduce_scatter",
    "all_to_all",
    "broadcast",
)
_SMALLEST, _LARGEST = 8, 64 << 20
_LAUNCHERS = "The ranks start here, unless this runs under torchrun, mpirun or srun."


def add_commands(app: typer.Typer) -> None:
    for collective in _COLLECTIVES:
        purpose = f"Time and check {collective.replace('_', '-')} over a range of sizes."
        name = collective.replace("_", "")
        app.command(name, help=f"{purpose}\n\n{_LAUNCHERS}")(_command(collective))


def _command(collective: Collective) -> Callable[..., None]:
    def run(
        ranks: Annotated[
            int | None, Option(metavar="N", help="By default 2, or the launcher's.")
        ] = None,
        size: Annotated[str | None, Option(metavar="S", help="Only this size.")] = None,
        min_size: Annotated[
            str | None, Option(metavar="S", help="Of the whole buffer; by default 8.")
        ] = None,
        max_size: Annotated[str | None, Option(metavar="S", help="By default 64MiB.")] = None,
        factor: Annotated[int, Option(metavar="N", help="From one size to the next.")] = 2,
        type_name: Annotated[
            str, Option("--type", metavar="NAME", help="Of the elements, as NumPy names it.")
        ] = "float32",
        op: Annotated[
            str, Option(metavar="NAME", help="sum, avg, prod, min, max, band, bor or bxor.")
        ] = "sum",
        root: Annotated[int, Option(metavar="N", help="The rank that broadcasts.")] = 0,
        algorithm: Annotated[
            str | None, Option(metavar="NAME", help="By default the cost model chooses.")
        ] = None,
        iterations: Annotated[
            int | None, Option(metavar="N", help="Timed calls: by default 100 to 3, by size.")
        ] = None,
        verify: Annotated[
            str, Option(metavar="LEVEL", help="transfers, arithmetic or none.")
        ] = "transfers",
        planes: flags.Planes = None,
        bind: flags.Bind = None,
        loss: flags.Loss = "0",
        seed: flags.Seed = 1,
        protocol: flags.Protocol = "mrc",
        timeout: Annotated[str, Option(metavar="N", help="Seconds for all ranks to come.")] = "120",
        pcap: Annotated[
            str | None, Option(metavar="FILE", help="Capture what rank 0 sends and receives.")
        ] = None,
        snaplen: flags.Snaplen = None,
        page: flags.Report = None,
        as_json: flags.AsJson = False,
    ) -> None:
        from plait.perf.ranks import run_local
        from plait.perf.sweep import Sweep, run_rank
        from plait.profiles import resolve_profile
        from plait.report import output

        place, ranks = _find_ranks(ranks)
        if page is not None and not (place and place.rank):
            output.check(page)
        smallest, largest = _size_range(size, min_size, max_size)
        sweep = Sweep(
            collective=collective,
            ranks=ranks,
            smallest=smallest,
            largest=largest,
            factor=factor,
            type=type_name.lower(),
            op=op.lower(),
            root=root,
            algorithm=algorithm,
            iterations=iterations,
            verify=verify.lower(),
            loss=parse_flag("--loss", units.parse_share, loss),
            seed=seed,
        )
        sweep.check_memory(1 if place else ranks)
        protocol = protocol.lower()
        resolve_profile("host", protocol)
        options = {
            "planes": _choose_planes(bind, planes, place),
            "protocol": protocol,
            "timeout": parse_flag("--timeout", units.parse_seconds, timeout),
            "pcap": pcap,
            "snaplen": snaplen,
        }
        running = run_rank(sweep, place, options) if place else run_local(sweep, options)
        with contextlib.closing(running):
            if place and place.rank:
                # A launcher ends the job at the first failure, so the verdict is left to rank 0.
                list(running)
            else:
                _report(sweep, options, running, as_json, page)

    return run


def _report(
    sweep: Sweep, options: dict[str, Any], running: Iterator[Row], as_json: bool, page: str | None
) -> None:
    from plait.cli.perf_collectives_view import print_rows, summarize

    protocol = options["protocol"]
    rows = list(running if as_json else print_rows(sweep, protocol, running))
    report = summarize(sweep, protocol, rows)
    if as_json:
        print(json.dumps(report))
    if page is not None:
        from plait.report import output, perf

        output.write(perf.collective_page(report, vars(sweep) | options), page)
    if report["wrong"]:
        print(f"plait: wrong elements in the results: {report['wrong']:,}", file=sys.stderr)
        raise typer.Exit(1)


def _find_ranks(asked: int | None) -> tuple[Place | None, int]:
    """This process's place, if a launcher started the ranks, and how many there are."""
    from plait.collectives.launchers import find_place, launched_ranks
    from plait.perf.ranks import MAX_LOCAL_RANKS
    from plait.profiles.values import check_range

    launched = launched_ranks()
    if launched in (None, 1):  # one task is how a scheduler gives a shell
        ranks = 2 if asked is None else asked
        check_range("--ranks", ranks, 1, MAX_LOCAL_RANKS)
        return None, ranks
    if asked not in (None, launched):
        raise ConfigError(f"--ranks is {asked}, but the launcher started {launched}: leave it out")
    place = find_place(None, None, None)
    return place, place.ranks


def _size_range(size: str | None, low: str | None, high: str | None) -> tuple[int, int]:
    if size is not None:
        if low is not None or high is not None:
            raise ConfigError("give either --size, or --min-size and --max-size")
        return (only := parse_flag("--size", units.parse_size, size)), only
    smallest = _SMALLEST if low is None else parse_flag("--min-size", units.parse_size, low)
    if high is None:
        return smallest, max(smallest, _LARGEST)
    largest = parse_flag("--max-size", units.parse_size, high)
    return min(smallest, largest) if low is None else smallest, largest


def _choose_planes(bind: str | None, count: int | None, place: Place | None) -> list[str] | None:
    from plait.transport.addresses import join_host_port

    if bind is None and count in (None, 1):
        return None  # the ranks find it as they meet
    rank_0 = join_host_port(place.host, place.port) if place else None
    return choose_planes(bind, count, None, rank_0)
