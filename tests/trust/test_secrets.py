"""Tokens and keys appear in no log, repr, error, output, report or command line."""

import logging
import os
import sys
import traceback

import numpy as np
import pytest

import plait
from plait import commit
from tests.files.support import build, started
from tests.support import together

TOKEN, OTHER_TOKEN, KEY = "5ec2e7" * 5, "07be12" * 5, 0xDEC0A000
# Logs everything. Draws known keys, and a known token where plait makes its own. Gives the command
# line of each child that it starts.
_WATCHED = f"""
import itertools, logging, secrets, sys
from plait.cli import main

keys, token_hex = itertools.count({KEY}), secrets.token_hex
secrets.SystemRandom.randrange = lambda *_: next(keys)
secrets.token_hex = lambda size: "{TOKEN}"
sys.addaudithook(lambda event, about: event == "subprocess.Popen" and print("ran", about[1]))
logging.basicConfig(level=logging.DEBUG)
main()
"""


def spellings(key):
    return str(key), f"{key:x}", f"{key:X}"


def assert_keeps_secrets(text, keys=range(KEY, KEY + 64)):
    secrets = [TOKEN, OTHER_TOKEN, *(each for key in keys for each in spellings(key))]
    assert [secret for secret in secrets if secret in text] == []


def failure(call, *arguments, **options):
    with pytest.raises(plait.PlaitError) as error:
        call(*arguments, **options)
    return "".join(traceback.format_exception(error.value)) + repr(error.value)


def test_the_library_keeps_them(endpoint, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    keys = iter(range(KEY + 1, KEY + 64))
    monkeypatch.setattr("secrets.SystemRandom.randrange", lambda *_: next(keys))
    a, b = endpoint(token=TOKEN), endpoint(token=TOKEN)
    region, listener = b.register(bytearray(8), "plain", key=KEY), b.listen()
    to_b, to_a = a.connect(listener.address), listener.accept()
    remote, receiver = to_b.region("plain"), commit.Receiver(b)
    declared = receiver.declare("x", np.zeros(9000), validators=lambda _: 1 / 0)
    sender = commit.Sender(to_b)
    write = sender.write("x", np.ones(9000))
    shown = [write.wait(), write.progress(), write.stages(), declared.snapshot()]
    shown += [a.stats(), to_b.stats(), to_b.probe(1), to_b.write(b"", remote)]
    shown += [
        failure(endpoint(token=OTHER_TOKEN).connect, listener.address),
        failure(b.register, bytearray(8), key=KEY),
        failure(to_b.region, "missing", 0),
        failure(to_b.write, bytes(9), remote),
    ]
    region.close()
    shown += [failure(to_b.write(b"1", remote).wait), failure(to_a.next_immediate().wait)]
    shown += [a, b, listener, to_b, to_a, region, remote, receiver, declared, sender, write]
    assert (remote.key, "the validator" in caplog.text) == (KEY, True)
    assert_keeps_secrets(caplog.text + " ".join(f"{each!r} {each!s}" for each in shown))


def run(*words, token=None):
    environment = os.environ | ({"PLAIT_TOKEN": token} if token else {})
    with started(*words, command=[sys.executable, "-c", _WATCHED], env=environment) as process:
        return "".join(process.communicate(timeout=100))


@pytest.mark.parametrize(
    ("protocol", "words"),
    [
        ("mrc", "latency --seconds 0.01"),
        ("metaroce", "allreduce --ranks 2 --max-size 8 --iterations 1"),
    ],
)
def test_perf_keeps_the_token_that_it_makes(tmp_path, protocol, words):
    page = tmp_path / "report.html"
    output = run("perf", *words.split(), "--protocol", protocol, "--json", "--report", page)
    assert "ran [" in output
    assert_keeps_secrets(output + page.read_text())


@pytest.mark.parametrize("protocol", ["metaroce"])
def test_both_ends_of_perf_keep_a_given_one(tmp_path, port, protocol):
    def end(flag):
        page, words = tmp_path / f"{flag}.html", ("perf", "write", "--seconds", 0.01, "--commit")
        flags = f"--{flag}", f"127.0.0.1:{port}", "--protocol", protocol, "--timeout", 60
        return run(*words, *flags, "--json", "--report", page, token=TOKEN) + page.read_text()

    for output in together(lambda: end("listen"), lambda: end("connect")):
        assert '"verified": true' in output
        assert_keeps_secrets(output)


@pytest.mark.parametrize("protocol", ["mrc"])
def test_send_and_recv_keep_them(tmp_path, port, protocol):
    source, flags = build(tmp_path / "x", bytes(100_000)), ("--json", "--timeout", 60)

    def send_twice():
        words = "send", source, f"127.0.0.1:{port}", *flags
        return run(*words, token=OTHER_TOKEN) + run(*words, token=TOKEN)

    words = "recv", tmp_path / "home", "--listen", port, "--once", *flags
    for output in together(lambda: run(*words, token=TOKEN), send_twice):
        assert "token" in output
        assert '"committed"' in output
        assert_keeps_secrets(output)
