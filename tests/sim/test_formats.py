import re

import pytest

from plait import ConfigError
from plait.fabric.builders import clos
from plait.fabric.graph import CORE, SPINE
from plait.sim.files import from_files
from plait.sim.formats import read_cdf, read_traffic
from plait.sim.model import MICROSECOND, MULTISHOT, SECOND

FABRIC = clos(hosts=16, leaf_ports=4, tiers=3)


@pytest.fixture
def file(tmp_path):
    def write(text, name="f"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def matrix(*body):
    counts = [sum(word in line for line in body) for word in ("->", "trigger id", "failure")]
    header = "Nodes 16\nConnections {}\nTriggers {}\nFailures {}\n".format(*counts)
    return header + "\n".join(body)


def test_a_matrix_as_people_leave_it(file):
    text = (
        "\ufeff# made by hand\r\nnodes 16\r\nCONNECTIONS 3\r\nTriggers 0\r\n\r\n"
        "0->15 id 7 start 3 size 4294967296 prio 2  # beyond htsim's limit\r\n"
        "1 -> 2\tsize 2e6 start 0.5\r\n"
        "3->4 start 0 size 10 id 9"
    )
    flows = read_traffic(file(text), FABRIC).flows
    assert flows.source.tolist() == [0, 1, 3]
    assert flows.destination.tolist() == [15, 2, 4]
    assert flows.size.tolist() == [2**32, 2_000_000, 10]
    assert flows.start.tolist() == [3 * MICROSECOND, MICROSECOND // 2, 0]
    assert flows.names == ("7", "2", "9")


def test_a_huge_start_warns_unless_its_unit_is_given(file, caplog):
    path = file(matrix("0->1 start 10000000 size 1"))
    assert read_traffic(path, FABRIC, start_unit="ps").flows.start[0] == 10 * MICROSECOND
    assert not caplog.text
    assert read_traffic(path, FABRIC).flows.start[0] == 10 * SECOND
    assert re.search(r"f:5: .*10 s.*--start-unit ps", caplog.text)


def test_the_three_kinds_of_trigger(file):
    text = matrix(
        "0->1 id 1 start 0 size 1 send_done_trigger 30 recv_done_trigger 10",
        "1->2 id 2 trigger 10 size 1 send_done_trigger 30",
        "2->3 id 3 trigger 30 size 1 send_done_trigger 20",
        "3->4 id 4 trigger 20 size 1",
        "trigger id 10 oneshot",
        "trigger id 20 multishot",
        "trigger id 30 barrier count 2",
    )
    flows = read_traffic(file(text), FABRIC).flows
    assert flows.trigger.tolist() == [-1, 0, 2, 1]
    assert flows.trigger_count.tolist() == [1, MULTISHOT, 2]
    signals = zip(flows.signal_flow, flows.signal_trigger, flows.signal_on_arrival, strict=True)
    assert list(signals) == [(0, 2, False), (0, 0, True), (1, 2, False), (2, 1, False)]


def test_messages_with_one_id_share_a_connection(file):
    text = matrix(
        "0->1 id 5 start 0 size 1",
        "0->1 id 6 msg 1 start 0 size 1",
        "0->1 id 5 start 0 size 1",
        "0->1 id 6 msg start 0 size 1",
        "0->1 id 6 start 0 size 1 msg",
    )
    flows = read_traffic(file(text), FABRIC).flows
    assert flows.connection.tolist() == [0, 1, 2, 1, 1]
    assert flows.names == ("5", "6/1", "5", "6/2", "6/3")


def test_a_failure_line_takes_down_one_link_to_the_core(file):
    text = matrix("0->1 start 0 size 1", "failure switch_type AGG switch_id 3 link_id 1")
    (fault,) = read_traffic(file(text), FABRIC).faults
    near, far = fault.ports
    assert (fault.kind, fault.start, fault.end) == ("down", 0, None)
    assert FABRIC.owner[near] == (FABRIC.tier == SPINE).argmax() + 3
    assert near == FABRIC.first_port[FABRIC.owner[near] + 1] - 1
    assert (FABRIC.peer[near], FABRIC.tier[FABRIC.owner[far]]) == (far, CORE)


FLOW = "0->1 id 1 start 0 size 1"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: the file is empty"),
        ("hello", ":1: expected 'Nodes N'"),
        ("Nodes 16\nTiers 2", ":2: this is a topology"),
        (f"Nodes 16\nConnections 3600\n{FLOW}", ":2: declares 3600 connections, but holds 1"),
        (f"Nodes 16\nConnections 1\nTriggers 1\n{FLOW}", ":3: declares 1 triggers, but holds 0"),
        (f"Nodes 16\n{FLOW}", ":1: the header has no 'Connections N'"),
        (f"Nodes 1\nConnections 1\n{FLOW}", ":3: host 1 is outside the 1 nodes"),
        ("Nodes 16\nConections 1", ":2: .* did you mean 'Connections'"),
        (matrix(), ":2: holds no flows"),
        (matrix("0->16 start 0 size 1"), ":5: host 16 is outside the fabric"),
        (matrix("3->3 start 0 size 1"), ":5: .* to itself"),
        (matrix("0->1 start 0 size 0"), ":5: size must be a whole number from 1 to"),
        (matrix("0->1 start 0 size 2kB"), ":5: size must be a whole number"),
        (matrix("0->1 start 0 size 1.5"), ":5: size must be a whole number"),
        (matrix("0->1 start 1e99 size 1"), ":5: .* give --start-unit"),
        (matrix("0->1 start 0 sise 1"), ":5: .* did you mean 'size'"),
        (matrix("0->1 start size 1"), ":5: start needs a value"),
        (matrix("0->1 start 0"), ":5: a flow needs a size"),
        (matrix("0->1 size 1"), ":5: a flow needs either a start or a trigger"),
        (matrix(f"{FLOW} size 2"), ":5: size is given twice"),
        (matrix(f"{FLOW} send_done_trigger 4"), ":5: trigger 4 is never defined"),
        (matrix(f"{FLOW} msg", "0->2 id 1 msg start 0 size 1"), ":6: .* other hosts on line 5"),
        (matrix(FLOW, "trigger id 1 barrier"), ":6: expected 'trigger id N'"),
        (matrix(FLOW, *["trigger id 1 oneshot"] * 2), ":7: trigger 1 is defined twice"),
        (matrix(FLOW, "failure switch_type AGG switch_id 0 link_id 2"), ":6: .* no uplink 2"),
        (
            matrix(FLOW, "1->2 id 2 trigger 1 size 1", "trigger id 1 oneshot"),
            ":6: flow 2 can never start: its trigger needs 1 signal, and flows send it 0",
        ),
        (
            matrix(
                f"{FLOW} send_done_trigger 1",
                "1->2 id 2 trigger 1 size 1",
                "1->2 id 3 trigger 1 size 1",
                "trigger id 1 multishot",
            ),
            ":7: flow 3 can never start",
        ),
        (
            matrix(
                f"{FLOW} send_done_trigger 1",
                "1->2 id 2 trigger 1 size 1 send_done_trigger 1",
                "trigger id 1 barrier count 2",
            ),
            ":6: a dependency cycle.*: 2 -> 2",
        ),
        ("3\n0 1 3 100 5 0\nprose", ":1: declares 3 flows, but holds 1"),
        ("2\nO 1 3 100 5 0\n0 1 3 100 5 0", ":2: a host must be a whole number"),
        ("1\n0 99 3 100 5 0", ":2: host 99 is outside"),
        ("2\n0 1 3 100 5 0\n0 1 3 100 5", ":3: 5 values, where the first flow has 6"),
        ("4 1 3\n0", ":1: an HPCC flow file begins with"),
    ],
)
def test_bad_traffic_is_refused_by_line(file, text, message):
    with pytest.raises(ConfigError, match=f"/f{message}"):
        read_traffic(file(text), FABRIC)


