"""Confines itself with Landlock, and then becomes the command. See landlock(7).

    python -I -S landlock.py [ACCESS:PATH...] -- PROGRAM [ARGUMENT...]

ACCESS is a value of `policy.Access`. This runs once for each command, so it imports little, and not pathlib.
"""
# ruff: noqa: PTH112

import _signal  # type: ignore[import-not-found]
import ctypes
import os
import sys

HIDDEN, READ, WRITE = 0, 1, 2
# Before this version, truncating any file is allowed.
_OLDEST_ABI = 3
_ABI_WITH_SIGNALS, _ABI_WITH_SOCKETS = 6, 9

# These numbers are from linux/landlock.h and linux/prctl.h, and the same on every common architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_GET_VERSION, _PATH_BENEATH, _SCOPE_SIGNAL, _PR_SET_NO_NEW_PRIVS = 1, 1, 2, 38
_WRITE_FILE, _READ_FILE, _TRUNCATE, _CONNECT = 1 << 1, 1 << 2, 1 << 14, 1 << 16
# These rights remove, make and move the entries of a folder.
_CHANGE_FOLDER = sum(1 << bit for bit in range(4, 14))
_RIGHTS = {READ: _READ_FILE | _CONNECT, WRITE: _READ_FILE | _CONNECT | _WRITE_FILE | _TRUNCATE | _CHANGE_FOLDER}

_libc = ctypes.CDLL(None, use_errno=True)


def _call(number: int, *arguments: object) -> int:
    words = [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]
    result: int = _libc.syscall(ctypes.c_long(number), *words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _pack(value: int, size: int) -> bytes:
    return value.to_bytes(size, sys.byteorder)


class Ruleset:
    def __init__(self, rules: dict[str, int]) -> None:
        abi = _call(_CREATE_RULESET, None, 0, _GET_VERSION)
        if abi < _OLDEST_ABI:
            raise OSError(0, "it needs Linux 6.2 or newer")
        self._rules = rules
        self._handled = _RIGHTS[WRITE] if abi >= _ABI_WITH_SOCKETS else _RIGHTS[WRITE] & ~_CONNECT
        scoped = _SCOPE_SIGNAL if abi >= _ABI_WITH_SIGNALS else 0
        attributes = _pack(self._handled, 8) + _pack(0, 8) + _pack(scoped, 8)
        self._descriptor = _call(_CREATE_RULESET, attributes, len(attributes), 0)

    def allow(self, path: str, access: int) -> None:
        """Allow the access below the path, except where a deeper rule allows less.

        Landlock can only allow. So a folder with such a rule inside gets only what that rule allows, and the
        folder's other entries get the rest one by one.
        """
        inside = path.rstrip("/") + "/"
        least = min((found for rule, found in self._rules.items() if rule.startswith(inside)), default=access)
        if min(least, access) > HIDDEN:
            self._add(path, _RIGHTS[min(least, access)])
        if least < access:
            for name in _entries(path):
                if inside + name not in self._rules:
                    self.allow(inside + name, access)

    def _add(self, path: str, rights: int) -> None:
        try:
            descriptor = os.open(path, os.O_PATH)
        except OSError:
            return  # The path has just been deleted, or is closed to this user anyway.
        rights &= self._handled if os.path.isdir(path) else self._handled & ~_CHANGE_FOLDER
        _call(_ADD_RULE, self._descriptor, _PATH_BENEATH, _pack(rights, 8) + _pack(descriptor, 4), 0)
        os.close(descriptor)

    def enforce(self) -> None:
        _libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _call(_RESTRICT_SELF, self._descriptor, 0)


def _entries(folder: str) -> list[str]:
    """Return the folder's entries other than symlinks, whose targets are judged where they lie."""
    try:
        return [entry.name for entry in os.scandir(folder) if not entry.is_symlink()]
    except OSError:
        return []


def main(arguments: list[str]) -> None:
    end = arguments.index("--")
    rules = {"/": READ} | {rule[2:]: int(rule[0]) for rule in arguments[:end]}
    command = arguments[end + 1 :]
    try:
        ruleset = Ruleset(rules)
        for path, access in rules.items():
            ruleset.allow(path, access)
        ruleset.enforce()
    except OSError as error:
        sys.exit(f"landlock: {error.strerror}")
    # Python ignores these signals, and the command would inherit that. The public module is slow to import.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"landlock: {command[0]}: {error.strerror}")


if __name__ == "__main__":
    main(sys.argv[1:])
