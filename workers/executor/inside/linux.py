"""The system calls that Python has no function for."""

import ctypes
import json
import os
import struct
import sys
from contextlib import suppress
from pathlib import Path

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # The same on every architecture.
_DUMPABLE, _CHILD_SUBREAPER, _NO_NEW_PRIVS = 4, 36, 38
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_SOCKETS_AND_SIGNALS = 3
_CAPABILITIES_3 = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _set(option: int, value: int) -> None:
    _checked(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def guard_this_process() -> None:
    """Hide this process's memory and environment from its user's other processes, and make it adopt orphans."""
    _set(_DUMPABLE, 0)
    _set(_CHILD_SUBREAPER, 1)


def landlock_version() -> int:
    return _libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1) if sys.platform == "linux" else 0


def run_confined(rules: str, *argv: str) -> None:
    """Exec `argv` under Landlock. `rules` is JSON that maps each readable path to whether it is writable."""
    version = landlock_version()
    everything = (_TRUNCATE - 1) | (_TRUNCATE if version >= 3 else 0)
    wanted = struct.pack("QQQ", everything, 0, _SOCKETS_AND_SIGNALS) if version >= 6 else struct.pack("Q", everything)
    ruleset = _checked(_libc.syscall(_CREATE_RULESET, wanted, ctypes.c_size_t(len(wanted)), 0))
    for path, writable in json.loads(rules).items():
        rights = everything if writable else _EXECUTE | _READ_FILE | _READ_DIR
        if not Path(path).is_dir():
            rights &= _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
        # A path that cannot be opened gets no rule, so it stays forbidden.
        with suppress(OSError):
            place = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            _libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, place), 0)
            os.close(place)
    _set(_NO_NEW_PRIVS, 1)
    # Drop all capabilities. In a pod that runs as root, they could read the executor's environment despite Landlock.
    _checked(_libc.capset(ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITIES_3, 0)), bytes(24)))
    _checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0))
    os.execv(argv[0], argv)


def open_watch_queue() -> int:
    return _checked(_libc.inotify_init1(os.O_CLOEXEC))


def watch(queue: int, folder: Path, events: int) -> int:
    return _checked(_libc.inotify_add_watch(queue, os.fsencode(folder), events))
