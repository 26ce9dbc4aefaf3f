"""What the targets share that play a peer."""

import contextlib
import io
import json

from plait.fabric.builders import clos
from plait.sim import Network
from plait.transport import messages

PROTOCOLS = ("mrc", "metaroce")
_FABRIC = clos(hosts=2, tiers=1)  # once: it would take longer than most inputs do


def choose(readers, data):
    """Runs the reader that the first byte selects. Its top bit selects the protocol."""
    if data:
        readers[data[0] % 128 % len(readers)](data[1:], PROTOCOLS[data[0] >> 7])


def seed(readers, reader, data, protocol="mrc"):
    return bytes([readers.index(reader) + 128 * PROTOCOLS.index(protocol)]) + data


def lines(*documents):
    return b"\n".join(json.dumps(each, separators=(",", ":")).encode() for each in documents)


def framed(data):
    """Each line as a message, so that a mutation need not mend a length."""
    bodies = (body[: messages.MAX_SIZE] for body in data.split(b"\n"))
    return b"".join(bytes([messages.VERSION]) + len(body).to_bytes(3) + body for body in bodies)


def network(protocol):
    return Network(_FABRIC, protocol=protocol, timeout=0.01)


@contextlib.contextmanager
def connected(protocol):
    """The network, and the connections of the peer on host 0 and of its victim on host 1."""
    with network(protocol) as net:
        listener = net.endpoint(1).listen()
        yield net, net.endpoint(0).connect(listener.address), listener.accept()
        net.endpoint(1).close(0)
        net.endpoint(0).close(0)


class Recital:
    """Stands for a TCP socket whose peer says these bytes, and hangs up."""

    def __init__(self, data):
        self.recv = io.BytesIO(data).read

    def getsockname(self):
        return "127.0.0.1", 1

    def _ignore(self, *_):
        pass

    sendall = settimeout = setsockopt = close = _ignore
