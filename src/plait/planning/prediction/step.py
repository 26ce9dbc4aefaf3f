"""A training step, from fewer replicas of the model, and fewer and thinner layers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction
from math import lcm
from typing import TYPE_CHECKING

from plait.errors import ConfigError
from plait.planning.plans import TODAY
from plait.planning.prediction.job import Job
from plait.planning.prediction.part import Part
from plait.planning.simulation import Keys, setting
from plait.planning.values import ceil_div, counted, speed
from plait.sim.effort import effort
from plait.sim.jobs.language import dimensions
from plait.sim.jobs.recommendation import dense_parameters
from plait.sim.jobs.results import idle_cost_per_day
from plait.sim.jobs.schema import Language
from plait.sim.loader import load
from plait.sim.sweeps.cases import Case

if TYPE_CHECKING:
    from plait.planning.plans import Plan
    from plait.sim.model import Experiment

_PACKETS, _MOST_PACKETS = 16_000_000, 64_000_000
_LEAST_CALL = 8_000_000  # bytes; thinner ones are mostly latency
_LAYERS = (2, 3)  # of a stage. With fewer, no layer overlaps with two neighbours' calls
_REPLICAS = (8, 4, 2)  # the first that is quick enough
_NICS_FOR_REPLICAS, _MOST_NICS = 1024, 4096
_QUICK_SECONDS, _MOST_SECONDS = 150, 300
# What one core takes to simulate, roughly. They are fixed so that any machine picks the same part.
_PACKET_SECONDS, _CALL_SECONDS, _PEER_SECONDS = 1.5e-6, 150e-6, 30e-6


class Step:
    """Raises `ConfigError` if the job does not fit the plan, or no part of it can be simulated."""

    def __init__(self, plan: Plan, job: Job) -> None:
        self._job, model = job, job.model
        self._nics, gpus_per_node = plan.design.nics.per_node, plan.cluster.gpus_per_node
        self._gpus_per_nic = Fraction(gpus_per_node, self._nics)
        self._tensor = Fraction(1)
        """In NICs. If that is a fraction, a group is its numerator, and takes a larger batch."""
        self._layers, self._stages, experts = [1], 1, 1
        if isinstance(model, Language):
            self._tensor = model.tensor / self._gpus_per_nic
            self._stages, experts = model.pipeline, model.expert
            count = dimensions(model)[0]
            few = [layers * model.pipeline for layers in _LAYERS]
            self._layers = few if count > sum(few) else [count]

        replica = self._tensor.numerator * self._stages  # in NICs
        unit, nodes = lcm(replica * experts, self._nics) // self._nics, _servers_of(job, plan)
        if unit > nodes:
            raise ConfigError(f"it needs {counted(unit, 'server')}, and has {nodes:,}")
        whole = Part(plan.design.sizing, nodes - nodes % unit)
        self.gpus = whole.nodes * gpus_per_node

        for part in _parts(whole, replica, unit):
            if (seconds := self._prepare(plan, part)) <= _QUICK_SECONDS:
                break
        if seconds > _MOST_SECONDS:
            smaller = "micro_batches or pipeline" if isinstance(model, Language) else "batch"
            raise ConfigError(
                f"its smallest part would take about {seconds / 60:,.0f} minutes to simulate, and "
                f"the limit is {_MOST_SECONDS // 60}: lower {smaller}, or add the job to the "
                "plan's scenario"
            )

    def _prepare(self, plan: Plan, part: Part) -> float:
        """Makes the cases for this part, and returns about how many seconds they will take."""
        job, scenario = self._job, setting(plan, part.clos)[0]
        if job.scale_up_bps:
            scenario["fabric"]["scale_up_speed"] = speed(job.scale_up_bps * self._scale_up_factor)

        def scenarios(thinning: int) -> list[Keys]:
            hosts = scenario | {"accelerator": job.host(float(self._gpus_per_nic), thinning)}
            return [hosts | {"traffic": self._traffic(n, thinning)} for n in self._layers]

        experiments = [load(each, {}) for each in scenarios(1)]
        packets = sum(effort(each).packets for each in experiments)
        self._thinning = self._thinning_for(packets)
        self.cases = [Case(each) for each in scenarios(self._thinning)]
        self.simulated = {
            "nodes": part.nodes,
            "layers": self._layers if isinstance(job.model, Language) else None,
            "thinning": self._thinning,
            "fabric": scenario["fabric"],
        }
        return packets / self._thinning * _PACKET_SECONDS + sum(map(_call_seconds, experiments))

    @property
    def leaves_out_tensor_calls(self) -> bool:
        model = self._job.model
        return isinstance(model, Language) and self._tensor.numerator == 1 < model.tensor

    def _thinning_for(self, packets: int) -> int:
        model, wanted = self._job.model, max(1, ceil_div(packets, _PACKETS))
        if not isinstance(model, Language):  # tables come whole
            divisors = (n for n in range(wanted, model.tables) if model.tables % n == 0)
            return next(divisors, model.tables)
        activations = model.sequence * model.micro_batch * dimensions(model)[1] * model.width
        harmless = int(activations // _LEAST_CALL) if self._tensor.numerator > 1 else wanted
        return max(1, min(wanted, harmless), ceil_div(packets, _MOST_PACKETS))

    @property
    def _scale_up_factor(self) -> float:
        """With which a tensor group of NICs takes as long to sum as that of their GPUs would."""
        model, hosts = self._job.model, self._tensor.numerator
        if isinstance(model, Language) and min(hosts, model.tensor) > 1:
            return self._tensor.denominator * (1 - 1 / hosts) / (1 - 1 / model.tensor)
        return float(self._gpus_per_nic)

    def _traffic(self, layers: int, thinning: int) -> Keys:
        """Thinning divides the computing and the bytes of every call alike."""
        model = self._job.model
        if not isinstance(model, Language):
            return self._job.keys | {
                "dense_parameters": max(1, dense_parameters(model) / thinning),
                "batch": max(1, round(model.batch * self._gpus_per_nic)),
                "tables": model.tables // thinning,
            }
        count, hidden = dimensions(model)
        return self._job.keys | {
            "parameters": max(1, model.parameters * layers / count / thinning),
            "layers": layers,
            "hidden": max(1, round(hidden / thinning)),
            "tensor": self._tensor.numerator,
            "micro_batch": model.micro_batch * self._tensor.denominator,
            "data": None,
        }

    def conclude(self, summaries: Sequence[Keys]) -> Keys:
        jobs = [summary["jobs"][0] for summary in summaries]
        step = self._in_full([job["step_ms"]["mean"] for job in jobs])
        compute = self._in_full([job["compute_ms"] for job in jobs])
        utilisation = compute / step if step > compute else 1
        cost = idle_cost_per_day(self.gpus, utilisation, self._job.accelerator.price_per_hour)
        return {
            "step_ms": round(max(step, compute), 3),
            "compute_ms": round(compute, 3),
            "gpu_utilisation": round(utilisation, 4),
            "idle_cost_usd_per_day": cost and round(cost, 2),
        }

    def _in_full(self, times: list[float]) -> float:
        """Every further layer adds what the last one did."""
        time, model = times[-1], self._job.model
        if isinstance(model, Language) and len(times) > 1:
            further = (dimensions(model)[0] - self._layers[-1]) / self._stages
            time += further * (times[-1] - times[-2])
        return time * self._thinning


def _servers_of(job: Job, plan: Plan) -> int:
    """All of today's, unless the job gives its replicas."""
    model, nodes, gpus = job.model, plan.design.stages[TODAY].nodes, plan.cluster.gpus_per_node
    if not (isinstance(model, Language) and model.data):
        return nodes
    wanted = model.data * model.tensor * model.pipeline
    if wanted % gpus or wanted > nodes * gpus:
        raise ConfigError(
            f"data x tensor x pipeline is {wanted:,} GPUs, which must be whole servers, and at "
            f"most {nodes * gpus:,}"
        )
    return wanted // gpus


def _parts(whole: Part, replica: int, unit: int) -> Iterator[Part]:
    """Ever smaller ones. A replica has so many NICs, and a part's servers come in such units."""
    per_node = whole.sizing.need.nics_per_node

    def servers(replicas: int) -> int:
        nics = max(2 * replica, min(replicas * replica, _NICS_FOR_REPLICAS))
        least = max(whole.affordable_nodes, ceil_div(nics, per_node))
        return min(ceil_div(least, unit) * unit, whole.nodes)

    for nodes in dict.fromkeys(map(servers, _REPLICAS)):
        if nodes * per_node > _MOST_NICS:
            raise ConfigError(f"its smallest part has over {_MOST_NICS:,} NICs")
        yield whole.shrunk(nodes)


def _call_seconds(experiment: Experiment) -> float:
    """Thinning makes calls smaller but no fewer, and a deep pipeline makes millions."""
    (job,) = experiment.jobs
    groups, programs = job.step
    calls = (call for program in programs for call in program.calls)
    peers = (groups[call.group].shape[1] - 1 if call.collective else 1 for call in calls)
    return len(job.hosts) / len(programs) * sum(_CALL_SECONDS + n * _PEER_SECONDS for n in peers)
