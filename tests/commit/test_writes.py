"""One sender and one receiver, on virtual time."""

import array
import gc
import weakref

import ml_dtypes
import numpy as np
import pytest

import plait
from plait import commit
from plait.commit import Outcome, State, quotas
from tests.commit.conftest import payload_sent
from tests.support import noise

KIB, MIB = 1 << 10, 1 << 20


@pytest.mark.parametrize("size", [0, 1, 304, 8 * KIB, 8 * KIB + 1, MIB, 3 * MIB + 5])
def test_a_write_commits_under_loss(make_cluster, size):
    cluster = make_cluster(faults={"kind": "loss", "plane": 0, "rate": "5%"})
    region, sender = cluster.receiver().declare("x", bytes(size)), cluster.sender()
    for version in (1, 2, 3):
        assert sender.write("x", data := noise(size, version)).wait() == commit.Result("committed")
        assert (region.snapshot().array.tobytes(), region.version) == (data, version)


def test_a_small_write_takes_one_round_trip(cluster):
    network, connection = cluster.network, cluster.connect()
    network.endpoint(3).register(bytearray(304), "plain")
    cluster.receiver().declare("x", bytes(304))
    plain, sender = connection.region("plain"), commit.Sender(connection)

    def duration(write):
        network.run_for(1e-3)
        start = network.now
        write().wait()
        return network.now - start

    round_trip = duration(lambda: connection.write(bytes(304), plain))
    for _ in range(200):  # past the end of the ring, too
        assert duration(lambda: sender.write("x", bytes(304))) < 1.2 * round_trip


@pytest.mark.parametrize(
    "value",
    [
        np.arange(12, dtype=np.float32).reshape(3, 4),
        np.arange(6).astype(ml_dtypes.bfloat16),
        np.arange(6, dtype=">u2"),
        np.array(["é", "two"]),
        np.array(["2026-01-01"], "datetime64[D]"),
        np.array([(1, (2.0, 3.0))], [("key", "<i8"), ("value", "<f4", 2)]),
        np.array(2.5),
        np.empty((0, 3)),
        array.array("h", [1, 2]),
    ],
    ids=lambda value: str(np.asarray(value).dtype),
)
def test_type_and_shape_travel(cluster, value):
    region = cluster.receiver().declare("x", b"", max_size=100)
    assert cluster.sender().write("x", value).wait()
    np.testing.assert_array_equal(region.snapshot().array, np.asarray(value), strict=True)


def test_plain_bytes_take_the_regions_type_and_so_meet_its_validators(cluster):
    region = cluster.receiver().declare("x", np.zeros((2, 2)), validators=commit.finite)
    sender = cluster.sender()
    assert sender.write("x", np.eye(2).tobytes()).wait()
    np.testing.assert_array_equal(region.snapshot().array, np.eye(2), strict=True)
    assert "nan" in sender.write("x", np.full(4, np.nan).tobytes()).wait().reason


@pytest.mark.parametrize(
    ("name", "data", "offset", "reason"),
    [
        ("y", bytes(40), None, "no region is declared as 'y'; there are: x"),
        ("x", bytes(41), None, "takes 40 bytes, not 41"),
        ("x", bytes(MIB), None, "takes 40 bytes"),
        ("x", bytes(8), 36, "ends at byte 40, and the write at 44"),
        ("x", bytes(4), 2, "splits an element"),
        ("x", bytes(3), 0, "no whole number"),
        ("x", np.zeros(1, np.int32), 0, "holds float32, not int32"),
    ],
    ids=range(7),
)
def test_a_write_that_does_not_fit_aborts_with_the_reason(cluster, name, data, offset, reason):
    region, sender = cluster.receiver().declare("x", np.ones(10, np.float32)), cluster.sender()
    result = sender.write(name, data, offset=offset).wait()
    assert (result.outcome, bool(result), region.version) == (Outcome.ABORTED, False, 0)
    assert reason in result.reason
    assert sender.write("x", bytes(40)).wait()


