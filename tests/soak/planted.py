"""Episodes with the faults that a soak is there to find."""

import ctypes
import mmap
import os
import sys
import threading

from tests.soak import loads
from tests.soak.growth import ALLOWED, Usage

_kept = []
_LEAKS = Usage(
    resident=lambda: mmap.mmap(-1, ALLOWED.resident, mmap.MAP_PRIVATE | mmap.MAP_POPULATE),
    heap=lambda: ctypes.CDLL(None).malloc(ALLOWED.heap),
    descriptors=lambda: os.dup(0),
    threads=lambda: threading.Thread(target=threading.Event().wait, daemon=True).start(),
    objects=lambda: [[] for _ in range(ALLOWED.objects)],
)


def leak(_site, kind):
    _kept.append(getattr(_LEAKS, kind)())


def damage(site):
    """Past the packet's CRC, where nothing guards a plain write."""
    site.home._station.driver.damage(count=10**6, min_size=4096)
    for turn in range(10):  # until one is long enough
        loads.write_slots(site, site.outward, site.dice(turn))
        loads.check_slots(site, site.inward, site.host.slots)


def hang(site):
    site.home.listen().accept(None)


def complain(_site):
    print("something", file=sys.stderr)
