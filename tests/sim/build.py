"""Short ways to make and run experiments."""

import numpy as np

from plait.sim.model import MICROSECOND, Experiment, Fault, Flows, Switching, Transport
from plait.sim.runner import run

US = MICROSECOND
MS = 1000 * US


def flows(pairs, size, *, start=0, traffic_class=0, **chains):
    """A flow for each (source, destination). The other values are one for all, or one for each."""
    source, destination = np.array(pairs, np.int32).reshape(-1, 2).T
    columns = {
        "connection": np.arange(len(source)),
        "trigger": np.full(len(source), -1),
        "trigger_count": [],
        "signal_flow": [],
        "signal_trigger": [],
    } | chains
    on_arrival = columns.pop("signal_on_arrival", [False] * len(columns["signal_flow"]))
    return Flows(
        source=source,
        destination=destination,
        size=np.full(len(source), size, np.int64),
        start=np.full(len(source), start, np.int64),
        traffic_class=np.full(len(source), traffic_class, np.uint8),
        signal_on_arrival=np.array(on_arrival, bool),
        **{name: np.array(values, np.int32) for name, values in columns.items()},
    )


def permutation(hosts, seed=1):
    """One random cycle through all the hosts."""
    order = np.random.default_rng(seed).permutation(hosts)
    return np.stack([order, np.roll(order, 1)], axis=1)


def fault(kind, ports, start=0, end=None, **details):
    return Fault(
        kind=kind, ports=np.array(ports, np.int32).ravel(), start=start, end=end, **details
    )


def simulate(fabric, traffic, *, transport=None, switching=None, faults=(), **options):
    """`transport` and `switching` are dictionaries of arguments."""
    return run(
        Experiment(
            fabric=fabric,
            flows=traffic,
            transport=Transport(**(transport or {})),
            switching=Switching(**(switching or {})),
            faults=tuple(faults),
            **options,
        )
    )


def times(outcome):
    """Each flow's completion time, in microseconds. All must have finished."""
    assert not outcome.stuck, dict(list(outcome.stuck.items())[:3])
    return (outcome.finished - outcome.started) / US


def total(outcome, counter):
    return int(outcome.ports[counter].sum())