def test_bad_arguments_are_refused_before_anything_is_sent(cluster):
    receiver, sender = cluster.receiver(), cluster.sender()
    receiver.declare("x", bytes(8))
    for call, cause in [
        (lambda: sender.write("x", "text"), "cannot use this str"),
        (lambda: sender.write("x", np.zeros(4)[::2]), "not contiguous"),
        (lambda: sender.write("x", np.array([None])), "Python objects"),
        (lambda: sender.write("", b""), "name"),
        (lambda: sender.write("x", b"", offset=-1), "offset"),
        (lambda: sender.write("x", b"", version=1.5), "whole number"),
        (lambda: sender.write_together({}), "at least one"),
        (lambda: sender.ask("id"), "three whole numbers"),
        (lambda: cluster.sender(chunk_size=0), "chunk_size"),
        (lambda: receiver.declare("x", b""), "already"),
        (lambda: receiver.declare("y", b"", validators=[1]), "function"),
        (lambda: receiver.declare("y", b"ab", max_size=1), "max_size"),
        (lambda: receiver.snapshot("z"), "no region"),
        (lambda: receiver.resolve((1, 2, 3), commit=True), "only a prepared"),
        (lambda: commit.Receiver(cluster.network.endpoint(3)), "already"),
    ]:
        with pytest.raises(plait.ConfigError, match=cause):
            call()
    assert sender.write("x", bytes(8)).wait()


def test_a_declared_region_takes_no_other_write(cluster):
    cluster.receiver().declare("x", bytes(8))
    with pytest.raises(plait.RemoteAccessError, match="only committed writes"):
        cluster.connect().region("x")
    with pytest.raises(plait.ConfigError, match="already"):
        cluster.network.endpoint(3).register(bytearray(8), "x")


def test_a_peer_without_a_receiver_is_named(cluster):
    connection = cluster.connect()
    cluster.receiver().close()
    with pytest.raises(plait.SetupError, match=r"has no plait\.commit\.Receiver"):
        commit.Sender(connection, timeout=0.1)


@pytest.mark.parametrize("offset", [None, 4096])
def test_a_reader_sees_one_version_at_every_moment(cluster, offset):
    size = 64 * KIB
    region = cluster.receiver().declare("x", bytes(size + (offset or 0)))
    sender = cluster.sender(chunk_size=8 * KIB)
    writes = [sender.write("x", bytes([n]) * size, offset=offset) for n in range(1, 9)]
    held = {}

    def look():
        memory, version = region.snapshot()
        assert set(memory[-size:]) == {version}
        if version % 2:
            held[version] = memory[-size:][::2]  # a view alone pins it
        return writes[-1].done()

    cluster.run_until(look)
    assert len(held) >= 2
    assert all(set(view) == {version} for version, view in held.items())
    with pytest.raises(ValueError, match="WRITEABLE"):
        region.snapshot().array.flags.writeable = True


def test_regions_commit_as_one_or_not_at_all(cluster):
    receiver, sender = cluster.receiver(), cluster.sender(chunk_size=8 * KIB)
    receiver.declare("a", np.zeros(9000))
    receiver.declare("b", np.zeros(3), validators=commit.finite)
    write = sender.write_together({"a": np.ones(9000), "b": np.ones(3)}, version=7)

    def look():
        assert len({(s.array[-1], s.version) for s in receiver.snapshot().values()}) == 1
        return write.done()

    cluster.run_until(look)
    assert write.wait()
    assert not sender.write_together({"a": np.zeros(9000), "b": np.full(3, np.inf)}).wait()
    assert [(s.array[0], s.version) for s in receiver.snapshot("a", "b").values()] == [(1, 7)] * 2


