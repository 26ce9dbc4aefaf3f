"""Spraying, the states of entropy values (EVs), probes, port status, and paths that die."""

from collections import Counter

import pytest

from plait._core import Status
from plait.profiles import MICROSECOND, MILLISECOND, SECOND, Profile
from tests.protocol.host import FIRST_SOURCE_PORT
from tests.protocol.network import Network, Plane
from tests.protocol.packets import (
    ENDPOINT_QP,
    EV_PROBE,
    PORT_STATUS,
    Op,
    Packet,
    Reason,
    only,
    psns,
    writes,
)
from tests.protocol.script import PEER, PMTU, RTT, Script, T, write

PROFILES = pytest.mark.parametrize("name", ["spec", "host"])


def states(script, plane=0):
    stats = script.stats.planes[plane]
    counts = {name: getattr(stats, name) for name in ("good", "skipped", "bad", "denied")}
    return {name: count for name, count in counts.items() if count}


def test_one_message_visits_every_ev_of_every_plane_before_reusing_one():
    script = Script(Profile.spec(link_gbps=800), planes=4, entropies=64)
    packets = script.post(512 * PMTU)
    first, second = [p.ev for p in packets[:256]], [p.ev for p in packets[256:]]
    assert sorted(first) == sorted(second) == [FIRST_SOURCE_PORT + i for i in range(256)]
    assert first != second
    assert all(p.plane == (p.ev - FIRST_SOURCE_PORT) // 64 for p in packets)


def test_a_burst_shares_one_ev_and_leaves_window_for_every_plane():
    script = Script(planes=4)
    script.host.write(script.peer, bytes(1000 * PMTU))
    packets = script.pull(burst=1000)
    assert len({p.ev for p in packets[:20]}) == 1
    assert {p.plane for p in packets} == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (lambda script, p: script.sack(p), {"good": 16}),
        (lambda script, p: script.sack(p, m=1), {"good": 15, "skipped": 1}),
        (lambda script, p: script.sack(p, m=2), {"good": 15, "bad": 1}),
        (lambda script, p: script.wait(T), {"good": 15, "bad": 1}),
        (lambda script, p: script.nack(p, Reason.TRIMMED), {"good": 15, "skipped": 1}),
        (lambda script, p: script.nack(p, Reason.TRIMMED_LASTHOP), {"good": 16}),
        (lambda script, p: script.nack(p, Reason.NO_RESOURCE), {"good": 16}),
    ],
    ids=["clean", "marked", "bad path", "timeout", "trimmed", "trimmed last hop", "refused"],
)
def test_feedback_sets_the_state_of_its_ev(answer, expected):
    script = Script()
    answer(script, script.post(4)[0])
    assert states(script) == expected


def test_a_skipped_ev_sits_out_one_pass():
    script = Script()
    packets = script.post(16 * PMTU)
    script.sack(packets[0], m=1)
    uses = Counter(p.ev for p in script.post(47 * PMTU))
    assert uses.pop(packets[0].ev) == 2
    assert list(uses.values()) == [3] * 15


def test_sending_goes_on_when_every_ev_is_skipped_and_resets_one_for_each_packet():
    script = Script(entropies=4)
    for packet in script.post(4 * PMTU):
        script.sack(packet, m=1)
    assert len(script.post(4)) == 1
    assert states(script) == {"good": 1, "skipped": 3}


@pytest.mark.parametrize(("m", "state"), [(0, "good"), (1, "skipped"), (2, "bad")])
def test_a_bad_ev_carries_only_probes_until_one_is_answered(m, state):
    script = Script()
    (packet,) = script.post(4)
    script.sack(packet, m=2)
    assert packet.ev not in {p.ev for p in script.post(64 * PMTU)}
    (probe, *_) = (p for p in only(Op.PROBE, script.wait(4 * RTT)) if p.ev == packet.ev)
    script.sack(probe, m=m, ooo_count=1)
    assert states(script) == Counter(good=15) + Counter({state: 1})


