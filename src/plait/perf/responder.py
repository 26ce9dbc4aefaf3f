"""The listening end of a run: it receives, checks, and returns the verdict."""

from typing import Any

from plait.errors import ProtocolError
from plait.perf import committed
from plait.perf.job import END, NOWHERE, PATIENCE, REGION, Job, report_interval
from plait.perf.pattern import Walk
from plait.transport.connection import Connection
from plait.transport.endpoint import Endpoint
from plait.transport.faults import Faults
from plait.transport.messages import MessageError
from plait.transport.operations import Operation

MAX_REPLIES = 1024  # between two looks at whether the peer is taking them


def respond(endpoint: Endpoint, peer: Connection, least_loss: float = 0) -> dict[str, Any]:
    """Serves one run, and returns this end's view of it."""
    try:
        job = Job.from_message(peer._receive("job", PATIENCE))
    except MessageError as error:
        raise ProtocolError(f"{peer.peer} sent {error}") from None
    endpoint.inject(Faults(loss=max(job.loss, least_loss), seed=job.seed + 1))

    if job.commit:
        walk = committed.make_walk(job, peer.pmtu, filled=False)
        messages, wrong = committed.receive(endpoint, peer, walk), 0
    else:
        walk = Walk(job.size, peer.pmtu, filled=False)
        with endpoint.register(walk.buffer, REGION):
            serve = _take_writes if job.test == "write" else _echo
            messages, wrong = serve(peer, walk)
    verified = wrong == 0 and walk.holds_all(messages)
    peer._send({"kind": "verdict", "verified": verified, "messages": messages})
    return {
        "test": job.test,
        "size_bytes": job.size,
        "messages": messages,
        "packets": peer.stats().packets_received,
        "verified": verified,
    }


def _take_writes(peer: Connection, walk: Walk) -> tuple[int, int]:
    count = wrong = 0
    earlier = None
    interval = report_interval(walk.slots)
    while (number := peer.next_immediate().wait()) != END:
        wrong += number != count % END or not walk.holds(count)
        count += 1
        if count % interval == 0:
            report = peer.write(b"", NOWHERE, immediate=0)
            if count // interval % MAX_REPLIES == 0:
                earlier = _keep_pace(earlier, report)
    return count, wrong


def _echo(peer: Connection, walk: Walk) -> tuple[int, int]:
    count = wrong = 0
    earlier = None
    region = peer.region(REGION, PATIENCE)
    while True:
        message, offset = walk.view(count), walk.offset(count)
        number = peer.next_immediate().wait()
        if number == END:
            return count, wrong
        echo = peer.write(message, region, offset, immediate=number)
        wrong += number != count % END or not walk.holds(count)
        count += 1
        if count % MAX_REPLIES == 0:
            earlier = _keep_pace(earlier, echo)


def _keep_pace(earlier: Operation | None, latest: Operation) -> Operation:
    """Replies that the peer never takes would pile up. Those that it does are long done."""
    if earlier:
        earlier.wait(PATIENCE)
    return latest
