"""What `init` and `doctor` find out about a project's forge."""

import shlex
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Literal

from papabot.core.errors import PapabotError
from papabot.core.settings import ProjectSettings
from papabot.core.text import listed
from papabot.pull_requests.forges.address import Address, find_address
from papabot.pull_requests.forges.connect import connect
from papabot.pull_requests.forges.interface import Access
from papabot.vcs.remote import Remote
from papabot.vcs.repository import Repository
from papabot.workspace.projects import Project

Remark = tuple[Literal["ok", "note", "fault"], str]
_NAMES = {"github": "GitHub", "gitlab": "GitLab", "gitea": "Gitea or Forgejo"}
_OFFERED_KEYS = """\
# remote = "origin"
# pull_requests = true
# issue_label = "papabot"  # Issues with this label become tasks.
"""


def forge_of(repository: Repository, remote: str = "origin") -> Address | None:
    """Return the forge that the remote is on, if its host's name tells. This calls no server."""
    with suppress(PapabotError):
        return find_address(Remote(repository, remote).forge_url, may_ask=False)
    return None


def offer_pull_requests(repository: Repository) -> str | None:
    """Return a sentence that offers pull requests, if the remote `origin` is on a server."""
    if address := forge_of(repository):
        return f"origin is on {_NAMES[address.kind]}, so work can arrive as pull requests."
    has_origin = repository.git.ask("config", "remote.origin.url")
    if has_origin and not Remote(repository, "origin").forge_url.startswith(("/", "file:")):
        return "If origin is on GitHub, GitLab or Gitea, work can arrive as pull requests."
    return None


def offered_settings(repository: Repository) -> str:
    """Return the end of a new project's table: the keys for pull requests, as comments."""
    offer = offer_pull_requests(repository)
    return f"# {offer} A protected branch needs them.\n{_OFFERED_KEYS}" if offer else ""


def examine_forge(project: Project, rules: ProjectSettings) -> Iterator[Remark]:
    """Check the token, its rights, git's right to push, and the protection of the project's branch."""
    if project.remote is None:
        return
    if rules.pull_requests:
        yield from _with_pull_requests(project, project.remote, rules)
    elif rules.forge or forge_of(project.repository, project.remote.name):
        # A project that pushes directly needs no token, so having none is no fault.
        with suppress(PapabotError), closing(connect(project.remote.forge_url, rules)) as connection:
            if connection.forge.protection(project.branch).is_protected:
                yield "note", f"{project.branch} is protected. Unless you may push to it, set pull_requests = true"


def _with_pull_requests(project: Project, remote: Remote, rules: ProjectSettings) -> Iterator[Remark]:
    try:
        remote.try_push(project.repository.resolve("HEAD") or project.target.head(), "refs/heads/papabot/doctor.trial")
    except PapabotError as error:
        yield "fault", f"git cannot push. It uses your own login, not the forge's token: {error}"
    try:
        with closing(connect(remote.forge_url, rules)) as connection:
            forge, place = connection.forge, f"{connection.address.repository} on {connection.address.host}"
            if (access := forge.access()).repository.lower() != connection.address.repository.lower():
                cure = f"Give the remote its new address: git remote set-url {shlex.quote(remote.name)} URL"
                yield "fault", f"{place} has been renamed to {access.repository}. {cure}"
                return
            if access.may_push:
                forge.try_writing(project.branch)
                yield "ok", f"pull requests go to {place}, as {access.login}"
            else:
                yield "fault", f"{access.login} may not write to {place}. Use the token of someone who may"
            # Scopes do not limit a push over SSH.
            if connection.address.kind == "github" and remote.forge_url.startswith("http"):
                yield from _workflow_scope(access)
            protection = forge.protection(project.branch)
            if protection.only_rebases:
                yield "note", "only rebase merges are allowed, so a pull request that has had a conflict needs you"
            if not protection.is_protected:
                yield "note", f"{project.branch} is not protected, so a pull request can be merged with red CI"
            else:
                required = f", and requires {listed(protection.required_checks)}" if protection.required_checks else ""
                yield "ok", f"{project.branch} is protected{required}"
            if rules.issue_label:
                yield "ok", f'open issues with the label "{rules.issue_label}": {len(forge.issues(rules.issue_label))}'
    except PapabotError as error:
        yield "fault", str(error)


def _workflow_scope(access: Access) -> Iterator[Remark]:
    if "workflow" not in (access.scopes or ()):
        lack = "" if access.scopes is None else ", which this token lacks. With gh: gh auth refresh -s workflow"
        yield "note", f"to push a change to .github/workflows/, git's login needs the workflow scope{lack}"
