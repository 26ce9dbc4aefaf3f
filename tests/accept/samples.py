"""Output in the layouts of tools that need hardware. The figures are made up."""

import json
from pathlib import Path

from plait.planning import plan

# Rail n of gpu001 to gpu004 is on swp1 to swp4 of leaf n, whose swp5 to swp8 lead to spine0.
CLUSTER = {
    "nodes": 4,
    "gpus_per_node": 2,
    "nics_per_node": 2,
    "nic_speed": "400G",
    "leaf_ports": 8,
    "layout": "rail-optimised",
}
PLAN = plan(CLUSTER)
SERVERS = ["gpu001", "gpu002", "gpu003", "gpu004"]
RULE = "-" * 87

DMON = """\
# gpu    pwr  gtemp  mtemp     sm    mem
# Idx      W      C      C      %      %
    0    612     61      -     {}     40
"""
GPU_TABLE = """\
|   0  NVIDIA H100 80GB HBM3          On  |   00000000:18:00.0 Off |                    0 |
| N/A   61C    P0            612W /  700W |   71000MiB /  81559MiB |     {}%      Default |
"""
SONIC = """\
admin@leaf0:~$ show lldp table
Capability codes: (R) Router, (B) Bridge, (O) Other
LocalPort    RemoteDevice    RemotePortID    Capability    RemotePortDescr
-----------  --------------  --------------  ------------  -----------------
swp1         gpu001          eth1            O             rail 0
swp2                         eth1            O
--------------------------------------------------
Total entries displayed:  2
"""
CUMULUS = """\
cumulus@leaf0:mgmt:~$ nv show interface
Interface  Oper Status  Speed  Type      Remote Host  Remote Port  Summary
---------  -----------  -----  --------  -----------  -----------  ---------------------
lo         up                  loopback                            IP Address: ::1/128
swp1       up           400G   swp       gpu001       eth1
swp2       up           400G   swp                    eth1
swp3       down                swp
"""
PERFTEST_JSON = """{
    "test_info": {"test": "RDMA_Write_BW_Test",\n"Device": "mlx5_0"},
    "results": {
    "MsgSize": 65536,\n"n_iterations": 5000,\n"BW_peak": 0.00,
    "BW_average": 45000.00,\n"MsgRate": 0.720000\n}\n}"""


def recorded(name):
    return (Path(__file__).parents[1] / "data/accept" / name).read_text()


def prefixed(prefix, text):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def without(text, *words):
    return "".join(
        line for line in text.splitlines(keepends=True) if not any(w in line for w in words)
    )


def nccl(busbw=90.0, *, hosts=SERVERS, name="all_reduce", sizes=(2**10, 2**20, 2**33), wrong=0):
    """Two ranks a host. Only the largest size reaches `busbw`."""
    ranks = 2 * len(hosts)
    factor = (ranks - 1) / ranks * (2 if name == "all_reduce" else 1)
    redop = "sum" if "reduce" in name else "none"
    lines = [
        f"# Collective test starting: {name}_perf",
        f"# nThread 1 nGpus 1 minBytes {sizes[0]} maxBytes {sizes[-1]} step: 2(factor) iters: 20",
        "# Using devices",
        *(
            f"#  Rank {r:2} Group  0 Pid {900 + r:6} on {hosts[r // 2]:>10} device  {r % 2} H100"
            for r in range(ranks)
        ),
        "#                                        out-of-place                 in-place",
        "#   size  count  type  redop  root" + "  time  algbw  busbw #wrong" * 2,
        "#    (B)  (elements)              " + "  (us) (GB/s) (GB/s)       " * 2,
    ]
    for size in sizes:
        bus = busbw if size == sizes[-1] else 1.4
        group = f"  {size / (bus / factor) / 1e3:7.1f}  {bus / factor:6.2f}  {bus:6.2f}  {wrong:>6}"
        lines.append(f"{size:12}  {size // 4:12}     float  {redop:>6}      -1{group * 2}")
    lines += ["# Out of bounds values : 0 OK", "# Avg bus bandwidth    : 30.9333 ", "#"]
    return "\n".join(lines) + "\n"


def nccl_json():
    group = {"time": 167026.5, "alg_bw": 51.43, "bus_bw": 70.0, "nwrong": 0.0}
    result = {"size": 2**33, "count": 2**31, "type": "float", "redop": "sum", "root": "    -1"}
    document = {
        "args": ["./build/all_reduce_perf", "-J", "out.json"],
        "config": {"nthreads": 1, "ngpus": 2, "devices": [{"hostname": h} for h in SERVERS]},
        "results": [result | {"out_of_place": group, "in_place": group}],
        "out_of_bounds": {"count": 0, "okay": "true"},
    }
    return json.dumps(document)


