"""Keeps credentials from confined commands, whether they are in variables or in a tool's settings."""

import re
from collections.abc import Mapping

from papabot.core.settings import SandboxSettings
from papabot.process.environment import child_environment
from papabot.process.sandbox.backends import choose_backend, mode_of
from papabot.secrets.names import looks_like_credential, secrets_in
from papabot.secrets.sources import forge_token_variables

# These variables would let a command push, merge or log in to another machine as the user.
_FORGE_LOGINS = re.compile(
    r"SSH_AUTH_SOCK|CI_JOB_TOKEN|(GH|GITHUB|GITLAB|GL|GLAB|GITEA|FORGEJO|BITBUCKET)_(\w+_)?(TOKEN|PAT|PASSWORD)"
)
# These URLs may hold a password. Without them a command would have no network, or install from the wrong registry.
_ROUTES = re.compile(r"(?i)\w*(proxy|index|index_url|registry)")
# conda puts its token into the path.
_URL_LOGIN = re.compile(r"""(?<=://)(?:[^\s/@:'"]*:[^\s/'"]*|[^\s/@:'"]{16,})@|/t/[\w-]{16,}(?=/)""")
_LOGIN_KEY = r"(?:_auth|auth_?ident|token|password|passwd|passphrase|secret|api_?key|extraheader)"
_LOGIN_LINE = re.compile(
    rf"""(?i)[^=]*?{_LOGIN_KEY}(?:['"]?\s*[=:]|" ")"""
    # A header or a git credential helper has the login within its value.
    r"|.*\b(?:Bearer |password=)[^\s$]"
    # Bundler keeps a login under the name of its host, with __ for each dot.
    r"|BUNDLE_(?!(?:BUILD|LOCAL|MIRROR|PATH)__)\S*__\S*: "
)
# A login may stand among other settings on one line: in an inline table, or with no equals sign, as in Groovy.
_QUOTED_LOGIN = re.compile(
    rf"""(?i)([{{,]\s*{_LOGIN_KEY}\s*=\s*|(?:\b|_auth){_LOGIN_KEY}[ (]+)(?:"[^"\n]*"|'[^'\n]*')"""
)
_XML_LOGINS = re.compile(rf"(?is)<(servers|[\w.-]*(?:{_LOGIN_KEY}|\.login))>.*?</\1>")


def withheld_variables(settings: SandboxSettings) -> list[str]:
    """Return the sorted names of the variables that are set here, and that `setup`, hooks and checks do not get.

    An agent gets those of its own provider back. Raises BadInput if the settings demand a backend and none works.
    """
    env = child_environment()
    names = {name for name in forge_token_variables() if name in env}
    if mode_of(settings) != "off":
        names.update(filter(_FORGE_LOGINS.fullmatch, env))
    if choose_backend(settings).backend:
        names.update(credentials_in(env))
    return sorted(names.difference(settings.env))


def is_forge_login(name: str) -> bool:
    return bool(_FORGE_LOGINS.fullmatch(name)) or name in forge_token_variables()


def credentials_in(env: Mapping[str, str]) -> list[str]:
    """Return the names of the variables that look like credentials."""
    return [name for name, value in env.items() if looks_like_credential(name, value) and not _ROUTES.fullmatch(name)]


def without_passwords(settings: str) -> str:
    """Return the text of a tool's settings without its logins. Its addresses stay, so no other registry is used."""
    text = _QUOTED_LOGIN.sub(r'\1""', _XML_LOGINS.sub("", _URL_LOGIN.sub("", settings)))
    return "".join(line for line in text.splitlines(keepends=True) if not _is_login(line))


def _is_login(line: str) -> bool:
    # In a name such as gpr.key, a dot parts the words.
    name, is_assignment, value = line.partition("=")
    return bool(_LOGIN_LINE.match(line) or (is_assignment and secrets_in(f"{name.replace('.', '_')}={value}")))
