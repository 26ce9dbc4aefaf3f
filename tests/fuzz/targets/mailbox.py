"""What comes through a live connection's mailbox: its framing, and the messages of each user."""

import contextlib

import msgspec

import plait
from plait import commit
from plait.commit.files import dialogue as notes
from plait.commit.files.blocks import Layout
from plait.commit.files.manifest import Entry, Kind, Manifest
from plait.perf.job import Job
from plait.transport import messages
from plait.transport.mailbox import RING_SIZE
from tests.fuzz import peers
from tests.trust.rogues import post

WORDS = [b"true", b"null", b"-1", b"4294967296", b"1e999", b"NaN", b"\\ud800", b"../", b"/.."]


@contextlib.contextmanager
def mailed(data, protocol):
    """The connection to which these lines were sent."""
    with peers.connected(protocol) as (network, peer, victim):
        network.endpoint(1).register(bytearray(8), "x")
        commit.Receiver(network.endpoint(1))
        peer._mailbox.write(peers.framed(data))
        network.run_for(1e-3)
        with contextlib.suppress(plait.PlaitError):
            yield victim


def ring(data, protocol):
    """The ring's contents, and then any immediates."""
    with peers.connected(protocol) as (network, peer, _):
        key, tag = peer._mailbox.peer_ring.key, peer._mailbox._tag
        post(peer, data[:RING_SIZE], key, immediate=0, tag=tag)
        for start in range(RING_SIZE, min(len(data), 2 * RING_SIZE), 4):
            post(peer, b"", key, immediate=int.from_bytes(data[start : start + 4]), tag=tag)
        network.run_for(1e-3)


def transport(data, protocol):
    with mailed(data, protocol) as victim:
        victim.region("x", 0)


def dialogue(data, protocol):
    with mailed(data, protocol) as victim:
        listener = notes.Dialogue(victim)
        for _ in data.split(b"\n"):
            listener.poll(notes.Note, 0)


def manifest(data, _protocol):
    with contextlib.suppress(plait.ConfigError):
        listed = Manifest.decode(data)
        for entry in listed.entries:
            assert not {b"", b".", b".."} & set(entry.path.split(b"/"))
        layout = Layout(listed)
        assert not layout.count or layout.block(layout.count - 1).size > 0


def job(data, _protocol):
    with contextlib.suppress(messages.MessageError):
        Job.from_message(messages.parse(data))


READERS = [ring, transport, dialogue, manifest, job]


def run(data):
    peers.choose(READERS, data)


def seeds():
    lookup = {"kind": "lookup", "name": "x", "ask": 7}
    service = {
        "kind": "service",
        "name": "commit",
        "ask": 8,
        "version": 1,
        "incarnation": 1,
        "attempt": 0,
    }
    mail = peers.lines(
        lookup,
        {"kind": "credits", "count": 256},
        {"kind": "region", "ask": 0, "key": 5, "size": 8},
        service | {"clock": "virtual", "key": 5, "size": 64},
        {"kind": "goodbye", "immediates": 0},
    )
    said = notes.Offer(1), notes.Welcome(2), notes.Holding(3), notes.Working(), notes.Failed("no")
    talk = peers.lines(*({"kind": "files", "note": msgspec.to_builtins(note)} for note in said))
    framed = messages.frame(lookup)
    for protocol in peers.PROTOCOLS:
        immediate = (len(framed) << 16).to_bytes(4)
        yield peers.seed(READERS, ring, framed.ljust(RING_SIZE) + immediate, protocol)
        yield peers.seed(READERS, transport, mail, protocol)
    yield peers.seed(READERS, dialogue, talk)
    entries = [Entry(b"x", Kind.FOLDER), Entry(b"x/a", Kind.FILE, 5 << 20, 0o644, 10**18)]
    entries += [Entry(b"x/d", Kind.FOLDER), Entry(b"x/d/link", Kind.LINK, target=b"../a")]
    yield peers.seed(READERS, manifest, Manifest(entries).encode())
    yield peers.seed(READERS, job, peers.lines(Job("write", 1024, 0.01).to_message()))
