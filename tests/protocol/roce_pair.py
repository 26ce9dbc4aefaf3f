"""Two RoCEv2 engines, between which a test carries the packets. Scapy reads them."""

from scapy.contrib.roce import BTH

from plait import _core
from plait.profiles import MICROSECOND
from plait.sim.roce import Nic
from tests.protocol.host import Host

PMTU = 1024
TIMEOUT = 100 * MICROSECOND
LINK_BPS = 100e9
FIRST, MIDDLE, LAST, LAST_IMMEDIATE, ONLY, ONLY_IMMEDIATE = range(0x06, 0x0C)
ACK, CNP = 0x11, 0x81
POSITIVE, NOT_READY, SEQUENCE_ERROR = 0x1F, 0x2C, 0x60


class End(Host):
    def __init__(self, node, settings):
        self.node, self.planes = node, settings.ports
        self.driver = _core.ManualDriver(settings, node, node)
        self.completions, self.immediates, self.failures = [], [], []
        self._next_port = 0

    def connect(self, peer, first_psn):
        setup = _core.ConnectionSetup()
        setup.node, setup.qp, setup.peer_qp = peer.node, self.qp_to(peer), peer.qp_to(self)
        setup.first_psn = setup.peer_first_psn = first_psn
        setup.pmtu, setup.plane_rtts = PMTU, [1] * self.planes
        self.driver.connect(setup)

    def take(self, datagrams):
        """Receives these, and returns what it then sends."""
        for datagram in datagrams:
            self.driver.receive(datagram)
        return self.pull()

    def wait(self, duration, *, paused=False):
        """Returns (time, datagram) for all that it sends meanwhile."""
        driver, sent = self.driver, []
        end = driver.now + duration
        while driver.deadline <= end:
            driver.now = max(driver.now, driver.deadline)
            driver.expire()
            if not paused:
                sent += [(driver.now, datagram) for datagram in self.pull()]
        driver.now = end
        return sent


class Pair:
    """`a` writes to `b`. Their clocks are separate."""

    def __init__(self, *, first_psn=100, planes=1, give_up_after=_core.NEVER, **nic):
        settings = Nic(**{"timeout_ns": TIMEOUT} | nic).settings(
            planes=planes, link_bps=LINK_BPS, rtt_ns=MICROSECOND, give_up_after_ns=give_up_after
        )
        self.a, self.b = End(1, settings), End(2, settings)
        self.a.connect(self.b, first_psn)
        self.b.connect(self.a, first_psn)
        self.memory = self.b.register(1 << 20)

    @property
    def stats(self):
        return self.a.stats(self.b)

    def post(self, data, **options):
        self.a.write(self.b, data, **options)
        return self.a.pull()

    def exchange(self, datagrams):
        """Carries these to `b`, and all that follows from them, without loss."""
        while datagrams:
            datagrams = self.a.take(self.b.take(datagrams))

    def post_receives(self, count):
        self.b.driver.post_receives(self.b.qp_to(self.a), count)


def bth(datagram):
    return BTH(datagram.data)


def psns(datagrams):
    return [bth(datagram).psn for datagram in datagrams]


def answers(datagrams):
    """The syndrome and PSN of each ACK or NAK."""
    return [(header.syndrome, header.psn) for header in map(bth, datagrams)]


def untimed(sent):
    return [datagram for _, datagram in sent]
