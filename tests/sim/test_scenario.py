import dataclasses
import inspect
from pathlib import Path

import pytest

import plait
from plait import ConfigError
from plait.fabric.builders import clos
from plait.sim import model, schema
from plait.sim.jobs import schema as job_schema
from plait.sim.jobs.accelerator import Accelerator
from plait.sim.loader import load
from plait.sim.model import MICROSECOND as US
from plait.sim.roce import Nic

FABRIC = "fabric: {hosts: 8, planes: 2, leaf_ports: 4}\n"
TRAFFIC = "traffic: {pattern: permutation, size: 1KB}\n"
BASE = FABRIC + TRAFFIC


@pytest.fixture
def scenario(tmp_path):
    def read(text, **overrides):
        (tmp_path / "s.yaml").write_text(text, encoding="utf-8")
        return load(tmp_path / "s.yaml", overrides)

    return read


def test_the_defaults_are_the_models(scenario):
    experiment = scenario(BASE + "switches:\nfaults:\n")
    assert experiment.transport == model.Transport(protocol="mrc", profile="spec")
    assert experiment.switching == model.Switching()
    assert (experiment.seed, experiment.faults, experiment.until) == (1, (), None)


@pytest.mark.parametrize(
    ("section", "names"),
    [
        (schema.Clos, inspect.signature(clos).parameters),
        (schema.Switches, [field.name for field in dataclasses.fields(model.Switching)]),
        (schema.RoceNic, [field.name for field in dataclasses.fields(Nic)]),
        (schema.Mrc, {*plait.Profile.__slots__} - {"name", "pkey", "_policy", "_nscc"}),
    ],
)
def test_every_setting_has_a_key(section, names):
    assert set(section.model_fields) == set(names)


def test_every_key_is_documented():
    page = (Path(__file__).parents[2] / "docs/formats.md").read_text("utf-8")
    defined = [*vars(schema).values(), *vars(job_schema).values(), Accelerator]
    sections = [each for each in defined if hasattr(each, "model_fields")]
    keys = {field.alias or name for each in sections for name, field in each.model_fields.items()}
    assert {key for key in keys if f"`{key}`" not in page} == set()


def test_values_mean_what_people_mean(scenario):
    experiment = scenario(
        """
        version: 1
        fabric: {hosts: 16, hosts_per_leaf: 8, oversubscription: 2:1, nic_speed: 400 Gb/s}
        protocol: RoCE
        seed:\N{NO-BREAK SPACE}010
        switches:
          ecn_last_hop: no
          shared_buffer: 16MiB
          alpha: 1/8
          classes: [{name: no}, {name: 1e3, weight: 3}]
        transport:
          roce:
            dcqcn: off
            nics: {hosts: [1, 4-5], dcqcn: paper, cnp_delay: 2us, min_rate: 1G}
        traffic:
          - &bulk {pattern: incast, size: 64KiB, senders: 1}
          - {<<: *bulk, class: 1e3, size: 1}
        """
    )
    fabric, switching, transport = experiment.fabric, experiment.switching, experiment.transport
    assert (len(fabric.ports_of(16)), fabric.rate_bps[0]) == (8 + 4, 400 * 10**9)
    assert (experiment.seed, transport.protocol) == (10, "roce")
    assert (switching.ecn_last_hop, switching.shared_buffer) == (False, 2**24)
    assert (switching.alpha, [each.name for each in switching.classes]) == (0.125, ["no", "1e3"])
    assert transport.roce == {"dcqcn": "off"}
    ((hosts, own),) = transport.roce_nics
    assert hosts.tolist() == [1, 4, 5]
    assert own == {"dcqcn": "paper", "cnp_delay_ns": 2000, "min_rate_bps": 10**9}
    assert experiment.flows.size.tolist() == [65536, 1]
    assert experiment.flows.traffic_class.tolist() == [0, 1]


def test_overrides_replace_keys_and_take_the_blame(scenario):
    experiment = scenario(BASE, seed=4, **{"traffic.size": "2KB", "switches.routing": "adaptive"})
    assert (experiment.seed, experiment.flows.size[0]) == (4, 2000)
    assert experiment.switching.routing == "adaptive"
    with pytest.raises(ConfigError, match=r"^fabric\.host: unknown key; did you mean 'hosts'"):
        scenario(BASE, **{"fabric.host": 4})
    with pytest.raises(ConfigError, match=r"s\.yaml:2: size: "):
        scenario(BASE.replace("1KB", "big"), **{"traffic.start": "1us"})
    with pytest.raises(ConfigError, match=r"^seed\.x: there is no such place"):
        scenario(BASE + "seed: 1", **{"seed.x": 1})


