"""Both ends in this process, over loopback."""

import errno
import mmap
import os
import resource
import threading
import time

import pytest

import plait
from plait.commit import Sender
from plait.commit.files import dialogue as notes
from plait.commit.files import system
from plait.commit.files.blocks import BLOCK_SIZE, digest_of
from plait.commit.files.dialogue import HEADER, Dialogue, PeerFailedError
from plait.commit.files.folder import Folder
from plait.commit.files.manifest import Entry, Kind, Manifest
from plait.commit.files.partial import Partial
from plait.commit.files.replica import Replica
from plait.commit.files.source import Source
from plait.commit.port import EndpointPort
from plait.transport.mailbox import MAX_KEPT
from tests.files.support import attributes, blocks, build, contents, flip, unfinished
from tests.support import BOTH_PROTOCOLS, eventually, noise, together


def outcomes(transfers):
    return [transfer.outcome for transfer in transfers]


def before(monkeypatch, owner, method, action):
    """Runs `action`, with the same arguments, ahead of each call."""
    original = getattr(owner, method)

    def wrapped(*arguments, **options):
        action(*arguments)
        return original(*arguments, **options)

    monkeypatch.setattr(owner, method, wrapped)


def fail(*_, code=errno.EIO):
    raise OSError(code, os.strerror(code))


@pytest.fixture
def leave_unfinished(ends, monkeypatch):
    """Sends all of it, and fails at the last moment."""

    def leave(source):
        with monkeypatch.context() as patch:
            patch.setattr(Folder, "move", fail)
            assert outcomes(ends.move(source)) == ["aborted"] * 2

    return leave


@BOTH_PROTOCOLS
def test_a_folder_arrives_as_it_was_over_a_bad_network(make_ends, tmp_path, home):
    tree = {
        "weights": blocks(1) + b"tail",
        "empty": b"",
        "run.sh": b"#!/bin/sh\n",
        "nothing": {},
        "模型 🙂": {"é": b"composed", "e\u0301": b"decomposed", "up": "../weights"},
        os.fsdecode(b"latin\xe9\n\x1b[2J"): b"odd",
        "é" * 127 + "x": {"-" * 255: b"long"},
        "dangling": "no/such",
    }
    source = build(tmp_path / ("n" * 255), tree)
    (source / "run.sh").chmod(0o750)
    os.utime(source / "nothing", ns=(0, -1_234_567_891))
    ends = make_ends(faults=plait.Faults(loss=0.02, corruption=0.01))
    for end in ends.move(source):
        assert (end.outcome, end.files, end.bytes_resumed) == ("committed", 7, 0)
        assert end.bytes_sent == end.size_bytes == BLOCK_SIZE + 39
    assert contents(home) == {source.name: tree}
    assert attributes(home / source.name) == attributes(source)


