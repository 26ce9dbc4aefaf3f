"""A process that holds a lab's namespaces by their descriptors. When it ends, so do they.

It reads a line of JSON, with the sysctls of each namespace, and answers with one. Then it waits for
the end of its input, or, if it is told to stay, for a signal.
"""

import ctypes
import json
import os
import signal
import sys
from pathlib import Path

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000


def _unshare(flags: int) -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(flags):
        raise OSError(number := ctypes.get_errno(), os.strerror(number))


def _gain_rights() -> bool:
    """Returns whether that took a user namespace."""
    try:
        _unshare(_CLONE_NEWNET)
    except PermissionError:
        user, group = os.geteuid(), os.getegid()
        _unshare(_CLONE_NEWUSER)
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"0 {user} 1"),
            ("gid_map", f"0 {group} 1"),
        ):
            Path("/proc/self", name).write_text(text, "ascii")
        return True
    return False


def _make_namespace(sysctls: dict[str, int]) -> int:
    _unshare(_CLONE_NEWNET)
    for name, value in sysctls.items():
        if (path := Path("/proc/sys/net", name)).exists():  # an older kernel lacks some
            path.write_text(str(value), "ascii")
    return os.open("/proc/self/ns/net", os.O_RDONLY)


def main() -> None:
    wanted = json.loads(sys.stdin.readline() or "[]")
    try:
        answer = {"as_user": _gain_rights(), "descriptors": list(map(_make_namespace, wanted))}
    except OSError as error:
        answer = {"error": error.strerror}
    print(json.dumps(answer), flush=True)
    if sys.stdin.readline():
        signal.pause()


if __name__ == "__main__":
    main()
