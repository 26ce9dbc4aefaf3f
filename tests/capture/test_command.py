"""`plait decode`, and the files that it reads."""

import gzip
import random
import shutil
import struct
import subprocess
import sys

import pytest
from scapy.contrib.roce import AETH, BTH, cnp
from scapy.layers.inet import IP, UDP
from scapy.utils import wrpcap, wrpcapng

from plait.capture import describe, metaroce
from plait.capture.mrc import RoceOp
from plait.errors import ConfigError
from tests.capture.build import (
    ETHER,
    A,
    B,
    ack,
    data,
    load,
    part,
    plait_decode,
    read_file,
    roce,
    udp,
    write,
)

needs_wireshark = pytest.mark.skipif(not shutil.which("tshark"), reason="no tshark")
GOOD = [udp(part(0), part(1)), udp(data()), ack(3, status=1, max_fsn=7, sack=0b1110)]


def save(path, datagrams, writer=wrpcap, **options):
    frames = [ETHER / datagram for datagram in datagrams]
    for number, frame in enumerate(frames):
        frame.time = 1_700_000_000 + number / 4
    writer(str(path), frames, **options)
    return path


@pytest.fixture
def good(tmp_path):
    return save(tmp_path / "good.pcap", GOOD)


@pytest.fixture
def bad(tmp_path):
    return save(tmp_path / "bad.pcap", [*GOOD, udp(data(9, una=10))])


def test_a_line_for_each_packet_and_a_summary(good):
    done = plait_decode(good)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert lines[1] == (
        "1.2 0.000000 192.0.2.1:49152 > 192.0.2.2:4791 mrc WRITE_MIDDLE qp=0x22 psn=101 msn=1"
        " address=0x400 length=4096 payload=1024"
    )
    assert lines[3] == (
        "3 0.500000 192.0.2.2:49152 > 192.0.2.1:2766 metaroce ACK qp=0x7 flow=0 source_qp=0x2"
        " cumulative=3 max_fsn=7 status=SACK sack=5-7"
    )
    assert lines[7].startswith("metaroce 192.0.2.1 QP 0x7 192.0.2.2 QP 0x2 1 8 B")
    assert (lines[-1], done.returncode, done.stderr) == ("4 packets in 3 frames", 0, "")


def test_full_shows_every_field(good):
    assert "pkey 0xffff" in " ".join(plait_decode(good, "--full").stdout.split())
    report = plait_decode(good, "--full", "--json", "--check").json
    assert (report["packets"], report["violations"]) == (4, [])
    assert report["decoded"][2]["fields"]["timestamp"] == 1005


def test_a_violation_names_the_packet_the_rule_and_the_section(bad):
    done = plait_decode(bad, "--check")
    assert done.returncode == 1
    assert "packet 4 breaks una (MetaRoCE section 4.9): UNA is at or before" in done.stdout
    done = plait_decode("-", "--check", "--json", input=gzip.compress(bad.read_bytes()))
    assert [(v["packet"], v["rule"], v["section"]) for v in done.json["violations"]] == [
        (4, "una", "4.9")
    ]
    assert (done.returncode, plait_decode(bad).returncode) == (1, 0)


def test_a_damaged_file_gives_what_could_be_read(good, bad):
    good.write_bytes(good.read_bytes()[:-5])
    done = plait_decode(good, "--json")
    assert (done.returncode, done.json["packets"]) == (2, 3)
    assert done.stderr == f"plait: {good}: is cut short, after frame 2\n"
    done = plait_decode("-", "--check", input=bad.read_bytes() + b"more")
    assert (done.returncode, done.stderr) == (1, "plait: -: is cut short, after frame 4\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--port", "70000"], "'70000' is not a port"),
        (["--port", "5=tcp"], "'tcp' is not one of mrc, metaroce, roce"),
    ],
)
def test_bad_options(good, arguments, message):
    done = plait_decode(good, *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such file"),
        (b"", "is empty"),
        (b"hello, world", "not a pcap or pcapng file"),
        ("\xd4\xc3".encode("utf-16"), "was saved as UTF-16 text"),
        (b"\x28\xb5\x2f\xfd", "zstd -dc"),
        (b"\x1f\x8bnot gzip at all", "cannot be read"),
    ],
)
def test_what_is_not_a_capture(tmp_path, content, message):
    if content is not None:
        (tmp_path / "f").write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        load(tmp_path / "f")


def test_an_unknown_link_type_is_named(tmp_path):
    wrpcap(str(tmp_path / "f"), [bytes(60)], linktype=105)
    assert "link type 105" in read_file(tmp_path / "f").damage


@pytest.mark.parametrize("options", [{"nano": True}, {"endianness": ">"}, {"gz": True}], ids=str)
def test_scapys_kinds_of_pcap(good, tmp_path, options):
    assert load(save(tmp_path / "f", GOOD, **options)) == load(good)
    assert load(good)[1][0] == 1_700_000_000_250_000_000


