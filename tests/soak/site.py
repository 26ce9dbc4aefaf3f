"""What one process keeps on one protocol, from the start of a soak to its end."""

import hashlib
import random
import threading

import plait
from tests.conftest import loopback
from tests.soak.threads import meanwhile

PLANES = 3
PATIENT, HASTY = 30, 2  # the timeouts of the two endpoints


class FolderStore:
    """Set-up reads each key once, which removes it."""

    def __init__(self, folder, prefix):
        self._folder, self._prefix = folder, prefix

    def set(self, key, value):
        path = self._path(key)
        path.with_suffix(".new").write_bytes(value)
        path.with_suffix(".new").rename(path)

    def get(self, key):
        if not (path := self._path(key)).exists():
            return None
        value = path.read_bytes()
        path.unlink()
        return value

    def _path(self, key):
        return self._folder / hashlib.sha256(f"{self._prefix} {key}".encode()).hexdigest()


class Site:
    """The ranks form a ring: each writes to the next, and checks what the previous one wrote.

    `episodes.settle` adds the connections and the group.
    """

    def __init__(self, protocol, rank, ranks, folder):
        self.protocol, self.rank, self.ranks, self._folder = protocol, rank, ranks, folder
        self.home, self.hasty = self.open_endpoint(), self.open_endpoint(timeout=HASTY)
        self._counts = []

    def open_endpoint(self, **options):
        options = {"timeout": PATIENT, "entropies": 4 * PLANES} | options
        return plait.Endpoint(loopback(PLANES), protocol=self.protocol, **options)

    def open_group(self, endpoint, name="group", **options):
        place = self.store, self.rank, self.ranks
        return plait.Communicator(endpoint, *place, name=name, timeout=PATIENT, **options)

    def play(self, episode, seed):
        self.seed = f"{seed} {self.protocol}"
        self.store = FolderStore(self._folder, self.seed)
        calm = threading.Event()
        with meanwhile(lambda: self._change_faults(calm)):
            episode(self)
            calm.set()

    def dice(self, *purpose):
        """Rolls the same in every process, for the same purpose in the same episode."""
        return random.Random(f"{self.seed} {purpose}")

    def faults(self, dice):
        """Each end cuts at most one plane, so one is always left."""

        def sometimes(most):
            return dice.choice([0, dice.uniform(0, most)])

        return plait.Faults(
            loss=sometimes(0.05),
            reordering=sometimes(0.1),
            reordering_us=dice.uniform(10, 3000),
            duplication=sometimes(0.05),
            corruption=sometimes(0.02),
            cut=dice.sample(range(PLANES), dice.choice([0, 0, 0, 1])),
            seed=dice.getrandbits(32),
        )

    def count(self, name):
        self._counts.append(name)

    def take_counts(self):
        counts, self._counts = self._counts, []
        return counts

    def _change_faults(self, calm):
        dice = self.dice("faults", self.rank)
        while True:
            self.home.inject(self.faults(dice))
            self.count("changes of faults")
            if calm.wait(dice.uniform(0.02, 0.3)):
                return
