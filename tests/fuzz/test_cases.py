import pytest

from tests.fuzz import targets


@pytest.mark.parametrize("name", targets.NAMES)
def test_seeds_their_halves_and_past_failures_raise_nothing(name):
    target = targets.load(name)
    seeds = list(target.seeds())
    assert seeds
    past = [path.read_bytes() for path in sorted(targets.cases(name).glob("*"))]
    for data in [*seeds, *(seed[: len(seed) // 2] for seed in seeds), *past]:
        target.run(data)
