"""Neither end of a committed write can make the other take memory without bound, or crash it."""

import threading

import msgspec
import numpy as np
import pytest

import plait
from plait import commit
from plait.commit import Outcome, State, quotas, receiving
from plait.commit.link import _HEADER, MAX_BODY, _check
from plait.commit.protocol import (
    MAX_CHUNKS,
    Begin,
    Drained,
    Grant,
    Manifest,
    Part,
    Request,
    Wish,
    WriteId,
)
from plait.commit.sending import MAX_WRITES
from plait.fabric import limits
from plait.perf.job import Job
from tests.support import eventually
from tests.trust.rogues import RogueSender, manifest_of
from tests.trust.test_floods import rejection


@pytest.fixture
def p(pair):
    made = pair()
    made.receiver = commit.Receiver(made.b)
    made.region = made.receiver.declare("x", b"", max_size=1 << 30)
    made.ledgers, made.address = made.receiver._site.machine._ledgers, made.b.listen().address
    return made


def serves_others(p):
    return commit.Sender(p.a.connect(p.address)).write("x", b"honest").wait()


def test_a_connection_has_few_streams(p, monkeypatch):
    monkeypatch.setattr(quotas, "MAX_LINKS", 3)
    senders = [commit.Sender(p.to_b) for _ in range(3)]
    with pytest.raises(plait.SetupError, match="takes no more senders on this connection"):
        commit.Sender(p.to_b)
    senders.pop().close()
    for sender in (*senders, commit.Sender(p.to_b)):
        assert sender.write("x", b"1").wait()
    p.to_b.close()
    eventually(lambda: not p.receiver._site._links_of)


@pytest.mark.parametrize(("size", "fit"), [(1, 2 * MAX_WRITES), (40 << 20, 4)])
def test_a_sender_has_only_its_share_of_the_staging(p, size, fit):
    rogue = RogueSender(p.to_b)
    parts = (Part("x", None, size, "", (), None),)
    for number in range(fit + 2):
        manifest = Manifest.sealed(rogue.id(number), False, parts, size, (0,))
        rogue.say(Begin(manifest, 0, False))
    assert rogue.reasons(fit + 2) == ["its sender has more than its share of the staging"] * 2
    assert serves_others(p)


def test_writes_that_are_cancelled_and_never_drained_count(p):
    rogue, count = RogueSender(p.to_b), 2 * MAX_WRITES
    for number in range(count):
        rogue.begin(number, b"1")
        rogue.say(Request(rogue.id(number), Wish.CANCEL))
    rogue.begin(count, b"1")
    assert "more than its share" in rogue.reasons(2 * count + 1)[-1]
    rogue.say(Drained(rogue.id(0)))
    rogue.begin(count + 1, b"1", inline=True)
    assert rogue.hear()[0].state is State.COMMITTED


def test_small_chunks_count(p, monkeypatch):
    monkeypatch.setattr(quotas, "MAX_CHUNKS", 100)
    rogue = RogueSender(p.to_b)
    for number in range(2):
        rogue.begin(number, bytes(60), chunk_size=1)
    assert rogue.reasons(2) == ["its sender has over 100 chunks under way: raise chunk_size"]


def test_senders_that_come_and_go_share_one_limit_and_leave_nothing(p):
    quota, answers = p.receiver._site.quota, []
    quota.limit = 3 << 20
    for incarnation in range(4):
        with p.a.connect(p.address) as connection:
            rogue = RogueSender(connection, incarnation)
            rogue.begin(0, bytes(1 << 20))
            answers += rogue.reasons(1)
    assert answers == ["the receiver's staging is full"] * 2
    p.receiver._drop_unfinished()
    eventually(lambda: (quota._cost, quota._writes, quota._by_sender) == (0, 0, {}))


def test_grants_that_are_never_used_end_the_connection(p, monkeypatch):
    """While chunks are due, later grants are held. A short Begin asks for a long one again."""
    monkeypatch.setattr(quotas, "MAX_BURDEN", 100_000)
    rogue = RogueSender(p.to_b)
    rogue.begin(0, bytes(2), chunk_size=1)
    rogue.begin(1, bytes(200), chunk_size=1)
    for _ in range(100):
        rogue.begin(1, b"")
    assert rejection(p.to_a).endswith("without reading the answers")
    assert serves_others(p)


def test_answers_that_are_never_read_end_the_connection(p, monkeypatch):
    monkeypatch.setattr(quotas, "MAX_BURDEN", 50_000)
    rogue = RogueSender(p.to_b)
    rogue.link.handlers[rogue.link._stream.key] = lambda _: None
    p.receiver.declare("n" * 200, b"")  # which each answer names
    for number in range(400):
        rogue.begin(number, b"", region="?")
    assert rejection(p.to_a).endswith("without reading the answers")


def test_messages_that_are_never_finished_end_the_connection(p, monkeypatch):
    monkeypatch.setattr(quotas, "MAX_BURDEN", 1 << 20)
    half = _HEADER.pack(MAX_BODY, 0, _check(MAX_BODY, 0), 0) + bytes(400_000)
    for rogue in [RogueSender(p.to_b, incarnation) for incarnation in range(3)]:
        with p.a._station.reactor.lock:
            rogue.link._stream.write(half)
    assert "without finishing them" in rejection(p.to_a)


