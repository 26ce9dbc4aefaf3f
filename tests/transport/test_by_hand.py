import pytest

import plait
from tests.support import BOTH_PROTOCOLS, noise


def attach(here, there, **values):
    ports = [plane.udp_port for plane in there.stats().planes]
    return here.attach(there.planes, **{"qp": 5, "peer_qp": 5, "udp_port": ports} | values)


@pytest.fixture
def both_ends(endpoint):
    def make(protocol="metaroce", planes=1, **values):
        a, b = (endpoint(planes, protocol=protocol, entropies=8) for _ in range(2))
        return a, b, attach(a, b, **values), attach(b, a, **values)

    return make


@BOTH_PROTOCOLS
def test_writes_need_no_exchange_and_the_allowance_is_topped_up(endpoint, protocol):
    a, b = endpoint(2, protocol=protocol), endpoint(2, protocol=protocol)
    to_b = attach(a, b, qp=7, peer_qp=8, psn=0xFFFFFE, peer_psn=3)
    to_a = attach(b, a, qp=8, peer_qp=7, psn=3, peer_psn=0xFFFFFE, immediates=1)
    memory = bytearray(50_000)
    b.register(memory, key=0x1234)
    for n in range(5):
        write = to_b.write(noise(50_000, n), plait.RemoteRegion(0x1234, 50_000), immediate=n)
        assert to_a.next_immediate().wait(10) == n
        assert memory == noise(50_000, n)
        write.wait(10)
    assert to_b.stats().packets - to_b.stats().retransmits == 5 * 13  # and nothing of plait's own
    with pytest.raises(plait.ConfigError, match="build a RemoteRegion"):
        to_b.region("target")


def test_each_tag_starts_from_its_own_numbers(both_ends):
    tags = {0: (0xCAFEF00D, 0xCAFEF00D), 255: (0xFACEB00C, 0xFACEB00C)}
    _, _, to_b, to_a = both_ends(qp=2, peer_qp=2, tags=tags)
    for tag in tags:
        buffer = bytearray(120_000)
        to_b.send(noise(120_000, tag), tag=tag)
        assert to_a.recv(buffer, tag=tag).wait(10) == (120_000, None)
        assert buffer == noise(120_000, tag)
    with pytest.raises(plait.ConfigError, match="no tag 1: it has 0, 255"):
        to_b.send(b"", tag=1)


def test_without_an_allowance_an_immediate_consumes_a_receive(both_ends):
    _, b, to_b, to_a = both_ends(immediates=None)
    memory = bytearray(2)
    write = to_b.write(b"ok", plait.RemoteRegion(b.register(memory).key, 2), immediate=9)
    assert to_a.recv(bytearray()).wait(10).immediate == 9
    write.wait(10)
    assert memory == b"ok"
    with pytest.raises(plait.ConfigError, match="through a recv"):
        to_a.next_immediate()


def test_closing_finishes_requests_fails_receives_and_frees_the_number(both_ends):
    a, b, to_b, to_a = both_ends()
    arrival, unused = to_a.recv(bytearray(1 << 20)), to_b.recv(bytearray(1))
    send = to_b.send(noise(1 << 20))
    to_b.close()
    send.wait(0)
    assert arrival.wait(10).size == 1 << 20
    with pytest.raises(plait.ClosedError):
        unused.wait(0)
    attach(a, b)


@pytest.mark.parametrize("by_hand_first", [True, False])
def test_a_peer_with_any_source_port_disturbs_no_other_at_its_address(endpoint, by_hand_first):
    a, b, c = (endpoint(protocol="metaroce", entropies=8) for _ in range(3))
    with a.listen() as listener:
        steps = [
            lambda: (attach(b, a), attach(a, b)),
            lambda: (b.connect(listener.address), listener.accept(10)),
            lambda: (c.connect(listener.address), listener.accept(10)),
        ]
        links = [step() for step in (steps if by_hand_first else steps[::-1])]
    for sender, receiver in links:
        sender.send(b"hello")
        assert receiver.recv(bytearray(9)).wait(10).size == 5


def test_two_peers_at_one_address_need_their_source_ports(endpoint):
    a, b, c = (endpoint(entropies=8) for _ in range(3))
    attach(a, b)
    with pytest.raises(plait.ConfigError, match="its own source_ports"):
        attach(a, c, qp=6)
    attach(a, c, qp=6, source_ports=c._station.attachments[0].sources)
    memory = bytearray(2)
    region = plait.RemoteRegion(a.register(memory).key, 2)
    attach(b, a).write(b"b", region, 0).wait(10)
    attach(c, a, peer_qp=6).write(b"c", region, 1).wait(10)
    assert memory == b"bc"


@pytest.mark.parametrize(
    ("protocol", "values", "text"),
    [
        ("mrc", {"qp": 5}, "queue pair 5 already"),
        ("mrc", {"peer_qp": 1 << 24}, "peer_qp must be"),
        ("mrc", {"psn": 1 << 24}, "psn must be"),
        ("mrc", {"pmtu": 8192}, "MRC has no PMTU of 8192"),
        ("mrc", {"tags": [0]}, 'protocol="metaroce" offers'),
        ("mrc", {"immediates": None}, 'protocol="metaroce" offers'),
        ("mrc", {"peer_flows": 8}, "MRC has no peer_flows"),
        ("mrc", {"peer_mpr": 0}, "peer_mpr must be"),
        ("metaroce", {"tags": []}, "at least one tag"),
        ("metaroce", {"tags": [256]}, "a tag must be"),
        ("metaroce", {"tags": [[1]]}, "a tag must be"),
        ("metaroce", {"tags": {0: 1}}, "a pair"),
        ("metaroce", {"udp_port": 0}, "udp_port must be"),
        ("metaroce", {"udp_port": [1, 2]}, "each of 1 planes"),
        ("metaroce", {"source_ports": 5}, "must be a range"),
        ("metaroce", {"rtt_us": 0}, "rtt_us must be"),
        ("metaroce", {"immediates": -1}, "immediates must be"),
    ],
)
def test_a_bad_value_is_named(both_ends, protocol, values, text):
    a, b, *_ = both_ends(protocol)
    with pytest.raises(plait.ConfigError, match=text):
        attach(a, b, **{"qp": 6} | values)


@pytest.mark.parametrize(
    ("addresses", "text"),
    [("::1", "both be IPv4"), ("lo", "not an IP address"), ("127.0.0.1,127.0.0.2", "not on 2")],
)
def test_a_bad_address_is_named(endpoint, addresses, text):
    with pytest.raises(plait.ConfigError, match=text):
        endpoint(entropies=1).attach(addresses, qp=5, peer_qp=5)


def test_a_chosen_key_has_one_owner_at_a_time(endpoint):
    a = endpoint(entropies=1)
    first = a.register(bytearray(1), key=7)
    with pytest.raises(plait.ConfigError, match="that key is already"):
        a.register(bytearray(1), key=7)
    first.close()
    a.register(memory := bytearray(1), key=7)
    first.close()
    with pytest.raises(BufferError):
        memory.clear()
    with pytest.raises(plait.ConfigError, match="access must list"):
        a.register(bytearray(1), access=["execute"])
