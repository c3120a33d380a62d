"""Connects to the forge of a project."""

import time
from functools import partial
from typing import NamedTuple

from papabot.core.settings import ProjectSettings
from papabot.core.times import Clock
from papabot.pull_requests.forges.address import Address, find_address
from papabot.pull_requests.forges.gitea import Gitea
from papabot.pull_requests.forges.github import GitHub
from papabot.pull_requests.forges.gitlab import GitLab
from papabot.pull_requests.forges.interface import Forge
from papabot.pull_requests.forges.tokens import find_token
from papabot.pull_requests.forges.transport import Transport


class Connection(NamedTuple):
    address: Address
    forge: Forge
    transport: Transport

    def close(self) -> None:
        self.transport.close()


def connect(remote_url: str, rules: ProjectSettings, clock: Clock = time.time) -> Connection:
    """Return a connection that looks for its token on first use. Raises ForgeError."""
    address = find_address(remote_url, rules.forge, rules.forge_url)
    transport = Transport(address.api_url, partial(find_token, address, rules), clock)
    adapters: dict[str, type[GitHub | GitLab | Gitea]] = {"github": GitHub, "gitlab": GitLab, "gitea": Gitea}
    return Connection(address, adapters[address.kind](transport, address.repository), transport)
