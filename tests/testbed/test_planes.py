"""The product between two hosts, with the kernel dropping, damaging and cutting."""

import pytest

from tests.support import eventually


def test_loss_and_corruption_on_the_wire_are_repaired(testbed):
    bed = testbed(mbit=100)
    bed.control("loss", 3)
    bed.control("corrupt", 2)
    report = bed.perf("--seconds", 1, bind="eth1,eth2,eth3,eth4")
    assert 0.03 < report["retransmits"] / report["packets"] < 0.1
    assert [plane["local"] for plane in report["planes"]] == bed.addresses("a")


def test_the_verdict_survives_a_cut_of_the_set_up_plane(testbed):
    bed = testbed(mbit=100)

    def cut():
        eventually(lambda: bed.packets_sent(1) > 200)
        bed.control("cut", 1)

    report = bed.perf("--seconds", 2, meanwhile=cut)
    assert [plane["up"] for plane in report["planes"]] == [False, True, True, True]


@pytest.mark.parametrize(
    ("mtu", "pmtu"), [(9000, 4096), (4168, 4096), (4167, 2048), (1500, 1024), (400, 256)]
)
def test_the_pmtu_is_the_largest_that_fits(testbed, mtu, pmtu):
    bed = testbed(planes=2, mtu=mtu)
    assert bed.perf("--seconds", 0.1)["pmtu_bytes"] == pmtu


def test_a_small_mtu_in_the_middle_of_one_plane_is_found(testbed):
    bed = testbed(planes=2)
    bed.run("mid", "ip link set a2 mtu 1500")  # drops larger packets without a word
    assert bed.perf("--seconds", 0.1)["pmtu_bytes"] == 1024


def test_a_device_without_checksum_offload_still_works(testbed):
    bed = testbed(planes=1)
    bed.run("a", "ethtool -K eth1 tx off")
    assert bed.perf("--seconds", 0.2)["packets"] > 256


WATCH_PLANES = """
import sys, plait
with plait.Endpoint("eth1,eth2") as endpoint:
    if sys.argv[1] == "b":
        peer = endpoint.listen(7470).accept()
    else:
        peer = endpoint.connect("10.78.1.2:7470")
    for _ in sys.stdin:
        print(*(plane.up for plane in peer.stats().planes), flush=True)
"""


def test_a_lost_carrier_reaches_an_idle_peer_as_port_status(testbed):
    bed = testbed(planes=2)

    def planes(process):
        print(file=process.stdin, flush=True)
        return process.stdout.readline().strip()

    with bed.start("a", "-c", WATCH_PLANES, "a") as a, bed.start("b", "-c", WATCH_PLANES, "b") as b:
        assert planes(a) == planes(b) == "True True"
        bed.run("mid", "ip link set b2 down")
        eventually(lambda: planes(a) == planes(b) == "True False")
        bed.run("mid", "ip link set b2 up")
        eventually(lambda: planes(a) == planes(b) == "True True")
