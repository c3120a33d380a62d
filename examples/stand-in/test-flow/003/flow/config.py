"""Settings, read from a JSON file."""

import json
from pathlib import Path

DEFAULTS = {"notes_file": "notes.jsonl", "recall_limit": 10}


def load_config(path="config.json"):
    """Return the defaults, overridden by the file at `path` if there is one."""
    try:
        settings = json.loads(Path(path).read_bytes())
    except FileNotFoundError:
        settings = {}
    if unknown := sorted(settings.keys() - DEFAULTS.keys()):
        raise ValueError(f"{path}: unknown setting: {', '.join(unknown)}")
    return {**DEFAULTS, **settings}
