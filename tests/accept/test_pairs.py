import json
import re

import pytest

from tests.accept.samples import (
    PERFTEST_JSON,
    SERVERS,
    bandwidth,
    latency,
    prefixed,
    recorded,
    without,
)

SLOW_LINE = {"line_bps": 210_000_000}


@pytest.mark.parametrize("header", [True, False], ids=["header", "cropped"])
@pytest.mark.parametrize("unit", ["Gb/sec", "MiB/sec", "MB/sec"])
def test_bandwidth_is_in_gbps_and_a_megabyte_is_binary(rows, unit, header):
    text = bandwidth(370, unit=unit)
    (row,) = rows(text if header else text.splitlines()[-2])
    wanted = {"size_bytes": 2**20, "iterations": 5000, "peak_gbps": 0, "average_gbps": 370}
    assert row == pytest.approx({"run": 0, "rate_mpps": 0.044107} | wanted)


def test_every_column_of_latency(rows):
    warning = "Conflicting CPU frequency values detected: 2000.000000 != 1200.000000.\n"
    assert rows(latency().replace(" 8  ", warning + " 8  ")) == [
        {"run": 0, "size_bytes": 8, "iterations": 100_000, "min_us": 1.9, "max_us": 40}
        | {"p50_us": 2, "mean_us": 2.05, "stdev_us": 0.11, "p99_us": 2.4, "p99_9_us": 3.5}
    ]


@pytest.mark.parametrize("quote", ['"', ""], ids=["current", "unquoted"])
def test_perftest_json_has_no_unit_but_the_message_rate_tells(says, quote):
    assert says(PERFTEST_JSON.replace('"', quote)).startswith("pass: 377.49 Gb/s at 64 KiB")


BY_DURATION = " #bytes  #iterations  t_avg[usec]  tps average\n 2  2400000  2.08  240000.10\n"
SMALL_THEN_LARGE = bandwidth().replace(" 1048576", " 2 5000 0.09 0.08 5.000000\n 1048576")


