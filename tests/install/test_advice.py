"""The doctor's judgement, and what it prints, on made-up machines."""

import struct
from dataclasses import replace
from ipaddress import ip_address

import pytest

from plait.cli.doctor_view import print_summary
from plait.doctor.advice import advise
from plait.doctor.links import parse_offloads
from plait.doctor.machine import Cpu, Interface, Machine, Offload, Sockets
from plait.doctor.probe import parse_cpuinfo, parse_quota
from plait.doctor.summary import summarise

MIB = 2**20
CPU = Cpu("x86_64", "Made up", ("pclmulqdq", "avx2"), "pclmulqdq", "avx2", cores=64)
NIC = Interface("eth1", True, (ip_address("10.0.0.1"),), 9000, speed_gbps=400, max_mtu=9978)
SOCKETS = Sockets(8 * MIB, 8 * MIB, 8 * MIB, gso=True, gro=True)
OFFLOADS = {
    "udp_segmentation": Offload("off", "tx-udp-segmentation"),
    "gro": Offload("off", "rx-gro"),
    "tx_checksum": Offload("on", "tx-checksum-ipv4"),
    "rx_checksum": Offload("absent", "rx-checksum"),
}


def machine(cpu=(), nic=(), sockets=()):
    """One that is well set up, but for these changes."""
    parts = replace(CPU, **dict(cpu)), (replace(NIC, **dict(nic)),)
    return Machine("Linux 6.1", *parts, replace(SOCKETS, **dict(sockets)), {})


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"nic": {"mtu": 8300}},
        {"nic": {"mtu": 1400, "max_mtu": 1500}},
        {"nic": {"mtu": 1420, "kind": "wireguard"}},
        {"nic": {"mtu": 1500, "up": False, "offloads": OFFLOADS}},
        {"nic": {"mtu": 1500, "addresses": ()}},
        {"nic": {"mtu": 1500, "addresses": (ip_address("::1"),)}},
        {"nic": {"mtu": None}},
        {"nic": {"kind": "veth", "offloads": {"gro": OFFLOADS["gro"]}}},
        {"cpu": {"architecture": "aarch64", "crc": "table", "reduction": "portable"}},
        {"cpu": {"quota_cores": 2.0}},
    ],
    ids=str,
)
def test_nothing_is_advised_where_nothing_is_gained(changes):
    assert advise(machine(**changes)) == []


@pytest.mark.parametrize(
    ("changes", "reason", "command"),
    [
        (
            {"sockets": {"receive_bytes": 212_992, "send_bytes": 212_992}},
            "8 MiB and gets 208 KiB",
            "sudo sysctl -w net.core.rmem_max=8388608 net.core.wmem_max=8388608",
        ),
        ({"sockets": {"send_bytes": MIB}}, "1 MiB", "sudo sysctl -w net.core.wmem_max=8388608"),
        ({"sockets": {"gro": False}}, "GRO does not work", None),
        ({"sockets": {"gso": False, "gro": None}}, "GSO does not work", None),
        (
            {"nic": {"mtu": 1500, "max_mtu": None, "name": "a;b"}},
            "MRC's payload from 1024 to 4096 bytes and MetaRoCE's payload from 1024 to 8192",
            "sudo ip link set dev 'a;b' mtu 9000",
        ),
        (
            {"nic": {"mtu": 4200}},
            "raises MetaRoCE's payload from 4096 to 8192",
            "sudo ip link set dev eth1 mtu 9000",
        ),
        (
            {"nic": {"mtu": 576, "max_mtu": 1500}},
            "MetaRoCE's payload from 0 to 1024",
            "sudo ip link set dev eth1 mtu 1500",
        ),
        (
            {"nic": {"offloads": OFFLOADS}},
            "eth1 has offloads that are off",
            "sudo ethtool -K eth1 tx-udp-segmentation on rx-gro on",
        ),
        ({"cpu": {"crc": "table"}}, "PCLMULQDQ", None),
        ({"cpu": {"reduction": "portable"}}, "AVX2", None),
        ({"cpu": {"cores": 1}}, "1 core,", None),
        ({"cpu": {"quota_cores": 0.5}}, "0.5 cores", None),
    ],
)
def test_one_fault_gets_one_piece_of_advice(changes, reason, command, capsys, monkeypatch):
    (advice,) = advise(machine(**changes))
    assert reason in advice.reason
    assert advice.command == command
    monkeypatch.setenv("COLUMNS", "40")
    print_summary(summarise(machine(**changes)))
    assert (command or "To go faster") in capsys.readouterr().out


def test_ipv6_has_less_room():
    assert replace(NIC, mtu=4180).pmtus() == {"mrc": 4096, "metaroce": 4096}
    on_ipv6 = replace(NIC, mtu=4180, addresses=(ip_address("fd00::1"),))
    assert on_ipv6.pmtus() == {"mrc": 2048, "metaroce": 2048}


def test_the_cpu_as_linux_describes_it():
    x86 = "model name\t: Xeon: 2 GHz\nflags\t\t: fpu avx avx2 avx512fp16\nvmx flags\t: ept\n"
    assert parse_cpuinfo(x86) == ("Xeon: 2 GHz", ("avx2",))
    assert parse_cpuinfo("Features\t: fp asimd pmull\n") == (None, ("asimd", "pmull"))
    assert parse_cpuinfo("") == (None, ())
    quotas = ("150000 100000\n", "max 100000\n", "-1\n 100000\n")
    assert [parse_quota(text) for text in quotas] == [1.5, None, None]


def test_a_nic_that_checksums_by_protocol_and_cannot_segment():
    names = ["tx-checksum-ip-generic", "tx-checksum-ipv4", *[""] * 30, "rx-gro"]
    states = struct.pack("=8I", 0b10, 0b10, 0b10, 0, 0b1, 0, 0, 0)
    found = parse_offloads(b"".join(name.encode().ljust(32, b"\0") for name in names), states)
    assert found["tx_checksum"] == Offload("on", "tx-checksum-ipv4")
    assert (found["gro"].state, found["udp_segmentation"].state) == ("off", "absent")
