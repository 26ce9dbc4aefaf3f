import re

import pytest

from plait.planning.bounds import Servers
from tests.accept.samples import SERVERS, nccl, nccl_json, prefixed, without

GIB = 2**30


def test_every_row_and_column_is_a_number(judged):
    found = judged(nccl())["measurements"]
    group = {"time_us": 167026.5, "algbw_gbytes_per_s": 51.43, "busbw_gbytes_per_s": 90, "wrong": 0}
    assert [row["size_bytes"] for row in found["rows"]] == [2**10, 2**20, 8 * GIB]
    assert found["rows"][-1] == {
        **{"run": 0, "size_bytes": 8 * GIB, "count": 2 * GIB},
        **{"type": "float", "redop": "sum", "root": -1},
        **{f"{place}_{k}": v for place in ("out_of_place", "in_place") for k, v in group.items()},
    }
    (run,) = found["runs"]
    assert (run["collective"], run["ranks"], run["hosts"]) == ("all_reduce", 8, SERVERS)
    assert run["average_busbw_gbytes_per_s"] == 30.9333


@pytest.mark.parametrize("header", [True, False], ids=["header", "cropped"])
@pytest.mark.parametrize(
    ("titles", "cells", "check", "value", "more"),
    [
        ("redop", "sum", "error", "5e-07", {"redop": "sum", "in_place_error": 5e-7}),
        ("", "", "error", "0e+00", {"in_place_error": 0}),
        ("redop", "", "error", "0e+00", {"in_place_error": 0}),
        ("root", "0", "error", "0e+00", {"root": 0}),
        ("redop root", "none -1", "#wrong", "N/A", {"root": -1, "in_place_wrong": None}),
        (
            *("redop root", "sum -1", "#wrong i_min i_max i_p99 i_cv%", "0 95.1 99.9 99.5 1.25"),
            {"out_of_place_p99_us": 99.5, "in_place_cv_percent": 1.25},
        ),
    ],
    ids=["old all_reduce", "old all_gather", "old alltoall", "old broadcast", "N/A", "iterations"],
)
def test_layouts(rows, header, titles, cells, check, value, more):
    text = f"# size count type {titles}" + f" time algbw busbw {check}" * 2 + "\n" if header else ""
    text += f"4096 1024 float {cells} 97.5 41.00 71.75 {value} 96.5 42.00 73.50 {value}\n"
    (row,) = rows(text)
    wanted = {"out_of_place_time_us": 97.5, "in_place_busbw_gbytes_per_s": 73.5} | more
    assert {key: row[key] for key in wanted} == wanted


def test_sizes_of_zero_repeat_and_a_timestamp_follows(rows):
    text = re.sub(r"(?m)(float.*)$", r"\1  2026-11-02 10:00:00", nccl(sizes=(0, 0, GIB)))
    found = rows(text.replace("#wrong\n", "#wrong  timestamp\n"))
    assert [row["size_bytes"] for row in found] == [0, 0, GIB]
    assert (found[2]["timestamp"], found[2]["in_place_wrong"]) == ("2026-11-02 10:00:00", 0)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: prefixed("[1,0]<stdout>:", text),
        lambda text: prefixed("[1,0]<stdout>:", text).replace("-1 ", "-1[1,0]<stdout>: "),
        lambda text: prefixed("[0] ", text).replace("-1 ", "-1[0]  "),
        lambda text: prefixed(" 0: ", text).replace("\n", "\n13: a line of another rank\n"),
        lambda text: text.replace("\n", "\ngpu002:71:93 [1] NCCL INFO Channel 00 : 3 -> 4\n"),
        lambda text: text.replace("-1 ", "-1gpu001:70:70 [0] NCCL INFO Launch mode Parallel\n "),
    ],
    ids=["mpirun", "mpirun within", "mpich", "srun", "log lines", "log line within"],
)
def test_launchers_and_logs_change_nothing(judged, rows, change):
    assert rows(change(nccl())) == rows(nccl())
    assert judged(change(nccl()))["verdict"] == "pass"


