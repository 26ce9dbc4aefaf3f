"""The commands that have their own parsers feel like the rest."""

import subprocess
import sys

import pytest

from plait.cli import app
from plait.errors import ConfigError


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("plan --bad", "no such option: --bad"),
        ("sim --bad", "no such option: --bad"),
        ("decode", "missing argument 'FILE'"),
        ("send", "missing argument 'PATH'"),
        ("sweep a.yaml", "missing option '--vary'"),
        ("recv here", "missing option '--listen'"),
        ("conform --only", "option '--only' requires an argument"),
        ("sim --seed", "option '--seed' requires an argument"),
        ("lab probe --probes x", "invalid value for '--probes': "),
        ("sim --seed x", "invalid value for '--seed': "),
        ("simulate", "no such command 'simulate'"),
    ],
)
def test_misuse_gets_one_line(line, cause):
    with pytest.raises(ConfigError, match=rf"^{cause}.*\(see plait[a-z ]* --help\)$"):
        app.main(line.split())


@pytest.mark.parametrize("command", ["sim", "send", "recv", "decode"])
def test_help_has_one_layout_and_a_quick_command_loads_no_typer(command):
    line = [sys.executable, "-X", "importtime", "-m", "plait", command, "-h"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=60, check=True)
    titles = [line for line in done.stdout.splitlines() if line[:1].strip()]
    assert titles[0].startswith(f"Usage: plait {command} [OPTIONS] ")
    assert titles[1:] == ["Arguments:", "Options:"]
    assert ("typer" in done.stderr) == (command == "decode")


def test_a_group_alone_lists_its_commands(capsys):
    assert app.main(["lab"]) == 2
    assert "Commands:\n  run " in capsys.readouterr().err
