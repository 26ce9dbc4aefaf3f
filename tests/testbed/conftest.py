import contextlib
import json
import os
import subprocess
import sys

import pytest

from tools.testbed import Testbed, unavailable


class Bed(Testbed):
    @contextlib.contextmanager
    def start(self, host, *arguments):
        """Runs Python on a host."""
        with subprocess.Popen(
            self.on(host, sys.executable, *arguments),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PLAIT_TOKEN": "test"},
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def perf(self, *options, bind=None, where=None, meanwhile=None):
        """Runs ``plait perf write`` from a to b, and returns a's report."""
        where = where or f"{self.addresses('b')[0]}:7470"

        def end(host, *role):
            planes = bind or ",".join(self.addresses(host))
            return self.start(
                host, "-m", "plait", "perf", "write", "--json", "--bind", planes, *role
            )

        with (
            end("b", "--listen", where) as server,
            end("a", "--connect", where, *options) as client,
        ):
            if meanwhile:
                meanwhile()
            report = json.loads(client.communicate(timeout=60)[0])
            assert (client.returncode, server.wait(30)) == (0, 0)
        assert report["verified"]
        return report

    def packets_sent(self, plane):
        path = f"/sys/class/net/eth{plane}/statistics/tx_packets"
        return int(subprocess.check_output(self.on("a", "cat", path)))


@pytest.fixture
def testbed():
    if reason := unavailable():
        (pytest.fail if os.environ.get("PLAIT_REQUIRE_TESTBED") else pytest.skip)(reason)
    with contextlib.ExitStack() as stack:
        yield lambda **shape: stack.enter_context(Bed(**shape))
