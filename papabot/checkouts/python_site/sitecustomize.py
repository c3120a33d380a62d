"""Makes Python import a project's code from papabot's worktree, where it would import it from the user's checkout.

An editable install points at the checkout, so tests that run with it would pass whatever the worktree holds. This
module runs at the start of the project's own interpreter, which may be as old as 3.7 and does not have papabot.
"""

# Importing pathlib would slow down the start of every interpreter.
# ruff: noqa: PTH110, PTH117, PTH118, PTH119, PTH120
from __future__ import annotations

import os
import sys
from importlib.machinery import FileFinder, ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# They are read now, since a test may clear the environment.
_CHECKOUT = os.environ.get("PAPABOT_CHECKOUT", "")
_WORKTREE = os.environ.get("PAPABOT_WORKTREE", "")


def in_worktree(path: str, checkout: str, worktree: str) -> str | None:
    """Return the worktree's counterpart of a path in the checkout, or None if it is not the project's own code."""
    real = os.path.realpath(path)
    if not _is_inside(real, checkout) or _is_inside(real, worktree):
        return None
    folder = real
    while folder != checkout:
        # Environments and other repositories hold dependencies, which the worktree does not have.
        is_other = any(os.path.exists(os.path.join(folder, name)) for name in ("pyvenv.cfg", "conda-meta", ".git"))
        if is_other or os.path.basename(folder) in ("site-packages", "node_modules"):
            return None
        folder = os.path.dirname(folder)
    return worktree + real[len(checkout) :]


def _is_inside(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


def _redirected(path: str) -> str | None:
    if not os.path.isabs(path) or _is_inside(path, os.path.dirname(os.__file__)):
        return None
    return in_worktree(path, _CHECKOUT, _WORKTREE)


def _path_hook(entry: str) -> Any:
    """Redirect a folder that is searched later, such as a namespace package's. A script keeps its own folder."""
    target = _redirected(entry)
    if target is None or entry in sys.path[:1]:
        raise ImportError
    from pkgutil import get_importer

    return get_importer(target) or FileFinder(target)


class _EditableRedirect:
    """Stands before the finder of an editable install, and takes the modules that it would find in the checkout."""

    def __init__(self, finder: Any) -> None:
        self._finder = finder

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = self._finder.find_spec(name, path, target)
        file = _redirected(spec.origin) if spec and spec.origin else None
        if file is None:
            return None
        if not os.path.exists(file):
            raise ModuleNotFoundError(f"No module named {name!r}: papabot's worktree has no {file}", name=name)
        from importlib.util import spec_from_file_location

        return spec_from_file_location(name, file)


def _start() -> None:
    own_folder = os.path.dirname(__file__)
    sys.path[:] = [_redirected(entry) or entry for entry in sys.path if entry != own_folder]
    sys.path_hooks.insert(0, _path_hook)
    for finder in list(sys.meta_path):
        if "editable" in getattr(finder, "__module__", ""):
            sys.meta_path.insert(sys.meta_path.index(finder), _EditableRedirect(finder))
    # This module hides any other of its name, such as the system's.
    hidden = PathFinder.find_spec("sitecustomize")
    if hidden and hidden.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module_from_spec(hidden)
        hidden.loader.exec_module(sys.modules["sitecustomize"])


if __name__ == "sitecustomize" and _CHECKOUT and _WORKTREE:
    _start()
