"""Finds the token for a forge: in the variable that the settings name, a usual variable, or its CLI's login."""

import json
import os
import re
import subprocess
from contextlib import suppress
from urllib.parse import urlsplit

from papabot.core.settings import ProjectSettings
from papabot.process.environment import clean_environment
from papabot.pull_requests.forges.address import Address
from papabot.pull_requests.forges.transport import ForgeRefusal, Token
from papabot.secrets.sources import remember_secret

_CLIS = {"github": "gh", "gitlab": "glab", "gitea": "tea"}
# These are the usual variables on a host of one's own.
_VARIABLES = {
    "github": ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"],
    "gitlab": ["GITLAB_TOKEN"],
    "gitea": ["GITEA_TOKEN", "FORGEJO_TOKEN"],
}
_CLI_SECONDS = 20
_QUIET = {
    "GH_TELEMETRY": "false",
    "GH_NO_UPDATE_NOTIFIER": "1",
    "GLAB_CHECK_UPDATE": "false",
    "GLAB_SEND_TELEMETRY": "false",
}
# The CLIs would answer with these for any host, also one that the token was never meant for.
_TOKEN_VARIABLES = re.compile(r"(?:GH|GITHUB|GITLAB|GITEA|OAUTH)_\w*TOKEN")


def find_token(address: Address, rules: ProjectSettings) -> Token:
    """Return the token, which the secret filter knows from then on. Raises ForgeRefusal."""
    names = [rules.forge_token_env] if rules.forge_token_env else _usual_variables(address, bool(rules.forge))
    token = next((Token(value, name) for name in names if (value := os.environ.get(name, "").strip())), None)
    if token is None and rules.forge_token_env:
        raise ForgeRefusal(f"the variable that forge_token_env names is not set; put a token for {address.host} in it")
    cli = _CLIS[address.kind]
    token = token or Token(_from_login(address), f"your {cli} login")
    if not token.value:
        cure = f"log in with {cli}, or put one in a variable and name that in forge_token_env"
        if unused := next((name for name in _VARIABLES[address.kind] if os.environ.get(name)), None):
            cure = f'if {unused} is meant for it, set forge_token_env = "{unused}"; otherwise {cure}'
        raise ForgeRefusal(f"there is no token for {address.host}; {cure}")
    remember_secret(token.value)
    if not re.fullmatch(r"[!-~]+", token.value):
        raise ForgeRefusal(f"the token from {token.source} has spaces or other characters that no token has")
    return token


def _usual_variables(address: Address, is_named_in_settings: bool) -> list[str]:
    """Return the variables whose token is meant for this host. One that merely looks like a forge gets none."""

    def is_meant(variable: str, default: str = "") -> bool:
        host = os.environ.get(variable) or default
        return address.host == (urlsplit(host).netloc or host) or (is_named_in_settings and variable not in os.environ)

    if address.kind == "gitlab":
        return _VARIABLES["gitlab"] if is_meant("GITLAB_HOST", "gitlab.com") else []
    if address.kind == "gitea":
        return _VARIABLES["gitea"] if is_named_in_settings else []
    if address.is_github_cloud:
        return ["GH_TOKEN", "GITHUB_TOKEN"]
    return _VARIABLES["github"] if is_meant("GH_HOST") else []


def _from_login(address: Address) -> str:
    if address.kind == "github":
        return _ask(["gh", "auth", "token", "--hostname", address.host])
    if address.kind == "gitea":
        request = f"protocol={urlsplit(address.url).scheme}\nhost={address.host}\n\n"
        found = re.search(r"(?m)^password=(.+)$", _ask(["tea", "login", "helper", "get"], request))
        return found[1] if found else ""
    # The helper also renews an OAuth token. Before version 1.85, glab could only print the stored one.
    with suppress(ValueError, LookupError, TypeError):
        helper = ["glab", "auth", "credential-helper", "--repo", f"{address.url}/{address.repository}"]
        return str(json.loads(_ask(helper))["token"]["token"])
    return _ask(["glab", "config", "get", "token", "--host", address.host])


def _ask(argv: list[str], stdin: str = "") -> str:
    """Return a CLI's output, or nothing if it is missing or fails."""
    env = {name: value for name, value in clean_environment().items() if not _TOKEN_VARIABLES.fullmatch(name)}
    try:
        done = subprocess.run(argv, input=stdin.encode(), capture_output=True, env=env | _QUIET, timeout=_CLI_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else done.stdout.decode(errors="replace").strip()
