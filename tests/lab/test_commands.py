"""Labs that stay up, their faults, and what is left when they end."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from plait.fabric.routing import forwarding
from plait.lab.nodes import Nodes
from plait.planning import plan
from plait.planning.exports.ports import Ports
from plait.planning.exports.routing import Routing
from tests.lab.conftest import EXAMPLE, PATIENCE, PLAIT, wait_for

pytestmark = pytest.mark.timeout(300)

WITHOUT_RIGHTS = ["setpriv", "--bounding-set=-sys_admin,-net_admin,-net_raw"]


def faults(lab, *options):
    found = lab("probe", "--json", *options, status=1)["faults"]
    return [(each["suspects"], each["dead"]) for each in found]


def test_probes_name_each_kind_of_fault(lab):
    lab("up", EXAMPLE)
    cases = [
        (["p0.leaf0", "p0.spine1"], ([["p0.leaf0", "p0.spine1"]], True)),
        (["p1.spine0", "--loss", "100%"], ([["p1.spine0"]], True)),
        (["host2", "--plane", "0"], ([["host2", "p0.leaf1"]], True)),
        (["p1.spine1", "p1.leaf0", "--loss", "5%"], ([["p1.leaf0", "p1.spine1"]], False)),
    ]
    for target, expected in cases:
        lab("fail", *target)
        assert faults(lab, "--probes", 1000 if "5%" in target else 200) == [expected]
        lab("repair")
    assert "no fault found" in lab("probe", "--probes", 200)


def test_two_labs_are_up_at_once_and_one_needs_no_rights(lab):
    as_user = [*WITHOUT_RIGHTS, "unshare", "--map-root-user", "--net", "true"]
    if subprocess.run(as_user, capture_output=True).returncode:
        pytest.skip("this machine allows no user namespaces")
    lab("up", lab.scenario(), "--name", "first")
    lab.prefix = WITHOUT_RIGHTS
    with lab.start("run", lab.scenario()) as process:  # some kernels allow it
        errors = process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 0 or "lets only root rewrite packets" in errors
    scenario = lab.scenario(switches={"routing": "ecmp", "ecn": False})
    lab("up", scenario, "--name", "second")
    assert lab("exec", "--name", "second", "host0", "cat", "/proc/self/uid_map").split()[2] == "1"
    lab.prefix = []
    lab("fail", "leaf0", "--name", "first")
    assert faults(lab, "--name", "first", "--probes", 200) == [([["leaf0"]], True)]
    assert lab("run", "--name", "second", "--json")["verified"]
    lab("up", scenario, "--name", "first", status=2)
    lab("down", status=2)
    assert "choose a lab with --name: first, second" in lab.errors
    lab("down", "--name", "third", status=2)
    assert "no lab 'third' is up" in lab.errors


def test_down_refuses_a_name_when_no_lab_is_up(commands):
    commands("down", "--name", "mistyped", status=2)
    assert "no lab is up" in commands.errors
    commands("down", "--name", "one", "--all", status=2)
    assert "not both" in commands.errors


def test_a_program_in_the_lab_ends_quietly_at_a_closed_pipe(lab):
    lab("up", lab.scenario())
    assert (lab("exec", "host0", "sh", "-c", "yes | head -1"), lab.errors) == ("y\n", "")


def test_only_a_run_needs_traffic(lab):
    (path := lab.folder / "idle.yaml").write_text("fabric: {hosts: 2, nic_speed: 20M}\n")
    assert len(lab("up", path, "--json")["hosts"]) == 2
    assert len(json.loads(lab("paths", path, 0))["paths"]) == 2
    lab("run", status=2)
    assert "idle.yaml: it has no flows to run" in lab.errors
    lab("run", path, status=2)
    assert "traffic" in lab.errors


def test_up_weighs_the_fastest_nic(lab):
    fabric = {"links": [[0, "hub", "10M"], [1, "hub", "10T"]]}
    traffic = {"pattern": "permutation", "size": 1}
    (path := lab.folder / "uneven.yaml").write_text(str({"fabric": fabric, "traffic": traffic}))
    lab("up", path, status=2)
    assert "cores forward at most" in lab.errors


def test_any_program_runs_over_srv6_while_a_plane_is_down(lab):
    lab("up", EXAMPLE)
    lab("fail", "--plane", 1)
    perf = [*PLAIT, "perf", "write", "--bind", "plane0,plane1", "--timeout", 60]
    with lab.start("exec", "host3", *perf, "--listen", "10.0.0.4:7470"):
        options = ["--connect", "10.0.0.4:7470", "--seconds", 1, "--size", "64KiB", "--json"]
        report = lab("exec", "host0", "--", *perf, *options)
    assert report["verified"]
    assert 0 < report["goodput_gbps"] < 0.03  # a plane carries 0.025
    assert lab("exec", "host0", "sh", "-c", "exit 7", status=7) == ""


def test_a_pytorch_job_runs_in_the_lab(lab):
    pytest.importorskip("torch")
    lab("up", lab.scenario(fabric={"planes": 2}))
    program = (
        "import sys, torch, torch.distributed as d, plait.torch;"
        "d.init_process_group('plait', 'tcp://10.0.0.1:2950', rank=int(sys.argv[1]), world_size=2);"
        "x = torch.ones(50_000); d.all_reduce(x); print(int(x.sum())); d.destroy_process_group()"
    )
    with lab.start("exec", "host3", sys.executable, "-c", program, 1) as other:
        assert lab("exec", "host0", sys.executable, "-c", program, 0) == "100000\n"
        assert other.communicate(timeout=PATIENCE)[0] == "100000\n"
    forwarded = lab("exec", "p1.leaf0", "grep", "OutForwDatagrams", "/proc/net/snmp6")
    assert int(forwarded.split()[1]) > 0


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_a_run(lab, how):
    with lab.start("run", lab.scenario(traffic={"pattern": "permutation", "size": "50MB"})) as run:
        wait_for(lambda: len(lab.processes()) >= 5 or run.poll() is not None)
        run.send_signal(how)
        assert run.wait(PATIENCE) == (130 if how == signal.SIGINT else -how)
    wait_for(lambda: not lab.processes())


def test_down_clears_what_a_kill_left(lab):
    lab("up", lab.scenario())
    (keeper,) = lab.processes()
    with lab.start("exec", "host1", "sh", "-c", "echo; exec sleep 300") as program:
        program.stdout.readline()
        keeper.kill()
        wait_for(lambda: keeper not in lab.processes())
        lab("probe", status=2)
        assert "has been killed" in lab.errors
        lab("down")
        assert program.wait(30) == -signal.SIGKILL
    lab("down")


def test_a_missing_or_failing_tool_is_named(lab, tmp_path):
    (broken := tmp_path / "nft").write_text("#!/bin/sh\necho 'no such hook' >&2; exit 1\n")
    broken.chmod(0o755)
    lab.environment["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    lab("up", EXAMPLE, status=1)
    assert (lab.errors, lab.processes()) == ("plait: nft failed in the lab: no such hook\n", [])
    lab.environment["PATH"] = str(tmp_path)
    lab("run", EXAMPLE, status=2)
    assert "the lab needs nsenter: on Debian, apt install util-linux" in lab.errors


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"protocol": "roce"}, "the lab has no PFC"),
        ({"switches": {"routing": "adaptive"}}, "no adaptive routing"),
        (
            {"fabric": {"nic_speed": "100G"}},
            r"cores forward at most [\d,]+: set fabric.nic_speed to about \d+M",
        ),
        ({"fabric": {"hosts": 64}}, "room for 32 hosts, not 64"),
        ({"traffic": {"pattern": "permutation", "size": "1TB"}}, "this traffic"),
        ({"traffic": {"collective": "barrier"}}, "plait lab exec"),
        ({"faults": {"kind": "drop", "plane": 0}}, "cannot drop one chosen packet"),
    ],
)
def test_what_the_lab_cannot_carry_is_refused(commands, keys, message):
    commands("run", commands.scenario(**keys), status=2)
    assert re.fullmatch(f"plait: .*scenario.yaml: .*{message}.*\n", commands.errors)


def test_its_switches_have_the_addresses_and_routes_that_the_planner_exports():
    cluster = Path(__file__).parents[2] / "examples/clusters/planes.yaml"
    built = plan(cluster)
    routing, fabric = Routing(built.hardware, built.settings, tagged=False), built.fabric
    nodes, table = Nodes(fabric, mtu=4400, source_routed=True, seed=1), forwarding(fabric)
    switches = list(Ports(built).switches(None))
    for switch in (switches[0], switches[-1]):
        exported = routing.router(switch)
        script = "\n".join(nodes.set_up(int(built.hardware.node[switch.device]), table))
        assert set(exported.addresses.values()) <= set(re.findall(r"address add (\S+)", script))
        routes = {
            line.split()[2]: set(re.findall(r"via (\S+)", line))
            for line in script.splitlines()
            if line.startswith("route")
        }
        assert len(exported.routes) > 1
        assert all(hops.keys() <= routes[prefix] for prefix, hops in exported.routes.items())
