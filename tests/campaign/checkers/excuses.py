"""A connection may fail only if an outage could outlast its timeout, or an end has restarted."""

import itertools

from plait import errors
from plait.transport.station import give_up_after
from tests.campaign.checkers.violation import Violation
from tests.campaign.schedule import MILD

_HARMLESS = ("reordering", "duplication", "slow link")
# Whatever the network does, it cannot make a peer look wrong, or data look damaged.
_LOSSES = (errors.PeerLostError, errors.RankLostError, errors.ClosedError, errors.WaitTimeoutError)


class Excuses:
    def __init__(self, schedule):
        self._faults, self._planes = schedule.faults, schedule.planes
        self._recovery = schedule.timeout / 5  # for two probes to find that an outage has ended
        self._bearable = give_up_after(schedule.timeout) - self._recovery

    def find(self, hosts, since, now):
        """Why something that these hosts set up at `since` may have failed by `now`, or None."""
        for fault in self._faults:
            if fault.kind == "restart" and fault.host in hosts and since <= fault.start <= now + 1:
                return "a restart"
        for pair in itertools.combinations(hosts, 2):
            for start, end in self.outages(pair):
                if min(end, now) - max(start, since) >= self._bearable:
                    return "an outage"
        return None

    def require(self, error, hosts, since, now):
        excuse = isinstance(error, _LOSSES) and self.find(hosts, since, now)
        if not excuse:
            raise Violation("failure", f"nothing excuses {error!r} among hosts {list(hosts)}")
        return excuse

    def outages(self, pair):
        """When no plane is sound between two hosts. A lull too short for recovery ends none."""
        by_plane = [
            self._merged(
                (fault.start, fault.end) for fault in self._faults if _impairs(fault, pair, plane)
            )
            for plane in range(self._planes)
        ]
        overlaps = (
            (max(start for start, _ in spans), min(end for _, end in spans))
            for spans in itertools.product(*by_plane)
        )
        return self._merged((start, end) for start, end in overlaps if start < end)

    def _merged(self, spans):
        merged = []
        for start, end in sorted(spans):
            if merged and start - merged[-1][1] < self._recovery:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            else:
                merged.append((start, end))
        return merged


def _impairs(fault, pair, plane):
    if fault.kind in _HARMLESS or fault.share <= MILD or plane not in fault.planes:
        return False
    return fault.host in (*pair, None) and fault.source in (*pair, None)
