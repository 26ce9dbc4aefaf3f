"""Training steps, against the closed forms of the literature."""

from dataclasses import replace

import numpy as np
import pytest

from plait import ConfigError
from plait.config import Document
from plait.sim import Results, effort, runner, simulate
from plait.sim.jobs import accelerator, plans
from plait.sim.jobs.program import Call, Program
from plait.sim.loader import load

FAST = {"flops": "100T", "memory_bandwidth": "1000TB/s", "price_per_hour": 2}
LAYERS, HIDDEN, TOKENS = 4, 256, 1024
PARAMETERS = 12 * LAYERS * HIDDEN**2
SMALL = {"model": "language", "parameters": PARAMETERS, "layers": LAYERS, "sequence": TOKENS}


def train(count=4, figures=(), fabric=(), settings=(), **keys):
    return simulate(
        {
            "accelerator": {**FAST, **dict(figures)},
            "fabric": {"hosts": count, **dict(fabric)},
            "traffic": {**SMALL, **keys},
            **dict(settings),
        }
    )


def job(*arguments, **keys):
    (summary,) = train(*arguments, **keys).summary()["jobs"]
    assert summary["why"] is None
    return summary


def traffic(results):
    """Bytes in all the calls of each kind of group, and its size."""
    totals = {}
    for kind in results.summary()["collectives"]:
        key = kind["group"], kind["collective"], kind["ranks"]
        totals[key] = totals.get(key, 0) + kind["calls"] * kind["size_bytes"]
    return totals


def test_a_token_costs_six_operations_for_each_parameter_and_its_attention():
    flops = TOKENS * (6 * PARAMETERS + 6 * LAYERS * HIDDEN * TOKENS)
    alone = job(1)
    assert alone["step_ms"]["mean"] == pytest.approx(flops / 100e12 * 1e3, rel=1e-3)
    assert (alone["gpu_utilisation"], alone["idle_cost_usd_per_day"]) == (1, 0)
    assert job(1, {"efficiency": "50%"})["compute_ms"] == pytest.approx(
        2 * alone["compute_ms"], 1e-3
    )


def test_the_shape_of_llama_7b_follows_from_its_size():
    kinds = train(2, parameters="6.5B", layers=None, tensor=2, sequence=1).summary()["collectives"]
    assert kinds[0]["calls"] == 4 * 32
    assert kinds[0]["size_bytes"] == pytest.approx(2 * 4096, rel=0.01)


@pytest.mark.parametrize(("stages", "micro_batches"), [(2, 2), (4, 2), (4, 16)])
def test_a_pipeline_has_megatrons_bubble(stages, micro_batches):
    summary = job(stages, pipeline=stages, micro_batches=micro_batches)
    bubble = summary["waiting_ms"] / summary["compute_ms"]
    assert bubble == pytest.approx((stages - 1) / micro_batches, rel=1e-3)
    assert summary["exposed_communication_ms"] > 0


def test_each_kind_of_parallelism_moves_what_it_should():
    activations, weights = 2 * TOKENS * HIDDEN, 2 * PARAMETERS
    assert traffic(train(8, tensor=2, pipeline=2, micro_batches=3)) == {
        ("tensor", "all_reduce", 2): 2 * 3 * LAYERS * 4 * activations,  # in each of two replicas
        ("data", "all_reduce", 2): weights,
    }
    assert traffic(train(sharded=True, precision="fp32")) == {
        ("data", "all_gather", 4): 2 * 2 * weights,
        ("data", "reduce_scatter", 4): 2 * weights,
    }
    assert traffic(train(experts=4, expert=2, parameters=3 * PARAMETERS)) == {
        ("expert", "all_to_all", 2): 2 * LAYERS * 4 * 2 * activations,  # two experts for a token
        ("data", "all_reduce", 4): weights // 3,
        ("replicas", "all_reduce", 2): 4 * weights * 2 // 3,
    }


def test_gradients_hide_behind_the_backward_pass_but_for_the_last_layer():
    results = train(figures={"flops": "1T"})
    (summary,), (calls,) = (results.summary()[key] for key in ("jobs", "collectives"))
    assert summary["exposed_communication_ms"] * 1e3 == pytest.approx(
        calls["time_us"]["mean"], 0.02
    )


def test_a_slow_network_leaves_all_but_the_first_layers_backward_pass_idle():
    results = train(fabric={"nic_speed": "1G"})
    (summary,) = results.summary()["jobs"]
    before = summary["compute_ms"] * (1 + 2 / LAYERS) / 3
    assert summary["step_ms"]["mean"] == pytest.approx(
        before + results.calls["time_us"].sum() / 1e3, 1e-3
    )
    idle = 1 - summary["compute_ms"] / summary["step_ms"]["mean"]
    assert summary["idle_cost_usd_per_day"] == pytest.approx(idle * 4 * 24 * 2, 1e-3)


