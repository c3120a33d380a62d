"""Works out a forge's kind, its address and the repository's name from a git remote's URL."""

import re
import subprocess
from contextlib import closing, suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from papabot.core.settings import ForgeKind
from papabot.pull_requests.forges.transport import ForgeRefusal, OddReply, Transport

_KINDS_BY_HOST: dict[str, ForgeKind] = {
    r"github\..+|.+\.ghe\.com": "github",
    r"gitlab\..+": "gitlab",
    r"codeberg\.org|(?:gitea|forgejo)\..+": "gitea",
}
# These hosts serve SSH on port 443, for networks that block port 22.
_WEB_HOSTS = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}
_SCP_STYLE = re.compile(r"(?:[^/@]+@)?(?P<host>\w[\w.-]*):(?!//)(?P<path>.+)")
_PROBE_SECONDS = 5


class Address(NamedTuple):
    kind: ForgeKind
    # The forge's home page, without a final slash.
    url: str
    # Such as "owner/name".
    repository: str

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    @property
    def is_github_cloud(self) -> bool:
        return self.host == "github.com" or self.host.endswith(".ghe.com")

    @property
    def api_url(self) -> str:
        if self.kind == "github" and self.is_github_cloud:
            return f"https://api.{self.host}"
        return self.url + {"github": "/api/v3", "gitlab": "/api/v4", "gitea": "/api/v1"}[self.kind]


def find_address(
    remote_url: str, kind: ForgeKind | None = None, forge_url: str | None = None, *, may_ask: bool = True
) -> Address:
    """Return the address of the remote's repository. `kind` and `forge_url` are the settings. Raises ForgeError.

    With `may_ask`, a server whose name does not tell its kind is asked.
    """
    try:
        origin, path = _split(remote_url)
        if forge_url:
            origin, prefix = _split(forge_url)
            # People also give the API's address, or the repository's.
            prefix = re.sub(r"(?:^|/)api/v\d$", "", prefix if prefix != path else "")
            origin = origin and origin.replace("://api.github.com", "://github.com")
            path = path.removeprefix(f"{prefix}/") if prefix else path
            origin = f"{origin}/{prefix}".rstrip("/")
    except ValueError:
        raise ForgeRefusal("the remote's URL or forge_url is not a valid address") from None
    if origin is None or "/" not in path:
        raise ForgeRefusal('the remote is not a repository on a forge; set "forge" and "forge_url"')
    kind = kind or _kind_by_name(origin) or (_kind_by_asking(origin) if may_ask else None)
    if kind is None:
        raise ForgeRefusal(f'cannot tell which forge {origin} is; set "forge" to "github", "gitlab" or "gitea"')
    if kind == "gitlab":
        return Address(kind, origin, path)
    # Only GitLab nests its repositories, so elsewhere the first parts are where the forge is served.
    *above, owner, name = path.split("/")
    is_prefix = not forge_url and remote_url.startswith("http")
    return Address(kind, "/".join([origin, *above]) if is_prefix else origin, f"{owner}/{name}")


def _split(url: str) -> tuple[str | None, str]:
    """Return the web address of a URL's server, or None for a folder, and its path without ".git"."""
    origin = None
    if scp := _SCP_STYLE.fullmatch(url):
        origin, path = f"https://{_web_host(scp['host'])}", scp["path"]
    else:
        parts = urlsplit(url)
        path = unquote(parts.path)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"
            origin = origin if parts.hostname != "www.github.com" else "https://github.com"
        elif parts.hostname:
            origin = f"https://{_web_host(parts.hostname)}"
    return origin, path.strip("/").removesuffix(".git")


def _web_host(ssh_host: str) -> str:
    """Return the host that an alias in the user's SSH settings stands for."""
    host = ssh_host.lower()
    with suppress(OSError, subprocess.SubprocessError):
        # This only prints the settings, and connects to nothing.
        done = subprocess.run(
            ["ssh", "-G", "--", ssh_host], stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS
        )
        if named := re.search(rb"(?m)^hostname ([\w.-]+)$", done.stdout):
            host = named[1].decode().lower()
    return _WEB_HOSTS.get(host, host)


def _kind_by_name(url: str) -> ForgeKind | None:
    host = urlsplit(url).hostname or ""
    return next((kind for pattern, kind in _KINDS_BY_HOST.items() if re.fullmatch(pattern, host)), None)


def _kind_by_asking(url: str) -> ForgeKind | None:
    """Tell the kind by the API that the server has. No token is sent, since it might be another forge's."""
    probes: dict[ForgeKind, str] = {"gitea": "/api/v1/version", "gitlab": "/api/v4/version", "github": "/api/v3/meta"}
    guarded: list[ForgeKind] = []
    with closing(Transport(url, None)) as transport:
        transport.client.timeout = _PROBE_SECONDS
        for kind, path in probes.items():
            try:
                transport.get(path)
            except ForgeRefusal as error:
                guarded += [kind] if error.status in (401, 403) else []
            except OddReply:
                continue
            else:
                return kind
    return guarded[0] if len(guarded) == 1 else None
