"""The programs here (ssh, gh, glab and tea) are scripts that stand in for the real ones."""

import pytest

from papabot.core.settings import FilterSettings, ProjectSettings
from papabot.pull_requests.forges.address import Address, find_address
from papabot.pull_requests.forges.tokens import find_token
from papabot.pull_requests.forges.transport import ForgeRefusal
from papabot.secrets.sources import load_filter

GITHUB, GITLAB = Address("github", "https://github.com", "o/r"), Address("gitlab", "https://gitlab.com", "o/r")
GITEA = Address("gitea", "https://git.example.org", "o/r")


@pytest.fixture(autouse=True)
def program(tmp_path, monkeypatch):
    """Put only these scripts on PATH, so that no test can reach a real login."""

    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    install("ssh", 'if [ "$3" = work ]; then echo "hostname ssh.github.com"; else echo "hostname $3"; fi')
    return install


@pytest.mark.parametrize(
    ("remote", "kind", "url", "api", "repository"),
    [
        ("https://me:pw@github.com/o/r.git/", None, None, "https://api.github.com", "o/r"),
        ("git@github.com:o/r.git", None, None, "https://api.github.com", "o/r"),
        ("work:o/r", None, None, "https://api.github.com", "o/r"),
        ("git@github.com:o/r.git", None, "https://api.github.com", "https://api.github.com", "o/r"),
        ("git@acme.ghe.com:o/r.git", None, None, "https://api.acme.ghe.com", "o/r"),
        ("https://github.example.org/o/r", None, None, "https://github.example.org/api/v3", "o/r"),
        ("ssh://git@gitlab.example.org:2222/a/b/r.git", None, None, "https://gitlab.example.org/api/v4", "a/b/r"),
        (
            "https://example.org/lab/a/b/r",
            "gitlab",
            "https://example.org/lab/",
            "https://example.org/lab/api/v4",
            "a/b/r",
        ),
        ("https://codeberg.org/o/r", None, None, "https://codeberg.org/api/v1", "o/r"),
        ("http://example.org:3000/git/o/r", "gitea", None, "http://example.org:3000/git/api/v1", "o/r"),
        ("git@example.org:o/r", "gitea", "http://example.org:3000/api/v1", "http://example.org:3000/api/v1", "o/r"),
        ("git@example.org:o/r", "gitea", "https://example.org/o/r", "https://example.org/api/v1", "o/r"),
        ("/mirrors/o/r.git", "gitea", "https://example.org", "https://example.org/api/v1", "o/r"),
    ],
)
def test_the_address_comes_from_the_remote_and_the_settings(remote, kind, url, api, repository):
    address = find_address(remote, kind, url)
    assert (address.api_url, address.repository) == (api, repository)


@pytest.mark.parametrize(
    "remote", ["/srv/git/app.git", "https://github.com/only", "https://[bad/o/r", "http://h:x/o/r"]
)
def test_a_remote_that_is_no_forge_is_refused(remote):
    with pytest.raises(ForgeRefusal, match="forge_url"):
        find_address(remote)


def test_a_variable_reaches_only_the_host_that_it_is_meant_for(program, monkeypatch):
    program("glab", 'echo "$GITLAB_TOKEN"')
    for name in ("GH_TOKEN", "GITLAB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITEA_TOKEN"):
        monkeypatch.setenv(name, f"dummy-{name}")
    rules = ProjectSettings()
    assert [find_token(address, rules).source for address in (GITHUB, GITLAB)] == ["GH_TOKEN", "GITLAB_TOKEN"]
    for kind in ("github", "gitlab", "gitea"):
        other = Address(kind, f"https://{kind}.example.org", "o/r")
        with pytest.raises(ForgeRefusal, match=r'no token for .*forge_token_env = "\w+_TOKEN".*log in with'):
            find_token(other, rules)
        assert find_token(other, rules.replace(forge=kind)).source != "GH_TOKEN"
    with pytest.raises(ForgeRefusal, match="forge_token_env"):
        find_token(GITHUB, rules.replace(forge_token_env="UNSET"))


@pytest.mark.parametrize(
    ("address", "cli", "script"),
    [
        (GITHUB, "gh", '[ "$*" = "auth token --hostname github.com" ] && echo dummy-of-gh'),
        (GITLAB, "glab", """echo '{"type": "success", "token": {"token": "dummy-of-glab"}}'"""),
        (GITLAB, "glab", '[ "$1" = config ] && echo dummy-of-glab'),
        (GITEA, "tea", 'read _; read host; [ "$host" = host=git.example.org ] && echo password=dummy-of-tea'),
    ],
)
def test_a_login_gives_the_token_and_the_filter_learns_it(program, tmp_path, address, cli, script):
    program(cli, script)
    token = find_token(address, ProjectSettings())
    assert token.value == f"dummy-of-{cli}"
    assert "dummy" not in repr(token) + load_filter(FilterSettings(), tmp_path, ())(token.value)
