import contextlib
import errno
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import plait
from plait.transport import addresses, handshake, messages, reception
from plait.transport.channels import TcpChannel
from tests.support import BOTH_PROTOCOLS, eventually, noise


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"planes": ["nosuch0"]}, "no interface or address 'nosuch0': this host has lo"),
        ({"planes": ["192.0.2.77"]}, "192.0.2.77 is not an address of this host"),
        ({"planes": ["0.0.0.0"]}, "cannot be a plane"),
        ({"planes": []}, "1 to 16 planes"),
        ({"protocol": "tcp"}, "unknown protocol 'tcp': choose mrc"),
        ({"profile": "fast"}, "unknown profile 'fast': choose host or spec"),
        ({"burst": 0}, "burst must be from 1 to 64"),
        ({"timeout": float("nan")}, "timeout must be from"),
        ({"dscp": {"ack": 1}}, "unknown traffic class 'ack'"),
        ({"faults": plait.Faults(cut=[1])}, "cannot cut plane 1"),
    ],
)
def test_a_bad_endpoint_argument_is_named(options, cause):
    with pytest.raises(plait.ConfigError, match=cause):
        plait.Endpoint(**options)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (7470, (None, 7470)),
        (" node2:7470 ", ("node2", 7470)),
        ("[fd00::2]:1", ("fd00::2", 1)),
        (("fd00::2", 1), ("fd00::2", 1)),
    ],
)
def test_addresses_as_people_write_them(text, parts):
    assert addresses.split_host_port(text) == parts


@pytest.mark.parametrize("text", ["node2", "node2:", "node2:70000", "fd00::2:1", "node2:-1"])
def test_an_address_without_a_clear_port_is_refused(text):
    with pytest.raises(plait.ConfigError):
        addresses.split_host_port(text)


def test_busy_ports_are_named(endpoint):
    first = endpoint()
    with pytest.raises(plait.ConfigError, match=r"127\.0\.0\.1:\d+: the port is in use"):
        endpoint().listen(first.listen().address)
    with pytest.raises(plait.ConfigError, match=r"UDP port \d+ on 127\.0\.0\.1 is in use"):
        endpoint(udp_port=first.stats().planes[0].udp_port)


def test_listening_beyond_loopback_needs_a_token(endpoint):
    with pytest.raises(plait.ConfigError, match="PLAIT_TOKEN"):
        endpoint().listen("0.0.0.0:0")


@pytest.mark.parametrize(("ours", "theirs"), [("a", "b"), (None, "b"), ("a", None)])
def test_a_wrong_token_is_refused_and_the_listener_goes_on(endpoint, caplog, ours, theirs):
    listening = endpoint(token=theirs).listen()
    with pytest.raises(plait.MismatchError, match="the token is wrong"):
        endpoint(token=ours).connect(listening.address)
    eventually(lambda: "has a different token" in caplog.text)
    endpoint(token=theirs).connect(listening.address)
    assert listening.accept(10).pmtu == 4096


def test_the_token_comes_from_the_environment_and_is_never_sent(endpoint, monkeypatch):
    sent, frame = [], messages.frame
    monkeypatch.setattr(messages, "frame", lambda message: sent.append(message) or frame(message))
    monkeypatch.setenv("PLAIT_TOKEN", "open sesame")
    endpoint().connect(endpoint(token="open sesame").listen().address)
    assert sum("proof" in message for message in sent) == 2
    assert "sesame" not in str(sent)


def test_a_listener_without_the_token_cannot_pass_by_echoing_the_proof(endpoint):
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        attempt = pool.submit(endpoint(token="secret").connect, server.getsockname())
        with contextlib.closing(TcpChannel("caller", 10, server.accept()[0])) as channel:
            channel.send(channel.receive())
            channel.send(channel.receive())
            with pytest.raises(plait.MismatchError, match="different token"):
                attempt.result()


def test_a_mismatched_protocol_is_named(endpoint):
    other = endpoint(protocol="metaroce")
    with pytest.raises(plait.MismatchError, match="uses protocol metaroce, and this end mrc"):
        endpoint().connect(other.listen().address)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"HTTP/1.1 400 Bad Request\r\n", "no plait that we can talk to"),
        (b"\1\xff\xff\xff", "over the limit"),
        (b"\1\0\xff\xff" + b"[" * 0xFFFF, "not a JSON object"),
        (b"\1\0\0\2{}", "without a valid 'challenge'"),
        (b"\1\0\0\x50{", "did not finish set-up within 0.5 s"),
    ],
    ids=range(5),
)
def test_something_else_on_the_port_gives_one_clear_error(endpoint, reply, cause):
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        patience = 0.5 if "within" in cause else 30
        attempt = pool.submit(endpoint().connect, server.getsockname(), patience)
        with server.accept()[0] as sock:
            sock.sendall(reply)
            with pytest.raises(plait.SetupError, match=cause):
                attempt.result()