def test_a_denied_ev_carries_nothing_whatever_feedback_says_until_it_is_allowed():
    script = Script(entropies=4)
    (packet,) = script.post(4)
    script.driver.deny_path(script.qp, 0, packet.ev - FIRST_SOURCE_PORT, True)
    script.sack(packet, m=2)
    assert states(script) == {"good": 3, "denied": 1}
    assert packet.ev not in {p.ev for p in script.post(20 * PMTU) + script.wait(3 * T)}
    script.driver.deny_path(script.qp, 0, packet.ev - FIRST_SOURCE_PORT, False)
    assert packet.ev in {p.ev for p in script.post(8 * PMTU)}


def test_with_every_ev_denied_a_write_waits():
    script = Script(entropies=1)
    script.driver.deny_path(script.qp, 0, 0, True)
    assert script.post(4) + script.wait(10 * T) == []
    script.driver.deny_path(script.qp, 0, 0, False)
    assert psns(script.pull()) == [100]


def test_an_ev_probe_needs_no_connection_and_its_answer_is_reported():
    script = Script(planes=2)
    script.driver.probe_path(9, 1, 0xBEEF, 1000)
    (probe,) = script.pull()
    assert probe["opcode qp psn op plane"] == (Op.REQUEST, ENDPOINT_QP, 0xBEEF, EV_PROBE, 1)
    assert (probe.datagram.destination, len(probe.payload)) == (9, 1000)
    script.send(Packet(Op.RESPONSE, qp=ENDPOINT_QP, psn=0xBEEF, op=EV_PROBE), source=9)
    assert script.host.path_answers == [0xBEEF]


@pytest.mark.parametrize("op", [PORT_STATUS, EV_PROBE])
def test_an_endpoint_request_is_answered_on_its_plane(op):
    request = Packet(Op.REQUEST, qp=ENDPOINT_QP, psn=0xBEEF, op=op)
    (reply,) = Script(planes=2).send(request, source=9, port=1)
    assert reply["opcode qp psn op plane"] == (Op.RESPONSE, ENDPOINT_QP, 0xBEEF, op, 1)
    assert reply.datagram.destination == 9


def test_a_local_port_that_goes_down_is_announced_and_its_data_resent_at_once():
    script = Script(planes=3)
    stranded = [p.psn for p in script.post(9 * PMTU) if p.plane == 1]
    script.driver.set_port(1, False)
    packets = script.pull()
    assert psns(packets) == stranded
    assert {p["op port_mask plane"] for p in only(Op.REQUEST, packets)} == {
        (PORT_STATUS, 0b101, plane) for plane in (0, 2)
    }
    assert 1 not in {p.plane for p in packets + script.wait(3 * T)}


def test_a_peers_port_status_drops_the_plane_and_a_probe_brings_it_back():
    def status(mask, source=PEER):
        request = Packet(Op.REQUEST, qp=ENDPOINT_QP, op=PORT_STATUS, port_mask=mask)
        return script.send(request, source=source)

    script = Script(planes=2)
    script.post(2 * PMTU)
    assert writes(status(0b01, source=9)) == []
    assert [p["psn plane"] for p in writes(status(0b01))] == [(101, 0)]
    status(0b11)
    assert not script.stats.planes[1].up
    (probe,) = script.wait(0)
    script.sack(probe)
    assert {p.plane for p in script.post(2 * PMTU)} == {0, 1}


def test_feedback_returns_on_the_plane_that_the_request_took():
    script = Script(planes=4)
    for plane in range(4):
        assert [p.plane for p in script.send(write(100 + plane, ar=1), port=plane)] == [plane] * 2


def test_a_transport_ack_is_repeated_once_with_a_sack_on_another_plane():
    script = Script(planes=2)
    script.send(write(100))
    replies = [script.send(write(102 + i, ar=1), port=port) for i, port in enumerate((0, 1, 1))]
    assert [[p["plane msn"] for p in only(Op.ACK, r)] for r in replies] == [[], [(1, 1)], []]


