"""Points the search paths of a worktree's commands at the worktree, where they lead into the user's checkout."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from papabot.checkouts.python_site import sitecustomize

_CODE_PATHS = ("PYTHONPATH", "MYPYPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB", "CLASSPATH", "LD_LIBRARY_PATH")


def redirected_variables(environment: Mapping[str, str], checkout: Path, worktree: Path) -> dict[str, str]:
    """Return the variables to change in the environment."""
    source, target = str(checkout.resolve()), str(worktree.resolve())

    def counterpart(entry: str) -> str | None:
        return sitecustomize.in_worktree(entry, source, target) if Path(entry).is_absolute() else None

    paths = {name: environment[name].split(os.pathsep) for name in (*_CODE_PATHS, "PATH") if environment.get(name)}
    for name, entries in paths.items():
        if name == "PATH":
            # The checkout's folder stays as the second choice, since it may hold tools that git ignores.
            paths[name] = [folder for entry in entries for folder in (counterpart(entry), entry) if folder is not None]
        else:
            paths[name] = [counterpart(entry) or entry for entry in entries]
    paths["PYTHONPATH"] = [str(Path(sitecustomize.__file__).parent), *paths.get("PYTHONPATH", ())]
    variables = {name: os.pathsep.join(entries) for name, entries in paths.items()}
    if (build_folder := Path(environment.get("CARGO_TARGET_DIR", ""))).is_absolute():
        # In a shared folder, cargo goes by file times alone, and runs the tests that it built from another worktree.
        own_name = hashlib.sha256(os.fsencode(target)).hexdigest()[:12]
        variables["CARGO_TARGET_DIR"] = str(build_folder / "papabot" / own_name)
    return variables | {"PAPABOT_CHECKOUT": source, "PAPABOT_WORKTREE": target}
