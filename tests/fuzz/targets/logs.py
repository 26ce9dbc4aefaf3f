"""What ``plait accept`` reads, through to its verdict as JSON and as a table."""

import contextlib
import io
import json

from plait import ConfigError
from plait.cli.accept_view import print_report
from plait.planning.accept import Criteria, accept
from tests.accept.samples import CUMULUS, PLAN, prefixed
from tests.fuzz.files import saved
from tests.saved.samples import LOGS

WORDS = [
    *(b"null", b"true", b"[]", b"{}", b'""', b"NaN", b"1e99", b"1e-99", b"-1", b"N/A", b"1,500"),
    *(b"\ngpu001: ", b"\n[1,0]<stdout>:", b"\nops@gpu001:~$ ", b"\n$ ssh gpu002 ", b"\\ud800"),
    *(b"ib_write_bw -b gpu002", b"ethtool -S eth1", b"--query-gpu=index,utilization.gpu"),
    *(b'{"event": "start", "data": {}}', b'{"event": "end", "data": {}}', b"-" * 16 + b"\n"),
]
CRITERIA = (Criteria(plan=PLAN), Criteria(line_bps=10**11, nics_per_node=8, max_latency_us=5))


def seeds():
    texts = [*LOGS.values(), CUMULUS, prefixed("gpu001: ", LOGS["ethtool"] + LOGS["hw_counters"])]
    return (text.encode() for text in texts)


def run(data):
    with saved(data) as path:
        try:
            result = accept([path], CRITERIA[len(data) % 2])
        except ConfigError:
            return
    json.dumps(result, allow_nan=False)
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        print_report(result)
    assert shown.getvalue().replace("\n", "").isprintable()
