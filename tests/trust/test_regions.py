"""With the token, a peer reaches the regions whose keys it has, as they allow, and no further."""

import pytest

import plait
from plait import _core, commit
from plait.commit.protocol import Request, State, Wish
from plait.transport.operations import Operation
from tests.support import eventually
from tests.trust.rogues import RogueSender, post

SIZE, GUARD = 1 << 15, 1 << 15
WRITE, READ = _core.Verb.write, _core.Verb.read
ATOMICS = _core.Verb.fetch_add, _core.Verb.compare_swap
OUTSIDE = [
    (SIZE, 1),
    (SIZE - 1, 2),
    (1, SIZE),  # only its last packet is outside
    (2**32, 8),
    (2**63, 8),
    (2**64 - 8, 8),
    (2**64 - 8, 16),  # it ends inside
    (2**64 - 8192, SIZE),  # its later packets are inside
]


class Guarded:
    """A region in the middle of other memory, and a peer that tries one request after another."""

    def __init__(self, peer, victim, **options):
        self.memory = bytearray(b"s" * (SIZE + 2 * GUARD))
        self.region = victim.register(memoryview(self.memory)[GUARD:-GUARD], **options)
        self._peer, self._address = peer, victim.listen().address

    def attempt(self, verb, offset, size, key=None):
        """Gives the error, if any. It is posted past the checks that the peer's own plait makes."""
        connection = self._peer.connect(self._address)
        buffer, request = (
            bytearray(b"a" * 8 + b"s" * 8 if verb in ATOMICS else size),
            Operation(connection, verb, 0),
        )
        key, before = self.region.key if key is None else key, bytes(buffer)
        with connection._reactor.lock:
            connection._writer.post(request, _core.Buffer(buffer, True), key, offset, None, False)
        try:
            request.wait(20)
        except plait.TransferError as error:
            assert buffer == before
            return error
        finally:
            connection._release()

    def is_untouched(self):
        return set(self.memory) == set(b"s")


@pytest.fixture
def guarded(endpoint):
    return lambda **options: Guarded(endpoint(), endpoint(), **options)


@pytest.fixture
def verbs(protocol):
    return (WRITE, READ, *ATOMICS) if protocol == "metaroce" else (WRITE,)


def test_the_last_word_of_a_region_can_be_reached(guarded, verbs):
    target = guarded()
    assert [target.attempt(verb, SIZE - 8, 8) for verb in verbs] == [None] * len(verbs)
    assert len(target.memory.strip(b"s")) == 8


def test_nothing_outside_a_region_can(guarded, verbs):
    target = guarded()
    for verb in verbs:
        words = [(offset, 8) for offset in (SIZE, SIZE - 4, 2**32, 2**63, 2**64 - 8)]
        for offset, size in words if verb in ATOMICS else OUTSIDE:
            error = target.attempt(verb, offset, size)
            assert isinstance(error, plait.RemoteAccessError | plait.ProtocolError), (verb, offset)
    assert set(target.memory[:GUARD] + target.memory[-GUARD:]) == set(b"s")


def test_a_wrong_or_revoked_key_is_of_no_use(guarded, verbs):
    target = guarded()
    for verb in verbs:
        for key in (0, target.region.key ^ 1):
            assert isinstance(target.attempt(verb, 0, 8, key), plait.RemoteAccessError)
    assert not target.attempt(WRITE, 0, 8)  # so that the engine has it at hand
    target.memory[GUARD : GUARD + 8] = b"s" * 8
    target.region.close()
    for verb in verbs:
        assert isinstance(target.attempt(verb, 0, 8), plait.RemoteAccessError)
    assert target.is_untouched()


@pytest.mark.parametrize("access", ["write", "read", "atomic"])
def test_a_region_allows_only_what_it_says(guarded, verbs, access):
    target, allowed = guarded(access=access), {"write": [WRITE], "read": [READ], "atomic": ATOMICS}
    for verb in set(verbs) - set(allowed[access]):
        assert isinstance(target.attempt(verb, 0, 8), plait.RemoteAccessError)
    assert target.is_untouched()


def test_a_key_that_is_revoked_in_the_middle_of_a_write_stops_it(pair):
    p, memory = pair(), bytearray(32 << 20)
    p.b.inject(plait.Faults(loss=0.5))  # which makes it slow
    region = p.b.register(memory)
    write = p.to_b.write(b"x" * len(memory), plait.RemoteRegion(region.key, region.size))
    eventually(lambda: memory[0])
    region.close()
    at_revocation = bytes(memory)
    p.b.inject(plait.Faults())
    with pytest.raises(plait.RemoteAccessError):
        write.wait()
    assert memory == at_revocation


def test_a_mailbox_cannot_be_read_or_reached_from_another_connection(pair, verbs):
    p = pair()
    target = Guarded(p.a, p.b)
    for verb in verbs:
        error = target.attempt(verb, 0, 8, p.to_b._mailbox.peer_ring.key)
        assert isinstance(error, plait.RemoteAccessError)
    if READ in verbs:
        with pytest.raises(plait.RemoteAccessError):
            p.to_b.read(bytearray(8), p.to_b._mailbox.peer_ring).wait()


def test_staging_is_out_of_reach_of_others_and_of_its_sender_once_verified(pair):
    p = pair()
    region = commit.Receiver(p.b).declare("x", bytes(8))
    rogue = RogueSender(p.to_b)
    rogue.begin(0, b"verified", two_phase=True)
    [key] = rogue.hear()[0].keys
    assert isinstance(Guarded(p.a, p.b).attempt(WRITE, 0, 8, key), plait.RemoteAccessError)

    post(p.to_b, b"verified", key, immediate=0, tag=rogue.link.tag)
    assert rogue.hear()[0].state is State.PREPARED
    with pytest.raises(plait.RemoteAccessError):
        p.to_b.write(b"tampered", plait.RemoteRegion(key, 8)).wait()
    again = RogueSender(p.a.connect(p.b.listen().address))
    again.say(Request(rogue.id(0), Wish.COMMIT))
    assert region.at_least(1).wait().array.tobytes() == b"verified"
