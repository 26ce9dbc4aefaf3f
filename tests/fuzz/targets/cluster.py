"""A cluster file, through the planner. What follows a zero byte is the file ``other.yaml``."""

from plait.planning import cluster, plan
from plait.planning.catalogue import Entry
from tests.fuzz.documents import ROOT, attempt, words

WORDS = words(cluster.Cluster, cluster.Growth, cluster.Checkpoint, cluster.Racks, Entry)

_WITH_A_CATALOGUE = b"""\
nodes: 12
gpus_per_node: 4
nics_per_node: 2
growth: [{name: later, gpus: 96}]
catalogue: other.yaml
leaf: X1
nic: N1
layout: rail-optimised
oversubscription: 2:1
reserved_ports: 2
spares: 5%
racks: {servers: 4, width: 800mm, per_row: 3, copper_reach: 2m}
accelerator: h100
job: {parameters: 1B}
alternatives: {Two: {planes: 2}}
\0parts:
- {name: X1, kind: switch, technology: ethernet, cages: 8, cage_speed: 800G, buffer: 64MB,
   ports: {400G: 16, 200G: 32}, price: [100, 200], watts: 90, rack_units: 1,
   source: a, date: 2026-01}
- {name: N1, kind: nic, cages: 1, ethernet: [400G, 2 x 200G], pcie: Gen5 x16,
   source: a, date: 2026-01}
"""
_GIVEN = b"""\
gpus: 256
transport: mrc
leaf_ports: 16
nics_per_leaf: 8
spines: 8
links_per_pair: 1
leaves_per_pod: 8
traffic: vrf
checkpoint: {size: 1TB, time: 60s, speed: 100G}
nos: sonic
mtu: 4200
"""


def seeds():
    yield from (path.read_bytes() for path in sorted(ROOT.glob("examples/clusters/*.yaml")))
    yield from (_WITH_A_CATALOGUE, _GIVEN)


def run(data):
    request, _, other = data.partition(b"\0")
    attempt(lambda: plan("cluster.yaml").summary(), cluster=request, other=other)