@pytest.mark.parametrize("syncfs", [True, False])
def test_small_files_share_writes_and_all_are_synced(ends, tmp_path, home, monkeypatch, syncfs):
    count = 1100 if syncfs else 40
    tree, writes, synced = {str(n): noise(1 + n % 50, n) for n in range(count)}, [], set()
    before(monkeypatch, Sender, "write", lambda *_: writes.append(1))
    before(monkeypatch, os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(system, "sync_file_system", lambda _: syncfs)
    assert outcomes(ends.move(build(tmp_path / "many", tree))) == ["committed"] * 2
    assert contents(home) == {"many": tree}
    assert len(writes) <= 3
    everything = {path.stat().st_ino for path in home.rglob("*")}
    assert synced == {home.stat().st_ino} | (set() if syncfs else everything)


SHAPES = [b"file", b"", {"a": b"1", "sub": {"b": b"2"}}, {}, {"sub": b"now a file"}]


@pytest.mark.parametrize("can_swap", [True, False])
def test_anything_replaces_anything(ends, tmp_path, home, monkeypatch, can_swap):
    if not can_swap:
        monkeypatch.setattr(system, "exchange", lambda *_: False)
    for turn, index in enumerate([0, 1, 2, 4, 3, 0]):
        source = build(tmp_path / str(turn), {"x": SHAPES[index]}) / "x"
        assert outcomes(ends.move(source)) == ["committed"] * 2
        assert contents(home) == {"x": SHAPES[index]}


def test_a_link_in_the_way_is_replaced_and_not_followed(ends, tmp_path, home):
    outside = build(tmp_path / "outside", {"a": b"precious"})
    (home / "x").symlink_to(outside)
    ends.move(build(tmp_path / "x", {"a": b"new"}))
    assert (contents(home), contents(outside)) == ({"x": {"a": b"new"}}, {"a": b"precious"})


def test_links_in_a_partial_copy_are_not_followed(ends, leave_unfinished, tmp_path, home):
    tree = {"sub": {"a": b"new"}, "soft": b"new", "hard": b"new"}
    outside = build(tmp_path / "outside", {"a": b"precious"})
    leave_unfinished(source := build(tmp_path / "x", tree))
    partial = unfinished(home, "x")
    partial.rename(partial.with_name("stray"))
    build(partial, {"sub": str(outside), "soft": str(outside / "a")})
    (partial / "hard").hardlink_to(outside / "a")
    ends.move(source)
    assert (contents(home), contents(outside)) == ({"x": tree}, {"a": b"precious"})


def test_only_what_is_damaged_changed_or_missing_is_sent_again(
    ends, leave_unfinished, tmp_path, home
):
    build(home / "w", b"older")
    leave_unfinished(source := build(tmp_path / "w", blocks(6)))
    assert contents(home / "w") == b"older"
    flip(unfinished(home, "w"), 17)
    flip(source, 2 * BLOCK_SIZE)
    os.truncate(unfinished(home, "w"), 5 * BLOCK_SIZE - 1)
    for end in ends.move(source):
        assert (end.bytes_sent, end.bytes_resumed) == (4 * BLOCK_SIZE, 2 * BLOCK_SIZE)
    assert contents(home) == {"w": contents(source)}


def test_a_folder_that_was_rearranged_resumes(ends, leave_unfinished, tmp_path, home):
    first = {"big": blocks(1), "gone": b"1", "a": {"b": b"2"}, "c": b"3", "short": b"longer"}
    second = {"big": blocks(1), "added": b"4", "a": b"5", "c": {"d": "../a"}, "short": b"long"}
    leave_unfinished(build(tmp_path / "1", {"x": first}) / "x")
    sent, _ = ends.move(build(tmp_path / "2", {"x": second}) / "x")
    assert (sent.bytes_sent, sent.bytes_resumed) == (2, BLOCK_SIZE + 4)
    assert contents(home) == {"x": second}


@pytest.mark.parametrize(
    "change",
    [
        lambda root: flip(root / "a", 0),
        lambda root: flip(root / "b", 0),
        lambda root: os.truncate(root / "b", 1),
        lambda root: (root / "a").unlink(),
        lambda root: (root / "b").unlink(),
        lambda root: (root / "c").touch(),
    ],
)
def test_a_source_that_changes_on_the_way_is_not_published(
    ends, tmp_path, home, monkeypatch, change
):
    source = build(tmp_path / "x", {"a": blocks(1), "b": b"last"})
    build(home / "x", b"older")
    time.sleep(0.02)  # some kernels stamp files only once a tick
    before(monkeypatch, Source, "read", lambda _, block, __: block.number and change(source))
    for end in ends.move(source):
        assert end.outcome == "aborted"
        assert "changed while it was being sent" in end.reason
    assert contents(home / "x") == b"older"


@pytest.mark.parametrize(("stores", "outcome"), [(True, "aborted"), (False, "committed")])
def test_a_change_through_a_memory_map_is_noticed(ends, tmp_path, monkeypatch, stores, outcome):
    source = build(tmp_path / "x", blocks(2))
    with source.open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0] = 0  # from now on, stores to this page leave the file's times alone
        if stores:
            before(monkeypatch, Source, "read", lambda *_: memory.__setitem__(0, memory[0] + 1))
        assert outcomes(ends.move(source)) == [outcome] * 2


@pytest.mark.parametrize("size", [5000, BLOCK_SIZE])
def test_a_disk_that_returns_other_bytes_is_found_out(ends, tmp_path, home, monkeypatch, size):
    source = build(tmp_path / "x", noise(size))
    with monkeypatch.context() as patch:
        before(patch, Replica, "holds", lambda *_: flip(unfinished(home, "x"), size - 1))
        for end in ends.move(source):
            assert end.outcome == "aborted"
            assert end.reason.endswith("what the disk returns for x is not what was sent")
    assert not (home / "x").exists()
    ends.move(source)
    assert contents(home) == {"x": noise(size)}


