"""The switches of an experiment: every default resolved, for each port."""

from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plait import _core
from plait.errors import ConfigError
from plait.fabric.graph import Fabric
from plait.sim.hosts import PacketSizes, nic_ports, uses_trimming
from plait.sim.model import SECOND, Switching, Transport
from plait.sim.roce import Nic

T = TypeVar("T")

_UNLIMITED = 2**32 - 2**17
_MAX_CLASSES = 7
_SMALLEST_CONTROL_QUEUE = 64 << 10
_HTSIM_PAUSE_PACKETS, _HTSIM_RESUME_PACKETS = 15, 12


def _given(value: T | None, default: T) -> T:
    return default if value is None else value


class Switches:
    def __init__(
        self,
        fabric: Fabric,
        transport: Transport,
        switching: Switching,
        sizes: PacketSizes,
        rtt: int,
    ) -> None:
        self._fabric = fabric
        self.settings = settings = _core.SwitchSettings()
        settings.classes = _classes(switching, transport)
        settings.trimmed_size = sizes.header
        settings.trim_either = transport.profile == "htsim"
        settings.resume_margin = 2 * sizes.full
        lossless = any(queue.lossless for queue in settings.classes)

        # NSCC's fabric: queues and thresholds are shares of the bandwidth-delay product.
        rate = fabric.rate_bps
        if transport.profile == "htsim":  # which sizes every queue for the hosts' rate
            rate = np.minimum(rate, rate[nic_ports(fabric)].max())
        packets = np.ceil(rate * (rtt / 8 / SECOND / sizes.full))
        queue = packets * sizes.full * (1 if uses_trimming(transport, switching) else 5)
        if switching.queue is not None:
            if switching.queue < sizes.full:
                raise ConfigError(f"a queue must hold one packet, of {sizes.full} bytes")
            queue = np.full(fabric.ports, float(switching.queue))
            packets = np.minimum(packets, queue / sizes.full)
        ecn_min, ecn_max = (np.ceil(share * packets) * sizes.full for share in (0.2, 0.8))
        shared_buffer, probability, alpha = 0, 1.0, 1.0

        if transport.protocol == "roce":
            ecn_min, ecn_max = np.empty(fabric.ports), np.empty(fabric.ports)
            nic = Nic(**transport.roce)
            for speed in sorted(set(fabric.rate_bps.tolist())):
                preset, ports = nic.switch_defaults(speed), fabric.rate_bps == speed
                ecn_min[ports], ecn_max[ports] = preset.ecn_min, preset.ecn_max
            preset = nic.switch_defaults(int(fabric.rate_bps[0]))
            probability, alpha = preset.ecn_probability, preset.alpha
            shared_buffer = preset.shared_buffer if switching.queue is None else 0
            settings.resume_margin = preset.resume_margin

        settings.shared_buffer = _given(switching.shared_buffer, shared_buffer)
        settings.alpha = _given(switching.alpha, alpha)
        settings.ecn_probability = _given(switching.ecn_probability, probability)
        self._set_pause_threshold(switching, transport, sizes, int(queue.max()))

        self.queue_limit = self._per_port(queue)
        feedback = _UNLIMITED if lossless else np.maximum(2 * queue, _SMALLEST_CONTROL_QUEUE)
        self.control_limit = self._per_port(feedback)
        self.ecn_min, self.ecn_max = self._ecn_thresholds(switching, ecn_min, ecn_max)
        self.delay = fabric.delay_ps + fabric.latency_ps[fabric.owner[fabric.peer]]
        self.headroom = self._per_port(_given(switching.headroom, self._headroom(sizes)))

    def _set_pause_threshold(
        self, switching: Switching, transport: Transport, sizes: PacketSizes, queue: int
    ) -> None:
        settings = self.settings
        if switching.pause_above is not None:
            settings.pause_above = min(max(1, switching.pause_above), _UNLIMITED)
        elif transport.profile == "htsim" and Nic(**transport.roce).dcqcn == "off":
            settings.pause_above = _HTSIM_PAUSE_PACKETS * sizes.full
            settings.resume_margin = (_HTSIM_PAUSE_PACKETS - _HTSIM_RESUME_PACKETS) * sizes.full
        elif not settings.shared_buffer:
            settings.pause_above = min(queue, _UNLIMITED)

    def _ecn_thresholds(
        self, switching: Switching, low: ArrayLike, high: ArrayLike
    ) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        fabric = self._fabric
        lows = self._per_port(_given(switching.ecn_min, low))
        highs = self._per_port(_given(switching.ecn_max, high))
        # A threshold that is given wins over the other's default.
        if switching.ecn_min is None:
            lows = np.minimum(lows, highs)
        elif switching.ecn_max is not None and switching.ecn_max < switching.ecn_min:
            raise ConfigError("ecn_max must not be below ecn_min")
        if not switching.ecn:
            lows[:] = _UNLIMITED
        elif not switching.ecn_last_hop:
            lows[fabric.owner[fabric.peer] < fabric.hosts] = _UNLIMITED
        return lows, np.maximum(lows, highs)

    def _headroom(self, sizes: PacketSizes) -> ArrayLike:
        """What a port can still deliver once the far end has decided to pause it: a round trip's
        worth, the packet that the pause waits behind, the pause, and a packet already begun."""
        fabric = self._fabric
        round_trip = self.delay + self.delay[fabric.peer]
        return fabric.rate_bps * (round_trip / 8 / SECOND) + 3 * sizes.full

    def _per_port(self, values: ArrayLike) -> NDArray[np.uint32]:
        bounded = np.minimum(np.asarray(values, float), _UNLIMITED)
        return np.broadcast_to(bounded, self._fabric.ports).astype(np.uint32)


def _classes(switching: Switching, transport: Transport) -> list[_core.QueueClass]:
    if not 1 <= len(switching.classes) <= _MAX_CLASSES:
        raise ConfigError(f"a port has 1 to {_MAX_CLASSES} traffic classes")
    ranks = sorted({given.priority for given in switching.classes})
    classes = []
    for given in switching.classes:
        if not 1 <= given.weight <= 1000:
            raise ConfigError(f"the weight of class {given.name!r} must be from 1 to 1,000")
        queue = _core.QueueClass()
        queue.priority, queue.weight = ranks.index(given.priority), given.weight
        queue.lossless = _given(given.lossless, transport.protocol == "roce")
        classes.append(queue)
    return classes
