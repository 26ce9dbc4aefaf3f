"""The ``plait`` command. Modules here import the rest of plait only once a command runs."""

import io
import logging
import os
import sys

from plait.errors import ConfigError, MismatchError, PlaitError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may have letters that the locale lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="plait: %(message)s")
    try:
        if sys.argv[1:2] == ["sim"]:  # Typer takes longer to load than many simulations to run
            from plait.cli import sim

            sys.exit(sim.main(sys.argv[2:]))
        if sys.argv[1:2] in (["send"], ["recv"]):
            from plait.cli import files

            sys.exit(files.main(sys.argv[1], sys.argv[2:]))
        from plait.cli import app

        sys.exit(app.main(sys.argv[1:]))
    except PlaitError as error:
        print(f"plait: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, ConfigError | MismatchError) else FAILED)
    except (OSError, MemoryError) as error:  # a full disk or a closed pipe, for instance
        print(
            f"plait: {'out of memory' if isinstance(error, MemoryError) else error}",
            file=sys.stderr,
        )
        os._exit(FAILED)  # an ordinary exit would try the same output again
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
