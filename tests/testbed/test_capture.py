"""Packets from the real driver, read by programs that we did not write."""

import shutil
import subprocess

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from scapy.utils import wrpcap

CAPTURE = """
import select, socket, sys
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3)) as tap:
    tap.setsockopt(socket.SOL_SOCKET, 33, 16 << 20)  # SO_RCVBUFFORCE
    tap.bind(("a1", 0))
    print("ready", flush=True)
    sys.stdin.readline()
    while select.select([tap], [], [], 0)[0]:
        print(tap.recv(65536).hex())
"""

TRANSFER = """
import sys, plait
role, own, listener = sys.argv[1:]
with plait.Endpoint(own, udp_port=4791, dscp={"no_trim": 26, "control": 48}) as endpoint:
    if role == "b":
        endpoint.register(bytearray(1 << 20), "target")
        endpoint.listen(7470).accept().next_immediate().wait()
    else:
        peer = endpoint.connect((listener, 7470))
        region = peer.region("target")
        peer.write(bytes(range(256)) * 4000 + b"odd", region, immediate=1).wait()
"""


def add_ipv6(bed):
    for host, net, other in (("a", 77, 78), ("b", 78, 77)):
        bed.run(host, f"ip addr add fd00:{net}::2/64 dev eth1 nodad")
        bed.run("mid", f"ip addr add fd00:{net}::1/64 dev {host}1 nodad")
        bed.run(host, f"ip route add fd00:{other}::/64 via fd00:{net}::1")
    bed.run("mid", "sysctl -qw net.ipv6.conf.all.forwarding=1")
    return "fd00:77::2", "fd00:78::2"


def capture(bed, a, b):
    with bed.start("mid", "-c", CAPTURE) as tap:
        tap.stdout.readline()
        with (
            bed.start("b", "-c", TRANSFER, "b", b, b) as server,
            bed.start("a", "-c", TRANSFER, "a", a, b) as client,
        ):
            assert (client.wait(60), server.wait(60)) == (0, 0)
        frames = [Ether(bytes.fromhex(line)) for line in tap.communicate("\n")[0].split()]
    return [frame for frame in frames if UDP in frame and frame[UDP].dport == 4791]


@pytest.mark.parametrize("layer", [IP, IPv6])
def test_scapy_agrees_on_every_bth_and_icrc(testbed, layer):
    bed = testbed(planes=1)
    a, b = add_ipv6(bed) if layer is IPv6 else (bed.addresses("a")[0], bed.addresses("b")[0])
    frames = capture(bed, a, b)

    for frame in frames:
        assert frame[BTH].compute_icrc(b"") == bytes(frame)[-4:]
        assert (frame[BTH].version, frame[BTH].pkey) == (0, 0xFFFF)
        traffic_class = frame[IP].tos if layer is IP else frame[IPv6].tc
        is_feedback = frame[BTH].opcode in (0xD1, 0xD9, 0xDC)
        assert traffic_class == (48 << 2 if is_feedback else 26 << 2 | 2)
    assert {frame[BTH].opcode for frame in frames} >= {
        0xC6,
        0xC7,
        0xC9,
        0xCB,
        0xD1,
        0xD8,
        0xD9,
        0xDC,
    }

    first, last = (next(f[BTH] for f in frames if f[BTH].opcode == op) for op in (0xC6, 0xC9))
    assert ((last.psn - first.psn) % 2**24, last.padcount, last.dqpn) == (250, 1, first.dqpn)
    assert len({frame[UDP].sport for frame in frames}) > 4
    if layer is IP:  # segmentation numbers the packets of a batch, and the iCRC follows
        assert max(frame[IP].id for frame in frames) > 0


@pytest.mark.skipif(not shutil.which("tshark"), reason="no tshark")
def test_tshark_reads_the_same_bth(testbed, tmp_path):
    bed = testbed(planes=1)
    frames = capture(bed, bed.addresses("a")[0], bed.addresses("b")[0])
    wrpcap(str(tmp_path / "mrc.pcap"), frames)
    fields = [f"-einfiniband.bth.{name}" for name in ("opcode", "destqp", "psn")]
    lines = subprocess.check_output(
        ["tshark", "-r", tmp_path / "mrc.pcap", "-Tfields", *fields], text=True
    )
    shown = [tuple(int(value, 0) for value in line.split()) for line in lines.splitlines()]
    assert shown == [(f[BTH].opcode, f[BTH].dqpn, f[BTH].psn) for f in frames]
    assert len(shown) > 250
