from ipaddress import IPv6Address
from itertools import permutations

import numpy as np
import pytest

from plait import ConfigError
from plait.fabric import clos, from_links
from plait.fabric.routing import forwarding, route
from plait.fabric.srv6 import AddressPlan
from tests.fabric.graphs import ALL, CLOS


def shift(address):
    return IPv6Address(address.packed[:4] + address.packed[6:] + bytes(2))


@pytest.mark.parametrize("name", [*sorted(CLOS.keys() - {"one server"}), "dual-homed"])
def test_static_tables_carry_each_address_along_its_route(name):
    fabric = ALL[name]
    plan, table = AddressPlan(fabric), forwarding(fabric)
    static = {switch: plan.table(switch) for switch in np.flatnonzero(fabric.plane >= 0)}
    assert len({each.sid for each in static.values()}) == len(static)
    for number, (source, destination) in enumerate(permutations(range(fabric.hosts), 2)):
        ports = route(fabric, table, source, destination, number % fabric.planes, number // 3)
        if fabric.port_plane[ports[0]] < 0:
            continue
        address, node = plan.outer_address(ports), fabric.neighbour[ports[0]]
        for port in (port for port in ports[1:] if fabric.port_plane[port] >= 0):
            assert address in static[node].sid
            address = shift(address)
            (group,) = (out for prefix, out in static[node].routes.items() if address in prefix)
            assert port in group
            (node,) = set(fabric.neighbour[list(group)])
        assert node < fabric.hosts
        assert node // fabric.hosts_per_server == destination // fabric.hosts_per_server
        assert shift(address) == plan.locator[0]


def test_planes_differ_only_in_the_top_bits_of_each_usid():
    fabric = clos(hosts=8, planes=8)
    plan, table = AddressPlan(fabric), forwarding(fabric)
    assert [str(plan.outer_address(route(fabric, table, 0, 7, plane, 1))) for plane in (0, 5)] == [
        "fcbb:bb00:3:8:6:2::",
        "fcbb:bb00:a003:a008:a006:a002::",
    ]
    assert str(plan.host_address(7)) == "fd00::8"


def test_what_an_address_cannot_hold_is_refused():
    chain = from_links(
        [(0, 2, 1, 0), (1, 7, 1, 0), *((n, n + 1, 1, 0) for n in range(2, 7))], hosts=2
    )
    with pytest.raises(ConfigError, match="passes 6 switches"):
        AddressPlan(chain).outer_address(route(chain, forwarding(chain), 0, 1, 0, 0))
    server = ALL["one server"]
    with pytest.raises(ConfigError, match="scale-up link"):
        AddressPlan(server).outer_address(route(server, forwarding(server), 0, 1, 0, 0))
    with pytest.raises(ConfigError, match="4,095 switches, but 16-bit uSIDs leave room for 4,094"):
        AddressPlan(clos(hosts=4094, hosts_per_leaf=1, planes=16))
    with pytest.raises(ConfigError, match="prefix of 32 bits"):
        AddressPlan(server, locator="fc00::/48")
