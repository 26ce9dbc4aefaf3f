import pytest

from plait.planning import plan
from tests.accept.samples import CLUSTER, CUMULUS, SONIC, lldp, prefixed, recorded, wiring


def everywhere(devices):
    return "".join(prefixed(f"{name}: ", lldp(ports)) for name, ports in devices.items())


def failures(entry):
    return [check["reason"] for check in entry["checks"] if check["verdict"] == "fail"]


@pytest.mark.parametrize("form", ["plain", "keyvalue", "json", "json0"])
def test_every_form_of_lldpctl(rows, form):
    first, second = rows(recorded(f"lldp.{form}"))
    assert first == {
        **{"run": 0, "interface": "swp1s0", "neighbour": "vm", "chassis_id": "26:c4:8f:48:82:97"},
        **{"port_id_type": "mac", "port_id": "9e:8e:4a:d1:ea:15", "port_description": "eth1"},
    }
    assert (second["interface"], second["port_description"]) == ("eth1", "swp1s0")


@pytest.mark.parametrize("table", [SONIC, CUMULUS], ids=["SONiC", "Cumulus"])
def test_a_switchs_own_table(judged, table):
    found = judged(table)
    assert [
        (r["interface"], r["neighbour"], r["port_id"]) for r in found["measurements"]["rows"]
    ] == [
        ("swp1", "gpu001", "eth1"),
        ("swp2", None, "eth1"),
    ]
    assert failures(found)[0].startswith("missing: leaf0:swp3 should lead to gpu003:eth1")


def test_a_cluster_cabled_as_planned(report):
    found = report({"lldp.log": everywhere(wiring())})
    assert (found["verdict"], found["cabling"]) == ("pass", {"links": 16, "confirmed": 16})


def test_one_device_does_not_pass_the_cluster(report):
    found = report({"lldp-gpu002.json": lldp(wiring()["gpu002"])})
    assert (found["files"][0]["verdict"], found["verdict"]) == ("pass", "inconclusive")
    assert found["untested"] == ["LLDP confirms 2 of 16 links"]


def test_wrong_missing_and_extra_cables_are_named_by_both_ends(judged):
    ports = wiring()["leaf0"] | {"eth0": ("oob1", "swp7")}
    ports["swp1"], ports["swp2"] = ports["swp2"], ports["swp1"]
    ports["swp9"] = ports.pop("swp8")
    assert failures(judged(lldp(ports), host="leaf0")) == [
        "wrong: leaf0:swp1 leads to gpu002:eth1, and should lead to gpu001:eth1",
        "wrong: leaf0:swp2 leads to gpu001:eth1, and should lead to gpu002:eth1",
        "missing: leaf0:swp8 should lead to spine0:swp4, and has no neighbour",
        "extra: leaf0:swp9 leads to spine0:swp4, which is not in today's plan",
    ]


@pytest.mark.parametrize("count", [0, 1])
def test_no_neighbour_and_one_are_written_without_a_list(judged, count):
    ports = dict(list(wiring()["gpu001"].items())[:count])
    assert len(failures(judged(lldp(ports), host="gpu001"))) == 2 - count


def test_a_port_known_by_its_description_and_a_name_with_a_domain(says):
    ports = {
        near: (f"{name.upper()}.dc.example", p) for near, (name, p) in wiring()["leaf1"].items()
    }
    assert says(lldp(ports, "mac")) == (
        "pass: leaf1 (known only by its neighbours): 8 of 8 cables are as planned"
    )


def test_cables_of_a_later_stage_are_not_missing(says):
    growing = plan(CLUSTER | {"nodes": 3, "growth": [8]})
    ports = wiring()["leaf0"]
    assert "extra: leaf0:swp4" in says(lldp(ports), plan=growing, host="leaf0")
    del ports["swp4"]
    assert says(lldp(ports), plan=growing, host="leaf0").startswith("pass")


@pytest.mark.parametrize(
    ("host", "change", "reason"),
    [
        ("leaf0", {"swp1": (None, "eth1")}, "the neighbour sends no name"),
        ("leaf0", {"swp1": ("gpu001", "ens1np0")}, "does not use the plan's port names"),
        ("gpu001", {"eth1": None, "ens1np0": ("leaf0", "swp1")}, "is that eth1?"),
    ],
)
def test_what_cannot_be_matched_is_inconclusive(says, host, change, reason):
    ports = {near: far for near, far in (wiring()[host] | change).items() if far}
    said = says(lldp(ports), host=host)
    assert said.startswith("inconclusive")
    assert said.endswith(reason)


def test_output_that_is_cut_short_or_has_no_plan_is_inconclusive(says):
    text = recorded("lldp.plain")
    assert says(text, plan=None).endswith("give --plan")
    assert says(text).startswith("inconclusive: nothing tells whose this is")
    assert says(text[:300], host="gpu001") == "inconclusive: line 7 is cut short or garbled"
