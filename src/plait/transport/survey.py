"""Before a connection opens, probes each plane for its round trip and the packets it carries."""

from dataclasses import dataclass
from functools import partial

from plait.errors import SetupError
from plait.profiles.dialects import Dialect
from plait.transport.addresses import LocalPlane, interface_mtu
from plait.transport.medium import Peer
from plait.transport.pmtu import fitting_pmtus, overhead
from plait.transport.reactor import Reactor
from plait.transport.sockets import route_mtu
from plait.transport.srv6 import OUTER_HEADER

_PATIENCE = 0.3  # seconds that the other planes get, after the first answer
_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.025


@dataclass(slots=True)
class Finding:
    allowed: list[int]
    """The PMTUs that this host's route permits, largest first."""
    carried: int = 0
    rtt: float | None = None

    @property
    def pmtu(self) -> int:
        """A plane that is dead now is trusted to carry what its route says."""
        return self.carried or self.allowed[0]


def survey(
    reactor: Reactor, dialect: Dialect, planes: list[LocalPlane], peer: Peer, timeout: float
) -> list[Finding]:
    """A switch with a small MTU drops large packets silently, so each size must be tried."""
    findings = [
        Finding(
            _allowed_pmtus(dialect, planes[port], peer, port, bool(reactor.medium.routes_to(far)))
        )
        for port, far in enumerate(peer.planes)
    ]
    deadline, ids = reactor.now() + timeout, []

    def on_answer(finding: Finding, pmtu: int, sent: float, now: float) -> None:
        nonlocal deadline
        finding.carried = max(finding.carried, pmtu)
        finding.rtt = min(finding.rtt or timeout, max(now - sent, 1e-6))
        deadline = min(deadline, now + max(_PATIENCE, 4 * finding.rtt))

    def probe(port: int, pmtu: int) -> None:
        ids.append(next(reactor.probe_ids) % 65536)
        reactor.path_probes[ids[-1]] = partial(on_answer, findings[port], pmtu, reactor.now())
        padding = pmtu + dialect.data_header - dialect.probe_header
        reactor.driver.probe_path(peer.node, port, ids[-1], padding)

    def complete() -> bool:
        return all(finding.carried == finding.allowed[0] for finding in findings)

    try:
        pause, sizes = _FIRST_PAUSE, 1  # at first only the largest, which nearly always passes
        while not complete() and reactor.now() < deadline:
            for port, finding in enumerate(findings):
                for pmtu in finding.allowed[:sizes]:
                    if pmtu > finding.carried:
                        probe(port, pmtu)
            reactor.wait_until(complete, pause)
            pause, sizes = min(2 * pause, _LONGEST_PAUSE), len(dialect.pmtus)
    finally:
        with reactor.lock:
            for probe_id in ids:
                reactor.path_probes.pop(probe_id, None)
    return findings


def _allowed_pmtus(
    dialect: Dialect, plane: LocalPlane, peer: Peer, port: int, encapsulated: bool
) -> list[int]:
    address = peer.planes[port].address
    mtu = (None if encapsulated else route_mtu(plane, address)) or interface_mtu(plane)
    if mtu is None:
        return list(dialect.pmtus)
    outer = OUTER_HEADER * encapsulated
    if allowed := fitting_pmtus(dialect, address.version, mtu - outer):
        return allowed
    least = dialect.pmtus[-1] + overhead(dialect, address.version) + outer
    raise SetupError(f"plane {port} has an MTU of {mtu}, and needs {least}")
