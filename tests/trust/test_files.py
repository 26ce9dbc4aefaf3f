"""A sender cannot make `plait recv` touch anything outside its folder, or wait on without end."""

import msgspec
import pytest

import plait
from plait.commit.files import dialogue as notes
from plait.commit.files import manifest, receiving
from plait.commit.files.dialogue import Dialogue
from plait.commit.files.manifest import RESERVED, Entry, Kind, Manifest
from tests.files.conftest import ends, home, make_ends  # noqa: F401
from tests.files.support import attributes, build, contents
from tests.files.test_transfer import scripted
from tests.support import eventually, together

FILE, FOLDER, LINK = Kind
X = Entry(b"x", FOLDER)


def deliver(ends, entries):  # noqa: F811
    """The receiver's view of a transfer whose one file of three bytes is sent in full."""

    def send():
        with Dialogue(ends.endpoint.connect(ends.address)) as dialogue:
            scripted(dialogue, entries, (0, b"bad"))
            dialogue.expect(notes.Sealed)
            dialogue.say(notes.Publish())
            dialogue.expect(notes.Published)

    return together(send, ends.serve)[1]


def test_no_list_of_files_leads_outside(ends, home, tmp_path):  # noqa: F811
    outside = build(tmp_path / "outside", {"precious": b"good"})
    (home / "door").symlink_to(outside)
    before = attributes(outside)

    def file(path):
        return Entry(path, FILE, 3)

    ways = [
        [file(bytes(outside / "precious"))],
        [file(b"../outside/precious")],
        [file(b"door/precious")],
        [Entry(b"..", FOLDER), Entry(b"../outside", FOLDER), file(b"../outside/precious")],
        [Entry(b".", FOLDER), Entry(b"./door", FOLDER), file(b"./door/precious")],
        [X, Entry(b"x/..", FOLDER), file(b"x/../y")],
        [X, Entry(b"x/up", LINK, target=b"../door"), file(b"x/a")],
        [X, Entry(b"x/up", LINK, target=bytes(outside)), file(b"x/up/precious")],
        [X, Entry(b"x/a", LINK, target=b"."), Entry(b"x/b", LINK, target=b"a/.."), file(b"x/c")],
        [X, Entry(b"x/a", LINK, target=b"b"), file(b"x/a")],
        [X, Entry(b"x/a", LINK, target=b"\x1b" * 5000), file(b"x/b")],
        [file(b"x\0/../y")],
        [file(RESERVED + b"0")],
        [Entry(b"x", FILE, 3, mode=0o4755)],
    ]
    for entries in ways:
        refused = deliver(ends, entries)
        assert (refused.outcome, len(refused.reason) < 1000) == ("aborted", True), entries
    assert contents(home) == {"door": str(outside)}

    assert deliver(ends, [Entry(b"door", FOLDER), file(b"door/precious")]).committed
    assert contents(home) == {"door": {"precious": b"bad"}}
    assert (contents(outside), attributes(outside)) == ({"precious": b"good"}, before)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "outside"]


def test_a_list_of_too_many_names_is_refused_before_it_is_built():
    count = manifest.MAX_ENTRIES + 1
    with pytest.raises(plait.ConfigError, match="cannot be read"):
        Manifest.decode(b"\xdd" + count.to_bytes(4) + msgspec.msgpack.encode([b"", 0]) * count)


def test_few_senders_wait_their_turn(ends, monkeypatch):  # noqa: F811
    monkeypatch.setattr(receiving, "MAX_QUEUE", 2)
    for _ in range(4):
        ends.endpoint.connect(ends.address)
    eventually(lambda: len(ends.server._listener._ready) == 4)
    ends.server._tend_queue()
    assert len(ends.server._queue) == 2
