"""Work whose every byte is checked. Both ends know what to expect from rolling the same dice."""

import numpy as np

from plait import commit

LONGEST = 1 << 20
SLOTS = 4
_SIZES = (1, 100, 4096, 5001, 70_000, LONGEST)
_ENDINGS = ("the sender called it off", "the receiver has closed")
_NOISE = np.random.default_rng(0).integers(0, 256, 2 * LONGEST, np.uint8)
_TERMS = _NOISE.view(np.int32)  # their sums wrap, so they are exact in any order


def payload(number):
    """A fresh array, so that a pin which is never released shows as growth."""
    start = number % LONGEST
    return _NOISE[start : start + _SIZES[number % len(_SIZES)]].copy()


def expect(actual, expected, what):
    assert np.array_equal(actual, expected), f"wrong bytes in {what}"


def collective(site, group, dice):
    ranks, rank = group.ranks, group.rank
    count = max(1, dice.choice(_SIZES) // (4 * ranks))
    starts = [dice.randrange(len(_TERMS) - ranks * count) for _ in range(ranks)]
    inputs = np.stack([_TERMS[n : n + ranks * count].reshape(ranks, count) for n in starts])
    own, total, root = inputs[rank].copy(), inputs.sum(0, np.int32), dice.randrange(ranks)
    calls = {
        "all_reduce": ((), total),
        "reduce_scatter": ((), total[rank : rank + 1]),
        "all_gather": ((), inputs),
        "all_to_all": ((), inputs[:, rank]),
        "broadcast": ((root,), inputs[root]),
    }
    name, (arguments, expected) = dice.choice(list(calls.items()))
    expect(getattr(group, name)(own, *arguments).wait(None), expected, name)
    site.count("collectives")


def write_slots(site, connection, dice):
    """Fills each of the peer's slots. An immediate says what a slot should hold."""
    slots = connection.region("slots", None)
    numbers = [dice.getrandbits(24) * SLOTS + slot for slot in range(SLOTS)]
    places = [(payload(number), slots, number % SLOTS * LONGEST) for number in numbers]
    for write in [
        connection.write(*at, immediate=n) for n, at in zip(numbers, places, strict=True)
    ]:
        write.wait(None)
    if site.protocol == "metaroce":
        data, *source = dice.choice(places)
        connection.read(copy := np.zeros_like(data), *source).wait(None)
        expect(copy, data, "a read")
        site.count("reads")


def check_slots(site, connection, slots):
    for slot in range(SLOTS):
        number = connection.next_immediate().wait(None)
        assert number % SLOTS == slot, "an immediate was lost or repeated"
        expect(slots[slot, : len(data := payload(number))], data, "a write")
        site.count("plain writes")


def declare(receiver):
    """A region whose version says what it should hold."""
    return receiver.declare("value", payload(0), max_size=LONGEST, validators=_validate)


def _validate(candidate):
    return np.array_equal(candidate.array, payload(candidate.version))


def commit_values(site, sender, dice):
    """Returns the last version, or None if the connection or the sender has ended meanwhile."""
    versions = [dice.getrandbits(40) for _ in range(3)]
    for write in [sender.write("value", payload(version), version=version) for version in versions]:
        if not (result := write.wait(None)):
            assert result.outcome is commit.Outcome.IN_DOUBT or result.reason in _ENDINGS, result
            return None
        site.count("committed writes")
    return versions[-1]


def check_value(region, version=None):
    array, found = region.snapshot()
    assert version in (None, found), "a committed write is not there"
    expect(array, payload(found), "a committed write")