@pytest.mark.parametrize("port", ["100 ", ""], ids=["hpcc", "conweave"])
def test_hpcc_flows_obey_their_count(file, caplog, port):
    rows = [f"2 1 3 {port}200000 2.000000001", f"3 1 3 {port}7 2.5", f"4 1 3 {port}9 3"]
    flows = read_traffic(file("\n".join(["2", *rows, "", "First line: flow #"])), FABRIC).flows
    assert flows.source.tolist() == [2, 3]
    assert flows.size.tolist() == [200_000, 7]
    assert flows.start.tolist() == [2 * SECOND + 1000, 5 * SECOND // 2]
    assert "ignoring 1 more" in caplog.text


HPCC_TOPOLOGY = "4 1 3\n1\n0 1 100Gbps 1us 0\n2 1 25Gbps 1us 0.25\n3 1 100Gbps 1us 0\n"


def test_hpcc_flows_name_the_nodes_of_their_topology(file):
    topology = file(HPCC_TOPOLOGY, "t")
    experiment = from_files(topology, file("1\n2 0 3 100 5 0"))
    fabric, (source,) = experiment.fabric, experiment.flows.source
    assert fabric.rate_bps[fabric.first_port[source]] == 25 * 10**9
    (fault,) = experiment.faults
    assert (fault.kind, fault.value, len(fault.ports)) == ("loss", 0.25, 2)
    assert fabric.first_port[source] in fault.ports
    with pytest.raises(ConfigError, match="f:2: node 1 is not a host"):
        from_files(topology, file("1\n1 0 3 100 5 0"))


@pytest.mark.parametrize("text", ["0 0\n1000 50\n3e3 100\n", "0 0\n1000 0.5\n3000 1"])
def test_a_cdf_in_percentages_or_shares(file, text):
    assert read_cdf(file(text)).mean == 1250


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 0\n10 97", ":2: the last percentage must be 100"),
        ("0 0\n10 60\n5 100", ":3: .* must not fall"),
        ("0 0\n10 60\n20 50\n30 100", ":3: .* must not fall"),
        ("1 1 0.5", ":1: expected a size"),
        ("1e999 100", ":1: .* 2\\^56"),
    ],
)
def test_a_bad_cdf_is_refused_by_line(file, text, message):
    with pytest.raises(ConfigError, match=f"/f{message}"):
        read_cdf(file(text))
