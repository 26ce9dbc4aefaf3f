"""The source routes between a fabric's hosts, and the tables that hold them."""

from collections.abc import Iterable, Sequence
from ipaddress import IPv6Address
from itertools import cycle, islice

from plait._core import PATH_STRIDE
from plait.fabric.graph import Fabric
from plait.fabric.routing import count_routes, forwarding, route
from plait.fabric.srv6 import AddressPlan
from plait.fabric.subnets import Subnets
from plait.transport.srv6 import Routes

MOST_PATHS = 32
DSCP = {  # the planner's, and two more
    "no_trim": 24,
    "trimmable": 26,
    "trimmable_retransmission": 27,
    "trimmed": 11,
    "trimmed_last_hop": 12,
    "control": 48,
}

Route = tuple[int, ...]
"""The port by which a packet leaves each node."""


def nodes_on(fabric: Fabric, ports: Sequence[int]) -> tuple[str, ...]:
    nodes = [*fabric.owner[list(ports)].tolist(), int(fabric.neighbour[ports[-1]])]
    return tuple(map(fabric.node_name, nodes))


class Paths:
    """Two hosts list their routes in one order, so that an answer retraces its request's."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric, self._table = fabric, forwarding(fabric)
        self._plan, self._subnets = AddressPlan(fabric), Subnets(fabric)

    def between(self, source: int, destination: int, plane: int) -> list[Route]:
        """A power of two of them, some repeated if need be, as that divides the source ports."""
        if source > destination:
            return [self._reversed(each) for each in self.between(destination, source, plane)]
        found = (
            self._bounces(source, plane)
            if source == destination
            else self._shortest(source, destination, plane)
        )
        count = len(found) if len(found).bit_count() == 1 else MOST_PATHS
        return list(islice(cycle(found), min(count, MOST_PATHS)))

    def routes(self, source: int, destinations: Iterable[int]) -> Routes:
        fabric = self.fabric
        return Routes(
            {
                IPv6Address(self._subnets.address(int(fabric.first_port[host]) + plane)): tuple(
                    map(self._plan.outer_address, self.between(source, host, plane))
                )
                for host in destinations
                for plane in range(fabric.planes)
            },
            DSCP,
        )

    def _shortest(self, source: int, destination: int, plane: int) -> list[Route]:
        ends = self.fabric, self._table, source, destination, plane
        first = (source + destination) * MOST_PATHS
        selectors = range(first, first + min(count_routes(*ends), MOST_PATHS))
        # With the simulator's stride, a few of many routes differ at every tier.
        return [tuple(route(*ends, selector * PATH_STRIDE)) for selector in selectors]

    def _bounces(self, host: int, plane: int) -> list[Route]:
        """Back to the host, from each switch above its leaf. With only two leaves, nothing else
        tells a spine from its links."""
        fabric = self.fabric
        level: list[Route] = [(int(fabric.first_port[host]) + plane,)]
        climbs = list(level)
        for _ in range(2):  # no more fit an address
            level = [(*climb, port) for climb in level for port in self._uplinks(climb[-1])]
            climbs += level
        return [climb + self._reversed(climb) for climb in climbs]

    def _uplinks(self, arriving: int) -> list[int]:
        fabric = self.fabric
        ports = fabric.ports_of(switch := int(fabric.neighbour[arriving]))
        return list(ports[fabric.tier[fabric.neighbour[ports]] > fabric.tier[switch]].tolist())

    def _reversed(self, ports: Route) -> Route:
        return tuple(self.fabric.peer[list(ports[::-1])].tolist())
