"""The two commands, as a user runs them."""

import contextlib
import json
import os
import pty
import resource
import signal
import subprocess
import sys

import psutil
import pytest

from plait.commit.files.blocks import BLOCK_SIZE
from tests.files.support import PLAIT, blocks, build, contents, ending, started, tmpfs, unfinished
from tests.support import BOTH_PROTOCOLS, eventually

LARGE = 32 * BLOCK_SIZE
# Reads the first blocks at once and then crawls, so that it can be stopped half way.
_CRAWL = """
import time
from plait.cli import main
from plait.commit.files.source import Source

def read(source, block, into, read=Source.read):
    time.sleep(0.3 * (block.number > 4))
    return read(source, block, into)

Source.read = read
main()
"""
CRAWLING = {"command": [sys.executable, "-c", _CRAWL]}
_HANG = """
import os, threading
from plait.cli import main
from plait.commit.files import dialogue, source

def hang(*_):
    threading.Event().wait()

dialogue.PATIENCE = 2
{} = hang
main()
"""


@pytest.fixture
def recv(home, port):
    @contextlib.contextmanager
    def start(*flags, **options):
        """Yields once it listens, since the sender's --timeout is also its time to connect."""
        with started("recv", home, "--listen", port, *flags, **options) as process:
            sockets = psutil.Process(process.pid).net_connections
            eventually(lambda: any(s.status == psutil.CONN_LISTEN for s in sockets("tcp")), 60)
            yield process

    return start


@pytest.fixture
def send(port):
    return lambda path, *flags, **options: started(
        "send", path, f"127.0.0.1:{port}", *flags, **options
    )


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return build(tmp_path_factory.mktemp("source") / "w", blocks(LARGE // BLOCK_SIZE))


def wait_for_a_block(home):
    def has_come():
        if not (path := unfinished(home, "w")):
            return False
        with path.open("rb") as file:
            return file.read(BLOCK_SIZE) == first

    first = blocks(1)
    eventually(has_come, 60)


@BOTH_PROTOCOLS
def test_both_ends_report(recv, send, tmp_path, home, protocol):
    name = os.fsdecode("模型[red]\x1b[2J".encode() + b"\xff")
    source = build(tmp_path / name, {"a": b"12345", "b": b""})
    flags = ("--protocol", protocol, "--planes", 2, "--loss", "1%")
    with recv("--once", *flags) as receiver, send(f"{source}/", "--json", *flags) as sender:
        status, report, errors = ending(sender)
        table, complaints = receiver.communicate(timeout=60)
    assert (status, errors, receiver.returncode, complaints) == (0, "", 0, "")
    shown = r"模型[red]\x1b[2J\xff"
    expected = {"outcome": "committed", "bytes_sent": 5, "bytes_resumed": 0, "name": shown}
    assert report.items() >= expected.items()
    rows = dict(line.split(maxsplit=1) for line in table.strip().splitlines())
    assert (rows["outcome"], rows["name"], rows["size"]) == ("committed", shown, "5 B in 2 files")
    assert contents(home) == {name: contents(source)}


@pytest.mark.parametrize(
    ("victims", "blow", "cause"),
    [
        (["sender"], signal.SIGKILL, "answer"),
        (["receiver"], signal.SIGKILL, "answer"),
        (["sender", "receiver"], signal.SIGKILL, None),
        (["sender"], signal.SIGINT, "says: interrupted"),
        (["receiver"], signal.SIGINT, "says: interrupted"),
    ],
    ids=["kill sender", "kill receiver", "kill both", "interrupt sender", "interrupt receiver"],
)
def test_the_same_commands_resume(recv, send, large, home, victims, blow, cause):
    build(home, {"w": b"older"})
    flags = ("--json", "--timeout", 2 if cause == "answer" else 10)
    with recv("--once", *flags) as receiver, send(large, *flags, **CRAWLING) as sender:
        ends = {"sender": sender, "receiver": receiver}
        wait_for_a_block(home)
        for name in victims:
            ends[name].send_signal(blow)
        for name, process in ends.items():
            status, report, errors = ending(process)
            if name not in victims:
                assert (status, report["outcome"], errors.count("\n")) == (1, "aborted", 1)
                assert cause in errors
            elif blow == signal.SIGINT:
                assert (status, report["outcome"]) == (130, "aborted")
                assert errors == "plait: interrupted\n"
    assert contents(home / "w") == b"older"

    with recv("--once", "--json") as receiver, send(large, "--json") as sender:
        for status, report, errors in map(ending, (sender, receiver)):
            assert (status, report["outcome"], errors) == (0, "committed", "")
            assert LARGE - report["bytes_sent"] == report["bytes_resumed"] >= BLOCK_SIZE
    assert contents(home) == {"w": contents(large)}


@pytest.mark.parametrize(
    ("stuck", "call"),
    [("receiver", "os.fsync"), ("sender", "source.Source.read")],
)
def test_an_end_whose_disk_never_answers_exits(recv, send, tmp_path, home, stuck, call):
    source = build(tmp_path / "x", b"1")
    home.mkdir()
    options = {"receiver": {}, "sender": {}}
    options[stuck]["command"] = [sys.executable, "-c", _HANG.format(call)]
    with (
        recv("--json", **options["receiver"]) as receiver,
        send(source, "--json", **options["sender"]) as sender,
    ):
        status, report, errors = ending(sender if stuck == "sender" else receiver)
    assert (status, report["outcome"]) == (1, "aborted")
    assert errors == "plait: the disk has not answered for 2 s\n"
    assert not (home / "x").exists()


def test_a_receiver_whose_folder_never_answers_exits(home, port):
    command = [sys.executable, "-c", _HANG.format("os.access")]
    with started("recv", home, "--listen", port, command=command) as receiver:
        assert ending(receiver) == (1, None, "plait: the disk has not answered for 2 s\n")


def test_a_receiver_goes_on_after_its_sender_dies(recv, send, large, home):
    with recv("--json", "--timeout", 2) as receiver:
        with send(large, **CRAWLING):
            wait_for_a_block(home)
        with send(large, "--json") as sender:
            assert ending(sender)[1]["bytes_resumed"] >= BLOCK_SIZE
        reports = [json.loads(receiver.stdout.readline()) for _ in range(2)]
        assert [report["outcome"] for report in reports] == ["aborted", "committed"]
        receiver.send_signal(signal.SIGINT)
        assert receiver.wait(30) == 130
    assert contents(home) == {"w": contents(large)}


@pytest.fixture(params=["no space left on device", "file too large"])
def small_disk(request, home):
    """Room for three blocks: the cause, how to start a receiver there, and how to make room."""
    room = 3 * BLOCK_SIZE
    home.mkdir()
    if request.param == "file too large":
        limits = [room, room]
        options = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limits)}
        yield request.param, options, lambda: None
    else:
        with tmpfs(home, room) as resize:
            yield request.param, {}, lambda: resize("64m")


