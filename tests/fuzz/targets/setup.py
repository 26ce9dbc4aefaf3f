"""What is said before there is a connection: the challenge, set-up, and the ranks' rendezvous."""

import contextlib
import json
from types import SimpleNamespace

from plait import ConfigError, SetupError
from plait.collectives.launchers import Place
from plait.collectives.rendezvous import Guest, Host
from plait.sim.endpoint import LocalEnd
from plait.transport.channels import StoreChannel, TcpChannel
from plait.transport.handshake import establish, set_up
from tests.fuzz import peers

WORDS = [b"true", b"null", b"-1", b"4294967296", b"1e999", b"NaN", b"\\ud800", b'"refused":']
_BY_HAND = {"qp": 9, "peer_qp": 10, "psn": 1, "peer_psn": 2, "udp_port": [4791], "pmtu": 1024}


def channel_of(data):
    return TcpChannel("the peer", 10, peers.Recital(data))


def challenge(data, _protocol):
    for listening in (False, True):
        with contextlib.suppress(SetupError), (channel := channel_of(data)).blame():
            channel.authenticate("secret", listening=listening)
            raise AssertionError("a stranger was let in")


def stored(data, _protocol):
    channel = StoreChannel(SimpleNamespace(get=lambda _: data or b"?"), "us", "them", 10)
    with contextlib.suppress(SetupError), channel.blame():
        channel.receive()


def handshake(data, protocol):
    with peers.network(protocol) as network:
        station, channel = network.endpoint(1)._station, channel_of(peers.framed(data))
        station.medium.add_peer = lambda _: 0  # the only other host, whatever its address
        with contextlib.suppress(SetupError), channel.blame():
            connection = establish(station, channel)
            connection._send({"kind": "lookup", "name": "x" * 300, "ask": 1})
            network.run_for(1e-5)
            connection._release()
        assert not station._peers


def by_hand(data, protocol):
    try:
        given = {"qp": 9, "peer_qp": 10} | json.loads(data)
    except (ValueError, TypeError, RecursionError):
        return
    given.pop("self", None)
    with peers.network(protocol) as network, contextlib.suppress(ConfigError):
        addresses = str(given.pop("addresses", network.endpoint(0).planes[0]))
        network.endpoint(1).attach(addresses, **given).close(0)


def to_rank_0(data, _protocol):
    host, channel = Host(Place("127.0.0.1", 1, 0, 3), None, 10), channel_of(peers.framed(data))
    host._reception, host._gathered = SimpleNamespace(admitted=1), True
    with contextlib.suppress(SetupError), channel.blame():
        host._serve(channel)
    assert not host._busy


def from_rank_0(data, _protocol):
    guest = Guest(Place("127.0.0.1", 1, 1, 3), None, 10)
    guest.close()
    guest._channel = channel = channel_of(peers.framed(data))
    channel.dial = channel.authenticate = lambda *_, **__: None
    with contextlib.suppress(SetupError):
        guest.gather([])
        guest.get("key")
        guest.finish()


READERS = [challenge, stored, handshake, by_hand, to_rank_0, from_rank_0]


def run(data):
    peers.choose(READERS, data)


def _honest_handshake(protocol):
    with peers.network(protocol) as network:
        steps = set_up(network.endpoint(0)._station, LocalEnd("the peer", 1))
        with contextlib.closing(steps):
            hello = next(steps)
            return peers.lines(hello, steps.send(hello), {"pmtu": 4096}, {"ready": True})


def seeds():
    greeting = peers.framed(peers.lines({"challenge": "0" * 32}, {"proof": "0" * 64}))
    yield peers.seed(READERS, challenge, greeting)
    yield peers.seed(READERS, stored, greeting)
    for protocol in peers.PROTOCOLS:
        yield peers.seed(READERS, handshake, _honest_handshake(protocol), protocol)
    more = {"addresses": "fd00::", "immediates": 8, "rtt_us": 1.5, "peer_mpr": 2}
    yield peers.seed(READERS, by_hand, peers.lines(_BY_HAND | more))
    more = {"tags": [0, 3], "immediates": None, "peer_flows": 8, "peer_send_last": True}
    yield peers.seed(READERS, by_hand, peers.lines(_BY_HAND | more), "metaroce")
    requests = {"kind": "set", "key": "k", "value": "v"}, {"kind": "get", "key": "k"}
    for last in ({"kind": "done"}, {"kind": "fail", "reason": "why"}):
        said = peers.lines({"rank": 1, "ranks": 3}, {"kind": "roll"}, *requests, last)
        yield peers.seed(READERS, to_rank_0, said)
    said = peers.lines({"missing": "rank 2"}, {"address": "::1"}, {"value": "v"}, {"failure": "no"})
    yield peers.seed(READERS, from_rank_0, said)
