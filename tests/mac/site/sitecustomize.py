"""Makes papabot take its macOS branches on Linux. It is a simulation, written from documentation and not from a Mac.

Python loads this file at its start if its folder is on PYTHONPATH. papabot's modules then see `sys.platform` as
"darwin", so there is no sandbox, the guardian adopts no orphans, and watchdog delivers the file events. psutil
behaves as its bug reports say that it does on macOS.
"""

import builtins
import resource
import subprocess
import sys
from pathlib import Path

import psutil

_SYSTEM_PROGRAMS = ("sh", "bash", "zsh", "sleep")
# Renames need the flags of the kernel that really runs.
_UNCHANGED = "papabot.process.files"


class _Darwin:
    platform = "darwin"

    def __getattr__(self, name):
        return getattr(sys, name)


def _import(name, globals=None, *rest, original=__import__, **options):
    importer = (globals or {}).get("__name__", "")
    if name == "sys" and importer.startswith("papabot.") and importer != _UNCHANGED:
        return _Darwin()
    return original(name, globals, *rest, **options)


def _environ(process, original=psutil.Process.environ):
    if process.name() == "just-exiting":
        raise SystemError("<built-in function proc_environ> returned a result with an exception set")
    return {} if process.name() in _SYSTEM_PROGRAMS else original(process)


class _Popen(subprocess.Popen):
    """The guardian's Python is isolated from PYTHONPATH, so it gets the platform on its command line."""

    def __init__(self, args, *rest, **options):
        if isinstance(args, list) and args[1:3] == ["-I", "-S"] and Path(args[3]).name == "guardian.py":
            start = "import ctypes, subprocess, sys; sys.platform = 'darwin'; sys.argv.pop(0); "
            args = [*args[:3], "-c", f"{start}exec(open(sys.argv[0]).read())", *args[3:]]
        super().__init__(args, *rest, **options)


if sys.platform == "linux":
    builtins.__import__, psutil.Process.environ, subprocess.Popen = _import, _environ, _Popen
    # This is the soft limit of a Mac's terminal.
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
