"""A forked child has a copy of everything, but no threads and no say."""

import os
import sys

import pytest

import plait
from plait import commit
from tests.lifecycle.programs import finish, program
from tests.lifecycle.scene import Scene, start
from tests.support import BOTH_PROTOCOLS

pytestmark = pytest.mark.slow


def fork_in_mid_flight(protocol):
    scene = Scene(protocol)
    calls = scene.block()
    waits = {name: start(call) for name, call in calls.items()}
    if os.fork() == 0:
        for name, call in calls.items():
            outcome = start(call).result(30)
            assert isinstance(outcome, plait.ClosedError | commit.Result), (name, outcome)
        for thing in (scene.sender, scene.receiver, scene.communicator, scene.connection):
            thing.close()
        own = Scene(protocol)
        print(own.sender.write("value", own.source).wait(30))
        sys.exit()
    assert os.wait()[1] == 0
    scene.peer.inject(plait.Faults())
    print(waits["write"].result(30), waits["commit"].result(30))


@BOTH_PROTOCOLS
def test_a_child_is_refused_what_is_in_flight_and_can_make_its_own(protocol):
    with program(fork_in_mid_flight, protocol) as child:
        assert finish(child) == (0, "committed\nNone committed\n", "")


def reopen_beside_a_child():
    endpoint = plait.Endpoint()
    port, (heard, said), (ended, held) = endpoint.stats().planes[0].udp_port, os.pipe(), os.pipe()
    if os.fork() == 0:
        os.close(held)
        os.write(said, b"running")
        os.read(ended, 1)
        os._exit(0)
    os.read(heard, 1)
    endpoint.close()
    plait.Endpoint(udp_port=port)


def test_a_child_does_not_keep_its_parents_udp_ports():
    with program(reopen_beside_a_child) as child:
        assert finish(child) == (0, "", "")
