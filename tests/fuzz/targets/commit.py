"""The commit protocol's messages, to a live receiver and to a live sender."""

import contextlib

import msgspec
import numpy as np

from plait import commit
from plait.commit.protocol import (
    Answer,
    Begin,
    Drained,
    Grant,
    Manifest,
    Request,
    State,
    Verified,
    Wish,
    WriteId,
    cut,
    digest,
)
from plait.commit.values import dtype_named, name_of
from tests.fuzz import peers
from tests.trust.rogues import RogueSender, manifest_of, post

_BREAK = b"\xc1"  # between messages. MessagePack has no use for it
_SENDER, _RECEIVER, _SIZE = 1, 2, 64
WORDS = [_BREAK, b"\xcf" + b"\x3f" * 8, b"\xc0", b"\xc3", b"committed", b"prepared", b"M8[s]"]


@contextlib.contextmanager
def receiving(protocol):
    with peers.connected(protocol) as (network, peer, _):
        receiver = commit.Receiver(network.endpoint(1))
        receiver._site.machine.incarnation = _RECEIVER
        receiver.declare("x", np.zeros(4, np.float32), max_size=_SIZE)
        receiver.declare("y", bytes(8), validators=commit.finite)
        yield network, receiver, peer
        receiver.snapshot()  # which nothing that was published may break
        receiver.close()


def _made_sound(body):
    """A Begin gets the digests of zeros and a seal, which no fuzzer would guess."""
    try:
        begin = msgspec.msgpack.decode(body, type=Begin)
    except (ValueError, RecursionError):
        return msgspec.Raw(body), b""
    given, sizes = begin.manifest, [part.size for part in begin.manifest.parts]
    if sum(sizes) > 4 * _SIZE:
        return begin, b""
    digests = tuple(digest(bytes(end - start)) for _, start, end in cut(sizes, given.chunk_size))
    sound = Manifest.sealed(given.id, given.two_phase, given.parts, given.chunk_size, digests)
    return Begin(sound, begin.low_water, begin.inline), bytes(sum(sizes) * begin.inline)


def to_receiver(data, protocol):
    """An empty message stands for an immediate under each key that has been granted."""
    with receiving(protocol) as (network, _, peer):
        rogue = RogueSender(peer, _SENDER)
        for body in data.split(_BREAK)[:32]:
            if body:
                rogue.say(*_made_sound(body))
            else:
                for grant in rogue.hear(len(rogue.heard)):
                    for key in getattr(grant, "keys", ()):
                        post(peer, b"", key, immediate=0, tag=rogue.link.tag)
            network.run_for(2e-5)


def to_sender(data, protocol):
    with receiving(protocol) as (network, receiver, peer):
        receiver._site.machine.handle = lambda *_: None  # the fuzzer answers in its place
        sender = commit.Sender(peer, chunk_size=8192)
        [link], sender._machine.incarnation = receiver._site._links.values(), _SENDER
        link.peer_incarnation = _SENDER
        writes = [sender.write("x", bytes(9000)), commit.write_all([sender], {"y": bytes(8)})]
        writes.append(sender.ask((3, _RECEIVER, 0)))
        for body in data.split(_BREAK)[:32]:
            link.send(msgspec.Raw(body or b"\0"))
        network.run_for(1e-4)
        writes[0].stages().gap("T0", "T6")
        for write in writes:
            str(write.wait(0))


def stream(data, protocol):
    with receiving(protocol) as (network, _, peer):
        RogueSender(peer).link._stream.write(data)
        network.run_for(1e-4)


def type_name(data, _protocol):
    with contextlib.suppress(commit.Refused):
        dtype = dtype_named(data.decode(errors="replace"))
        assert np.empty(0, np.uint8).view(dtype).shape == (0,)


READERS = [to_receiver, to_sender, stream, type_name]


def run(data):
    peers.choose(READERS, data)


def seeds():
    def joined(*said):
        return _BREAK.join(each and msgspec.msgpack.encode(each) for each in said)

    first, second, third = (WriteId(_SENDER, _RECEIVER, number) for number in range(3))
    requests = joined(
        Begin(manifest_of(first, bytes(16), dtype="float32", shape=(2, 2)), 0, True),
        Begin(manifest_of(second, bytes(8), region="y", chunk_size=4), 0, False),
        b"",
        Request(second, Wish.CANCEL),
        Drained(second),
        Begin(manifest_of(third, bytes(4), offset=4, version=9, two_phase=True), 2, True),
        Request(third, Wish.COMMIT),
    )
    answers = joined(
        Verified(first, 0),
        Answer(second, State.PREPARED),
        Answer(second, State.COMMITTED, "", (1.0, 2.0, 3.0)),
        Answer(WriteId(3, _RECEIVER, 0), State.ABORTED, "why"),
        Grant(first, (0, 1), (5, 6)),
    )
    for protocol in peers.PROTOCOLS:
        yield peers.seed(READERS, to_receiver, requests, protocol)
        yield peers.seed(READERS, to_sender, answers, protocol)
    yield peers.seed(READERS, stream, bytes(8) + b"\xff" * 4 + digest(b"").to_bytes(8, "little"))
    for dtype in (">f4", "M8[10ms]", "U3", [("a", "u1", (2, 3)), (("title", "b"), [("c", "f2")])]):
        yield peers.seed(READERS, type_name, name_of(np.dtype(dtype)).encode())