def test_compute_slows_only_while_a_collective_runs():
    figures = {"flops": "1T"}
    plain, results = job(figures=figures), train(figures={**figures, "interference": "25%"})
    overlapped = results.calls["time_us"][:-1].sum() / 1e3
    extra = results.summary()["jobs"][0]["step_ms"]["mean"] - plain["step_ms"]["mean"]
    assert extra == pytest.approx(overlapped * (1 - 1 / 1.25), rel=0.05)


def test_all_wait_for_a_straggler():
    summary = job(figures={"flops": "1T"}, stragglers={"hosts": 2, "slowdown": 1.5})
    assert summary["waiting_ms"] == pytest.approx(summary["compute_ms"] / 2, rel=1e-3)


def test_jitter_costs_the_slowest_ranks_share():
    """The mean of the largest of n exponential values is the n-th harmonic number."""
    summary = job(8, fabric={"hosts_per_server": 8}, layers=1, jitter="10%", steps=400)
    harmonic = sum(1 / n for n in range(1, 9))
    assert summary["waiting_ms"] / summary["compute_ms"] == pytest.approx(0.1 * harmonic, rel=0.08)
    assert summary["step_ms"]["p99"] > 1.15 * summary["step_ms"]["p50"]


def test_two_jobs_share_an_uplink():
    def steps(*hosts):
        fabric = {"hosts": 4, "hosts_per_leaf": 2, "tiers": 2, "oversubscription": "2:1"}
        entries = [{**SMALL, "parameters": "30M", "sequence": 1, "hosts": each} for each in hosts]
        jobs = simulate({"accelerator": FAST, "fabric": fabric, "traffic": entries}).summary()[
            "jobs"
        ]
        return {each["name"]: each["step_ms"]["mean"] for each in jobs}

    twice = 2 * steps("0,2")["language"]
    assert steps("0,2", "1,3") == pytest.approx({"language": twice, "language 2": twice}, rel=0.1)


def test_a_checkpoint_follows_its_step_in_its_own_class():
    classes = [{"name": "training"}, {"name": "storage"}]
    results = train(
        6,
        settings={"switches": {"classes": classes}},
        hosts="0-3",
        steps=5,
        checkpoint={"every": 2, "to": "4-5", "class": "storage"},
    )
    flows, ends = results.flows, results.steps["end_us"]
    assert flows["start_us"] == pytest.approx(np.repeat(ends[[1, 3]], 4), abs=0.002)
    assert flows["size_bytes"].sum() == 2 * 14 * PARAMETERS
    assert (set(flows["class"]), flows["destination"].tolist()) == ({"storage"}, [4, 5] * 4)
    assert not results.stuck


def test_a_recommendation_model_exchanges_indices_embeddings_and_gradients():
    model = {"model": "recommendation", "parameters": "1B", "tables": 8, "batch": 512, "pooling": 5}
    results = simulate({"accelerator": FAST, "fabric": {"hosts": 4}, "traffic": model})
    assert traffic(results) == {
        ("embeddings", "all_to_all", 4): 512 * 8 * (2 * 128 * 2 + 5 * 4),
        ("data", "all_reduce", 4): 2 * 10**6,
    }
    (summary,) = results.summary()["jobs"]
    assert summary["compute_ms"] == pytest.approx(6 * 512 * 1e6 / 100e9, rel=0.01)


def test_a_ranks_timeline_has_no_gap():
    results = train(pipeline=2, steps=2)
    spans = results.timeline
    for rank in range(4):
        own = (spans["rank"] == rank) & np.isin(spans["activity"], ["compute", "wait"])
        np.testing.assert_array_equal(spans["start_us"][own], [0, *spans["end_us"][own][:-1]])
    assert spans["end_us"].max() == results.steps["end_us"][-1] == results.summary()["end_us"]


# Accelerators.


@pytest.mark.parametrize("name", accelerator.built_in())
def test_every_figure_of_a_built_in_accelerator_has_its_source(name):
    read = accelerator.read(Document({"accelerator": name.upper()}), "accelerator")
    assert set(read.sources) == read.model_fields_set - {"name", "sources"}


