import json

import numpy as np
import pytest

from plait import ConfigError
from plait.fabric import clos
from plait.planning import plan, wording
from plait.planning.accept import Criteria, accept
from plait.planning.prediction import Forecast, bandwidth, forecast, part, step
from plait.planning.prediction.part import Part
from plait.report.plan import page
from plait.sim.effort import Effort
from plait.sim.loader import load
from plait.sim.sweeps.batch import Run
from plait.sim.sweeps.cases import Inputs
from plait.sim.sweeps.task import perform
from tests.accept.samples import CLUSTER, nccl
from tests.planning.exported import CLUSTERS

NIC = 12.5 * 4096 / 4200  # GB/s of payload at 100G, to within a few bytes of header
IDEAL = {"flops": "100T", "memory_bandwidth": "1000TB/s", "price_per_hour": 2, "slice": "32KiB"}
JOB = {"parameters": "6M", "layers": 6, "hidden": 256, "sequence": 1024}
SMALL = {"nodes": 4, "gpus_per_node": 1, "nics_per_node": 1, "nic_speed": "100G", "leaf_ports": 8}
SMALL |= {"accelerator": IDEAL, "job": JOB}


@pytest.fixture(autouse=True)
def small_runs(monkeypatch):
    """In this process, and of small messages."""

    def run_cases(cases):
        for index, case in enumerate(cases):
            reply = perform(Inputs().order(index, case).task)
            yield Run(index, reply.get("summary"), reply.get("error"), False, False)

    monkeypatch.setattr(forecast, "run_cases", run_cases)
    monkeypatch.setattr(bandwidth, "_LEAST_SIZE", 4 << 20)
    monkeypatch.setattr(bandwidth, "_LEAST_CHUNK", 256 << 10)


def predicted(cluster):
    return plan(cluster).summary(predict=True)["prediction"]


def test_one_switch_gives_the_closed_forms():
    job = JOB | {"sharded": False, "micro_batch": 1}
    found = predicted(SMALL | {"job": job, "accelerator": IDEAL | {"flops": "1000T"}})
    assert found["busbw_gbytes_per_s"] == pytest.approx(
        dict.fromkeys(bandwidth.COLLECTIVES, NIC), rel=0.08
    )
    assert found["simulated"]["job"]["layers"] == [2, 3]
    compute = 3 * 2 * 1024 * (6e6 + 6 * 1024 * 256) / 1e15 * 1e3
    assert found["compute_ms"] == pytest.approx(compute, rel=0.03)
    # The gradients' all-reduces follow each other, and hide all but the way forward and one layer.
    exposed = 2 * 3 / 4 * 12e6 / NIC / 1e6
    assert found["step_ms"] == pytest.approx(compute * (1 / 3 + 1 / 9) + exposed, rel=0.08)
    assert found["gpu_utilisation"] == pytest.approx(compute / found["step_ms"], abs=1e-3)
    idle = 4 * 24 * 2 * (1 - found["gpu_utilisation"])
    assert found["idle_cost_usd_per_day"] == pytest.approx(idle, abs=0.02)


def test_a_part_predicts_the_whole_of_an_oversubscribed_fabric(monkeypatch):
    cluster = SMALL | {"nodes": 24, "transport": "mrc", "leaf_ports": 6, "oversubscription": "2:1"}
    cluster["job"] = JOB | {"parameters": "12M"}
    two = {name: bandwidth.COLLECTIVES[name] for name in ("all_gather", "alltoall")}
    monkeypatch.setattr(bandwidth, "COLLECTIVES", two)
    with monkeypatch.context() as patch:
        patch.setattr(step, "_LAYERS", (6,))
        whole = predicted(cluster)
    monkeypatch.setattr(part, "_MOST_SERVERS", 16)
    monkeypatch.setattr(step, "_PACKETS", 150_000)
    some = predicted(cluster)

    def size(found):
        return [found["simulated"]["job"][key] for key in ("nodes", "layers", "thinning")]

    assert (size(whole), size(some)) == ([24, [6], 1], [16, [2, 3], 2])
    for key in ("busbw_gbytes_per_s", "step_ms", "compute_ms"):
        assert some[key] == pytest.approx(whole[key], rel=0.12)
    # 20 of a NIC's 23 peers are beyond uplinks of half its rate.
    assert 0.75 < some["busbw_gbytes_per_s"]["alltoall"] / (NIC / 2 * 23 / 20) < 1