@pytest.mark.parametrize(
    ("text", "criteria", "said"),
    [
        (bandwidth(360), {}, "pass: 10.0.0.1 to 10.0.0.2 on mlx5_0: .* 90% of 400G"),
        (bandwidth(359.99), {}, r"fail: .* 89\.9% of 400G"),
        (bandwidth(0), {}, "fail: .* 0% of 400G"),
        (bandwidth(98), {"line_bps": 10**11}, "pass: .* 98% of 100G"),
        (SMALL_THEN_LARGE, {}, "pass: .* at 1 MiB"),
        (bandwidth(390, title="Bidirectional "), {}, "fail: .* 195.00 Gb/s each way"),
        ("$ ib_write_bw -b gpu002\n" + without(bandwidth(), "Test"), {}, "fail: .* each way"),
        (without(bandwidth(), " 1048576") + " Completion with error\n", {}, "fail: .* run failed"),
        (bandwidth(), {"plan": None}, "inconclusive: .* no line rate"),
        (bandwidth(), {"line_bps": 10**11}, "inconclusive: .* above the line rate"),
        (bandwidth(30, size=512), {}, "inconclusive: .* too small"),
        (bandwidth(far=1), {}, "inconclusive: .* one host"),
        (without(bandwidth(), " 1048576"), {}, "inconclusive: .* no result"),
        (bandwidth()[:-105], {}, "inconclusive: .* cut short"),
        (latency(5.6), {}, r"pass: .* 5\.6 us one way"),
        (latency(5.7), {}, r"fail: .* limit of 5\.6 us"),  # although the mean is 2
        (latency(9, verb="Read"), {}, "pass: .* round trip"),
        (latency(9), {"max_latency_us": 10}, "pass: .* limit of 10 us"),
        (latency(iterations=1000), {}, "pass: .* it is the maximum"),
        (latency(iterations=100), {}, "inconclusive: .* too few"),
        (without(latency(9), "Test"), {}, "inconclusive: .* if it is a round trip"),
        (latency(), {"plan": None}, "inconclusive: .* no limit"),
        (BY_DURATION, {}, "inconclusive: there is no p99.9"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_perftest_verdicts(says, text, criteria, said):
    assert re.match(said, says(text, **criteria))


def remote(text):
    """A recording on loopback, as if its server had been elsewhere."""
    return re.sub(r'((?:to|to host|"remote_host":|"host":)\s"?)127.0.0.1', r"\1gpu002", text)


@pytest.mark.parametrize(
    ("name", "criteria", "said"),
    [
        ("tcp.json", SLOW_LINE, r"pass: vm to gpu002: 0.20 Gb/s of TCP \(which does not test RDMA"),
        ("udp.json", SLOW_LINE, "pass: .* of UDP"),
        ("udp.txt", SLOW_LINE, "pass: .* of UDP"),
        ("bidir.txt", SLOW_LINE, "pass: .* 0.20 Gb/s"),
        ("reverse.txt", {}, "fail: .* 0.17 Gb/s"),  # printed as 0.02 GBytes/sec
        ("parallel.txt", {}, "fail: .* 0.40 Gb/s"),
        ("server.txt", {}, "fail: .* 0.20 Gb/s"),
        ("tcp.json", {}, "inconclusive: .* only 0.2 Gb/s was offered"),
        ("refused.json", {}, "fail: .* Connection refused"),
    ],
)
def test_iperf3_verdicts(says, name, criteria, said):
    text = remote(recorded(f"iperf3-{name}")).replace("from 127.0.0.1", "from gpu002")
    assert re.match(said, says(text, **criteria))


def test_iperf3_cannot_pass_on_loopback_or_without_its_totals(says):
    assert "one host" in says(recorded("iperf3-tcp.json"), **SLOW_LINE)
    cropped = without(remote(recorded("iperf3-parallel.txt")), "SUM")
    assert "total is missing" in says(cropped, **SLOW_LINE)


def test_iperf3_as_one_document_and_as_a_stream(rows):
    document = json.loads(recorded("iperf3-tcp.json"))
    events = [("interval", each) for each in document["intervals"]]
    events = [("start", document["start"]), *events, ("end", document["end"])]
    found = rows(recorded("iperf3-tcp.json"))
    assert rows("\n".join(json.dumps({"event": e, "data": d}) for e, d in events)) == found
    *_, sent, received = found
    assert (len(found), sent["retransmits"], received["role"]) == (8, 0, "receiver")
    assert received["gbps"] == document["end"]["sum_received"]["bits_per_second"] / 1e9


def test_an_old_udp_total_is_the_senders_so_loss_comes_off(says):
    document = json.loads(remote(recorded("iperf3-udp.json")))
    document["end"] = {"sum": document["end"]["sum"] | {"lost_percent": 50}}
    assert re.match("fail: .* 0.10 Gb/s", says(json.dumps(document), **SLOW_LINE))


def ring(is_slow):
    runs = [
        prefixed(
            f"{SERVERS[near]}: ",
            f"+ ib_write_bw -F -d mlx5_{nic} {SERVERS[far]}\n"
            + bandwidth(
                200 if is_slow(near, far, nic) else 390, near=near, far=far, device=f"mlx5_{nic}"
            ),
        )
        for near in range(4)
        for far in ((near + 1) % 4, (near + 2) % 4)
        for nic in range(2)
    ]
    return "".join(runs)


@pytest.mark.parametrize(
    ("is_slow", "named"),
    [
        (lambda near, far, nic: False, []),
        (lambda near, far, nic: 2 in (near, far), ["gpu003"]),
        (lambda near, far, nic: 2 in (near, far) and nic == 1, ["gpu003"]),
        (lambda near, far, nic: far == 0, ["gpu001"]),
        (lambda near, far, nic: bool({0, 1} & {near, far}), ["gpu001", "gpu002"]),
        (lambda near, far, nic: (near, far) == (0, 1), []),
    ],
    ids=["none", "a host", "one NIC", "one direction", "two hosts", "one path"],
)
def test_slow_hosts_are_told_from_their_partners(report, is_slow, named):
    assert report({"pairs.log": ring(is_slow)})["slow_hosts"] == named


def test_a_lone_slow_pair_names_both_ends(report):
    text = "ops@gpu001:~$ ib_write_bw -q 4 gpu002\n" + bandwidth(100)
    assert report({"a.log": text})["slow_hosts"] == ["gpu001", "gpu002"]
