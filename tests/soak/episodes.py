"""What the processes do together. Waits have no timeout: the crew is what notices a hang."""

import contextlib
import time
from functools import partial

import numpy as np

import plait
from plait import commit
from tests.soak import loads
from tests.soak.growth import make_resident
from tests.soak.site import PATIENT
from tests.soak.threads import meanwhile

_CHUNK = loads.LONGEST // 4


class Host:
    """What an endpoint offers to the previous rank."""

    def __init__(self, endpoint):
        self.slots = np.zeros((loads.SLOTS, loads.LONGEST), np.uint8)
        endpoint.register(self.slots, "slots")
        self.value = loads.declare(commit.Receiver(endpoint, timeout=PATIENT))
        self.listener = endpoint.listen()


def settle(site):
    """What is made here lasts for the whole soak."""
    site.world, site.host = site.open_group(site.home), Host(site.home)
    for staging in filter(None, site.world._group.mesh.staging):
        make_resident(staging)  # or that would happen bit by bit, for minutes
    site.outward, site.inward = _join_ring(site, site.host)
    site.sender, site.courier = _new_sender(site.outward), _new_sender(site.outward)


def traffic(site):
    """The group and the connections that last, all in use at once."""
    for turn in range(4):
        with meanwhile(partial(_run_collectives, site, site.world, turn)):
            version = _exchange(site, site.outward, site.sender, site.inward, site.host, turn)
        loads.check_value(site.host.value, _pass_on(site, version))
        site.world.barrier().wait(None)


def new_group(site):
    verify = site.dice().choice(["none", "transfers", "arithmetic"])
    with site.open_group(site.home, verify=verify) as group:
        _run_collectives(site, group, 0)
    site.count("groups made")


def new_connection(site):
    outward, inward = _join_ring(site, site.host)
    with outward, inward:
        site.courier.resume(outward, None)
        version = _exchange(site, outward, site.courier, inward, site.host)
        loads.check_value(site.host.value, _pass_on(site, version))


def new_endpoint(site):
    with _visit(site) as (_, host, outward, inward):
        version = _exchange(site, outward, _new_sender(outward), inward, host)
        loads.check_value(host.value, _pass_on(site, version))


def close_group_in_use(site):
    """One rank ends a group from another thread. Every rank's waiter must then return."""
    dice = site.dice()
    with site.open_group(site.home) as group:
        ending = dice.choice([group.abort, partial(group.close, 0)])
        with meanwhile(_until_ended(loads.collective, site, group, site.dice("calls"))):
            time.sleep(dice.uniform(0, 0.05))
            if dice.randrange(site.ranks) == site.rank:
                ending()
                site.count("groups ended while in use")


def close_connection_in_use(site):
    """Each rank closes something under its own threads, and so under its neighbours'."""
    dice = site.dice(site.rank)
    with _visit(site) as (endpoint, host, outward, inward):
        sender = _new_sender(outward)
        site.world.barrier().wait(None)
        with meanwhile(
            _until_ended(loads.write_slots, site, outward, site.dice("writes", site.rank)),
            _until_ended(loads.commit_values, site, sender, site.dice("values", site.rank)),
            _until_ended(lambda: inward.next_immediate().wait(None)),
            _until_ended(lambda: host.value.at_least(2**62).wait(None)),
        ):
            for thing in dice.sample([sender, outward, endpoint, inward], 4):
                time.sleep(dice.uniform(0, 0.03))
                thing.close(dice.choice([0, 0.01]))
        loads.check_value(host.value)
    site.count("endpoints closed while in use")


def depend_on(site, victim):
    """Starts work on the hasty endpoints that cannot go on without the victim."""
    site.doomed = stack = contextlib.ExitStack()
    group = stack.enter_context(site.open_group(site.hasty))
    work = [_until_ended(loads.collective, site, group, site.dice())]
    others = [rank for rank in range(site.ranks) if rank != victim]
    for peer in others if site.rank == victim else [victim]:
        connection = site.hasty.meet(site.store, str(site.rank), str(peer), PATIENT)
        work.append(_until_ended(stack.enter_context(connection).next_immediate().wait, None))
    stack.enter_context(meanwhile(*work))


def bear_loss(site):
    site.doomed.close()


@contextlib.contextmanager
def _visit(site):
    """A new endpoint, which the previous rank's lasting one connects to."""
    dice = site.dice("endpoint", site.rank)
    options = {"burst": dice.choice([1, 8, 60]), "offload": dice.random() < 0.8}
    with site.open_endpoint(faults=site.faults(dice), **options) as endpoint:
        host = Host(endpoint)
        outward, inward = _join_ring(site, host)
        with outward:
            yield endpoint, host, outward, inward
    site.count("endpoints made")


def _join_ring(site, host):
    """Connections to the next rank's host, and from the previous rank to this one."""
    ports = site.world.all_gather(np.array(host.listener.address[1])).wait(None)
    outward = site.home.connect(int(ports[(site.rank + 1) % site.ranks]))
    site.count("connections made")
    return outward, host.listener.accept(None)


def _new_sender(connection):
    return commit.Sender(connection, chunk_size=_CHUNK, timeout=None)


def _exchange(site, outward, sender, inward, host, turn=0):
    """Plain and committed writes round the ring. Returns the version that this rank committed."""
    with meanwhile(
        partial(loads.write_slots, site, outward, site.dice("writes", site.rank, turn)),
        partial(loads.check_slots, site, inward, host.slots),
    ):
        version = loads.commit_values(site, sender, site.dice("values", site.rank, turn))
    assert version is not None, "a write did not commit"
    return version


def _pass_on(site, number):
    """Returns the previous rank's."""
    return site.world.all_gather(np.array(number)).wait(None)[site.rank - 1]


def _run_collectives(site, group, turn):
    dice = site.dice("collectives", turn)
    for _ in range(5):
        loads.collective(site, group, dice)


def _until_ended(step, *arguments):
    def repeat():
        try:
            while True:
                step(*arguments)
        except (plait.CorruptionError, plait.CollectiveMismatchError):
            raise
        except (plait.ClosedError, plait.PeerLostError, plait.CollectiveError):
            pass

    return repeat
