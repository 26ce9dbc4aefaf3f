"""The doctor's findings on real kernels, beside those of ip, ethtool and sysctl."""

import errno
import fcntl
import json
import os
import re
import shlex
import socket
import subprocess
import sys

import psutil

from plait import _core
from plait.doctor import probe

DOCTOR = [sys.executable, "-m", "plait", "doctor", "--json"]
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
ETHTOOL_NAMES = {
    "udp_segmentation": "tx-udp-segmentation",
    "gro": "generic-receive-offload",
    "tx_checksum": "tx-checksumming",
    "rx_checksum": "rx-checksumming",
    "scatter_gather": "scatter-gather",
}


def output(command):
    return subprocess.check_output(command, text=True, timeout=60)


def test_it_agrees_with_the_systems_tools_and_its_advice_works(testbed):
    bed = testbed(planes=2, mtu=4150)
    bed.run("a", "ip link set eth2 down")
    bed.run("a", "ip address add fd00::7/64 dev eth1 nodad")
    bed.run("a", "ethtool -K eth1 rx off")
    found = json.loads(output(bed.on("a", *UNPRIVILEGED, *DOCTOR)))
    interfaces = {each["name"]: each for each in found["interfaces"]}

    links = json.loads(output(bed.on("a", "ip", "-json", "-details", "address")))
    assert list(interfaces) == [link["ifname"] for link in links]
    for link in links:
        ours = interfaces[link["ifname"]]
        assert (ours["mtu_bytes"], ours["max_mtu_bytes"] or 0) == (link["mtu"], link["max_mtu"])
        assert ours["up"] == ("LOWER_UP" in link["flags"])
        assert ours["addresses"] == [a["local"] for a in link["addr_info"] if a["scope"] != "link"]
        features = output(bed.on("a", "ethtool", "-k", link["ifname"]))
        for offload, name in ETHTOOL_NAMES.items():
            state = re.search(rf"^{name}: (on|off \[fixed\]|off)", features, re.M)[1]
            assert ours["offloads"][offload] == state.replace("off [fixed]", "absent")
    speed = re.search(r"Speed: (\d+)Mb/s", output(bed.on("a", "ethtool", "eth1")))[1]
    assert interfaces["eth1"]["speed_gbps"] == int(speed) / 1000
    assert interfaces["eth1"]["pmtu_bytes"] == {"mrc": 2048, "metaroce": 2048}
    sockets = found["sockets"]
    for use, limit in (("receive", "rmem_max"), ("send", "wmem_max")):
        most = int(output(["sysctl", "-n", f"net.core.{limit}"]))
        assert sockets[f"{use}_bytes"] == min(most, sockets["asked_bytes"])
        assert found["sysctls"][f"net.core.{limit}"] in (most, None)  # older kernels hide it here
    assert (sockets["gso"], sockets["gro"]) == (True, True)

    def about_links(found):  # the sysctls are the whole machine's, and stay as they are
        commands = (shlex.split(advice["command"] or "") for advice in found["advice"])
        return [words[1:] for words in commands if words[1:2] in (["ip"], ["ethtool"])]

    assert [words[0] for words in about_links(found)] == ["ip", "ethtool"]
    for words in about_links(found):
        output(bed.on("a", *words))
    assert about_links(json.loads(output(bed.on("a", *DOCTOR)))) == []


def test_it_sends_one_datagram_on_loopback_and_nothing_else(testbed):
    bed = testbed(planes=1)
    output(bed.on("a", *DOCTOR))
    rows = [line.split() for line in output(bed.on("a", "cat", "/proc/net/snmp")).splitlines()]
    names, counts = (row for row in rows if row[0] == "Ip:")
    assert counts[names.index("OutRequests")] == "1"
    assert counts[names.index("InDelivers")] == "1"


def test_it_leaves_no_descriptor_open():
    before = psutil.Process().num_fds()
    assert probe.examine().sockets
    assert psutil.Process().num_fds() <= before


def test_a_kernel_without_segmentation(monkeypatch):
    monkeypatch.setattr(probe, "UDP_SEGMENT", 9999)
    sockets = probe.examine().sockets
    assert (sockets.gso, sockets.gro) == (False, None)


def test_a_sandbox_that_refuses_much(plait, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    for owner, name in ((fcntl, "ioctl"), (probe, "_read"), (socket.socket, "bind")):
        monkeypatch.setattr(owner, name, refuse)
    status, out, _ = plait("doctor")
    assert status == 0
    assert "127.0.0.1" in out
    unseen = " ".join(json.loads(plait("doctor", "--json")[1])["unseen"])
    assert all(what in unseen for what in ("lo's offloads", "rmem_max", "sockets", "not permitted"))


def test_off_linux(plait, monkeypatch):
    monkeypatch.delattr(_core, "UdpDriver")
    monkeypatch.delattr(socket, "AF_NETLINK")
    status, out, _ = plait("doctor")
    assert status == 0
    assert all(part in " ".join(out.split()) for part in ("127.0.0.1", "only on Linux", "for CRCs"))
