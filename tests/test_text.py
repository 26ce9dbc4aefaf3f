import gzip

import pytest

from plait import ConfigError, text


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_lines_are_the_same_however_they_were_saved(tmp_path, encoding, ending):
    lines = ["Nodes 8", "", "# 2 \N{MICRO SIGN}s\f"]
    (tmp_path / "f").write_bytes("".join(line + ending for line in lines).encode(encoding))
    assert list(text.numbered_lines(tmp_path / "f")) == list(enumerate(lines, start=1))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(b"Nodes 8", mtime=0), "binary"),
        ("Nodes 8".encode("utf-16")[:-1], "cut short"),
        (b"x" * 101, "larger than the limit"),
    ],
    ids=["binary", "cut", "huge"],
)
def test_what_is_not_text_is_refused(tmp_path, monkeypatch, data, cause):
    monkeypatch.setattr(text, "LARGEST_FILE", 100)
    (tmp_path / "f").write_bytes(data)
    with pytest.raises(ConfigError, match=f"f: .*{cause}"):
        text.read_text(tmp_path / "f")


@pytest.mark.parametrize(("name", "cause"), [("absent", "no such file"), (".", "is a directory")])
def test_an_unreadable_file_is_refused(tmp_path, name, cause):
    with pytest.raises(ConfigError, match=cause):
        text.numbered_lines(tmp_path / name)


def test_only_a_near_word_is_suggested():
    assert text.suggest("NDOES", ["Tiers", "Nodes"]) == "; did you mean 'Nodes'?"
    assert text.suggest("colour", ["Tiers", "Nodes"]) == ""
