"""With the token, a peer cannot make set-up or a connection take memory without bound."""

import contextlib
from functools import partial

import pytest

import plait
from plait import commit
from plait.collectives import rendezvous
from plait.perf import responder
from plait.perf.job import NOWHERE, REGION, Job
from plait.transport import handshake, listener, mailbox, messages, stream
from plait.transport.connection import IMMEDIATE_CREDITS, MAX_UNREAD
from plait.transport.survey import Finding
from tests.collectives.test_join import attend, wait_for_ever
from tests.support import eventually, together
from tests.trust.rogues import RogueSender, post, push, stop_reading_mail
from tests.trust.test_strangers import calling


def rejection(connection):
    eventually(lambda: connection._failure)
    with pytest.raises(plait.ProtocolError) as error:
        connection.write(b"", NOWHERE)
    return str(error.value)


def mail(connection, *said):
    with connection._reactor.lock:
        connection._mailbox.write(b"".join(map(messages.frame, said)))


# Set-up.


@pytest.mark.parametrize("way", ["listen", "meet"])
def test_every_number_in_set_up_has_a_limit(endpoint, monkeypatch, caplog, way):
    class Store(dict):
        set = dict.__setitem__

    rogue, victim = endpoint(), endpoint()
    monkeypatch.setattr(rogue._station.medium, "survey", lambda *_: [Finding([4096], rtt=1e-4)])
    describe, address = handshake._describe_queue_pair, victim.listen().address

    def inflated(name, station, *rest):
        return describe(station, *rest) | ({name: 2**32} if station is rogue._station else {})

    limits = [name for name, limit in victim._station.dialect.limits.items() if limit.most]
    for name in ("qp", "psn", "buffer", "credits", "mailbox_key", "mailbox_size", *limits):
        monkeypatch.setattr(handshake, "_describe_queue_pair", partial(inflated, name))
        if way == "listen":
            with pytest.raises(plait.SetupError):
                rogue.connect(address)
            eventually(lambda name=name: f"whose {name!r} is not from" in caplog.text)
        else:
            store = Store()
            steps = handshake.set_up(rogue._station, None)
            with contextlib.closing(steps):
                hello = next(steps)
                for number, message in enumerate([hello, steps.send(hello)]):
                    store[f"plait/'rogue'/'victim'/{number}"] = messages.frame(message)
            with pytest.raises(plait.MismatchError, match=f"whose {name!r} is not from"):
                victim.meet(store, "victim", "rogue")
        eventually(lambda: not victim._station._peers)


@pytest.mark.parametrize("address", ["0.0.0.0", "224.0.0.1", "::1%lo"])
def test_a_peer_cannot_aim_our_probes_at_a_group(address):
    plane = {"address": address, "port": 1, "first_source_port": 1, "source_ports": 1}
    with pytest.raises(messages.MessageError, match="not that of one host"):
        handshake._read_plane(plane)


def test_connections_that_are_never_accepted_are_few_and_make_room_as_they_go(
    endpoint, monkeypatch
):
    monkeypatch.setattr(listener, "MAX_BACKLOG", 3)
    peer, victim = endpoint(), endpoint()
    listening = victim.listen()

    def connect():
        eventually(lambda: not listening._reception.admitted)
        return peer.connect(listening.address)

    waiting = [connect() for _ in range(3)]
    with pytest.raises(plait.SetupError, match="too many connections are waiting"):
        connect()
    for _ in range(5):
        waiting.pop().close()
        waiting.append(connect())
    assert len(victim._station.reactor.connections) <= 3


