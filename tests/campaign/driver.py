from plait import _core


class Driver(_core.SimDriver):
    """Knows every region, plait's own included, and lets a program close what a crash has left."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.keys, self._first_stats = set(), {}

    def add_region(self, key, *arguments):
        self.keys.add(key)
        return super().add_region(key, *arguments)

    def remove_region(self, key):
        self.keys.discard(key)
        super().remove_region(key)

    def connect(self, setup):
        super().connect(setup)
        self._first_stats[setup.qp] = super().stats(setup.qp)

    def stats(self, qp):
        """A connection takes its counters along as it closes, and a new engine has none for it."""
        return super().stats(qp) or self._first_stats[qp]