def test_a_repaired_write_is_not_overtaken_by_a_later_one(cluster):
    seen = []
    cluster.receiver().declare("x", bytes(16 * KIB), validators=lambda c: seen.append(c.array[0]))
    sender = cluster.sender()
    cluster.damage(min_size=4096)
    writes = [sender.write("x", bytes([n]) * 16 * KIB) for n in range(200)]
    assert all(write.wait() for write in writes)
    assert seen == list(range(200))


def test_both_ends_see_which_chunks_have_arrived_and_are_verified(cluster):
    receiver, sender = cluster.receiver(), cluster.sender(chunk_size=64 * KIB)
    receiver.declare("x", bytes(2 * MIB))
    cluster.damage(min_size=4096, skip=20)
    write = sender.write("x", noise(2 * MIB))
    cluster.run_until(lambda: write.progress().verified[0] and any(write.progress().verified[1:]))
    (theirs,), ours = receiver.incoming(), write.progress()
    assert (theirs.id, theirs.regions, theirs.state) == (write.id, ("x",), State.TENTATIVE)
    assert (theirs.arrived[:3], theirs.verified[:3]) == ((True,) * 3, (True, False, True))
    assert len(ours.verified) == 32
    assert all(there for here, there in zip(ours.verified, theirs.verified, strict=True) if here)
    assert not all(ours.arrived)
    assert write.wait()
    assert (write.progress().verified, receiver.incoming()) == ((True,) * 32, [])


def test_only_a_damaged_chunk_is_sent_again(cluster):
    data = noise(4 * MIB)
    region, sender = (
        cluster.receiver().declare("x", bytes(len(data))),
        cluster.sender(chunk_size=64 * KIB),
    )
    cluster.damage(min_size=4096, skip=500)
    assert sender.write("x", data).wait()
    assert region.snapshot().array.tobytes() == data
    assert 64 * KIB <= payload_sent(sender) - len(data) < 68 * KIB


def test_a_source_that_changes_after_the_call_never_commits(cluster):
    region, sender = (
        cluster.receiver().declare("x", bytes(MIB)),
        cluster.sender(chunk_size=64 * KIB),
    )
    write = sender.write("x", data := bytearray(noise(MIB)))
    data[-1] ^= 1
    assert "chunk 15 failed its digest" in write.wait().reason
    assert region.version == 0
    assert sender.write("x", data).wait()


def test_a_cancelled_write_aborts_and_the_connection_lives(cluster):
    region, sender = (
        cluster.receiver().declare("x", bytes(20 * MIB)),
        cluster.sender(chunk_size=MIB),
    )
    write = sender.write("x", b"\1" * (20 * MIB))
    cluster.run_until(lambda: any(write.progress().arrived), 1e-5)
    write.cancel()
    assert (str(write.wait()), region.version) == ("aborted: the sender called it off", 0)
    late = sender.write("x", b"\2", offset=0)
    cluster.run_until(lambda: region.version == 1)
    late.cancel()
    assert late.wait()
    assert not cluster.receiver()._site._staged


def test_a_source_is_let_go_when_its_write_has_ended(cluster):
    cluster.receiver().declare("x", bytes(MIB))
    source = np.ones(MIB, np.uint8)
    write, gone = cluster.sender().write("x", source), weakref.ref(source)
    del source
    assert gone() is not None
    assert write.wait()
    cluster.network.run_for(1e-3)
    assert gone() is None


def test_outcomes_are_forgotten_once_heard(cluster):
    receiver, sender = cluster.receiver(), cluster.sender()
    receiver.declare("x", bytes(8))
    first = sender.write("x", bytes(8))
    assert first.wait()
    assert receiver.state(first.id) is State.COMMITTED
    for _ in range(100):
        assert sender.write("x", bytes(8)).wait()
    assert receiver.state(first.id) is State.UNKNOWN
    assert sender.ask(first.id).wait().outcome is Outcome.IN_DOUBT
    assert [len(ledger.answers) for ledger in receiver._site.machine._ledgers.values()] == [1]


