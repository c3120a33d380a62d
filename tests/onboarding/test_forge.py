import re
import tomllib

import pytest
from harness import git


@pytest.mark.parametrize(
    ("url", "offer"),
    [
        ("https://github.com/o/r.git", "origin is on GitHub"),
        ("https://git.example.org/o/r.git", "If origin is on"),
        ("/srv/git/r.git", None),
    ],
)
def test_init_offers_pull_requests_for_a_remote_on_a_server_and_calls_none(ws, url, offer):
    git(ws.repo, "remote", "add", "origin", url)
    out = " ".join(ws("init", "--no-try", folder=ws.repo).out.split())
    text = (ws.repo / "papabot.toml").read_text()
    assert "pull_requests" not in tomllib.loads(text)["projects"]["app"]
    assert (offer in out) if offer else ("pull requests" not in out + text)
    accepted = tomllib.loads(re.sub(r"(?m)^# (remote|pull_requests) =", r"\1 =", text))
    assert accepted["projects"]["app"].get("pull_requests", False) == bool(offer)
