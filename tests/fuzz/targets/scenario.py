"""A scenario, loaded but not run. What follows a zero byte is the file ``other.yaml``."""

from plait.config import Section
from plait.sim import schema
from plait.sim.jobs import schema as job_schema
from plait.sim.jobs.accelerator import Accelerator
from plait.sim.loader import load
from tests.fuzz.documents import ROOT, attempt, words

_DEFINED = [*vars(schema).values(), *vars(job_schema).values(), Accelerator]
WORDS = words(*(each for each in _DEFINED if isinstance(each, type) and issubclass(each, Section)))

_EVERYTHING = b"""\
accelerator: {base: other.yaml, launch: 1us}
fabric: {hosts: 16, planes: 2, tiers: 3, oversubscription: 2:1, hosts_per_server: 2}
protocol: metaroce
switches: {shared_buffer: 1MB, alpha: 1/8, classes: [{name: a}, {name: b, weight: 2}]}
transport:
\tpmtu: 4096
\tmrc: {mpr: 4}
\tmetaroce: {min_rto: 100us, beta: 0.5, drained: [1], sack_mode: timed}
\troce: {g: 1/256, min_rate: 1G, nics: {hosts: 0-3, dcqcn: paper}}
traffic:
- &all {pattern: all_to_all, size: 1KB, hosts: 0-7/2, at_a_time: 1}
- {<<: *all, class: b, start: 1us}
- {model: language, parameters: 1M, experts: 2, expert: 2, sharded: true, jitter: 1%}
faults:
- {kind: drop, link: [0, p0.leaf0], index: 0, packet: ack, nth: 2, duration: 1us}
- {kind: slow, switch: p1.spine0, speed: 10%, one_way: yes}
\0"""


def seeds():
    yield from (path.read_bytes() for path in sorted(ROOT.glob("examples/*.yaml")))
    yield _EVERYTHING + (ROOT / "src/plait/sim/jobs/accelerators/h100.yaml").read_bytes()


def run(data):
    scenario, _, other = data.partition(b"\0")
    attempt(lambda: load("scenario.yaml", {}), scenario=scenario, other=other)