def _perftest(title, header, rows, near, far, device):
    gid = " GID: " + "00:" * 10 + "255:255:10:00:00:"
    return f"""\
{RULE}
                    {title} Test
 Dual-port       : OFF\t\tDevice         : {device}
 Number of qps   : 4\t\tTransport type : IB
 Link type       : Ethernet
{RULE}
 local address: LID 0000 QPN 0x0021 PSN 0x1a2b3c
{gid}{near:02}
 remote address: LID 0000 QPN 0x0022 PSN 0x4d5e6f
{gid}{far:02}
{RULE}
 #bytes     #iterations    {header}
{rows}
{RULE}
"""


def bandwidth(gbps=390.0, *, size=2**20, unit="Gb/sec", title="", near=1, far=2, device="mlx5_0"):
    shown = gbps if unit == "Gb/sec" else gbps * 1e9 / 8 / 2**20
    header = f"BW peak[{unit}]    BW average[{unit}]   MsgRate[Mpps]"
    row = f" {size}    5000       0.00        {shown:.2f}\t\t   {gbps * 1e3 / 8 / size:.6f}"
    return _perftest(f"RDMA_Write {title}BW", header, row, near, far, device)


def latency(tail=3.5, *, verb="Write", iterations=100_000):
    titles = ("t_min", "t_max", "t_typical", "t_avg", "t_stdev", "99% percentile")
    header = "   ".join(f"{title}[usec]" for title in (*titles, "99.9% percentile"))
    row = f" 8    {iterations}    1.90    40.00    2.00\t  2.05\t0.11\t\t2.40\t\t{tail:.2f}"
    return _perftest(f"RDMA_{verb} Latency", header, row, 1, 2, "mlx5_0")


def ethtool(step, **changed):
    """No counter starts at 0. One given as None is absent."""
    names = ("rx_prio3_discards", "rx_prio0_discards", "rx_prio3_marked", "rx_global_pause")
    names += ("rx_prio3_pause", "tx_prio3_pause")
    rises = {"rx_prio3_packets": 10**9 * step} | dict.fromkeys(names, 0) | changed
    lines = [f"     {name}: {70 + rise}\n" for name, rise in rises.items() if rise is not None]
    return "NIC statistics:\n" + "".join(lines)


def rdma_counters(step, **changed):
    names = ("out_of_sequence", "packet_seq_err", "np_ecn_marked_roce_packets", "np_cnp_sent")
    rises = {"rx_write_requests": 10**6 * step} | dict.fromkeys(names, 0) | changed
    return {name: 70 + rise for name, rise in rises.items()}


def hw_counters(step, device="mlx5_0", **changed):
    folder = f"/sys/class/infiniband/{device}/ports/1/hw_counters"
    return "".join(f"{folder}/{k}:{v}\n" for k, v in rdma_counters(step, **changed).items())


def utilisation(*gpus):
    """From each GPU's samples."""
    rows = [
        f"2026/11/02 10:{at // 60:02}:{at % 60:02}.00{index}, {index}, {busy} %, 71000 MiB\n"
        for at, look in enumerate(zip(*gpus, strict=True))
        for index, busy in enumerate(look)
    ]
    return "timestamp, index, utilization.gpu [%], memory.used [MiB]\n" + "".join(rows)


def wiring():
    """For each device of `CLUSTER`: where each port leads."""
    ends = [
        ((server, f"eth{rail + 1}"), (f"leaf{rail}", f"swp{index + 1}"))
        for index, server in enumerate(SERVERS)
        for rail in range(2)
    ]
    ends += [((f"leaf{n // 4}", f"swp{5 + n % 4}"), ("spine0", f"swp{n + 1}")) for n in range(8)]
    devices = {}
    for near, far in ends + [pair[::-1] for pair in ends]:
        devices.setdefault(near[0], {})[near[1]] = far
    return devices


def lldp(ports, id_type="ifname"):
    found = []
    for interface, (name, port) in ports.items():
        chassis = {"id": {"type": "mac", "value": "02:00:00:00:00:01"}}
        value = port if id_type == "ifname" else "02:00:00:00:00:02"
        neighbour = {
            "via": "LLDP",
            "chassis": {name: chassis} if name else chassis,
            "port": {"id": {"type": id_type, "value": value}, "descr": port},
        }
        found.append({interface: neighbour})
    interfaces = found[0] if len(found) == 1 else found
    return json.dumps({"lldp": {"interface": interfaces} if found else {}}, indent=2) + "\n"