class Transfer:
    """A steady stream of writes over four planes, with a filter on the way."""

    def __init__(self, name, *, loss=0, cut=None):
        # The host profile's timers are a hundred times longer, so its network is that much slower.
        self.scale = 1 if name == "spec" else 100
        rate, delay = 10e9 / self.scale, 5 * MICROSECOND * self.scale
        profile = Profile.spec(link_gbps=40, rtt_us=14) if name == "spec" else Profile.host()
        planes = [Plane(rate, delay, loss=loss, cut=plane == cut) for plane in range(4)]
        self.network = Network(planes, [profile] * 2)
        self.a, self.b = self.network.hosts
        self.network.connect(self.a, self.b)
        self.b.register(1 << 16)
        data = bytes(1 << 16)
        for token in range(3000):
            self.a.write(self.b, data, token=token)

    @property
    def planes(self):
        return self.a.stats(self.b).planes

    def drop(self, doomed):
        self.network.tamper = lambda datagram: () if doomed(datagram) else ((0, datagram),)

    def run(self, microseconds):
        """Returns the goodput, in planes' worth."""
        before = len(self.a.completions)
        self.network.run(microseconds * MICROSECOND * self.scale)
        assert not self.a.failures
        return (len(self.a.completions) - before) * 8 * (1 << 16) / (microseconds * 10e3)


@PROFILES
@pytest.mark.parametrize("plane", [0, 3])
@pytest.mark.parametrize("sources", [{1, 2}, {1}, {2}], ids=["both ways", "data", "feedback"])
def test_a_transfer_outlives_any_plane_and_takes_it_back_unaided(name, plane, sources):
    transfer = Transfer(name)
    assert transfer.run(500) > 3
    transfer.drop(lambda datagram: datagram.port == plane and datagram.source in sources)
    if sources == {2}:  # the other planes' feedback covers for it
        assert min(transfer.run(150) for _ in range(6)) > 2
    else:
        transfer.run(900)
        assert [stats.up for stats in transfer.planes] == [p != plane for p in range(4)]
    assert transfer.run(500) > 2.7

    transfer.drop(lambda datagram: False)
    transfer.run(2500)
    assert transfer.run(500) > 3.6
    assert [(stats.up, stats.bad) for stats in transfer.planes] == [(True, 0)] * 4


@PROFILES
def test_a_plane_that_is_dead_at_set_up_joins_later(name):
    transfer = Transfer(name, cut=0)
    transfer.run(300)
    assert transfer.planes[0].packets == 0
    transfer.network.planes[0].cut = False
    transfer.run(1000)
    assert transfer.run(500) > 3.6


@PROFILES
def test_a_dead_ev_is_dropped_and_comes_back_unaided(name):
    transfer, dead, used = Transfer(name), FIRST_SOURCE_PORT + 21, []
    transfer.drop(lambda datagram: datagram.source_port == dead and datagram.source == 1)
    transfer.run(1000)
    assert [stats.bad for stats in transfer.planes] == [0, 1, 0, 0]
    assert sum(stats.retransmits for stats in transfer.planes) <= 10
    assert transfer.run(500) > 3.6

    transfer.drop(lambda d: d.source_port == dead and len(d.data) > 4096 and used.append(d))
    transfer.run(2500)
    assert used


@PROFILES
def test_random_loss_on_every_path_does_not_retire_them_all(name):
    transfer = Transfer(name, loss=0.05)
    for _ in range(10):
        assert transfer.run(500) > 0
        assert sum(stats.good for stats in transfer.planes if stats.up) >= 32


@PROFILES
def test_a_peer_that_pauses_loses_no_plane(name):
    transfer = Transfer(name)
    transfer.run(300)
    transfer.b.driver.pause(200 * MICROSECOND * transfer.scale)
    for _ in range(40):
        transfer.run(10)
        assert all(stats.up for stats in transfer.planes)
    assert sum(stats.retransmits for stats in transfer.planes) == 0


@pytest.mark.parametrize("profile", [Profile.spec, Profile.host])
@pytest.mark.parametrize("plane", range(3))
@pytest.mark.parametrize("source", [1, 2], ids=["data", "feedback"])
def test_small_writes_one_at_a_time_learn_to_avoid_a_plane_that_is_dead_one_way(
    profile, plane, source
):
    network = Network([Plane() for _ in range(3)], [profile()] * 2)
    a, b = network.hosts
    network.connect(a, b)
    b.register(8)
    network.tamper = lambda d: () if (d.port, d.source) == (plane, source) else ((0, d),)
    times = []
    for token in range(200):
        start = network.now
        a.write(b, b"ping", token=token)
        assert network.run(SECOND, lambda token=token: (token, Status.ok) in a.completions)
        times.append(network.now - start)
    assert max(times) < 50 * MILLISECOND
    assert max(times[100:]) < RTT
