import pytest

from plait.collectives import mesh


@pytest.fixture(autouse=True)
def _no_stale_results(junk_in_new_arrays):
    """An output that a collective leaves unwritten must not be right by chance."""


@pytest.fixture
def short_slices(monkeypatch):
    """So that small arrays go round the lanes several times."""
    monkeypatch.setattr(mesh, "_LONGEST_SLICE", mesh._SHORTEST_SLICE)
    monkeypatch.setattr(mesh, "_MOST_LANES", 2)