def test_files_are_found_beside_the_scenario(scenario, tmp_path):
    (tmp_path / "t").write_text("3 1 2\n2\n0 2 25Gbps 1us 0\n1 2 25Gbps 1us 0\n")
    (tmp_path / "m").write_text("Nodes 2\nConnections 1\n1->0 start 7 size 9\n")
    (tmp_path / "c").write_text("500 0\n500 100\n")
    flows = scenario(
        """
        fabric: t
        traffic:
          - {file: m, start_unit: ns, start: 1ns}
          - {pattern: poisson, cdf_file: c, load: 50%, duration: 10us}
        """
    ).flows
    assert (flows.start[0], set(flows.size.tolist())) == (8000, {9, 500})


def test_an_overrides_file_is_found_from_the_current_folder(scenario, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    Path("m").write_text("Nodes 2\nConnections 1\n1->0 start 7 size 9\n")
    assert len(scenario(FABRIC + "traffic: {file: x}", **{"traffic.file": "m"}).flows) == 1


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12)
)
LIST = FABRIC + "traffic:\n  flows:\n  - {name: a, from: 0, to: 1, size: 1}\n  - "


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: expected lines"),
        (FABRIC, "1: traffic: this key is required"),
        (BASE + "protocl: mrc", "3: protocl: unknown key; did you mean 'protocol'"),
        (BASE + "zzz: 1", "3: zzz: unknown key; choose from fabric, protocol"),
        (BASE + "protocol: tcp", "3: protocol: must be 'mrc', 'metaroce' or 'roce', not 'tcp'"),
        (BASE + "version: 2\nnew: 1", "3: version: this plait reads up to version 1, not 2"),
        (BASE + "seed: 1\nseed: 2", "4: seed: already given on line 3"),
        (BASE + "seed: [1", "3: not valid YAML"),
        (BASE + "seed:1\nuntil: 1s", "4: not valid YAML: .* a space after its colon"),
        (f"```yaml\n{BASE}seed: x\n```", "4: seed: must be a whole number"),
        (BASE + "---\nseed: 1", "4: a second document"),
        (BASE + "seed: \x07", "3: YAML allows no control"),
        (BASE + "seed: &a [*a]", r"3: \*a names no anchor"),
        (BASE + "seed: " + "[" * 200, "3: nested more than"),
        (BOMB, "6: aliases expand to more than"),
        (BASE + "until: 5", "3: until: '5' needs a unit"),
        (BASE + "sample_every: 0", "3: sample_every: must be more than 0"),
        (BASE + "switches:\n  ecn: no\n  queue: 1,5MB", "5: queue: '1,5MB' is ambiguous"),
        (BASE + "switches:\n  ecn_max: 1KB\n  ecn_min: 2KB", "5: ecn_min: must not be above"),
        (BASE + "transport:\n  mrc:\n    mpr: 999", "5: mpr: must be from 1 to 255"),
        (BASE + "transport:\n  roce:\n    timeout: 0", "5: timeout: must be"),
        (BASE + "transport:\n  roce:\n    nics: {hosts: 8}", "5: hosts: host 8 is outside"),
        (TRAFFIC + "fabric:\n  hosts: 8\n  planes: 17", "4: planes: must be .* 1 to 16"),
        (TRAFFIC + "fabric: nowhere.topo", "2: fabric: there is no file .*nowhere.topo"),
        (TRAFFIC + "fabric:\n  links:\n  - [0, s]\n  - [1]", "5: links: write a link like"),
        (TRAFFIC + "fabric:\n  links:\n  - [0, s]\n  - [1, s]\n  - [s, s]", "6: links: both ends"),
        (FABRIC + "traffic: {pattern: incats}", "2: pattern: .* did you mean 'incast'"),
        (FABRIC + "traffic: {patern: incast}", "2: patern: .* did you mean 'pattern'"),
        (FABRIC + "traffic:\n  pattern: incast\n  size: 1\n  to: 8", "5: to: host 8 is outside"),
        (FABRIC + "traffic: {pattern: incast, size: 1, senders: 8}", "2: senders: .* not 7"),
        (FABRIC + "traffic: {pattern: incast, size: 1, class: x}", "2: class: 'x' is not among"),
        (FABRIC + "traffic: {pattern: incast, size: 1, hosts: [1-3, 2]}", "2: .*2 is listed twice"),
        (FABRIC + "traffic: {pattern: permutation, size: 1, hosts: 3}", "2: .* at least two"),
        (FABRIC + "traffic: {pattern: poisson, load: 1%, duration: 1us}", "2: .* one of size"),
        (LIST + "{from: 2, to: 2, size: 1}", "5: flows: .* to itself"),
        (LIST + "{from: 2, to: 9, size: 1}", "5: flows: host 9 is outside"),
        (LIST + "{name: a, from: 2, to: 3, size: 1}", "5: name: another flow"),
        (LIST + "{from: 2, to: 3, size: 1, after: aa}", "5: after: .* did you mean 'a'"),
        (LIST + "{name: b, from: 2, to: 3, size: 1, after: [a, b]}", "5: .* cycle.*: b -> b"),
        (BASE + "faults:\n- {kind: fail}", "4: faults: a fault befalls one of"),
        (BASE + "faults:\n- {kind: fail, plane: 2}", "4: plane: .* 0 to 1"),
        (BASE + "faults:\n- {kind: fail, link: [0, 1]}", "4: link: no link joins 0 and 1"),
        (BASE + "faults:\n- {kind: fail, switch: 0}", "4: switch: 0 is a host"),
        (BASE + "faults:\n- {kind: fail, switch: nope}", "4: .*nope"),
        (BASE + "faults:\n- {kind: loss, nic: 0, rate: 5}", "4: rate: '5' is ambiguous"),
        (BASE + "faults:\n- {kind: repair, nic: 0, at: 1us}", "4: .* nothing to repair"),
    ],
    ids=lambda value: value[-30:],
)
def test_mistakes_are_refused_on_their_line(scenario, text, message):
    with pytest.raises(ConfigError, match=rf"s\.yaml:{message}") as refusal:
        scenario(text)
    assert "\n" not in str(refusal.value)


