"""``plait conform``: scripted packets at an endpoint, and a verdict on each requirement."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from plait.cli import flags
from plait.errors import ConfigError

PURPOSE = "Check an endpoint against MRC or MetaRoCE, requirement by requirement."


def conform(
    file: Annotated[
        str | None,
        Argument(metavar="[DEVICE.yaml]", help="Your device. By default, plait's own endpoint."),
    ] = None,
    protocol: Annotated[
        str | None, Option(metavar="NAME", help="mrc or metaroce: by default both, or the file's.")
    ] = None,
    only: Annotated[
        list[str] | None,
        Option(metavar="NAME,...", help="Requirements, by name (with *) or by section."),
    ] = None,
    listing: Annotated[
        bool, Option("--list", help="List the requirements, and send nothing.")
    ] = False,
    as_json: flags.AsJson = False,
) -> None:
    from plait.cli import conform_view
    from plait.conform import local, runner
    from plait.conform.described import DescribedDevice
    from plait.conform.description import PROTOCOLS, read_description
    from plait.conform.requirements import MUST

    protocols = [each for each in PROTOCOLS if protocol is None or protocol.lower() == each]
    if not protocols:
        raise ConfigError(f"--protocol: {protocol!r} is not one of {', '.join(PROTOCOLS)}")
    if description := None if file is None else read_description(file):
        if description.protocol not in protocols:
            raise ConfigError(f"--protocol is {protocol}, but {file} says {description.protocol}")
        protocols = [description.protocol]
    patterns = [pattern.strip() for given in only or () for pattern in given.split(",")]
    chosen = runner.choose(protocols, patterns)

    results, packets = [], 0
    for name in filter(chosen.get, protocols):
        if listing:
            results += runner.skip(name, chosen[name])
            continue
        with contextlib.ExitStack() as stack:
            if file and description:
                run = runner.Run(DescribedDevice(description, Path(file).parent, stack))
            else:
                run = runner.Run(local.start(name, stack))
            results += run.judge(chosen[name])
            packets += run.packets

    if as_json:
        conform_view.print_json(results, packets)
    else:
        conform_view.print_text(results, packets, listing=listing)
    failed = [result.requirement.level for result in results if result.verdict == runner.FAIL]
    raise typer.Exit(1 if MUST in failed else 0)