def test_big_endian_pcapng_with_binary_time_and_simple_packets(tmp_path):
    def block(kind, body):
        size = struct.pack(">I", 12 + len(body))
        return struct.pack(">I", kind) + size + body + size

    (tmp_path / "f").write_bytes(
        block(0x0A0D0D0A, struct.pack(">IHHq", 0x1A2B3C4D, 1, 0, -1))
        + block(1, struct.pack(">H2xIHHB3xHHq", 101, 6, 9, 1, 0x82, 14, 8, 10))
        + block(6, struct.pack(">5I", 0, 0, 5, 3, 9) + b"abc\0")
        + block(0xBAD, b"skip")
        + block(3, struct.pack(">I", 20) + b"abcdef\0\0")
    )
    time = 11_250_000_000
    assert load(tmp_path / "f") == [(time, 101, 0, b"abc", 9), (time, 101, 0, b"abcdef", 20)]


@needs_wireshark
@pytest.mark.parametrize("kind", ["pcapng", "nsecpcap", "modpcap"])
def test_editcaps_formats(good, tmp_path, kind):
    subprocess.run(["editcap", "-F", kind, "-a", "2:note", good, tmp_path / "f"], check=True)
    assert load(tmp_path / "f") == load(good)


@needs_wireshark
def test_interfaces_of_different_kinds_and_sections_end_to_end(good, tmp_path):
    wrpcap(str(tmp_path / "raw"), [udp(write(900))], linktype=101, nano=True)
    merged = tmp_path / "merged"
    subprocess.run(["mergecap", "-w", merged, good, tmp_path / "raw"], check=True)
    merged.write_bytes(merged.read_bytes() + save(tmp_path / "ng", GOOD, wrpcapng).read_bytes())
    assert [seen.intact for seen in read_file(merged).seen] == [True] * 9


@pytest.mark.parametrize("kind", ["pcap", "pcapng", "gzip"])
def test_damage_anywhere_is_reported_and_never_raises(tmp_path, kind):
    path = save(tmp_path / "f", [udp(write())] * 3, wrpcapng if kind == "pcapng" else wrpcap)
    whole = gzip.compress(path.read_bytes()) if kind == "gzip" else path.read_bytes()

    def damage(content):
        path.write_bytes(content)
        try:
            return read_file(path).damage
        except ConfigError as error:
            return str(error)

    unnoticed = [size for size in range(len(whole)) if not damage(whole[:size])]
    assert len(unnoticed) == {"pcap": 3, "pcapng": 4, "gzip": 0}[kind]  # between records
    dice = random.Random(1)
    flips = (whole[:at] + dice.randbytes(1) + whole[at + 1 :] for at in range(len(whole)))
    assert sum(bool(damage(content)) for content in flips) > 10
    assert kind == "gzip" or damage(whole + bytes(4096))


@needs_wireshark
def test_tshark_reads_roce_as_we_do(tmp_path):
    dice, ip = random.Random(1), IP(src=A, dst=B) / UDP(sport=0xC000, dport=4791)
    names = {
        "opcode": "bth.opcode", "solicited": "bth.se", "migration": "bth.m", "pad": "bth.padcnt",
        "pkey": "bth.p_key", "qp": "bth.destqp", "ar": "bth.a", "psn": "bth.psn",
        "address": "reth.va", "key": "reth.r_key", "length": "reth.dmalen",
        "syndrome": "aeth.syndrome", "msn": "aeth.msn", "operand": "atomiceth.swapdt",
        "compare": "atomiceth.cmpdt", "previous": "atomicacketh.origremdt",
        "queue_key": "deth.q_key", "source_qp": "deth.srcqp", "immediate": "immdt",
    }  # fmt: skip
    datagrams = [ip / cnp(5), ip / BTH(opcode=0x11, dqpn=5, psn=6) / AETH(syndrome=0x60, msn=7)]
    for opcode in [*RoceOp, 0x26, 0x2B]:
        values = {name: dice.getrandbits(64) for name in list(names)[1:] if name != "pad"}
        datagrams.append(udp(roce(opcode, 65, **values)))
    path = save(tmp_path / "f", datagrams)
    fields = [f"-einfiniband.{name}" for name in names.values()]
    rows = subprocess.check_output(
        ["tshark", "-r", path, "-Tfields", "-Eoccurrence=f", *fields], text=True
    )
    for seen, row in zip(read_file(path).seen, rows.splitlines(), strict=True):
        theirs = {
            name: int(text, 16 if name == "immediate" else 0)
            for name, text in zip(names, row.split("\t"), strict=True)
            if text
        }
        ours = {n: v for n, v in describe.record(seen)["fields"].items() if n in names}
        if "INVALIDATE" in describe.record(seen)["name"]:
            del ours["key"]  # tshark has another name for this one
        assert seen.intact
        assert ours | {"opcode": seen.packet.opcode} == theirs


@pytest.mark.slow
def test_memory_does_not_grow_with_packets_or_violations(tmp_path):
    head = bytes(udp(data(), chksum=0))[:28]

    def peak(count):
        with (tmp_path / "f").open("wb") as file:
            file.write(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, 101))
            for n in range(count):
                frame = head + metaroce.encode(data(n, by_timeout=1))
                file.write(struct.pack("<4I", 1, n, len(frame), len(frame)) + frame)
        command = [sys.executable, "-m", "plait", "decode", tmp_path / "f", "--check", "--json"]
        # A small process stands between, as a child inherits the peak of whatever forked it.
        script = (
            "import resource, subprocess, sys;"
            " subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL);"
            " print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        return int(subprocess.check_output([sys.executable, "-c", script, *command]))

    assert peak(45_000) - peak(15_000) < 2000  # KiB