@pytest.mark.parametrize(
    "job",
    [
        JOB | {"parameters": "12M"},
        JOB | {"tensor": 1, "sharded": False},
        JOB | {"pipeline": 2, "micro_batches": 2, "experts": 2, "expert": 2},
        {"model": "recommendation", "parameters": "1B", "batch": 64, "tables": 48},
    ],
    ids=["tensor", "data", "pipeline and experts", "recommendation"],
)
def test_gpus_compute_as_long_however_many_share_a_nic(job, monkeypatch):
    monkeypatch.setattr(bandwidth, "COLLECTIVES", {})
    cluster = SMALL | {"gpus_per_node": 4, "leaf_ports": 16, "job": job}
    cluster["accelerator"] = IDEAL | {"scale_up_speed": "1T"}
    own, shared = (
        predicted(cluster | {"nics_per_node": nics, "nic_speed": f"{400 // nics}G"})
        for nics in (4, 2)
    )
    assert shared["compute_ms"] == pytest.approx(own["compute_ms"], rel=0.01)
    assert shared["step_ms"] == pytest.approx(own["step_ms"], rel=0.25)


@pytest.mark.parametrize(("micro_batch", "thinning"), [(1, 12), (4, 43)])
def test_layers_are_thinned_no_further_than_leaves_the_tensor_calls_large(
    micro_batch, thinning, monkeypatch
):
    monkeypatch.setattr(step, "effort", lambda _: Effort(0, 43 * 16_000_000 // 2))
    job = {"parameters": "175B", "hidden": 12288, "micro_batch": micro_batch}  # 100 MB a sequence
    made = plan({"gpus": 16, "job": job})
    assert Forecast(made, made).cases[-1].scenario["traffic"]["hidden"] == round(12288 / thinning)


def test_a_deep_pipeline_is_given_fewer_replicas_and_a_deeper_one_is_refused():
    def simulated(**job):
        made = plan({"gpus": 8192, "job": job})
        return Forecast(made, made).cases[-1].scenario["fabric"]["hosts"] // (8 * job["pipeline"])

    assert (simulated(pipeline=4, parameters="175B"), simulated(pipeline=16)) == (8, 2)
    with pytest.raises(ConfigError, match=r"job: .* about \d+ minutes .* lower micro_batches"):
        simulated(pipeline=32)


META = {"gpus": 24576, "layout": "tor", "nics_per_node": 8, "nics_per_leaf": 16}
SHAPES = CLUSTERS | {
    "7:1 at the core": META | {"leaves_per_pod": 64, "core_oversubscription": "7:1"},
    "rails in three tiers": {"gpus": 16384},
    "planes": {"gpus": 8192, "transport": "mrc", "planes": 8, "oversubscription": "2:1"},
    "rails of two NICs": {"gpus": 2048, "rails": 4},
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_part_keeps_the_tiers_planes_rails_and_ratios(name):
    design = plan(SHAPES[name]).design
    whole = Part(design.sizing, design.stages[0].nodes)
    some = whole.shrunk(min(16, max(2, whole.nodes - 1)))
    for key in ("tiers", "planes", "rails", "nic_bps"):
        assert some.clos[key] == whole.clos[key]
    fabric = clos(**some.clos)
    assert fabric.tier[fabric.plane >= 0].max() == whole.clos["tiers"]
    assert fabric.hosts_per_server == design.nics.per_node
    if name not in CLUSTERS:  # whose switches are too small to divide
        for key in {"oversubscription", "core_oversubscription"} & whole.clos.keys():
            assert float(some.clos[key]) == pytest.approx(float(whole.clos[key]), rel=0.15)


def test_the_ceiling_counts_what_must_cross_each_tier():
    keys = {"leaves_per_pod": 4, "leaf_ports": 16, "nics_per_leaf": 4, "core_oversubscription": 4}
    whole = Part(plan(SMALL | keys | {"nodes": 64}).design.sizing, 64)
    assert whole.ceiling(ring=True) == 1
    assert whole.ceiling(ring=False) == pytest.approx(1 / 4 * 63 / 48)


def test_the_runs_have_the_exported_scenarios_settings(tmp_path):
    made = plan(SMALL | {"nodes": 12, "transport": "mrc", "planes": 2})
    made.save(tmp_path)
    exported = load(tmp_path / "scenario.yaml", {})
    for case in Forecast(made, made).cases:
        ours = load(case.scenario, {})
        assert (ours.switching, ours.transport) == (exported.switching, exported.transport)
        assert np.array_equal(ours.fabric.peer, exported.fabric.peer)


def test_alternatives_are_predicted_and_shown_with_their_doubts():
    others = {"fast": {"nic_speed": "200G"}, "ib": {"transport": "ib"}, "alone": {"nodes": 1}}
    others |= {"odd": {"nic_speed": "7G"}, "deep": {"job": JOB | {"pipeline": 6}}}
    made = plan(SMALL | {"alternatives": others})
    summary = json.loads(json.dumps(made.summary(predict=True)))
    ours, fast = summary["prediction"], summary["alternatives"][0]["prediction"]
    assert (
        1.8
        < fast["busbw_gbytes_per_s"]["all_reduce"] / ours["busbw_gbytes_per_s"]["all_reduce"]
        < 2
    )
    assert fast["compute_ms"] == ours["compute_ms"] < fast["step_ms"] < ours["step_ms"]
    (labels, columns), notes = wording.predictions(summary)
    cells = {column[0]: dict(zip(labels, column, strict=True)) for column in columns}
    assert list(cells) == ["this plan", "fast", "ib", "alone", "deep"]
    assert cells["fast"]["step"] == f"{fast['step_ms']:.1f} ms"
    assert (cells["ib"]["  layers"], cells["deep"]["step"]) == ("2 and 3 of 6", "?")
    for start in ("ib: InfiniBand is not", "alone: One server", "deep: The job is not predicted"):
        assert any(note.startswith(f"For {start}") for note in notes)
    (shown,) = (each for each in page(made, summary).sections if each.title == "Prediction")
    assert list(shown.blocks)


@pytest.mark.parametrize(
    ("cluster", "parameters", "accelerator"),
    [
        ({"gpus": 64}, 8e9, "H100"),
        ({"gpus": 512, "workload": "fine-tuning"}, 8e9, "H100"),
        ({"gpus": 512, "nics_per_node": 8, "nic_speed": "800G"}, 70e9, "B200"),
    ],
)
def test_the_default_job_suits_the_cluster(cluster, parameters, accelerator):
    made = plan(cluster)
    job = forecast.read_job(made.document, made.design)
    assert (job.model.parameters, job.model.tensor) == (parameters, 8)
    assert accelerator in job.accelerator.name


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("accelerator: h10", "2: accelerator: .* neither a file nor"),
        ("accelerator: {flops: 1P}", "2: accelerator: needs flops and memory_bandwidth"),
        ("job: {tensr: 2}", "2: tensr: unknown key"),
        ("job: {model: vision}", "2: model: must be language or"),
        ("job: {jitter: 1%}", "2: jitter: a prediction cannot"),
        ("job: {pipeline: 16}", "2: job: it needs 16 servers, and has 8"),
        ("job: {data: 9}", "2: job: .* 72 GPUs, which must be whole servers, and at most 64"),
    ],
)
def test_a_bad_job_is_refused_on_its_line(tmp_path, line, error):
    (tmp_path / "c.yaml").write_text(f"gpus: 64\n{line}\n")
    with pytest.raises(ConfigError, match=f"c.yaml:{error}"):
        predicted(tmp_path / "c.yaml")


def test_an_accelerators_file_is_found_beside_the_cluster(tmp_path):
    (tmp_path / "x.yaml").write_text("name: X\nflops: 1P\nmemory_bandwidth: 1TB/s\n")
    (tmp_path / "c.yaml").write_text("gpus: 16\naccelerator: x.yaml\n")
    made = plan(tmp_path / "c.yaml")
    assert load(Forecast(made, made).cases[0].scenario, {}).accelerator.name == "X"


def test_accept_holds_a_ring_to_the_prediction_where_the_bound_is_lax(tmp_path):
    # At 4:1 the bound is a quarter of the NICs' 25 GB/s, but a ring hardly uses the uplinks.
    made = plan(CLUSTER | {"nic_speed": "100G", "oversubscription": "4:1", "nics_per_leaf": 4})
    with_prediction = Criteria(plan=made, predict=True)

    def says(criteria, busbw, **run):
        (tmp_path / "a.log").write_text(nccl(busbw, **run))
        return "{verdict}: {reason}".format(
            **accept([str(tmp_path / "a.log")], criteria)["files"][0]
        )

    assert says(Criteria(plan=made), 12).startswith("pass")
    assert says(with_prediction, 12).startswith("fail")
    busbw = with_prediction.predictions["all_reduce"]
    assert busbw == pytest.approx(2 * NIC, rel=0.12)
    assert says(with_prediction, 22).endswith(f"of the prediction of {busbw:.4g} GB/s")
    assert says(with_prediction, 22, hosts=["gpu001", "gpu002"]).startswith("pass")
    assert "of the bound of" in says(with_prediction, 12, name="broadcast")
