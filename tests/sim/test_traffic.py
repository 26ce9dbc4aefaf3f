import numpy as np
import pytest

from plait import ConfigError
from plait.sim import traffic
from plait.sim.flows import check_dependencies, join, make_flows
from plait.sim.loader import load
from plait.sim.model import MICROSECOND, MULTISHOT


def flows(entry, *, fabric=None, **keys):
    return load({"fabric": fabric or {"hosts": 16}, "traffic": entry}, keys).flows


def pairs(made):
    return list(zip(made.source.tolist(), made.destination.tolist(), strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_a_permutation_moves_every_host(seed):
    made = flows({"pattern": "permutation", "size": "1MB", "hosts": "2-8/2, 11"}, seed=seed)
    assert made.source.tolist() == sorted(made.destination.tolist()) == [2, 4, 6, 8, 11]
    assert (made.source != made.destination).all()


def test_the_seed_decides_the_traffic_and_entries_draw_apart():
    entry = {"pattern": "permutation", "size": 1}
    first = pairs(flows(entry))
    assert first == pairs(flows(entry, seed=1))
    assert first != pairs(flows(entry, seed=2**32 + 1))
    both = pairs(flows([entry, entry]))
    assert both[:16] == first != both[16:]


def test_an_incast_draws_distinct_senders():
    made = flows({"pattern": "incast", "size": 1, "to": 3, "senders": 10, "start": "5us"})
    assert len(set(made.source.tolist()) - {3}) == len(made) == 10
    assert set(made.destination.tolist()) == {3}
    assert set(made.start.tolist()) == {5 * MICROSECOND}
    assert len(flows({"pattern": "incast", "size": 1})) == 15


def test_all_to_all_covers_every_pair_once():
    made = flows({"pattern": "all-to-all", "size": 1})
    assert sorted(pairs(made)) == [(a, b) for a in range(16) for b in range(16) if a != b]
    assert (made.trigger == -1).all()


def test_all_to_all_in_turns_delays_only_its_first_flows():
    entry = {"pattern": "all_to_all", "size": 1, "hosts": "4-7", "at_a_time": 2, "start": "1ns"}
    made = flows(entry)
    assert pairs(made)[3:6] == [(5, 6), (5, 7), (5, 4)]
    assert made.trigger[3:6].tolist() == [-1, -1, 1]
    assert made.start[3:6].tolist() == [1000, 1000, 0]
    assert made.signal_flow[made.signal_trigger == 1].tolist() == [3, 4, 5]
    assert (made.trigger_count == MULTISHOT).all()


def test_poisson_arrivals_offer_the_load_of_all_planes():
    cdf = [["1KB", "50%"], ["3KB", "90%"], ["100KB", "100%"]]
    made = flows(
        {"pattern": "poisson", "load": "40%", "duration": "10ms", "cdf": cdf},
        fabric={"hosts": 16, "nic_speed": "200G", "planes": 2},
    )
    assert made.size.sum() * 8 / 0.01 / 16 == pytest.approx(0.4 * 200e9, rel=0.02)
    assert np.mean(made.size == 1000) == pytest.approx(0.5, abs=0.01)
    assert np.mean(made.size <= 2000) == pytest.approx(0.7, abs=0.01)
    assert len(set(pairs(made))) == 16 * 15
    assert (made.source != made.destination).all()
    gaps = np.diff(made.start[made.source == 5])
    assert gaps.std() / gaps.mean() == pytest.approx(1, abs=0.05)


def test_a_distribution_of_empty_flows_still_sends_a_byte():
    sizes = traffic.Sizes(((0, 0), (0, 1)))
    assert sizes.draw(3, traffic.random_source(1, 0)).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "entry",
    [
        {"pattern": "all_to_all", "size": 1},
        {"pattern": "poisson", "size": 1, "load": "100%", "duration": "1h"} | {"hosts": "0-1"},
    ],
)
def test_traffic_beyond_the_limit_is_refused_with_its_size(entry):
    with pytest.raises(ConfigError, match=r"[\d,]{13,} flows are over the limit"):
        flows(entry, fabric={"hosts": 131072, "leaf_ports": 512})


def test_joined_lists_keep_their_own_triggers_and_connections():
    chain = make_flows([0, 1], 2, 1, trigger=[-1, 0], trigger_count=[1], signals=[(0, 0, True)])
    named = make_flows([0, 0], 2, 1, connection=0, names=["a", "b"])
    joined = join([chain, named, chain])
    assert joined.trigger.tolist() == [-1, 0, -1, -1, -1, 1]
    assert joined.connection.tolist() == [0, 1, 2, 2, 4, 5]
    assert (joined.signal_flow.tolist(), joined.signal_trigger.tolist()) == ([0, 4], [0, 1])
    assert joined.names == ("0", "1", "a", "b", "4", "5")


def test_a_long_cycle_is_named_briefly_and_without_the_flows_behind_it():
    count = 5000
    signals = [(1, 0, False)] + [(n % (count - 1) + 1, n, False) for n in range(1, count)]
    ring = make_flows(
        np.zeros(count), 1, 1, trigger=np.arange(count), trigger_count=[1] * count, signals=signals
    )
    with pytest.raises(
        ConfigError, match=r"^line 1: .*: 1 -> 2 -> 3 -> 4 -> 5 -> 6 -> \.\.\. -> 1$"
    ):
        check_dependencies(ring, "line {}".format)
