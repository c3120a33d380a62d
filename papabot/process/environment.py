"""Reads the user's environment, and builds the one that child processes start with."""

import os
from pathlib import Path

# Inherited from a git hook or alias, these would point a child's git at another repository.
_FOREIGN = frozenset(
    "GIT_" + name
    for name in (
        *("ALTERNATE_OBJECT_DIRECTORIES", "COMMON_DIR", "CONFIG", "CONFIG_PARAMETERS", "DIR", "GRAFT_FILE"),
        *("IMPLICIT_WORK_TREE", "INDEX_FILE", "INTERNAL_SUPER_PREFIX", "NAMESPACE", "NO_REPLACE_OBJECTS"),
        *("OBJECT_DIRECTORY", "PREFIX", "QUARANTINE_PATH", "REPLACE_REF_BASE", "SHALLOW_FILE", "WORK_TREE"),
        *("GLOB_PATHSPECS", "ICASE_PATHSPECS", "LITERAL_PATHSPECS", "NOGLOB_PATHSPECS", "AUTHOR_DATE"),
    )
)
OWN_VARIABLES = {f"PAPABOT_{name}" for name in ("TOKEN", "BUS", "ROLE", "EXECUTOR", "PROMPT_FILE", "RESULT_FILE")}
UNUSABLE_PROXY = (
    "the proxy in all_proxy, https_proxy or http_proxy cannot be used. Give a URL that starts with http://, https:// "
    "or socks5://"
)


def child_environment() -> dict[str, str]:
    """Return the environment for an agent or a check, without papabot's own credentials and variables."""
    return {name: value for name, value in clean_environment().items() if name not in OWN_VARIABLES}


def clean_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _FOREIGN}


def state_home() -> Path:
    """Return the user's folder for programs' state. The XDG specification says to ignore a relative path."""
    configured = Path(os.environ.get("XDG_STATE_HOME", ""))
    return configured if configured.is_absolute() else Path.home() / ".local" / "state"
