"""Finding faults from probes, on virtual time and on paper."""

import json
import random
from itertools import pairwise

import pytest

import plait
from plait.cli import lab
from plait.fabric import clos
from plait.lab import Observation, locate, probe_network
from plait.lab.paths import Paths, nodes_on
from plait.sim import Network

SRV6 = {"routing": "srv6"}


def found(fabric, faults, crossings=1000, **options):
    with Network(fabric, switches=SRV6, faults=faults, **options) as network:
        return [(each.suspects, each.dead) for each in locate(probe_network(network, crossings))]


def parts_of(fabric):
    """Every link and switch, with the keys that name it in a fault."""
    name = fabric.node_name
    links = {
        tuple(sorted((name(a), name(b))))
        for a, b in zip(fabric.owner, fabric.neighbour, strict=True)
    }
    switches = [(name(node),) for node in range(fabric.hosts, fabric.nodes)]
    return [(link, {"link": link}) for link in sorted(links)] + [
        (s, {"switch": s[0]}) for s in switches
    ]


SMALL = clos(hosts=9, planes=2, hosts_per_leaf=3, tiers=2)


@pytest.mark.parametrize(("part", "target"), parts_of(SMALL), ids=lambda each: "-".join(each))
def test_any_dead_link_or_switch_is_named(part, target):
    assert found(SMALL, {"kind": "black_hole", **target}, 20) == [((part,), True)]


@pytest.mark.parametrize("protocol", ["mrc", "metaroce"])
@pytest.mark.parametrize("one_way", [False, True])
@pytest.mark.parametrize("link", [("leaf5", "spine4"), ("core3", "spine1"), ("host9", "leaf4")])
def test_a_lossy_link_of_three_tiers_is_named(link, one_way, protocol):
    fault = {"kind": "loss", "rate": "5%", "link": link, "one_way": one_way}
    assert found({"hosts": 16, "tiers": 3}, fault, protocol=protocol) == [((link,), False)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"kind": "fail", "link": ["leaf17", "spine5"]}, ((("leaf17", "spine5"),), True)),
        ({"kind": "fail", "switch": "spine20"}, ((("spine20",),), True)),
        (
            {"kind": "loss", "rate": "5%", "link": ["leaf3", "spine9"]},
            ((("leaf3", "spine9"),), False),
        ),
    ],
)
def test_among_1024_hosts(fault, expected):
    assert found({"hosts": 1024, "hosts_per_leaf": 32}, fault, 300) == [expected]


def test_a_healthy_fabric_has_no_fault():
    assert found(SMALL, ()) == []


def test_what_cannot_be_told_apart_is_one_finding():
    ((suspects, dead),) = found(
        {"hosts": 4, "hosts_per_leaf": 2}, {"kind": "fail", "switch": "spine1"}
    )
    assert (set(suspects), dead) == ({("spine1",), ("leaf0", "spine1"), ("leaf1", "spine1")}, True)


def on_paper(fabric, loss, seed, sent=40):
    """All the lab's paths, with each link losing its share of the probes that cross it."""
    paths, dice, observations = Paths(fabric), random.Random(seed), []
    for source in range(fabric.hosts):
        for destination in range(source, fabric.hosts):
            routes = paths.between(source, destination, 0)
            for path in dict.fromkeys(nodes_on(fabric, ports) for ports in routes):
                kept = 1
                for ends in pairwise(path):
                    kept *= 1 - loss(tuple(sorted(ends)))
                observations.append(
                    Observation(path, sent, sum(dice.random() < kept for _ in range(sent)))
                )
    return sorted(observations)


@pytest.mark.parametrize("seed", range(5))
def test_several_faults_are_told_apart_over_a_little_loss_everywhere(seed):
    dead = {(f"leaf{n}", "spine0") for n in range(3)}
    lossy = ("leaf4", "spine1")
    fabric = clos(hosts=16, hosts_per_leaf=2, tiers=2)
    findings = locate(
        on_paper(fabric, lambda link: 1 if link in dead else 0.05 if link == lossy else 2e-4, seed)
    )
    assert {each.suspects for each in findings[:3]} == {(link,) for link in dead}
    assert [(each.suspects, each.dead) for each in findings[3:]] == [((lossy,), False)]
    assert findings[3].loss == pytest.approx(0.05, rel=0.4)


def test_a_switch_that_loses_on_all_its_links_is_one_fault():
    fabric = clos(hosts=16, hosts_per_leaf=2, tiers=2)
    (finding,) = locate(on_paper(fabric, lambda link: 0.03 * ("spine1" in link), seed=1))
    assert str(finding).startswith("switch spine1 loses ")


@pytest.mark.parametrize("bad", [Observation(["a"], 1, 1), Observation(["a", "s", "b"], 1, 2)])
def test_an_impossible_observation_is_refused(bad):
    with pytest.raises(plait.ConfigError, match="observation 0"):
        locate([bad])


def test_probes_need_source_routes():
    with Network({"hosts": 2}) as network, pytest.raises(plait.ConfigError, match="srv6"):
        probe_network(network)


@pytest.mark.parametrize("shape", [{"hosts_per_leaf": 3, "hosts": 9}, {"hosts": 16, "tiers": 3}])
def test_an_answer_retraces_its_request(shape):
    fabric = clos(**shape)
    paths, last = Paths(fabric), fabric.hosts - 1
    there, back = (
        [nodes_on(fabric, p) for p in paths.between(*e, 0)] for e in ((0, last), (last, 0))
    )
    assert there == [path[::-1] for path in back]
    assert len(there).bit_count() == 1
    assert len(set(there)) == (4 if "tiers" in shape else 3)


def test_a_connection_probes_each_of_its_entropy_values():
    fabric = {"hosts": 4, "hosts_per_leaf": 2}
    with Network(fabric, switches=SRV6, transport={"entropies": 8}) as network:
        connection = network.endpoint(0).connect(network.endpoint(3).listen().address)
        network.inject({"kind": "black_hole", "switch": "spine0"})
        answered = [each.answered for each in connection.probe(5, timeout=0.001)]
    assert answered in ([5, 0] * 4, [0, 5] * 4)


def test_paths_are_printed_for_a_host_by_its_number_or_name(tmp_path, capsys):
    (scenario := tmp_path / "s.yaml").write_text("fabric: {hosts: 4, hosts_per_leaf: 2}")

    def printed(host):
        lab.paths(str(scenario), host)
        return json.loads(capsys.readouterr().out)

    assert printed("host3") == printed("3") != printed("0")
    with pytest.raises(plait.ConfigError, match="leaf0 is a switch"):
        printed("leaf0")
