"""Collects a project's secrets on this machine, from the environment and from its `copy` files."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from papabot.core.secrets import Filter, secret_variables, values_in
from papabot.core.settings import FilterSettings

# A larger file is data, not settings.
_MAX_BYTES = 64 * 1024


def copied_files(source: Path, patterns: Iterable[str]) -> list[Path]:
    """Return the files that the `copy` patterns match, relative to `source`."""
    matches = (match for pattern in patterns for match in source.glob(pattern.strip("/")))
    files = (file.relative_to(source) for match in matches for file in (match, *match.rglob("*")) if file.is_file())
    return [file for file in files if ".git" not in file.parts]


def load_filter(settings: FilterSettings, source: Path, copy: Iterable[str], bus: str | None = None) -> Filter:
    values = secret_variables(os.environ) + secret_variables({"bus": bus or ""})
    for file in copied_files(source, copy):
        with suppress(OSError):
            if (source / file).stat().st_size <= _MAX_BYTES:
                values += values_in((source / file).read_text("utf-8-sig", "replace"))
    return Filter(settings, values)
