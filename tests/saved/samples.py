"""A clean file in every layout that is read line by line, and a reader that gives plain values."""

import json
import re
from dataclasses import fields, is_dataclass

import numpy as np

from plait.fabric.builders import clos
from plait.planning.accept import Criteria, accept
from plait.sim.files import read_topology
from plait.sim.formats import read_cdf, read_traffic
from tests.accept import samples as tools
from tests.fabric.test_formats import HPCC, MIXED

FABRIC = clos(hosts=16, leaf_ports=4, tiers=3)

TOPOLOGIES = {"htsim topology": MIXED + "\n", "HPCC topology": HPCC.replace("Gbps", "G")}
TRAFFIC = {
    "htsim matrix": """\
Nodes 16
Connections 4
Triggers 2
Failures 1
0->1 id 1 start 0.5 size 2e6 send_done_trigger 1 recv_done_trigger 2
1->2 id 2 msg trigger 1 size 1500 send_done_trigger 2
1->2 id 2 msg start 3 size 1500 prio 1
2->3 id 3 trigger 2 size 1500
trigger id 1 multishot
trigger id 2 barrier count 2
failure switch_type AGG switch_id 3 link_id 1
""",
    "HPCC flows": "2\n2 1 3 100 1500 2.000000001\n3 1 3 100 2e6 2.5\n\nFirst line: the count\n",
}
SIZES = {"CDF": "0 0\n1500 50.5\n3e3 100\n"}

_COUNTERS = [tools.rdma_counters(step) for step in (0, 1)]
_LINK = {"ifname": "mlx5_0", "port": 1}
_IPERF = [f"iperf3-{kind}.txt" for kind in ("bidir", "parallel", "reverse", "server", "udp")]
TEXT_LOGS = {
    "nccl-tests": tools.nccl(wrong="N/A"),
    "nccl-tests, crashed": tools.nccl().replace("-1 ", "-1gpu001:7:7 [0] NCCL INFO Launch\n ")
    + "gpu003: Test NCCL failure common.cu:9 'remote error'\n",
    "ib_write_bw": tools.bandwidth().replace("OFF", "ON"),
    "ib_read_lat": tools.latency(verb="Read"),
    "ethtool": tools.ethtool(0) + tools.ethtool(1),
    "hw_counters": tools.hw_counters(0) + tools.hw_counters(1, packet_seq_err=2),
    "rdma statistic": "".join(
        f"link mlx5_0/1 {' '.join(f'{name} {value}' for name, value in each.items())}\n"
        for each in _COUNTERS
    ),
    "nvidia-smi CSV": tools.utilisation([97] * 4),
    "nvidia-smi dmon": tools.DMON.format(12) * 3,
    "nvidia-smi table": tools.GPU_TABLE.format(97) * 3,
    "SONiC": re.sub(
        "swp2.*", "swp2         gpu002          eth1            O             a", tools.SONIC
    ),
    **{name: tools.recorded(name) for name in ("lldp.plain", "lldp.keyvalue", *_IPERF)},
}
JSON_LOGS = {
    "nccl-tests JSON": tools.nccl_json() + "\n",
    "perftest JSON": tools.PERFTEST_JSON + "\n",
    "rdma -j": "".join(json.dumps([_LINK | each]) + "\n" for each in _COUNTERS),
    "lldpctl, as planned": tools.lldp(tools.wiring()["gpu001"]),
    **{
        name: tools.recorded(name)
        for name in ("iperf3-tcp.json", "iperf3-udp.json", "iperf3-refused.json", "lldp.json0")
    },
}
LOGS = TEXT_LOGS | JSON_LOGS
SAMPLES = TOPOLOGIES | TRAFFIC | SIZES | LOGS


def read(kind, path):
    if kind in TOPOLOGIES:
        return _plain(read_topology(path))
    if kind in TRAFFIC:
        return _plain(read_traffic(path, FABRIC))
    if kind in SIZES:
        return _plain(read_cdf(path))
    (entry,) = accept([str(path)], Criteria(plan=tools.PLAN))["files"]
    for run in entry["measurements"]["runs"]:
        del run["line"]
    return entry | {"file": None}


def _plain(value):
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    return value.tolist() if isinstance(value, np.ndarray) else value
