"""The fixtures that give a test a forge. `make test-forges` installs what Gitea and the GitHub double need."""

import os

import pytest

from forge_hosts.gitlab import GitLabDouble

KINDS = ["gitlab", *(pytest.param(kind, marks=pytest.mark.forges) for kind in ("github", "gitea"))]


@pytest.fixture(scope="session")
def gitea_server():
    from forge_hosts.gitea import GiteaServer

    server = GiteaServer(os.environ["TEST_GITEA"])
    yield server
    server.close()


@pytest.fixture
def host(request, ws, tmp_path, monkeypatch):
    """A forge that is the remote of the workspace's project. It is the GitLab double unless a test names its kind."""
    kind = getattr(request, "param", "gitlab")
    if kind == "gitea":
        from forge_hosts.gitea import GiteaRepository

        made = GiteaRepository(request.getfixturevalue("gitea_server"))
    elif kind == "github":
        from forge_hosts.github import GitHubDouble

        made = GitHubDouble(tmp_path)
    else:
        made = GitLabDouble(tmp_path)
    made.adopt(ws.repo)
    monkeypatch.setenv("FORGE_ACCESS", made.token)
    made.settings = f'remote = "origin"\npull_requests = true\nforge = "{kind}"\nforge_token_env = "FORGE_ACCESS"\n'
    yield made
    ws.close()
    made.close()


def on(*kinds):
    """Run a test on these kinds of forge, or on all."""
    chosen = [kind for kind in KINDS if not kinds or getattr(kind, "values", (kind,))[0] in kinds]
    return pytest.mark.parametrize("host", chosen, indirect=True)
