import gzip

import pytest

from plait import ConfigError, text
from plait.text import limits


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
    monkeypatch.setattr(limits, "LARGEST_FILE", 100)
    (tmp_path / "f").write_bytes(data)
    with pytest.raises(ConfigError, match=f"f: .*{cause}"):
        text.read_text(tmp_path / "f")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent", "no such file"), (".", "is a directory"), ("a\0b", "cannot be the name of a file")],
)
def test_an_unreadable_file_is_refused(tmp_path, name, cause):
    with pytest.raises(ConfigError, match=cause):
        text.read_text(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_block_may_end_anywhere(tmp_path, encoding):
    line = "\x1b[1m2\N{NO-BREAK SPACE}\N{MICRO SIGN}ss\x1b[0m\r\n"  # an odd length in either
    (tmp_path / "f").write_bytes((line * 70_000).encode(encoding))
    lines = [line for _, line in text.numbered_lines(tmp_path / "f")]
    assert lines == ["2 \N{MICRO SIGN}ss"] * 70_000


@pytest.mark.parametrize("ending", ["", "\nc"])
def test_lines_come_until_one_is_too_long(tmp_path, ending):
    (tmp_path / "f").write_text("a\n" + "b" * 11 + ending)
    lines = text.numbered_lines(tmp_path / "f", longest=10)
    assert next(lines) == (1, "a")
    with pytest.raises(ConfigError, match="f:2: is longer than the limit of 10 B"):
        next(lines)


@pytest.mark.parametrize(
    ("prompt", "host"),
    [
        ("$ ", None),
        ("(venv) ann@gpu-1:~/a$ ", "gpu-1"),
        ("[root@n2 tmp]# ", "n2"),
        ("ann@mac work % ", "mac"),
        ("bash-5.1$ ", None),
        ("PS C:\\My files> ", None),
        ("C:\\x>", None),
        ("\u276f ", None),
    ],
)
def test_prompts_around_a_text_go_and_its_lines_keep_their_numbers(prompt, host):
    assert text.PROMPT.match(prompt + "cat f")[1] == host
    assert text.unframed(f"\n{prompt}ls\n{prompt}cat f\na: $ b\n{prompt}\n") == "\n\n\na: $ b"


def test_only_a_near_word_is_suggested():
    assert text.suggest("NDOES", ["Tiers", "Nodes"]) == "; did you mean 'Nodes'?"
    assert text.suggest("colour", ["Tiers", "Nodes"]) == ""