def test_connecting_to_nobody_ends_at_the_deadline(endpoint):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(plait.SetupError, match=r"cannot reach .*: Connection refused"):
            endpoint().connect(unused.getsockname(), timeout=0.1)


def test_a_reset_just_after_connecting_is_one_more_failed_try(endpoint, monkeypatch):
    def reset(_):
        raise OSError(errno.ENOTCONN, "not connected")

    caller, listening = endpoint(), endpoint().listen()
    monkeypatch.setattr(socket.socket, "getpeername", reset)
    with pytest.raises(plait.SetupError, match="cannot reach"):
        caller.connect(listening.address, timeout=0.05)


def test_silent_callers_block_nobody(endpoint):
    listening = endpoint(timeout=600).listen()
    with contextlib.ExitStack() as stack:
        for _ in range(reception.MAX_STRANGERS + 10):
            stack.enter_context(socket.create_connection(listening.address))
        endpoint().connect(listening.address)
        assert listening.accept(10).pmtu == 4096


def test_accept_has_a_deadline_and_ends_when_closed(endpoint):
    listening = endpoint().listen()
    with pytest.raises(plait.WaitTimeoutError, match="for a peer to connect"):
        listening.accept(0.01)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(listening.accept)
        listening.close()
    assert isinstance(waiting.exception(), plait.ClosedError)


@BOTH_PROTOCOLS
def test_a_plane_that_is_dead_at_set_up_is_reported_and_joins_later(endpoint, caplog):
    a, b, memory = endpoint(3), endpoint(3, faults=plait.Faults(cut=[1])), bytearray(1 << 20)
    b.register(memory, "target")
    peer = a.connect(b.listen().address)
    assert "plane 1 (127.0.0.2 to 127.0.0.2) does not answer" in caplog.text
    assert [plane.up for plane in peer.stats().planes] == [True, False, True]

    b.inject(plait.Faults())
    region = peer.region("target")
    eventually(lambda: peer.write(noise(1 << 20), region).wait() or peer.stats().planes[1].packets)
    assert memory == noise(1 << 20)


def test_further_connections_go_by_a_fresh_survey(pair, monkeypatch):
    monkeypatch.setattr(handshake, "_SURVEY_LIFE", 600)
    p = pair()
    with p.b.listen() as listening:
        p.b.inject(plait.Faults(cut=[0]))  # so that a new survey must fail
        assert p.a.connect(listening.address).pmtu == 4096
        monkeypatch.setattr(handshake, "_SURVEY_LIFE", 0)
        with pytest.raises(plait.SetupError, match="no UDP packet"):
            p.a.connect(listening.address, timeout=0.3)


def test_the_set_up_message_of_mrc_is_as_released(pair, monkeypatch):
    sent, frame = [], messages.frame
    monkeypatch.setattr(messages, "frame", lambda message: sent.append(message) or frame(message))
    pair()
    assert {" ".join(message) for message in sent if "qp" in message} == {
        "qp psn mpr max_wimm dynamic_mpr trim_nacks service_time buffer credits mailbox_key "
        "mailbox_size"
    }


def test_set_up_fails_if_no_plane_carries_udp(endpoint):
    b = endpoint(2, faults=plait.Faults(loss=1))
    with pytest.raises(plait.SetupError, match="no UDP packet reaches"):
        endpoint(2).connect(b.listen().address, timeout=1)


@BOTH_PROTOCOLS
def test_unequal_numbers_of_planes_use_the_first_few(endpoint, caplog):
    peer = endpoint(4).connect(endpoint(2).listen().address)
    assert [plane.remote for plane in peer.stats().planes] == ["127.0.0.1", "127.0.0.2"]
    assert "has 2 planes and this end 4" in caplog.text


def test_peers_can_meet_through_a_store(endpoint):
    class Store(dict):
        set = dict.__setitem__

    a, b, store, memory = endpoint(), endpoint(), Store(), bytearray(2)
    b.register(memory, "target")
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(b.meet, store, "rank 1", "rank 0")
        peer = a.meet(store, "rank 0", "rank 1")
    peer.write(b"hi", peer.region("target")).wait()
    assert (memory, peer.peer, other.result().peer) == (b"hi", "rank 1", "rank 0")
    with pytest.raises(plait.SetupError, match="rank 2 did not finish set-up"):
        a.meet(store, "rank 0", "rank 2", timeout=0.05)