def test_a_full_disk_is_named_at_both_ends_and_loses_nothing(
    recv, send, small_disk, tmp_path, home
):
    cause, options, make_room = small_disk
    source = build(tmp_path / "w", blocks(5))
    build(home / "w", b"older")
    with recv("--once", "--json", **options) as receiver, send(source, "--json") as sender:
        for status, report, errors in map(ending, (sender, receiver)):
            assert (status, report["outcome"], errors.count("\n")) == (1, "aborted", 1)
            assert errors.endswith(f"cannot write w: {cause}\n")
    assert contents(home / "w") == b"older"
    make_room()
    with recv("--once"), send(source, "--json") as sender:
        assert ending(sender)[1]["bytes_resumed"] >= 2 * BLOCK_SIZE
    assert contents(home / "w") == contents(source)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_file(recv, send, tmp_path, home):
    source = build(tmp_path / "w", b"")
    os.truncate(source, 384 << 20)
    with recv("--once") as receiver, send(source) as sender:
        watched, peak = [psutil.Process(process.pid) for process in (sender, receiver)], 0

        def finished():
            nonlocal peak
            for process in watched:
                with contextlib.suppress(psutil.NoSuchProcess):
                    peak = max(peak, process.memory_info().rss)
            return sender.poll() is not None and receiver.poll() is not None

        eventually(finished, 100)
    assert (sender.returncode, receiver.returncode) == (0, 0)
    assert peak < 256e6
    (home / "w").unlink()


def test_a_terminal_shows_a_progress_bar(recv, send, tmp_path):
    screen, terminal = pty.openpty()
    source = build(tmp_path / "w\x1b[2J[red]", b"12345")
    options = {"stderr": terminal, "env": os.environ | {"TERM": "xterm"}}
    with (
        recv("--once"),
        send(source, "--json", **options) as sender,
        os.fdopen(screen, "rb", 0) as tty,
    ):
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # how a terminal ends
            while data := tty.read(4096):
                shown += data
        assert ending(sender)[1]["outcome"] == "committed"
    assert all(part in shown.decode() for part in ("━", "5 B of 5 B", r"w\x1b[2J[red]"))
    assert b"\x1b[2J" not in shown


def test_bad_input_gets_one_line_and_status_2(tmp_path, port):
    build(tmp_path / "x", {"out": "../secret"})
    build(tmp_path / "file", b"")
    causes = {
        f"send x 127.0.0.1:{port}": "the link x/out points to ../secret",
        "send file 127.0.0.1": "has no port",
        "recv x": "missing option '--listen'",
        f"send file 127.0.0.1:{port} --loss 100%": "--loss must be under 100%",
        f"recv file --listen {port}": "cannot receive into file: not a directory",
    }
    for line, cause in causes.items():
        done = subprocess.run(PLAIT + line.split(), capture_output=True, text=True, cwd=tmp_path)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
        assert cause in done.stderr


def test_a_wrong_token_is_bad_input_and_no_receiver_a_failure(recv, send, tmp_path):
    source = build(tmp_path / "w", b"")
    with send(source, "--json", "--timeout", 0.1) as sender:
        status, report, errors = ending(sender)
    assert (status, report["outcome"], errors) == (1, "aborted", f"plait: {report['reason']}\n")
    one, other = ({"env": os.environ | {"PLAIT_TOKEN": token}} for token in "ab")
    with recv(**one), send(source, **other) as sender:
        status, _, errors = ending(sender)
    assert (status, "token" in errors) == (2, True)
