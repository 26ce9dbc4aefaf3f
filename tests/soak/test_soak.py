"""A short soak, and proof that a soak can fail."""

import pytest

from tests.soak import episodes, planted, schedule
from tests.soak.crew import Crew, SoakError
from tests.soak.growth import Sample, Usage, find_growth, table


def test_one_cycle_gets_every_byte_right_and_leaves_no_descriptor_or_thread():
    with Crew(3, seed=1) as crew:
        crew.play(episodes.settle)
        before = crew.measure()
        schedule.cycle(crew)
        schedule.outage(crew)
        after = crew.measure()
        crew.dismiss()
    assert [(u.descriptors, u.threads) for u in after] == [
        (u.descriptors, u.threads) for u in before
    ]
    assert {"collectives", "plain writes", "committed writes", "reads"} <= set(crew.tally)


@pytest.mark.slow
def test_a_leak_of_each_kind_is_found_and_blamed_on_its_process():
    with Crew(2, seed=1) as crew:
        for kind in Usage._fields:
            samples = []
            for seconds in range(3):
                crew.play(planted.leak, [1], kind=kind)
                samples.append(Sample(seconds, crew.measure()))
            assert [(each.rank, each.kind) for each in find_growth(samples)] == [(1, kind)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("episode", "text"),
    [
        (planted.damage, "wrong bytes in a (write|read)"),
        (planted.hang, r"(?s)rank 0 hung for 1 s in hang.*in accept"),
        (planted.complain, "rank 0 printed something"),
    ],
)
def test_a_planted_fault_fails_the_soak(episode, text):
    with Crew(2, seed=1) as crew:
        crew.play(episodes.settle)
        if episode is planted.hang:
            crew.patience = 1
        with pytest.raises(SoakError, match=text):
            crew.play(episode)


def test_neither_warming_up_nor_a_peak_counts_as_growth():
    counts = [10, 20, 30, 30, 35, 30, 90, 30, 40]
    samples = [Sample(n, [Usage(0, 0, count, 0, 0)]) for n, count in enumerate(counts)]
    assert find_growth(samples) == []
    assert [int(line.split()[4]) for line in table(samples).splitlines()[1:]] == counts