def test_outcomes_that_are_never_heard_become_unknown_and_do_not_run_again(p):
    rogue, count = RogueSender(p.to_b), receiving.MAX_ANSWERS + 10
    for number in range(count):
        rogue.begin(number, b"1", inline=True)
    assert {answer.state for answer in rogue.hear(count)} == {State.COMMITTED}
    assert len(p.ledgers[rogue.incarnation].answers) == receiving.MAX_ANSWERS
    rogue.begin(0, b"1", inline=True)
    rogue.say(Request(rogue.id(9), Wish.ASK))
    rogue.say(Request(rogue.id(10), Wish.ASK))
    assert [answer.state for answer in rogue.hear(3)] == ["unknown", "unknown", "committed"]
    assert p.region.version == count


def test_senders_that_have_gone_are_forgotten_and_never_told_aborted(p):
    with p.a.connect(p.address) as connection:
        gone = RogueSender(connection, 7)
        gone.begin(0, b"1", inline=True)
        assert gone.hear()[0].state is State.COMMITTED
    eventually(lambda: not p.ledgers[7].connected)
    staying, rogue = commit.Sender(p.a.connect(p.address)), RogueSender(p.to_b)
    for sender in range(100, 100 + 2 * receiving.MAX_ABSENT):
        rogue.say(Request(WriteId(sender, rogue.id(0).receiver, 0), Wish.ASK))
    rogue.hear(2 * receiving.MAX_ABSENT)
    assert len(p.ledgers) < receiving.MAX_ABSENT + 10

    assert staying.ask(gone.id(0)).wait().outcome is Outcome.IN_DOUBT
    back = RogueSender(p.a.connect(p.address), 7)
    back.say(Begin(manifest_of(gone.id(0), b"1"), 0, True), b"1")
    assert (back.hear()[0].state, p.region.version) == (State.UNKNOWN, 1)
    back.begin(1, b"2", inline=True)
    assert back.hear()[0].state is State.COMMITTED
    assert staying.write("x", b"3").wait()


def test_cancelled_writes_cannot_pile_up_validators(p, monkeypatch):
    monkeypatch.setattr(quotas, "MAX_STRAY_VALIDATORS", 2)
    release, rogue = threading.Event(), RogueSender(p.to_b)
    p.receiver.declare("slow", b"1", validators=lambda _: release.wait(20))
    for number in range(5):
        rogue.begin(number, b"2", region="slow", inline=True)
        rogue.say(Request(rogue.id(number), Wish.CANCEL))
    assert "too many validators" in rogue.reasons(9)[-1]
    release.set()
    eventually(lambda: not p.receiver._site._validating)
    assert commit.Sender(p.to_b).write("slow", b"3").wait()


def test_no_type_or_shape_harms_the_receiver(p):
    deep = "[('a'," * 300 + "'u1'" + ")]" * 300
    types = ["M8[s/0]", "[('a', 'M8[s/0]')]", "O", "(2,)u1", "V0", "[()]", "[1]", "'", deep]
    cases = [{"dtype": name, "shape": (0,)} for name in [*types, "u" * 100_000]]
    cases.append({"dtype": "uint8", "shape": (0, 2**62, 2**62)})
    rogue = RogueSender(p.to_b)
    for number, case in enumerate(cases):
        rogue.begin(number, b"", inline=True, **case)
        [answer] = rogue.hear()
        assert (answer.state, len(answer.reason) < 300) == (State.ABORTED, True), case
    assert p.region.snapshot().array.dtype == np.uint8


@pytest.mark.parametrize("flaw", ["not UTF-8", "deep", "long name", "many chunks"])
def test_a_message_that_cannot_be_read_ends_only_its_connection(p, flaw):
    rogue = RogueSender(p.to_b)
    name = "n" * (201 if flaw == "long name" else 4)
    body = msgspec.msgpack.encode(Begin(manifest_of(rogue.id(0), b"", region=name), 0, True))
    bodies = {
        "not UTF-8": body.replace(b"nnnn", b"\xff" * 4),
        "deep": b"\x95" + body[1:] + b"\x91" * 100_000 + b"\0",
        "many chunks": body.replace(
            b"\0\0\x90", b"\0\0\xdd" + (MAX_CHUNKS + 1).to_bytes(4) + bytes(MAX_CHUNKS + 1)
        ),
    }
    rogue.say(msgspec.Raw(bodies.get(flaw, body)))
    assert "a message that cannot be read" in rejection(p.to_a)
    assert serves_others(p)


def test_a_receiver_cannot_fill_a_sender_with_grants(p):
    p.receiver._site.machine.handle = lambda *_: None
    sender = commit.Sender(p.to_b, chunk_size=1 << 20)
    write, [link] = sender.write("x", bytes(1 << 20)), p.receiver._site._links.values()
    with p.a._station.reactor.lock:  # so that no chunk is heard to complete
        sender._port._on_message(link, Grant(write.id, (0,) * 10_000, (1,) * 10_000), b"")
        assert len(sender._port._queue) == 1


def test_a_containers_memory_bounds_what_a_peer_may_ask_for(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_CGROUP", tmp_path)
    (tmp_path / "memory.max").write_text(f"{128 << 20}\n")
    assert quotas.StagingQuota().limit == 64 << 20
    with pytest.raises(plait.ConfigError, match="128 MiB is free"):
        Job("write", 1 << 20)