def test_a_dictionarys_mistakes_are_named_by_their_keys():
    flows = [{"from": 0, "to": 1, "size": 1}, {"from": 0, "to": 1, "size": -1}]
    with pytest.raises(ConfigError, match=r"^traffic\.flows\.1\.size: "):
        load({"fabric": {"hosts": 2}, "traffic": {"flows": flows}}, {})


def faults(*events):
    traffic = {"pattern": "permutation", "size": 1}
    fabric = {"hosts": 8, "planes": 2, "hosts_per_leaf": 4, "parallel_links": 2}
    return load({"fabric": fabric, "traffic": traffic, "faults": events}, {}).faults


GRAPH = clos(hosts=8, planes=2, hosts_per_leaf=4, parallel_links=2)
LEAF, SPINE = 8, 10


def both_ends(ports):
    return sorted({*map(int, ports), *GRAPH.peer[ports].tolist()})


@pytest.mark.parametrize(
    ("target", "ports"),
    [
        ({"nic": 1}, [2, 3]),
        ({"nic": "1-2", "plane": 1}, [3, 5]),
        ({"switch": GRAPH.node_name(SPINE)}, GRAPH.ports_of(SPINE)),
        ({"plane": 1}, (GRAPH.plane[GRAPH.owner] == 1).nonzero()[0]),
        ({"link": [*map(GRAPH.node_name, (LEAF, SPINE))]}, GRAPH.ports_of(LEAF)[4:6]),
        ({"link": [*map(GRAPH.node_name, (LEAF, SPINE))], "index": 1}, GRAPH.ports_of(LEAF)[5:6]),
    ],
)
def test_a_failure_takes_both_ends_of_its_targets_links(target, ports):
    (fault,) = faults({"kind": "reboot", "at": "1us", "duration": "2us", **target})
    assert (fault.kind, fault.start, fault.end) == ("down", US, 3 * US)
    assert fault.ports.tolist() == both_ends(ports)


def test_each_kind_of_fault_keeps_its_values():
    slow, loss, hole, drop = faults(
        {"kind": "slow", "nic": 0, "speed": "25%"},
        {"kind": "loss", "nic": 0, "rate": 0.001, "one_way": True},
        {"kind": "black-hole", "nic": 0},
        {"kind": "drop", "nic": 0, "packet": "ACK", "nth": 3},
    )
    assert (slow.kind, slow.value, slow.end) == ("slow", 0.25, None)
    assert (loss.kind, loss.value, loss.ports.tolist()) == ("loss", 0.001, [0, 1])
    assert (hole.kind, len(hole.ports)) == ("black_hole", 4)
    assert (drop.kind, drop.packet, drop.nth) == ("drop", "ack", 3)


def test_a_repair_ends_what_came_before_it_on_its_own_ports():
    made = faults(
        {"kind": "fail", "nic": 0, "plane": 0, "at": "11us"},
        {"kind": "repair", "nic": 0, "plane": 0, "at": "11us"},
        {"kind": "flap", "nic": 0, "down": "2us", "up": "8us", "times": 3},
    )

    def outages(port):
        return [(f.start // US, f.end and f.end // US) for f in made if port in f.ports]

    assert outages(0) == [(0, 2), (10, 11), (11, None)]
    assert outages(1) == [(0, 2), (10, 12), (20, 22)]
