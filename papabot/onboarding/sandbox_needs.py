"""Finds out by trial which of the logins and devices that the sandbox keeps back a project's checks need."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from papabot.core.settings import SandboxSettings
from papabot.core.text import listed
from papabot.process.sandbox import withheld_variables
from papabot.process.sandbox.private_home import settings_with_passwords

_T = TypeVar("_T")
_KEYS = ("env", "readable", "writable")
# Tests may need these: GPUs, virtual machines, FUSE and tunnels.
_DEVICES = ("nvidia*", "dri", "kfd", "dxg", "kvm", "fuse", "net/tun")


def openings_needed(settings: SandboxSettings, passes: Callable[[SandboxSettings], bool]) -> str | None:
    """Say which variables, files and devices to open so that the checks pass, or return None if all are not enough.

    A test that lacks a key or a GPU seldom prints its name, so the checks are run with fewer and fewer of them.
    """
    candidates = [("env", name) for name in withheld_variables(settings)]
    candidates += [("readable", path) for path in settings_with_passwords() if path not in settings.readable]
    devices = sorted(str(path) for pattern in _DEVICES for path in Path("/dev").glob(pattern))
    candidates += [("writable", path) for path in devices if path not in settings.writable]

    def values(opened: Sequence[tuple[str, str]], key: str) -> list[str]:
        return [value for its_key, value in opened if its_key == key]

    def passes_with(opened: Sequence[tuple[str, str]]) -> bool:
        return passes(settings.replace(**{key: [*getattr(settings, key), *values(opened, key)] for key in _KEYS}))

    if not candidates or not passes_with(candidates):
        return None
    needed = _fewest([], candidates, passes_with)
    steps = (f'add {listed(found)} to "{key}"' for key in _KEYS if (found := values(needed, key)))
    return f"{', and '.join(steps)} under [sandbox] in papabot.toml"


def _fewest(given: list[_T], candidates: list[_T], passes: Callable[[list[_T]], bool]) -> list[_T]:
    """Return the candidates that are needed besides `given`. All of them are enough, and `given` alone is not."""
    if len(candidates) == 1:
        return candidates
    first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
    for half in (first, second):
        if passes([*given, *half]):
            return _fewest(given, half, passes)
    needed = _fewest([*given, *second], first, passes)
    return [*needed, *_fewest([*given, *needed], second, passes)]
