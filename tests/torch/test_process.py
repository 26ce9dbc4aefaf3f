"""Starting, forking and ending."""

import os
import subprocess
import sys
import threading
import tomllib
from datetime import timedelta
from importlib.metadata import EntryPoint
from unittest import mock

import psutil
import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

import plait
from plait.torch.process import PROCESS
from tests.lifecycle.scene import start
from tests.torch.jobs import ROOT, finish, losses, torchrun
from tests.torch.ranks import Ranks, on_every_rank, same

ENDINGS = """
import os, sys, torch, torch.distributed as dist, plait.torch

for ending in ("destroy", "return", "unwaited", "raise"):
    for rank in range(2):
        if os.fork() == 0:
            dist.init_process_group("plait", f"file://{sys.argv[1]}/{ending}", None, 2, rank)
            dist.new_group()
            tensor = torch.ones(1000, 1000).t()
            future = dist.all_reduce(tensor, async_op=True).get_future()
            if ending == "raise" and rank == 0:
                sys.excepthook = lambda *_: None
                future.wait()
                dist.irecv(tensor, 1).get_future()
                raise KeyError
            if ending != "unwaited" or rank == 1:
                assert future.wait()[0].eq(2).all()
            if ending == "destroy":
                dist.destroy_process_group()
            sys.exit()
    print(ending, sorted(os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(2)), flush=True)
"""


def run_python(code, folder):
    ran = subprocess.run(
        [sys.executable, "-c", code, folder],
        capture_output=True,
        text=True,
        timeout=100,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    return ran.stdout


def test_exit_is_clean_however_the_program_ends(tmp_path):
    assert (
        run_python(ENDINGS, tmp_path)
        == "destroy [0, 0]\nreturn [0, 0]\nunwaited [0, 0]\nraise [0, 1]\n"
    )


WAITING_DAEMON = """
import os, sys, threading, torch, torch.distributed as dist, plait.torch.process

plait.torch.process.GRACE = 0.1
rank = int(os.fork() == 0)
dist.init_process_group("plait", f"file://{sys.argv[1]}/store", None, 2, rank)
if rank:
    threading.Thread(target=dist.irecv(torch.ones(1), 0).wait, daemon=True).start()
dist.barrier()
sys.exit(0 if rank else os.wait()[1])
"""


def test_exit_is_quiet_while_a_daemon_thread_waits(tmp_path):
    assert run_python(WAITING_DAEMON, tmp_path) == ""


def end_the_group_under_a_waiter(rank, ending):
    group = dist.new_group()
    if rank == 0:
        work = dist.all_reduce(torch.ones(1000, 1000).t(), group=group, async_op=True)
        waits = [start(work.wait), start(work.get_future().wait)]
        waits.append(start(dist.irecv(torch.ones(1), 1, group).wait))
        with mock.patch("plait.torch.group.GRACE", 0):
            getattr(group, ending)()
        assert all(isinstance(wait.result(30), RuntimeError) for wait in waits)
    dist.all_reduce(tensor := torch.ones(1))
    dist.destroy_process_group(group)
    return tensor.item()


@pytest.mark.parametrize("ending", ["shutdown", "abort"])
def test_ending_a_group_wakes_other_threads_and_spares_other_groups(world, ending):
    assert world.run(end_the_group_under_a_waiter, ending) == [3] * 3


def test_the_example_trains_to_gloos_losses():
    with torchrun("--backend", "gloo") as gloo, torchrun() as ours:
        expected, got = losses(finish(gloo)), losses(finish(ours))
    assert len(got) == 100
    assert got == pytest.approx(expected, rel=1e-4)
    assert got[-1] < got[0] / 2


def use_the_parents_group(_):
    with pytest.raises(dist.DistBackendError, match="forked child"):
        dist.barrier()
    dist.group.WORLD.abort()


@on_every_rank
def test_forked_workers_do_no_harm(rank):
    under_way = dist.irecv(got := torch.empty(1), (rank - 1) % 3)
    loader = DataLoader(
        torch.arange(8.0),
        num_workers=2,
        multiprocessing_context="fork",
        worker_init_fn=use_the_parents_group,
    )
    for _ in range(2):
        for number, batch in enumerate(loader):
            dist.all_reduce(batch)
            assert batch == 3 * number
    dist.send(torch.ones(1), (rank + 1) % 3)
    under_way.wait()
    assert got == 1


def start_and_end_often(rank, path):
    """The store keeps all its keys, as torchrun's does, and a rank has died in it during set-up."""
    store, process, counts = dist.FileStore(str(path), -1), psutil.Process(), set()
    if rank == 0:
        with pytest.raises(plait.SetupError):
            dist.init_process_group("plait", None, timedelta(seconds=0.01), 2, rank, store)
        dist.distributed_c10d._world.group_count = 0
        store.set("go", "")
    store.wait(["go"])
    for _ in range(4):
        dist.init_process_group("plait", store=store, rank=rank, world_size=2)
        dist.all_reduce(tensor := torch.ones(5), group=dist.new_group())
        same(tensor, torch.full((5,), 2.0))
        dist.destroy_process_group()
        counts.add((process.num_fds(), threading.active_count()))
    assert len(counts) == 1
    assert threading.active_count() == 1


def test_a_group_can_be_made_again_in_a_used_store_and_leaves_nothing_behind(tmp_path):
    with Ranks(2) as ranks:
        ranks.run(start_and_end_often, tmp_path / "store")


def sum_in_a_plait_group(rank):
    dist.all_reduce(tensor := torch.ones(1), group=dist.new_group(backend="plait"))
    return tensor.item(), PROCESS._endpoints[0].planes


def test_listed_planes_serve_a_subgroup_of_another_backend():
    with Ranks(2, PLAIT_SOCKET_IFNAME="127.0.0.2,127.0.0.3") as ranks:
        ranks.join("gloo")
        assert ranks.run(sum_in_a_plait_group) == [(2, ("127.0.0.2", "127.0.0.3"))] * 2


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("PLAIT_PROTOCOL", "tcp", "PLAIT_PROTOCOL: .*'tcp'.*metaroce"),
        ("PLAIT_VERIFY", "all", "unknown PLAIT_VERIFY 'all': choose from none"),
        ("PLAIT_TIMEOUT", "soon", "PLAIT_TIMEOUT must be .* not 'soon'"),
        ("PLAIT_TIMEOUT", "-1", "PLAIT_TIMEOUT must be"),
        ("PLAIT_SOCKET_IFNAME", "=l", "PLAIT_SOCKET_IFNAME==l matches no interface.*has .*lo"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(plait.ConfigError, match=message):
        dist.init_process_group("plait", store=dist.HashStore(), rank=0, world_size=1)


def test_the_entry_point_registers_the_backend(monkeypatch):
    group = "torch.distributed.backends"
    points = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    monkeypatch.delitem(dist.Backend._plugins, "PLAIT")
    EntryPoint("plait", points[group]["plait"], group).load()()
    assert "PLAIT" in dist.Backend._plugins
