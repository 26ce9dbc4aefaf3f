"""Runs a function of a test module as a program of its own."""

import contextlib
import subprocess
import sys
from pathlib import Path


@contextlib.contextmanager
def program(function, *arguments):
    name = function.__name__
    code = f"from {function.__module__} import {name}; {name}(*{arguments!r})"
    with subprocess.Popen(
        [sys.executable, "-W", "ignore:This process", "-c", code],  # has threads, and forks
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=Path(__file__).parents[2],
    ) as child:
        try:
            yield child
        finally:
            child.kill()


def finish(child):
    """Its exit status, stdout and stderr."""
    output = child.communicate(timeout=100)
    return child.returncode, *output
