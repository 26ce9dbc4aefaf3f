"""The medium of real endpoints: UDP sockets, the system's clock and its random source."""

from __future__ import annotations

import contextlib
import functools
import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from ipaddress import IPv6Address
from pathlib import Path

from plait import _core
from plait.profiles import AnyProfile
from plait.profiles.dialects import dialect_of
from plait.text import StrPath
from plait.transport.addresses import LocalPlane, links_up
from plait.transport.faults import Faults, fault_settings
from plait.transport.medium import Medium, Peer
from plait.transport.reactor import Reactor
from plait.transport.recording import LiveRecording
from plait.transport.sockets import Attachment, OpenPlanes
from plait.transport.srv6 import Routes
from plait.transport.station import settings_for
from plait.transport.stats import PortStats
from plait.transport.survey import Finding, survey


@functools.cache
def _name_clock() -> str:
    """The monotonic clock is that of one boot and one time namespace."""
    namespace = Path("/proc/self/ns/time")
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {namespace.readlink() if namespace.exists() else ''}"
    except OSError:
        return secrets.token_hex(16)


class Udp(Medium):
    driver: _core.UdpDriver
    longest_wait = 0.1  # for which the core may keep Python from seeing Ctrl-C

    def __init__(
        self,
        planes: list[LocalPlane],
        opened: OpenPlanes,
        *,
        profile: AnyProfile,
        timeout: float,
        burst: int,
        dscp: Mapping[str, int],
        routes: Routes | None,
    ) -> None:
        self._planes, self.attachments = planes, opened.attachments
        self.receive_buffer = min(plane.receive_buffer for plane in opened.sockets)
        self._dialect, self._routes = dialect_of(profile), routes.paths if routes else {}
        self.random = secrets.SystemRandom()
        try:
            settings = settings_for(profile, self.attachments, timeout)
        except BaseException:
            opened.close()
            raise
        code_points = [dscp[name] for name in _core.TrafficClass.__members__]
        self.driver = _core.UdpDriver(
            settings, secrets.randbits(64), opened.sockets, opened.link_monitor, code_points, burst
        )
        self.now, self.clock, self.wait = time.monotonic, _name_clock(), self.driver.wait
        self._opened: OpenPlanes | None = opened
        self._recording: LiveRecording | None = None

    def record(self, path: StrPath, snaplen: int | None) -> None:
        self._recording = LiveRecording(path, snaplen)
        self.driver.record_to(self._recording.recorder)

    def start(self, reactor: Reactor) -> None:
        self._reactor = reactor
        self._thread = threading.Thread(target=self._serve, name="plait-events", daemon=True)
        self._thread.start()
        self.follow_links()

    def _serve(self) -> None:
        """Releases buffers, answers mail and wakes coroutines while nobody is waiting."""
        while self.driver.wait_for_unclaimed_events():
            self._reactor.dispatch()

    def stop(self) -> None:
        self._opened = None  # first, since their numbers will soon be other files'
        self.driver.close()
        self._reactor.finish()
        if threading.current_thread() is not self._thread:
            self._thread.join()
        if self._recording:
            self._recording.close()

    def disown(self) -> None:
        if self._opened:  # the child's copies would keep the ports bound
            self._opened.close()

    def offload(self, job: Callable[[], None]) -> None:
        # Not in a pool, whose threads would keep the process from ending if the job never did.
        threading.Thread(target=job, name="plait-offload", daemon=True).start()

    def add_peer(self, planes: tuple[Attachment, ...]) -> int:
        return self.driver.add_peer([plane.to_core(self.routes_to(plane)) for plane in planes])

    def routes_to(self, peer: Attachment) -> Sequence[IPv6Address]:
        return self._routes.get(peer.address, ())

    def remove_peer(self, node: int) -> None:
        self.driver.remove_peer(node)

    def survey(self, peer: Peer, timeout: float) -> list[Finding]:
        return survey(self._reactor, self._dialect, self._planes, peer, timeout)

    def inject(self, faults: Faults) -> None:
        self.driver.set_faults(fault_settings(faults, len(self._planes)))

    def port_stats(self, port: int) -> PortStats:
        local, counted = self.attachments[port], self.driver.counters(port)
        return PortStats(
            address=str(local.address),
            udp_port=local.port,
            packets_sent=counted.packets_sent,
            packets_received=counted.packets_received,
            send_errors=counted.send_errors,
            overflows=counted.overflows,
            injected_drops=counted.injected_drops,
        )

    def follow_links(self) -> None:
        with contextlib.suppress(OSError):  # out of descriptors; silence finds a dead link too
            for port, up in enumerate(links_up(self._planes)):
                self.driver.set_port(port, up)
