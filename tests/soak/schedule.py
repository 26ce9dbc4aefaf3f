"""The order of a soak's episodes, and the stopping of its processes."""

import sys
import time

from tests.soak import episodes
from tests.soak.growth import LEAST_SAMPLES, Sample

_EPISODES = (
    episodes.traffic,
    episodes.new_group,
    episodes.new_connection,
    episodes.new_endpoint,
    episodes.close_group_in_use,
    episodes.close_connection_in_use,
)
_CYCLES_PER_OUTAGE = 5  # an outage is mostly waiting
_LONGEST_PAUSE = 1.0


def soak(crew, seconds):
    """Returns a sample from the end of each cycle, when every process is at rest."""
    crew.play(episodes.settle)
    samples, start = [], time.monotonic()
    while True:
        cycle(crew)
        if len(samples) % _CYCLES_PER_OUTAGE == 0:
            outage(crew)
        samples.append(Sample(elapsed := time.monotonic() - start, crew.measure()))
        if sys.stderr.isatty():
            print(f"{elapsed:.0f} of {seconds:.0f} s", end="\r", file=sys.stderr)
        if elapsed >= seconds and len(samples) >= LEAST_SAMPLES:
            crew.dismiss()
            return samples


def cycle(crew):
    for episode in crew.random.sample(_EPISODES, len(_EPISODES)):
        crew.play(episode)
    pause(crew)


def pause(crew):
    """Stops some processes, or all, for less than the timeout. Nothing may fail."""
    random = crew.random
    crew.begin(episodes.traffic)
    time.sleep(random.uniform(0, 0.1))
    with crew.stopped(random.sample(crew.ranks, random.randint(1, len(crew.ranks)))):
        time.sleep(random.uniform(0, _LONGEST_PAUSE))
    crew.collect()
    crew.tally["stops within the timeout"] += 1


def outage(crew):
    """Stops one process until the others have given it up. Their endpoints are used again."""
    victim = crew.random.choice(crew.ranks)
    crew.play(episodes.depend_on, victim=victim)
    with crew.stopped([victim]):
        crew.play(episodes.bear_loss, [rank for rank in crew.ranks if rank != victim])
    crew.play(episodes.bear_loss, [victim])
    crew.tally["stops beyond the timeout"] += 1
