"""What a seed stands for: a network, a workload, and when what goes wrong.

Times are in microseconds. The workload posts at each *beat*, and faults start close to beats, so
that they find packets in flight.
"""

import math
from dataclasses import dataclass
from random import Random

PROTOCOLS, PROFILES = ("mrc", "metaroce"), ("host", "spec")
WORKLOADS = ("verbs", "collectives", "commits")
FAULTS = {  # with their weights
    "loss": 3,
    "reordering": 3,
    "duplication": 3,
    "corruption": 3,
    "partition": 3,
    "black hole": 1,
    "flap": 2,
    "slow link": 1,
    "pause": 2,
    "restart": 1,
}
MILD = 0.02  # a share of packets that may be lost for any length of time

# Ten times the longest interval between probes.
_TIMEOUTS = {"spec": 100_000, "host": 2_000_000}
_FIRST_BEAT = 1000  # set-up is over by then
_SETTINGS = {
    "mrc": {
        "mpr": [1, 2],
        "max_immediates": [1, 3],
        "dynamic_mpr": [False],
        "trim_nacks": [False],
        "timestamps": [True],
        "service_time": [True],
    },
    "metaroce": {
        "flows": [1, 3, 32],
        "max_reads": [1, 2],
        "max_peer_reads": [1, 2],
        "max_messages": [1, 3],
        "sack_mode": ["off", "delayed", "immediate", "timed"],
        "resend_count": [0, 1, 3],
        "fwnd_max": [2, 16],
    },
}


@dataclass(frozen=True)
class Fault:
    kind: str
    start: int
    duration: int
    planes: tuple[int, ...]
    host: int | None = None
    """Whom it befalls, or None for all."""
    source: int | None = None
    """Of a partition: the host that `host` cannot hear, or None for all."""
    share: float = 1
    """Of packets; or of a slow link's speed."""
    delay: int = 0
    """The most by which a packet, or its copy, is late."""
    times: int = 1
    """How often a flapping link goes down."""

    @property
    def end(self):
        return self.start + self.duration

    def __str__(self):
        where = "all hosts" if self.host is None else f"host {self.host}"
        details = {
            f"from host {self.source}": self.source is not None,
            f"share {self.share:.0%}": self.share < 1,
            f"up to {self.delay:,} us late": self.delay,
            f"{self.times} times": self.times > 1,
        }
        shown = [text for text, applies in details.items() if applies]
        return ", ".join(
            [f"{self.kind} for {self.duration:,} us", where, f"planes {list(self.planes)}", *shown]
        )


class Dice(Random):
    def chance(self, probability):
        return self.random() < probability

    def spread(self, low, high):
        """A whole number, with every order of magnitude as likely as any other."""
        return round(math.exp(self.uniform(math.log(low), math.log(high))))


class Schedule:
    def __init__(self, seed):
        self.seed, self._dice = seed, Dice(f"schedule {seed}")
        # In turn, so that any twelve seeds in a row have every combination.
        self.protocol, self.profile = PROTOCOLS[seed % 2], PROFILES[seed // 2 % 2]
        self.workload, self.timeout = WORKLOADS[seed // 4 % 3], _TIMEOUTS[self.profile]
        self._draw_network()
        self._draw_faults()

    @property
    def healed_at(self):
        """By then the last of the late packets has arrived too."""
        return max(fault.end + fault.delay for fault in self.faults)

    def __str__(self):
        events = [(beat, "the workload posts") for beat in self.beats]
        events += [(fault.start, str(fault)) for fault in self.faults]
        return "\n".join(
            [
                f"seed {self.seed}: {self.workload} on {self.protocol}, profile {self.profile}, "
                f"timeout {self.timeout:,} us",
                f"fabric {self.fabric}\nswitches {self.switches}\ntransport {self.transport}",
                *(f"{time:>12,} us  {what}" for time, what in sorted(events)),
                f"{self.healed_at:>12,} us  healed",
            ]
        )

    def _draw_network(self):
        dice = self._dice
        self.hosts, self.planes = dice.choice([2, 2, 3, 3, 4, 5]), dice.randint(1, 4)
        self.fabric = {
            "hosts": self.hosts,
            "hosts_per_leaf": 1 if self.hosts == 2 else 2,
            "planes": self.planes,
        }
        self.switches = {"routing": dice.choice(["ecmp", "ecmp", "adaptive", "srv6"])}
        if dice.chance(0.2):
            self.switches["queue"] = dice.choice([20_000, 50_000])
        settings = _SETTINGS[self.protocol].items()
        self.transport = {
            "pmtu": dice.choice([1024, 4096]),
            self.protocol: {key: dice.choice(some) for key, some in settings if dice.chance(0.15)},
        }

    def _draw_faults(self):
        dice = self._dice
        span = dice.spread(100, self.timeout // 30)
        self.beats = [_FIRST_BEAT + dice.randrange(span) for _ in range(dice.randint(2, 3))]
        self.faults = []
        if dice.chance(0.25):
            self._add_long_fault()
        for kind in dice.choices(list(FAULTS), list(FAULTS.values()), k=dice.randint(2, 7)):
            fault = self._add(kind, dice.spread(20, 2 * span), dice.uniform(2 * MILD, 0.6))
            if kind == "restart":
                self._follow_restart(fault)
        self.beats.sort()

    def _add_long_fault(self):
        """At most one, so that the network really is quiet after an outage."""
        dice = self._dice
        kind = dice.choice(["partition", "partition", "black hole", "flap", "pause", "loss"])
        fault = self._add(kind, round(self.timeout * dice.uniform(0.1, 1.6)), MILD)
        self.beats += [dice.randrange(fault.start, fault.end), fault.end + dice.spread(1, 1000)]

    def _follow_restart(self, restart):
        """Copies of what the old endpoint was sent reach the new one, while that is at work."""
        delay = 2 * restart.duration + 100
        copies = Fault(
            "duplication", restart.start - 40, 40, restart.planes, restart.host, delay=delay
        )
        self.faults.append(copies)
        self.beats.append(restart.end + 1)

    def _add(self, kind, duration, share):
        dice, planes = self._dice, tuple(range(self.planes))
        host, source = dice.sample(range(self.hosts), 2)
        start = dice.choice(self.beats) + dice.randint(-10, 25)
        if kind not in ("pause", "restart") and dice.chance(0.5):
            planes = tuple(sorted(dice.sample(planes, dice.randint(1, self.planes))))
        anyone = dice.choice([host, None])
        match kind:
            case "loss" | "corruption":
                details = {"host": anyone, "share": share}
            case "reordering" | "duplication":
                delay = dice.spread(2, self.timeout // 20)
                details = {"host": anyone, "share": share, "delay": delay}
            case "partition":
                details = {"host": host, "source": dice.choice([source, None])}
            case "black hole":
                details = {}
            case "flap":
                details = {"host": host, "times": dice.randint(1, 4)}
            case "slow link":
                details = {"host": host, "share": share / 4}
            case "pause" | "restart":
                details = {"host": host}
        self.faults.append(fault := Fault(kind, start, duration, planes, **details))
        return fault