def test_an_accelerator_shapes_the_fabric_unless_that_says_otherwise(tmp_path):
    (tmp_path / "mine.yaml").write_text("nics: 3\nnic_speed: 50G\nhosts_per_server: 2\n")
    (tmp_path / "s.yaml").write_text(
        "accelerator: {base: mine.yaml, scale_up_nics: 1}\n"
        "fabric: {hosts: 4}\ntraffic: {collective: barrier}\n"
    )

    def rates(**keys):
        links = simulate(tmp_path / "s.yaml", **keys).links
        return links["rate_gbps"][links["from"] == "host0"].tolist()

    assert rates() == [50, 50, 50]
    assert rates(**{"fabric.planes": 1, "fabric.hosts_per_server": 1}) == [100]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("model: language\n  parameters: 1M\n  tensor: 3", "3: traffic: data x tensor x pipeline"),
        ("model: language\n  parameters: 7 billion", "5: parameters: '7 billion' is not a number"),
        ("model: language\n  parameters: 1M\n  expert: 2", "6: expert: must divide the number"),
        (
            "model: language\n  parameters: 1M\n  algorithm: rung",
            "6: algorithm: no algorithm 'rung'",
        ),
        ("model: language\n  parameters: 1e15\n  tensor: 4\n  steps: 9999", "for over a day"),
        ("model: language\n  parameters: 1M\n  checkpoint: {to: 3}", "6: to: host 3 is in the job"),
        ("parameters: 1M\n  jitter: 1%", "3: traffic: needs the key 'model'"),
        ("model: vision\n  parameters: 1M", "4: model: 'vision' is unknown"),
        ("collective: all_reduce", "size: is required"),
        ("collective: gather\n  size: 1M\n  group_size: 3", "6: group_size: must divide"),
        ("collective: gather\n  size: 1M\n  hosts: 2", "needs at least two hosts"),
    ],
)
def test_a_bad_job_is_refused_on_its_line(tmp_path, lines, message):
    path = tmp_path / "s.yaml"
    path.write_text(f"accelerator: h100\nfabric: {{hosts: 4}}\ntraffic:\n  {lines}\n")
    with pytest.raises(ConfigError, match=message):
        simulate(path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (None, "a model needs the scenario's accelerator: one of b200, h100, mtia300"),
        ("h10", "neither a file nor a known accelerator.*h100"),
        ({"base": "h100", "engine": 3}, "accelerator.engine: unknown key"),
        ({"base": "mtia300", "scale_up_nics": 12}, "must leave one of the 12 nics"),
    ],
)
def test_a_bad_accelerator_is_refused(given, message):
    with pytest.raises(ConfigError, match=message):
        simulate({"accelerator": given, "fabric": {"hosts": 2}, "traffic": SMALL})


@pytest.mark.parametrize(
    "keys", [{"pipeline": 4}, {"stragglers": {"hosts": 0, "slowdown": 20}}, {"jitter": "100%"}]
)
def test_what_lengthens_a_step_counts_towards_the_longest_job(keys):
    """Undisturbed, each rank would compute for 20 hours."""
    stages = keys.get("pipeline", 1)
    model = {"parameters": 1.2e10 * stages, "sequence": 1, "micro_batches": 1, **keys}
    with pytest.raises(ConfigError, match="for over a day"):
        train(figures={"flops": "1M"}, **model)


def test_more_calls_than_memory_holds_are_refused_unless_the_run_is_stopped():
    model = {"tensor": 2, "layers": 4096, "steps": 100_000, "micro_batches": 2}
    with pytest.raises(ConfigError, match=r"needs about [\d.]+ T.* of memory"):
        train(**model)
    assert train(settings={"until": "1us"}, **model).summary()["end_us"] == 1


def test_a_job_knows_how_many_collectives_it_makes():
    results = train(8, tensor=2, pipeline=2, steps=2)
    assert results._experiment.jobs[0].collectives == len(results.calls["step"])


def test_a_checkpoint_is_said_to_wait_for_its_step():
    results = train(hosts="0-1", steps=2, checkpoint={"to": 3}, settings={"until": "1us"})
    assert set(results.stuck.values()) == {"it waits for a step that did not finish"}


def test_two_models_cannot_share_a_gpu():
    with pytest.raises(ConfigError, match="host 1 is already training 'language'"):
        simulate(
            {"accelerator": FAST, "fabric": {"hosts": 2}, "traffic": [SMALL, {**SMALL, "hosts": 1}]}
        )


@pytest.mark.parametrize("keys", [{"tensor": 4}, {"tensor": 4, "sharded": True}])
def test_a_misspelt_algorithm_is_refused_even_if_no_call_would_use_it(keys):
    with pytest.raises(ConfigError, match="algorithm: no algorithm 'rnig'"):
        train(algorithm="rnig", **keys)


BARRIER = {"fabric": {"hosts": 2}, "traffic": {"collective": "barrier"}}


def test_a_forecast_and_its_run_share_their_groups(monkeypatch):
    made, groups_of = [], plans.groups_of
    monkeypatch.setattr(plans, "groups_of", lambda *given: made.append(1) or groups_of(*given))
    experiment = load(BARRIER, {})
    effort.effort(experiment)
    runner.run(experiment)
    assert len(made) == 1


def test_ranks_that_wait_for_each_other_are_given_up():
    experiment = load(BARRIER, {})
    (job,) = experiment.jobs
    programs = [Program(job.step.groups) for _ in range(2)]
    for program, ahead in zip(programs, (1, -1), strict=True):
        program.call(Call("world", "recv", 8, ahead=ahead))
        program.call(Call("world", "send", 8, ahead=ahead))
    job = replace(job, step=job.step._replace(programs=programs))
    experiment = replace(experiment, jobs=(job,))
    (stuck,) = Results(experiment, runner.run(experiment)).summary()["stuck_jobs"]
    assert "its ranks wait, and nothing more is sent" in stuck["why"]