def test_a_file_system_without_direct_io_will_do(ends, tmp_path, home, monkeypatch):
    before(
        monkeypatch, Folder, "_open", lambda _, __, f: f & os.O_DIRECT and fail(code=errno.EINVAL)
    )
    ends.move(build(tmp_path / "x", blocks(2)))
    assert contents(home) == {"x": blocks(2)}


def test_a_receiving_folder_that_was_moved_away_is_made_again(ends, tmp_path, home):
    home.rename(tmp_path / "archive")
    ends.move(build(tmp_path / "x", b"new"))
    assert contents(home) == {"x": b"new"}


def test_a_sync_that_fails_stops_the_transfer(ends, tmp_path, home, monkeypatch):
    monkeypatch.setattr(os, "fsync", fail)
    for end in ends.move(build(tmp_path / "x", b"new")):
        assert end.reason.endswith("cannot sync x: input/output error")
    assert not (home / "x").exists()


def test_a_name_that_could_not_be_synced_is_in_doubt(ends, tmp_path, monkeypatch):
    monkeypatch.setattr(Folder, "sync", fail)
    assert outcomes(ends.move(build(tmp_path / "x", b"new"))) == ["in doubt"] * 2


def test_a_sender_that_misses_the_verdict_is_in_doubt(ends, tmp_path, home, monkeypatch):
    def hang_up(dialogue, note):
        if isinstance(note, notes.Published):
            dialogue.connection.close(0)

    before(monkeypatch, Dialogue, "say", hang_up)
    assert outcomes(ends.move(build(tmp_path / "x", b"new"))) == ["in doubt", "committed"]
    assert contents(home) == {"x": b"new"}


def test_a_slow_disk_is_not_taken_for_a_dead_peer(make_ends, tmp_path, monkeypatch):
    before(monkeypatch, Replica, "seal", lambda _: time.sleep(2.4))
    assert outcomes(make_ends(timeout=2).move(build(tmp_path / "x", b"1"))) == ["committed"] * 2


def test_news_of_progress_does_not_pile_up_during_a_sync(ends, tmp_path, monkeypatch):
    syncing, told = threading.Event(), threading.Event()

    def check_for_long(_source, note_progress):
        assert syncing.wait(20)
        monkeypatch.setattr(notes, "_BEAT", 0)
        for _ in range(2 * MAX_KEPT):
            note_progress()
        eventually(lambda: note_progress.__self__.connection._mail.delivered, 20)
        told.set()

    monkeypatch.setattr(Source, "check_unchanged", check_for_long)
    before(monkeypatch, Replica, "seal", lambda _: (syncing.set(), told.wait(20)))
    assert outcomes(ends.move(build(tmp_path / "x", b"1"))) == ["committed"] * 2


def test_a_stuck_disk_is_given_up(ends, tmp_path, home, monkeypatch):
    source, given_up = build(tmp_path / "x", b"1"), threading.Event()

    def stick(_):
        monkeypatch.setattr(notes, "PATIENCE", 0)
        given_up.wait(20)

    before(monkeypatch, Replica, "seal", stick)
    (sent, _), received = together(lambda: (ends.send(source), given_up.set()), ends.serve)
    assert outcomes([sent, received]) == ["aborted"] * 2
    assert "made no progress" in sent.reason
    assert not (home / "x").exists()


@pytest.mark.parametrize("receivers", [1, 2])
def test_two_transfers_of_one_name_take_turns(make_ends, tmp_path, home, monkeypatch, receivers):
    versions = [{"w": blocks(2, seed), str(seed): b""} for seed in (1, 2)]
    sources = [build(tmp_path / str(n), {"x": tree}) / "x" for n, tree in enumerate(versions)]
    published = []
    before(monkeypatch, Partial, "clear", lambda _: published.append(contents(home / "x")))
    monkeypatch.setattr(notes, "_BEAT", 0)
    one, other = make_ends(), make_ends()
    if receivers == 1:
        other.address = one.address
    serving = [one.serve, other.serve] if receivers == 2 else [lambda: one.serve() and one.serve()]
    done = together(lambda: one.send(sources[0]), lambda: other.send(sources[1]), *serving)
    assert set(outcomes(done)) == {"committed"}
    assert published in (versions, versions[::-1])
    assert contents(home) == {"x": published[1]}