@pytest.mark.parametrize(
    ("size", "count"), [(rendezvous.MAX_VALUE + 1, 1), (0, 2 * rendezvous.SHARE // 128 + 1)]
)
def test_a_rank_cannot_fill_the_rendezvous(port, size, count):
    def fill(store):
        for number in range(count):
            store.set(str(number), bytes(size))

    first, _ = together(
        partial(attend, port, 0, 2, wait_for_ever), partial(attend, port, 1, 2, fill)
    )
    assert str(first).endswith("it sent more to store than set-up needs")


def test_callers_that_never_say_their_rank_are_few(port, monkeypatch):
    def loiter():
        with contextlib.ExitStack() as stack:
            channels = [stack.enter_context(calling(port)) for _ in range(3)]
            for channel in channels:
                channel.authenticate("ours", listening=False)
            channels[0].send({"rank": 1, "ranks": 2})
            return channels[-1].receive()

    monkeypatch.setattr(rendezvous, "MAX_SPARE_CALLERS", 0)
    _, told = together(partial(attend, port, 0, 2, token="ours", timeout=2), loiter)
    assert "far more processes are calling" in str(told)


# The mailbox.


def test_answers_that_are_never_read_end_the_connection(pair, monkeypatch):
    monkeypatch.setattr(mailbox, "MAX_BACKLOG", 4096)
    p, lookup = pair(), b'{"kind":"lookup","name":"x","ask":0}'.ljust(60)
    stop_reading_mail(p.to_b)
    for _ in range(200):
        push(p.to_b, p.to_b._mailbox, b"\1\0\0\x3c" + lookup)
    assert rejection(p.to_a).endswith("sent requests without reading the answers")
    assert p.to_a._mailbox.backlog < 2 * 4096


def test_credits_that_are_never_read_end_the_connection(pair, monkeypatch):
    monkeypatch.setattr(mailbox, "MAX_BACKLOG", 0)
    p = pair()
    stop_reading_mail(p.to_b)
    with pytest.raises(plait.ProtocolError, match="without reading the answers"):  # noqa: PT012
        for _ in range(20):
            for _ in range(IMMEDIATE_CREDITS // 4):
                post(p.to_b, b"", 0, immediate=0)
            for _ in range(IMMEDIATE_CREDITS // 4):
                p.to_a.next_immediate().wait()


@pytest.mark.parametrize("protocol", ["metaroce"])
def test_a_peer_that_is_never_ready_cannot_have_us_post_without_end(pair, monkeypatch):
    """It takes no more immediates, and yet says that it has read our answers."""
    monkeypatch.setattr(stream, "MAX_UNACKNOWLEDGED", 50)
    monkeypatch.setattr("plait.transport.handshake.IMMEDIATE_CREDITS", 1)
    monkeypatch.setattr(mailbox, "MAX_UNREAD_WRITES", 200)
    p = pair()
    stop_reading_mail(p.to_b)
    for _ in range(201):
        post(p.to_a, b"", 0, immediate=0)
    eventually(lambda: p.to_b._unread() == 201)
    for _ in range(60):
        push(p.to_b, p.to_b._mailbox, b"\1\0\0\x7c" + b'{"kind":"credits","count":1}'.ljust(124))
    assert rejection(p.to_a).endswith("sent messages without acknowledging ours")


@pytest.mark.parametrize(("count", "size"), [(mailbox.MAX_KEPT + 1, 0), (5, 60_000)])
def test_mail_that_nobody_takes_ends_the_connection(pair, count, size):
    p = pair()
    mail(p.to_b, *[{"kind": "junk", "text": "x" * size}] * count)
    assert rejection(p.to_a).endswith("more messages than anyone here has asked for")


def test_a_peer_says_goodbye_once(pair):
    p = pair()
    mail(p.to_b, *[{"kind": "goodbye", "immediates": 1}] * 2)
    eventually(lambda: p.to_a._failure)
    assert str(p.to_a._failure).endswith("sent a second goodbye")


def test_a_peers_text_is_shown_however_deep_it_is_nested():
    nested = []
    for _ in range(100_000):
        nested = [nested]
    assert messages.printable(nested).startswith("[[[")


# Immediates and sends.


def test_immediates_beyond_the_credits_are_not_kept(pair, protocol):
    p, room = pair(), IMMEDIATE_CREDITS + mailbox.MAX_UNREAD_WRITES
    for _ in range(room):
        post(p.to_b, b"", 0, immediate=0)
    one_more = p.to_b.write(b"", NOWHERE, immediate=0)
    eventually(lambda: p.to_a._unread() == room)
    with pytest.raises(plait.TransferError if protocol == "mrc" else plait.WaitTimeoutError):
        one_more.wait(20 if protocol == "mrc" else 0.1)
    assert p.to_a._unread() == room


def test_a_streams_immediates_cannot_be_spent_on_the_programs(pair):
    p = pair()
    commit.Receiver(p.b)
    RogueSender(p.to_b)
    for _ in range(MAX_UNREAD + 1):
        post(p.to_b, b"", 0, immediate=0)
    assert rejection(p.to_a).endswith("sent too many immediates")


@pytest.mark.parametrize("protocol", ["metaroce"])
def test_sends_wait_at_their_sender_until_there_is_a_buffer(pair):
    p, data, buffer = pair(), bytearray(b"early"), bytearray(5)
    send = p.to_b.send(data)
    eventually(lambda: p.b.stats().metaroce.brnrs_sent)
    assert not send.done()
    data[:] = b"later"
    p.to_a.recv(buffer).wait()
    assert buffer == b"later"


# plait perf --listen.


@pytest.mark.parametrize("change", [{"size": 2**60}, {"loss": float("nan")}, {"test": "other"}])
def test_perf_refuses_a_job_that_it_cannot_run(pair, change):
    p = pair()
    p.to_b._send(Job("write", 8).to_message() | change)
    with pytest.raises(plait.ProtocolError, match="sent a "):
        responder.respond(p.b, p.to_a)


@pytest.mark.parametrize("test", ["write", "latency"])
def test_perf_stops_replying_to_a_peer_that_takes_no_replies(pair, monkeypatch, test):
    monkeypatch.setattr(responder, "MAX_REPLIES", 4)
    monkeypatch.setattr(responder, "PATIENCE", 0.3)
    monkeypatch.setattr("plait.perf.pattern.BUFFER_SIZE", 16)
    p = pair()
    p.a.register(bytearray(16), REGION)
    p.to_a._writer.credits = 0  # as if it had given none back
    p.to_b._send(Job(test, 8).to_message())
    for number in range(100):
        p.to_b.write(b"", NOWHERE, immediate=number)
    eventually(lambda: p.to_a._unread() == 100)
    with pytest.raises(plait.WaitTimeoutError, match="for a write"):
        responder.respond(p.b, p.to_a)
    assert len(p.to_a._writer.backlog[0]) == 8
