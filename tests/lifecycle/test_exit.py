"""Programs that end without closing anything."""

import atexit
import sys
import threading
import time

import numpy as np

import plait
from plait.collectives import group
from tests.lifecycle.programs import finish, program
from tests.lifecycle.scene import Scene, awaiting
from tests.support import BOTH_PROTOCOLS


def daemon(call):
    threading.Thread(target=call, daemon=True).start()


def leave_everything_running(protocol):
    def stream():
        while True:
            busy.connection.write(busy.source, busy.region).wait()

    group.LINGER = 0.01
    stuck, busy, closing = Scene(protocol), Scene(protocol), Scene(protocol)
    for call in [*stuck.block().values(), *map(awaiting, stuck.waitables.values()), stream]:
        daemon(call)
    closing.block()
    daemon(lambda: closing.endpoint.close(None))
    busy.sender.write("value", np.ones(len(busy.source), np.uint8))
    time.sleep(0.05)
    sys.exit(3)


@BOTH_PROTOCOLS
def test_exit_is_quiet_with_operations_in_flight_and_daemon_threads_waiting(protocol):
    with program(leave_everything_running, protocol) as child:
        assert finish(child) == (3, "", "")


def fail_in_a_daemon_at_exit():
    def wait_and_fail():
        try:
            listener.accept()
        finally:
            raise KeyError("the program's own")

    listener = plait.Endpoint().listen()
    (thread := threading.Thread(target=wait_and_fail, daemon=True)).start()
    atexit._run_exitfuncs()
    thread.join()


def test_a_programs_own_error_is_still_shown_at_exit():
    with program(fail_in_a_daemon_at_exit) as child:
        assert "the program's own" in finish(child)[2]
