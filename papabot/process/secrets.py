"""Collects a project's secrets on this machine, from the environment, its .env files and its `copy` files."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from papabot.core.known_secrets import private_values_in, secret_variables, secrets_in
from papabot.core.secrets import Filter
from papabot.core.settings import FilterSettings

# A larger file is data, not settings.
_MAX_BYTES = 64 * 1024
_TEMPLATE_SUFFIXES = (".example", ".sample", ".template", ".dist")


def copied_files(source: Path, patterns: Iterable[str]) -> list[Path]:
    """Return the files that the `copy` patterns match, relative to `source`."""
    matches = (match for pattern in patterns for match in source.glob(pattern.strip("/")))
    files = (file.relative_to(source) for match in matches for file in (match, *match.rglob("*")) if file.is_file())
    return [file for file in files if ".git" not in file.parts]


def load_filter(settings: FilterSettings, source: Path, copy: Iterable[str], bus: str | None = None) -> Filter:
    secrets = secret_variables(os.environ) + secret_variables({"bus": bus or ""})
    copied = [_read(source / file) for file in copied_files(source, copy)]
    # An agent can read the user's checkout, so its .env files count even if they are not copied.
    env_files = [_read(file) for file in source.glob(".env*") if file.suffix not in _TEMPLATE_SUFFIXES]
    secrets += [secret for text in (*copied, *env_files) for secret in secrets_in(text)]
    return Filter(settings, secrets, (value for text in copied for value in private_values_in(text)))


def _read(file: Path) -> str:
    with suppress(OSError):
        # A password manager may serve .env through a named pipe, which would block.
        if file.is_file() and file.stat().st_size <= _MAX_BYTES:
            return file.read_text("utf-8-sig", "replace")
    return ""