@pytest.mark.parametrize("size", [8, 3 * MIB])
def test_stages(cluster, size):
    cluster.receiver().declare("x", bytes(size))
    write = cluster.sender().write("x", bytes(size))
    assert "T6" not in write.stages().times
    write.wait()
    cluster.network.run_for(1e-3)
    stages = write.stages()
    times = [stages.times[s] for s in ("T0", "T1", "T2", "T3", "T5", "T6", "answered")]
    assert times == sorted(times)
    assert stages.gap("T2", "T3") > 0
    assert stages.gap("T4", "T6") < 0  # with no time to validate, the ACK's way back is longer


def test_stages_on_two_clocks_are_not_compared(cluster):
    cluster.receiver().declare("x", bytes(8))
    cluster.network.endpoint(3)._station.medium.clock = "another"
    (write := cluster.sender().write("x", bytes(8))).wait()
    stages = write.stages()
    assert (stages.gap("T4", "T6"), stages.gap("T3", "T6")) == (None, 0)
    assert stages.gap("T0", "answered") > 0


def test_coroutines(cluster):
    region, sender = cluster.receiver().declare("x", bytes(MIB)), cluster.sender()

    async def write():
        return [await sender.write("x", bytes([n]) * MIB) for n in (1, 2)]

    async def read():
        return await region.at_least(2)

    results, snapshot = cluster.network.run(write(), read())
    assert all(results)
    assert (snapshot.version, snapshot.array[0]) == (2, 2)


def test_closing_the_connection_lets_writes_finish(cluster):
    region, connection = cluster.receiver().declare("x", bytes(MIB)), cluster.connect()
    sender = commit.Sender(connection)
    writes = [sender.write("x", bytes(MIB)) for _ in range(3)]
    connection.close()
    assert all(write.wait(0) for write in writes)
    assert region.version == 3
    with pytest.raises(plait.ClosedError):
        sender.write("x", bytes(MIB))


def test_a_closed_receiver_refuses_and_can_still_be_read(cluster):
    receiver, sender = cluster.receiver(), cluster.sender()
    region = receiver.declare("x", bytes(4 * MIB))
    write = sender.write("x", noise(4 * MIB))
    cluster.run_until(receiver.incoming)
    receiver.close()
    assert write.wait().reason == sender.write("x", b"").wait().reason == "the receiver has closed"
    assert not region.snapshot().array.any()
    with pytest.raises(plait.ClosedError):
        region.at_least(1).wait()


@pytest.mark.parametrize("patience", [10, 0])
def test_a_closed_sender_gives_back_all_that_it_took(make_cluster, monkeypatch, patience):
    monkeypatch.setattr(quotas, "MAX_LINKS", 2)
    cluster = make_cluster(faults={"kind": "loss", "plane": 0, "rate": "5%"})
    region, connection = cluster.receiver().declare("x", bytes(40 * KIB)), cluster.connect()
    committed, links = 0, []
    for step in range(20):
        sender = commit.Sender(connection, chunk_size=8 * KIB)
        write = sender.write("x", noise(40 * KIB, step))
        sender.close(patience)
        assert write.wait().outcome is (Outcome.COMMITTED if patience else Outcome.ABORTED)
        committed += bool(write.wait())
        links.append(weakref.ref(sender._port.link))
    cluster.network.run_for(0.1)
    del sender, write
    gc.collect()
    assert region.version == committed
    assert not any(link() for link in links)
    [far_end] = cluster.receiver()._site._links_of
    assert not connection._handlers
    assert not far_end._handlers


def test_a_sender_that_finds_no_receiver_leaves_nothing(cluster):
    listener = cluster.network.endpoint(3).listen()
    connection = cluster.network.endpoint(0).connect(listener.address)
    with pytest.raises(plait.SetupError, match=r"has no plait\.commit\.Receiver"):
        commit.Sender(connection, timeout=0)
    assert not connection._handlers
