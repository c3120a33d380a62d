from contextlib import closing

import pytest
from forge_hosts.gitlab import GitLabDouble

from papabot.pull_requests.forges.gitlab import GitLab
from papabot.pull_requests.forges.transport import ForgeError, ForgeRefusal, OddReply, RateLimited, Token, Transport


@pytest.fixture
def double(tmp_path):
    with closing(GitLabDouble(tmp_path)) as made:
        made.now = 1000.0
        made.tokens = [made.token]
        made.transport = Transport(f"{made.url}/api/v4", lambda: Token(made.tokens[-1], "X"), lambda: made.now)
        made.forge = GitLab(made.transport, "boss/app")
        with closing(made.transport):
            yield made


def test_every_failure_has_its_kind_and_never_shows_the_token(double):
    faults = [
        ((503, {}, "<html>"), ForgeError, "is down"),
        ((200, {}, "<html>Sign in</html>"), OddReply, "not JSON"),
        ((200, {}, "[" * 100_000), OddReply, "not JSON"),
        ((200, {}, {"unexpected": 1}), OddReply, "odd reply"),
        ((200, {}, [None]), OddReply, "odd reply"),
        ((401, {}, {}), ForgeRefusal, "token from X; renew it"),
        ((403, {}, {"message": f"{double.token} is \x1b[31mno good"}), ForgeRefusal, r"\*\*\* is no good"),
    ]
    for double.fault, kind, words in faults:
        with pytest.raises(ForgeError, match=words) as caught:
            double.forge.issues("papabot")
        assert type(caught.value) is kind
    double.close()
    with pytest.raises(ForgeError, match="cannot reach"):
        double.forge.access()


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (429, {"Retry-After": "90"}, 90),
        (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1300"}, 300),
        (429, {"RateLimit-Remaining": "0", "RateLimit-Reset": "99999999999"}, 3600),
        (429, {}, 60),
    ],
)
def test_nothing_is_sent_until_a_rate_limit_ends(double, status, headers, seconds):
    double.fault = status, headers, {}
    with pytest.raises(RateLimited):
        double.transport.get("/user")
    double.fault, double.now = None, double.now + seconds - 1
    with pytest.raises(RateLimited):
        double.transport.get("/user")
    double.now += 1
    assert double.transport.get("/user")["username"] == "bot"
    assert len(double.calls) == 2


def test_an_unchanged_list_is_not_sent_again_and_a_new_page_is_noticed(double):
    for n in range(100):
        double.issue(f"Issue {n}")
    assert len(double.forge.issues("papabot")) == len(double.forge.issues("papabot")) == 100
    assert double.calls[-1][2] == 304
    # It comes last in the list, so the first page stays the same.
    double.issue("One more")
    double.issues.insert(0, double.issues.pop())
    assert len(double.forge.issues("papabot")) == 101


def test_a_renewed_token_is_used_at_once(double):
    double.forge.access()
    double.token = "a-renewed-token"
    double.tokens.append(double.token)
    assert double.forge.access().may_push


def test_a_redirected_write_is_not_taken_for_done(double):
    double.fault = 301, {"Location": f"{double.url}/elsewhere"}, ""
    with pytest.raises(ForgeRefusal, match="has moved"):
        double.transport.send("POST", "/projects/7/merge_requests", {})
    assert len(double.calls) == 1