def scripted(dialogue, entries, *writes, then=notes.Sent):
    """Sends this manifest, unchecked, and these (number, data) blocks."""
    dialogue.say(notes.Offer(notes.VERSION))
    ticket, sender = dialogue.expect(notes.Welcome).ticket, Sender(dialogue.connection)
    manifest = Manifest([Entry(b"x", Kind.FILE)])
    manifest.entries = entries
    sender.write(notes.MANIFEST, HEADER.pack(ticket, 0, b"") + manifest.encode()).wait()
    dialogue.expect(notes.Holding)
    for number, data in writes:
        sender.write(notes.BLOCKS, HEADER.pack(ticket, number, digest_of(data)) + data).wait()
    dialogue.say(then())


ONE = [Entry(b"x", Kind.FILE, 3)]
MISTAKES = {
    "made no offer": lambda _: None,
    "speaks version 2": lambda dialogue: dialogue.say(notes.Offer(2)),
    "cannot be read": lambda dialogue: dialogue.connection._send({"kind": "files", "note": 7}),
    "not a new name": lambda dialogue: scripted(dialogue, [Entry(b"../x", Kind.FILE)]),
    "did not send every block": lambda dialogue: scripted(dialogue, ONE, (0, b"")),
    "block 1 out of turn": lambda dialogue: scripted(dialogue, ONE, (1, b"abc")),
    "block 0 out of turn": lambda dialogue: scripted(dialogue, ONE, (0, b"abc"), (0, b"xyz")),
    "wrong size": lambda dialogue: scripted(dialogue, ONE, (0, b"abcd")),
    "Publish out of turn": lambda dialogue: scripted(dialogue, ONE, then=notes.Publish),
}


def test_a_receiver_outlives_senders_that_break_the_rules(ends, tmp_path, home):
    def misbehave(mistake):
        with Dialogue(ends.endpoint.connect(ends.address)) as dialogue:
            mistake(dialogue)
            dialogue.expect(notes.Published)

    for cause, mistake in MISTAKES.items():
        ends.server._timeout = 0.1 if cause == "made no offer" else 10
        told, received = together(lambda mistake=mistake: misbehave(mistake), ends.serve)
        assert isinstance(told, PeerFailedError)
        assert (received.outcome, cause in received.reason) == ("aborted", True), received.reason
        assert cause in str(told)
        assert not any(path.exists() for path in (home / "x", tmp_path / "x"))
    ends.move(build(tmp_path / "x", b"good"))
    assert contents(home) == {"x": b"good"}


def test_a_sender_that_has_gone_leaves_nothing_in_staging(ends, tmp_path, monkeypatch):
    source = build(tmp_path / "x", blocks(3))
    monkeypatch.setattr(EndpointPort, "transmit", lambda *_: None)
    before(monkeypatch, Source, "read", lambda _, block, __: block.number == 2 and source.unlink())
    assert outcomes(ends.move(source)) == ["aborted"] * 2
    assert not ends.server._receiver._site._staged


def test_a_write_without_the_ticket_disturbs_nothing(ends, tmp_path, home, monkeypatch):
    results = []

    def intrude(*_):
        sender = Sender(ends.endpoint.connect(ends.address))
        for message in (HEADER.pack(1, 0, digest_of(b"bad")) + b"bad", b"short"):
            results.append(sender.write(notes.BLOCKS, message).wait())

    before(monkeypatch, Source, "read", intrude)
    ends.move(build(tmp_path / "x", b"new"))
    assert outcomes(results) == ["aborted"] * 2
    assert contents(home) == {"x": b"new"}


@pytest.mark.parametrize("size", [BLOCK_SIZE, BLOCK_SIZE - 1])
def test_reading_back_reaches_the_disk(ends, tmp_path, size):
    def bytes_from_disk():
        return 512 * resource.getrusage(resource.RUSAGE_SELF).ru_inblock

    source, start = build(tmp_path / "x", noise(size)), bytes_from_disk()
    with source.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        file.read()
    if (middle := bytes_from_disk()) - start < size:
        pytest.skip("reads of the temporary folder are not counted")
    ends.move(source)
    assert bytes_from_disk() - middle >= size
