"""Child processes that take their orders on standard input, and never outlive their parent."""

import contextlib
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from plait.errors import SetupError


def cores() -> int:
    """Those that this process and its children may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def python_child(
    module: str,
    name: str,
    environment: Mapping[str, str] = {},
    *,
    prefix: Sequence[str] = (),
    stderr: int | None = None,
) -> subprocess.Popen[bytes]:
    # -P keeps the working folder off the path; the child must run this very plait.
    home = str(Path(__file__).parents[1])
    path = os.pathsep.join(filter(None, [home, os.environ.get("PYTHONPATH")]))
    try:
        return subprocess.Popen(
            [*prefix, sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env={**os.environ, **environment, "PYTHONPATH": path},
            start_new_session=True,  # Ctrl-C is for the parent, which then ends the child
        )
    except OSError as error:
        raise SetupError(f"cannot start {name}: {error.strerror}") from None


@contextlib.contextmanager
def start_child(module: str, orders: object, name: str) -> Iterator[subprocess.Popen[bytes]]:
    with python_child(module, name) as child:
        try:
            give_orders(child, orders)
            yield child
        finally:
            child.kill()


def give_orders(child: subprocess.Popen[bytes], orders: object) -> None:
    """A pipe keeps a token out of `ps`. A child that has died shows that when it is read."""
    assert child.stdin
    line = memoryview(json.dumps(orders).encode() + b"\n")
    with contextlib.suppress(BrokenPipeError):
        while line:
            line = line[os.write(child.stdin.fileno(), line) :]


def describe_end(status: int) -> str:
    if status < 0:
        return f"died of signal {-status} ({signal.strsignal(-status)})"
    return f"ended with status {status}"


@contextlib.contextmanager
def reserve_port() -> Iterator[int]:
    """A TCP port on loopback that Linux hands to nobody else, yet lets a child listen on."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def take_orders() -> Any:
    """In the child: what the parent sent. From now on the child exits when the parent does."""
    return next(follow_orders())


def follow_orders() -> Iterator[Any]:
    """The same, for a child that is given one order after another."""
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(lines,), daemon=True).start()
    while True:
        yield json.loads(lines.get())


def _listen(lines: queue.SimpleQueue[bytes]) -> None:
    # Not `sys.stdin`, whose lock Python needs as it exits.
    with os.fdopen(0, "rb", closefd=False) as pipe:
        while (line := pipe.readline()).endswith(b"\n"):
            lines.put(line)
    os._exit(1)
