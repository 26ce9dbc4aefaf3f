"""The listening end in a child process, for runs on one host."""

import contextlib
import json
import os
import select
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from plait.errors import PlaitError, SetupError
from plait.transport.addresses import HostPort

_START_TIMEOUT = 30
_EXIT_TIMEOUT = 3


@contextlib.contextmanager
def local_responder(options: dict[str, Any]) -> Iterator[HostPort]:
    """Starts a responder with these `Endpoint` arguments, and yields where it listens."""
    with _start_child() as child:
        assert child.stdin
        assert child.stdout
        try:
            child.stdin.write(json.dumps(options).encode() + b"\n")  # keeps the token out of `ps`
            child.stdin.flush()
            started = select.select([child.stdout], [], [], _START_TIMEOUT)[0]
            answer = json.loads((started and child.stdout.readline()) or "{}")
            if "address" not in answer:
                raise SetupError(f"the receiving process did not start: {answer.get('error', '')}")
            yield tuple(answer["address"])
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_EXIT_TIMEOUT)
        finally:
            child.kill()


def _start_child() -> subprocess.Popen[bytes]:
    # -P keeps the working folder off the path; the child must run this very plait.
    home = str(Path(__file__).parents[2])
    path = os.pathsep.join(filter(None, [home, os.environ.get("PYTHONPATH")]))
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": path},
            start_new_session=True,  # Ctrl-C is for the parent, which then ends the child
        )
    except OSError as error:
        raise SetupError(f"cannot start the receiving process: {error.strerror}") from None


def _exit_with_parent() -> None:
    while os.read(0, 1024):
        pass
    os._exit(1)


def _main() -> None:
    from plait.perf.responder import respond
    from plait.transport.endpoint import Endpoint

    options = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        with Endpoint(**options) as endpoint, endpoint.listen() as listener:
            print(json.dumps({"address": listener.address}), flush=True)
            respond(endpoint, listener.accept())
    except PlaitError as error:  # once connected, the parent sees the failure for itself
        print(json.dumps({"error": str(error)}), flush=True)


if __name__ == "__main__":
    _main()
