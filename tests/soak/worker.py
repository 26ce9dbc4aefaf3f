"""One process of a soak. Any exception, on any thread, ends it."""

import faulthandler
import json
import logging
import os
import pkgutil
import signal
import sys
import threading
import traceback
from collections import Counter
from functools import partial
from pathlib import Path

from plait.children import follow_orders
from tests.soak.growth import measure
from tests.soak.site import Site
from tests.soak.threads import meanwhile


def main(rank, ranks, folder):
    faulthandler.enable()
    faulthandler.register(signal.SIGTERM, chain=True)
    threading.excepthook = _die
    logging.getLogger("plait").addFilter(lambda record: "does not answer" not in record.msg)
    sites = [Site(protocol, rank, ranks, folder) for protocol in ("mrc", "metaroce")]
    for order in follow_orders():
        result = None
        if order["task"] == "exit":
            return
        if order["task"] == "measure":
            result = measure()
        else:
            episode = partial(pkgutil.resolve_name(order["episode"]), **order["arguments"])
            with meanwhile(partial(sites[0].play, episode, order["seed"])):
                sites[1].play(episode, order["seed"])
        tally = Counter(name for site in sites for name in site.take_counts())
        print(json.dumps([result, tally]), flush=True)


def _die(failure):
    traceback.print_exception(failure.exc_value)
    os._exit(1)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
