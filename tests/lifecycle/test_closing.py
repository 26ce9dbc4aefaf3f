"""Closing from one thread, while others wait and operations are in flight."""

import threading
import time

import psutil
import pytest

import plait
from plait import commit
from plait.transport import endpoint
from tests.lifecycle.scene import Scene, Store, awaiting, start, wait_for_closing
from tests.support import BOTH_PROTOCOLS, together

ENDED_BY = {
    "listener": {"accept"},
    "connection": {"write", "immediate", "lookup", "commit"},
    "communicator": {"collective", "message"},
    "receiver": {"version"},
}
ENDED_BY["endpoint"] = set.union(*ENDED_BY.values())


@pytest.fixture
def scene(protocol, monkeypatch):
    monkeypatch.setattr("plait.collectives.group.LINGER", 0.01)
    yield (made := Scene(protocol))
    made.close()


def close_at_once(thing):
    thing.close() if isinstance(thing, plait.Listener | commit.Receiver) else thing.close(0)


def was_cut_off(future):
    outcome = future.result(30)
    if isinstance(outcome, commit.Result):
        return outcome.outcome is commit.Outcome.IN_DOUBT
    return isinstance(outcome, plait.ClosedError)


@BOTH_PROTOCOLS
@pytest.mark.parametrize("thing", ENDED_BY)
def test_closing_ends_its_own_waits_and_no_others(scene, thing):
    waits = [(name, start(call)) for name, call in scene.block().items()]
    waits += [(name, start(awaiting(each))) for name, each in scene.waitables.items()]
    time.sleep(0.02)  # so that they are likely to be asleep
    assert together(*[lambda: close_at_once(getattr(scene, thing))] * 3) == [None] * 3
    for name, future in waits:
        assert was_cut_off(future) if name in ENDED_BY[thing] else not future.done(), name


@BOTH_PROTOCOLS
def test_closing_a_sender_calls_off_its_write_and_leaves_the_connection(scene):
    waiting = start(scene.block()["commit"])
    scene.sender.close(0)
    scene.peer.inject(plait.Faults())
    assert str(waiting.result(30)) == "aborted: the sender called it off"
    scene.waitables["write"].wait(30)


@BOTH_PROTOCOLS
@pytest.mark.parametrize("thing", ["endpoint", "connection", "communicator", "sender"])
def test_closing_an_endpoint_cuts_short_a_patient_close_and_unpins_everything(scene, thing):
    scene.block()
    patient = start(lambda: getattr(scene, thing).close(None))
    wait_for_closing(scene.endpoint) if thing == "endpoint" else time.sleep(0.02)
    scene.endpoint.close(0)
    assert patient.result(30) is None
    assert all(each.done() for each in scene.waitables.values())
    scene.waitables.clear()  # a collective holds its result
    scene.source.clear()  # fails if it is still pinned


def test_a_wait_that_the_last_event_satisfies_does_not_raise(scene):
    answers = iter([False, True])

    def ready():
        scene.endpoint.close(0)  # as another thread may, just after a waiter has looked
        return next(answers)

    assert scene.endpoint._station.reactor.wait_until(ready, 30)


def test_closing_ends_a_set_up_whose_peer_has_not_come(scene, port):
    a = scene.endpoint
    set_ups = [
        start(lambda: a.connect(port)),
        start(lambda: a.meet(Store(), "here", "there")),
        start(lambda: plait.Communicator(a, Store(), 0, 2)),
    ]
    time.sleep(0.02)
    a.close(0)
    assert all(map(was_cut_off, set_ups))


def test_a_listener_that_is_made_while_its_endpoint_closes_is_closed_too(scene, monkeypatch):
    def make_late(*arguments, make=endpoint.Listener):
        closing.start()
        closing.join(0.2)
        return make(*arguments)

    closing = threading.Thread(target=scene.endpoint.close, args=(0,))
    monkeypatch.setattr(endpoint, "Listener", make_late)
    listener = scene.endpoint.listen()
    closing.join()
    monkeypatch.setattr(endpoint, "Listener", plait.Listener)
    assert scene.peer.listen(listener.address).address == listener.address  # the port is free


def test_an_endpoint_that_is_refused_keeps_no_socket():
    before = psutil.Process().num_fds()
    with pytest.raises(plait.ConfigError, match="must leave one"):
        plait.Endpoint(protocol="metaroce", profile=plait.MetaRoceProfile.host(drained=[0]))
    assert psutil.Process().num_fds() <= before


def test_a_change_of_links_that_cannot_be_read_harms_nothing(pair, monkeypatch):
    def out_of_descriptors(_):
        raise OSError(24, "Too many open files")

    ends = pair()
    _, region = ends.target(1)
    monkeypatch.setattr("plait.transport.udp.links_up", out_of_descriptors)
    ends.a._station.reactor._events.append((int(plait._core.EventKind.links_changed), 0, 0, 0))
    assert ends.to_b.write(b"x", region).wait(30) is None
