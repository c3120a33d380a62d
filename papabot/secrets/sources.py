"""Collects a project's secrets on this machine, from the environment, the settings, and its .env and `copy` files."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from papabot.core.settings import FilterSettings, Settings
from papabot.secrets.env_files import env_files
from papabot.secrets.names import looks_random, private_values_in, secret_variables, secrets_in
from papabot.secrets.redaction import Filter

# A larger file is data, not settings.
_MAX_BYTES = 64 * 1024

# Like the environment, these belong to the whole process: one agent's key must stay out of another's work and logs,
# and so must a key that has since been taken out of the settings.
_secrets_of_settings: set[str] = set()
_private_values_of_settings: set[str] = set()
_forge_token_variables: set[str] = set()
# These are all the variables that a forge's token is taken from when the settings name none.
_USUAL_FORGE_VARIABLES = (
    *("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"),
    *("GITLAB_TOKEN", "GITEA_TOKEN", "FORGEJO_TOKEN"),
)


def remember_secrets(settings: Settings) -> None:
    """Make the secrets that the settings hold or name known to every filter that is loaded from now on."""
    urls = [settings.bus, *(agent.bus for agent in settings.agents.values())]
    urls += [model.base_url for model in settings.models.values()]
    _secrets_of_settings.update(secret_variables({"urls": " ".join(filter(None, urls))}))
    for agent in settings.agents.values():
        _secrets_of_settings.update(secret_variables(agent.env))
        _private_values_of_settings.update(v for v in agent.env.values() if looks_random(v) and not v.startswith("/"))
    names = [model.api_key_env for model in settings.models.values()]
    names += [channel.url_env for channel in settings.notify.values()]
    for project in settings.projects.values():
        if project.forge_token_env:
            names.append(project.forge_token_env)
            _forge_token_variables.add(project.forge_token_env)
        elif project.pull_requests:
            _forge_token_variables.update(_USUAL_FORGE_VARIABLES)
    for value in [*(os.environ.get(name) for name in names if name), *(c.url for c in settings.notify.values())]:
        _secrets_of_settings.update(secret_variables({"secret": value or ""}))


def remember_secret(value: str) -> None:
    """Make a secret that papabot has obtained, such as a login's token, known in the same way."""
    _secrets_of_settings.update(secret_variables({"secret": value}))


def forge_token_variables() -> list[str]:
    """Return the variables that may hold the token with which papabot opens pull requests."""
    return sorted(_forge_token_variables)


def secrets_of_process() -> list[str]:
    """Return the secrets of the environment and the settings, which are known whatever the project."""
    return [*secret_variables(os.environ), *_secrets_of_settings]


def copied_files(source: Path, patterns: Iterable[str]) -> list[Path]:
    """Return the files that the `copy` patterns match, relative to `source`."""
    matches = (match for pattern in patterns for match in source.glob(pattern.strip("/")))
    files = (file.relative_to(source) for match in matches for file in (match, *match.rglob("*")) if file.is_file())
    return [file for file in files if ".git" not in file.parts]


def load_filter(settings: FilterSettings, source: Path, copy: Iterable[str], folder: str = "") -> Filter:
    """Return the filter for the project in `folder` of the checkout at `source`."""
    secrets = secrets_of_process()
    copied = [_read(source / file) for file in copied_files(source, copy)]
    # An agent can read the user's checkout, so its .env files count even if they are not copied.
    # The project's own folder counts even where the search would not go.
    found = {*env_files(source), *(env_files(source / folder) if folder else ())}
    secrets += [secret for text in (*copied, *map(_read, found)) for secret in secrets_in(text)]
    private = [value for text in copied for value in private_values_in(text)]
    return Filter(settings, secrets, [*private, *_private_values_of_settings])


def _read(file: Path) -> str:
    with suppress(OSError):
        # A password manager may serve .env through a named pipe, which would block.
        if file.is_file() and file.stat().st_size <= _MAX_BYTES:
            return file.read_text("utf-8-sig", "replace")
    return ""
