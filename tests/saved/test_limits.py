"""Input beyond a limit is refused at once, and awkward input costs no more than its size.

Nothing is timed: what is here would take hours, or gigabytes, if that were not so.
"""

import contextlib
import gzip
import re
import struct
import tracemalloc

import pytest

from plait import ConfigError
from plait.sim.files import read_topology
from tests.capture.build import RAW_IP, read, read_file, udp, write
from tests.saved import samples

MIB = 2**20
LINKS = "0 1 100G 1us 0\n" * 500_000
FLOW = "0->1 start 0 size 1\n"


@contextlib.contextmanager
def at_most(size):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("HPCC topology", f"{10**12} 1 1\n{LINKS}", "1: the count of nodes .* to 8,388,608"),
        ("HPCC topology", f"8000000 1 1\n{LINKS}", "1: the count of hosts .* to 4,194,304"),
        ("HPCC topology", f"8000000 7000000 1\n{LINKS}", "1: the count of switches .* 4,194,304"),
        ("HPCC topology", f"2 1 {10**12}\n1\n{LINKS}", "1: the count of links .* to 67,108,864"),
        ("htsim topology", f"Nodes {10**12}\n{LINKS}", "1: Nodes must be .* to 4,194,304"),
        ("htsim matrix", f"Nodes {10**12}\n{LINKS}", "1: Nodes must be .* to 4,194,304"),
        ("htsim matrix", f"Connections {10**12}\n{LINKS}", "1: Connections .* to 100,000,000"),
        ("htsim matrix", f"Failures {10**12}\n{LINKS}", "1: Failures .* to 100,000"),
        ("HPCC flows", f"{10**12}\n{LINKS}", "1: the number of flows .* to 100,000,000"),
        ("HPCC flows", "1\n" + "1 " * 4 * MIB, "2: is longer than the limit of 1 MiB"),
        ("lldp.json0", '{"lldp": ' + "[" * 40 + "]" * 40 + "}", "1: .* than the limit of 32"),
        ("lldp.json0", "\n" + '{"a":' * 100_000, "2: the JSON is nested more deeply"),
    ],
    ids=lambda value: value[:24],
)
def test_a_claim_beyond_a_limit_is_refused_in_little_memory(tmp_path, kind, text, message):
    (tmp_path / "f").write_text(text)
    with at_most(6 * MIB), pytest.raises(ConfigError, match=f"f:{message}"):
        samples.read(kind, tmp_path / "f")


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("htsim matrix", "Connections 1\n" + FLOW * 50_002, "1: declares 1 .* holds far more"),
        ("CDF", "1 1\n" * 100_001, "100001: there are more sizes than the limit of 100,000"),
        ("nccl-tests", "x" * 17 * MIB, "1: is longer than the limit of 16 MiB"),
    ],
    ids=lambda value: value[:14],
)
def test_reading_stops_at_a_limit(tmp_path, kind, text, message):
    (tmp_path / "f").write_text(text)
    with pytest.raises(ConfigError, match=f"f:{message}"):
        samples.read(kind, tmp_path / "f")


@pytest.mark.parametrize(
    "line",
    [
        "$ ssh " + "-ia " * 60 + "!",
        "link a/1 " * 2000,
        "a" + "_" * 200_000 + "!",
        "#bytes " + "a" * 200_000,
        "size count type " * 20_000,
        "ethtool " * 20_000,
        "eth0" + "." * 200_000 + "a!a",
        "$ " + "a" * 200_000,
        "test_info: {" + "a" * 200_000 + "} {}",
    ],
    ids=lambda line: line[:12],
)
def test_a_line_that_nearly_matches_does_not_hold_up_a_log(tmp_path, line):
    (tmp_path / "f").write_text(f"{line}\n{samples.SAMPLES['nvidia-smi CSV']}")
    assert "nvidia-smi" in samples.read("nvidia-smi CSV", tmp_path / "f")["kind"]


@pytest.mark.parametrize(
    ("kind", "key"),
    [("nccl-tests JSON", "size"), ("nccl-tests JSON", "ngpus"), ("iperf3-tcp.json", "num_streams")],
)
def test_a_count_too_large_for_a_float_is_refused(tmp_path, kind, key):
    text = re.sub(rf'"{key}":\s*\d+', f'"{key}": "{10**400}"', samples.SAMPLES[kind])
    (tmp_path / "f").write_text(text)
    with pytest.raises(ConfigError, match="is not as it writes it"):
        samples.read(kind, tmp_path / "f")


def test_a_chain_of_switches_has_its_tiers_and_each_link_its_own_loss(tmp_path):
    switches = 2000
    links = [f"{n} {n + 1} 100G 1us {(n + 1) / 10**6}" for n in range(switches + 1)]
    rows = [f"{switches + 2} {switches} {len(links)}", *map(str, range(1, switches + 1)), *links]
    (tmp_path / "f").write_text("\n".join(rows))
    topology = read_topology(tmp_path / "f")
    assert topology.fabric.tier[[0, 1, 2, 3, 1000, -2, -1]].tolist() == [0, 0, 1, 2, 127, 2, 1]
    assert [len(fault.ports) for fault in topology.faults] == [2] * len(links)


def block(kind, body, size=None):
    size = struct.pack("<I", size or 12 + len(body))
    return struct.pack("<I", kind) + size + body + size


PCAP = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, RAW_IP)
SECTION = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
INTERFACE = block(1, struct.pack("<H2xI", RAW_IP, 0))


@pytest.mark.parametrize(
    ("content", "damage"),
    [
        (PCAP + struct.pack("<4I", 1, 0, 2**32 - 1, 0), "frame of 4 GiB, over the limit of 1 MiB"),
        (SECTION + block(6, b"", 2**32 - 4), "block of 4 GiB, over the limit of 16 MiB"),
        (SECTION + block(6, b"", 4), "shorter than its own header"),
        (SECTION + INTERFACE + block(3, b"\xff" * 2 * MIB), "frame of 2 MiB, over the limit"),
        (gzip.compress(PCAP) + gzip.compress(bytes(MIB)) * 4096, "zeros in place of a record"),
        (gzip.compress(SECTION) + gzip.compress(INTERFACE * 50_000) * 4096, "more interfaces"),
    ],
    ids=["record", "block", "short block", "simple packet", "4 GiB of zeros", "interfaces"],
)
def test_a_capture_is_read_no_further_than_a_limit(tmp_path, content, damage):
    (tmp_path / "f").write_bytes(content)
    assert damage in read_file(tmp_path / "f").damage


@pytest.mark.parametrize(("layers", "packets"), [(3, 2), (50_000, 0)])
def test_endless_tags_and_tunnels_are_other_traffic(layers, packets):
    datagram = bytes(udp(write()))
    tagged = bytes(12) + b"\x81\0\0\1" * layers + b"\x08\0" + datagram
    tunnelled = struct.pack(">B8xB10x", 0x45, 4) * layers + datagram
    frames = [(0, 1, 0, tagged, len(tagged)), (0, RAW_IP, 0, tunnelled, len(tunnelled))]
    assert read(frames).packets == packets