def test_json(judged):
    found = judged(nccl_json())
    assert found["reason"].startswith("all_reduce on 4 hosts: 70.00 GB/s at 8 GiB is 70%")
    (row,) = found["measurements"]["rows"]
    assert (row["root"], row["in_place_time_us"]) == (-1, 167026.5)


@pytest.mark.parametrize(
    ("text", "criteria", "said"),
    [
        (nccl(80), {}, "pass: .* 80% of the bound of 100 GB/s"),  # although the average is 31
        (nccl(79.9), {}, "fail: .* 80% is needed"),
        (nccl(45), {"oversubscription": 2}, "pass: .* bound of 50 GB/s"),
        (nccl(45), {"plan": None, "line_bps": 10**11, "nics_per_node": 4}, "pass: .* 50 GB/s"),
        (nccl(50, name="alltoall"), {}, r"pass: .* 58\.33 GB/s"),
        (nccl(wrong="N/A"), {}, "pass: .* values were not checked"),
        (nccl(wrong="1e+06"), {}, "fail: wrong values at 1 KiB"),
        (nccl().replace("0 OK", "8 FAILED"), {}, "fail: wrong values: 8"),
        (nccl() + "gpu003: Test NCCL failure common.cu:9 'remote error'", {}, "fail: .* crashed"),
        (nccl(90) + nccl(20), {}, "fail: .* 20.00 GB/s"),
        (nccl(hosts=SERVERS[:1]), {}, "inconclusive: .* one host says nothing"),
        (without(nccl(), "Rank"), {"plan": None}, "inconclusive: .* may be of one host"),
        (without(nccl(), "Rank"), {}, "pass: all_reduce on 4 hosts"),  # by busbw over algbw
        (re.sub(r"(90\.00|1\.40)", "0.00", nccl()), {}, "inconclusive: .* without MPI"),
        (re.sub(r"Rank  \d", "Rank  0", nccl()), {}, "inconclusive: .* without MPI"),
        (nccl(sizes=(8, 2**26)), {}, "inconclusive: .* too small"),
        (nccl(), {"plan": None}, "inconclusive: .* no line rate"),
        (nccl(480), {}, "inconclusive: .* did not cross these NICs"),
        (nccl().replace("Group  0", "Group  1", 1), {}, "inconclusive: .* groups"),
        (nccl(name="hypercube"), {}, "inconclusive: .* no bound is known"),
        (nccl()[:-100], {}, "inconclusive: line 17 is cut short"),
        (without(nccl(), "float", "Out of", "Avg"), {}, "inconclusive: the run has no result"),
        (
            without(nccl(sizes=(GIB,)), "Out of").replace(f"maxBytes {GIB}", f"maxBytes {8 * GIB}"),
            {},
            "inconclusive: the output stops at 1 GiB",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_verdicts(says, text, criteria, said):
    assert re.match(said, says(text, **criteria))


def test_an_unnamed_collective_is_judged_only_if_its_candidates_agree(says, report):
    def unnamed(busbw):
        return without(nccl(busbw, name="alltoall"), "Collective")

    assert says(unnamed(20)).startswith("fail: all_gather or alltoall")
    assert says(unnamed(50)).endswith("give --collective")
    assert says(unnamed(50), collective="all_gather").startswith("fail")
    assert report({"alltoall.log": unnamed(50)})["verdict"] == "pass"


def test_the_bound_against_the_time_that_bytes_take_to_leave_a_server():
    servers, ranks, size = Servers(nics=8, nic_bps=400e9, oversubscription=2, gpus=8), 32, 1e9
    out = 8 * 400e9 / 8 / 2  # bytes a second
    ring = 2 * (ranks - 1) / ranks * size / out
    spread = 8 * size * (ranks - 8) / ranks / out
    assert servers.bus_bound("all_reduce", ranks, 4) == pytest.approx(2 * 31 / 32 / ring)
    assert servers.bus_bound("alltoall", ranks, 4) == pytest.approx(31 / 32 / spread)
    assert servers.bus_bound("all_reduce", 4, 4) == 25  # one GPU of a server uses one NIC
