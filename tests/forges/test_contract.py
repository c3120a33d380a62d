"""One suite for every adapter. It runs on a real Gitea, and on doubles of GitHub and GitLab."""

from contextlib import closing

import pytest
from forge_hosts.fixtures import on
from harness import commit, git, until

from papabot.core.settings import ProjectSettings
from papabot.forges.connect import connect
from papabot.forges.interface import CheckState
from papabot.forges.transport import ForgeRefusal, RateLimited

RULES = ProjectSettings(forge_token_env="FORGE_ACCESS")


@pytest.fixture
def forge(host):
    host.page_size = 3
    with closing(connect(host.remote_url, RULES.replace(forge=host.kind))) as connection:
        yield connection.forge


def push(ws, host, branch="papabot/hello", text="hello\n"):
    head = commit(ws.repo, {"hello": text})
    git(ws.repo, "push", "--quiet", "origin", f"HEAD:refs/heads/{branch}")
    until(lambda: host.tip(branch) == head)
    return head


def propose(ws, host, forge, draft=False):
    head = push(ws, host)
    return forge.open("papabot/hello", "main", "Say hello", "The body", draft=draft), head


def look(forge, number):
    return forge.look([number])[number]


@on()
def test_it_knows_the_tokens_rights_the_writers_and_the_protection(host, forge):
    assert forge.access().model_dump() == {"login": "bot", "may_push": True}
    assert [forge.may_write(name) for name in ("reviewer", "visitor", "nobody", "")] == [True, False, False, False]
    assert forge.protection("main").is_protected
    assert forge.protection("main").required_checks == (() if host.kind == "gitlab" else ("ci",))


@on()
def test_it_lists_only_labelled_issues_across_pages_with_their_blockers(ws, host, forge):
    numbers = [host.issue(f"Issue {n}", "Its text") for n in range(4)]
    host.issue("Not for papabot", labels=())
    propose(ws, host, forge)
    host.block(numbers[1], numbers[0])
    found = {issue.number: issue for issue in forge.issues("papabot")}
    assert sorted(found) == numbers
    first = found[numbers[0]]
    assert (first.title, first.body, first.author) == ("Issue 0", "Its text", "reviewer")
    assert (forge.blockers(numbers[0]), forge.blockers(numbers[1])) == ([], [first.url])
    assert forge.issues("misspelt") == []


@on()
def test_a_pull_request_is_found_in_every_state_and_says_how_it_ended(ws, host, forge):
    assert forge.find("papabot/hello") is None
    number, head = propose(ws, host, forge, draft=True)
    assert (forge.find("papabot/hello"), forge.find("papabot/hell")) == (number, None)
    with pytest.raises(ForgeRefusal):
        forge.open("papabot/hello", "main", "Again", "", draft=False)
    view = look(forge, number)
    assert view.title == "Say hello"
    assert (view.state, view.draft, view.head, view.body, view.merge_commit) == ("open", True, head, "The body", None)
    forge.set_body(view, "Another body")
    forge.set_draft(view, False)
    view = look(forge, number)
    assert (view.draft, view.title, view.body) == (False, "Say hello", "Another body")
    forge.set_draft(view, True)
    assert look(forge, number).draft
    forge.set_draft(look(forge, number), False)

    host.set_state(number, "closed")
    assert (look(forge, number).state, forge.find("papabot/hello")) == ("closed", number)
    host.set_state(number, "open")
    merged = host.merge(number)
    view = look(forge, number)
    assert (view.state, view.merge_commit, forge.find("papabot/hello")) == ("merged", merged, number)
    assert git(ws.repo, "ls-remote", "origin", forge.head_ref.format(number=number)).startswith(head)
    assert forge.look([number, 999]).keys() == {number}


@on()
def test_only_the_newest_run_of_the_heads_checks_counts(ws, host, forge):
    def states():
        return {check.state for check in look(forge, number).checks}

    number, head = propose(ws, host, forge)
    assert states() == set()
    host.status(head, "pending")
    assert states() == {CheckState.RUNNING}
    for name in ("lint", "docs", "types", "build"):
        host.status(head, "success", name)
    host.status(head, "failure", log="x" * 200_000 + "\nexpected 2, got 3")
    (failed,) = [check for check in look(forge, number).checks if check.state is CheckState.FAILED]
    text = failed.description + forge.log_tail(failed)
    assert failed.name == "ci" and text.endswith("expected 2, got 3") and len(text) < 100_000
    host.status(head, "success")
    assert states() == {CheckState.PASSED}
    newer = push(ws, host, text="changed\n")
    until(lambda: look(forge, number).head == newer)
    assert states() == set()


@on()
def test_comments_come_with_author_and_place_and_an_approval_asks_for_nothing(ws, host, forge):
    number, _ = propose(ws, host, forge)
    before = look(forge, number)
    for n in range(4):
        host.comment(number, f"Remark {n}", by="visitor")
    host.review(number, "changes", "Nearly", [("hello", 1, "Use a capital")])
    view = look(forge, number)
    assert (before.review, view.review) == (None, "changes_requested")
    assert view.comments_version is None or view.comments_version != before.comments_version
    forge.comment(view, "Done")
    found = forge.comments(number)
    assert len({comment.id for comment in found}) == len(found)
    assert {(c.author, c.body, c.path, c.line) for c in found if not c.is_settled} == {
        *(("visitor", f"Remark {n}", None, None) for n in range(4)),
        ("reviewer", "Nearly", None, None),
        ("reviewer", "Use a capital", "hello", 1),
        ("bot", "Done", None, None),
    }
    host.review(number, "approve", "Looks good")
    assert look(forge, number).review == "approved"
    assert not [c for c in forge.comments(number) if c.body == "Looks good" and not c.is_settled]


@on("github", "gitea")
def test_a_review_that_is_still_a_draft_is_not_read(ws, host, forge):
    number, _ = propose(ws, host, forge)
    host.review(number, "draft", "Unfinished", [("hello", 1, "Hmm")], by="bot")
    assert forge.comments(number) == []


@on()
def test_a_wrong_token_or_repository_is_a_refusal_that_names_the_cure(host, monkeypatch):
    rules = RULES.replace(forge=host.kind)
    with closing(connect(f"{host.url}/boss/missing.git", rules)) as wrong, pytest.raises(ForgeRefusal):
        wrong.forge.look([1])
    monkeypatch.setenv("FORGE_ACCESS", "an-expired-token-0123456789")
    with closing(connect(host.remote_url, rules)) as wrong, pytest.raises(ForgeRefusal, match="FORGE_ACCESS; renew"):
        wrong.forge.access()


@on()
def test_a_token_that_only_reads_is_found_out_without_making_anything(host, forge, monkeypatch):
    forge.try_writing("main")
    assert host.pulls() == []
    tokens = [host.token_that_only_reads()]
    if host.kind == "gitea":
        tokens.append(host.token_that_only_reads(apart_from=["write:repository"]))
    for token in tokens:
        monkeypatch.setenv("FORGE_ACCESS", token)
        with closing(connect(host.remote_url, RULES.replace(forge=host.kind))) as reader:
            assert reader.forge.access().may_push
            with pytest.raises(ForgeRefusal, match="rights of the token from FORGE_ACCESS"):
                reader.forge.try_writing("main")


@on("github")
def test_github_shows_a_review_that_the_branch_does_not_require(ws, host, forge):
    host.requires_review = False
    number, _ = propose(ws, host, forge)
    for verdict, expected in (("comment", None), ("changes", "changes_requested"), ("approve", "approved")):
        host.review(number, verdict, "Hm")
        assert look(forge, number).review == expected


@on("github")
def test_githubs_limit_on_making_content_is_a_rate_limit(host, forge):
    host.fault = 200, {}, {"errors": [{"type": "UNPROCESSABLE", "message": "was submitted too quickly"}]}
    with pytest.raises(RateLimited):
        forge.open("papabot/hello", "main", "Say hello", "", draft=False)


@on("gitlab")
def test_gitlab_blames_the_code_only_for_a_job_that_had_a_working_runner(ws, host, forge):
    number, head = propose(ws, host, forge)
    host.status(head, "failure")
    for host.failure_reason in ("runner_system_failure", "ci_quota_exceeded", "stuck_or_timeout_failure"):
        assert [check.state for check in look(forge, number).checks] == [CheckState.STOPPED]
    for host.failure_reason in ("script_failure", "job_execution_timeout", "unheard_of"):
        assert [check.state for check in look(forge, number).checks] == [CheckState.FAILED]


@on("github", "gitlab")
def test_a_forks_branch_of_the_same_name_is_not_ours(ws, host, forge):
    push(ws, host)
    host.new_request("papabot/hello", "main", "From a fork", "", fork=True)
    assert forge.find("papabot/hello") is None


@on("github")
def test_github_without_drafts_or_the_right_to_read_checks_still_works(ws, host, forge):
    host.has_drafts = host.may_read_checks = False
    number, _ = propose(ws, host, forge, draft=True)
    assert (look(forge, number).draft, look(forge, number).checks) == (False, None)


@on("gitea")
def test_a_self_hosted_forge_is_recognised_without_settings(host):
    with closing(connect(host.remote_url, RULES)) as connection:
        assert connection.address.kind == "gitea"


@on("gitea")
def test_a_member_of_a_team_that_only_reads_is_never_taken_for_a_writer(host):
    host.move_to_organisation()
    host.add_team("reviewer", "write")
    with closing(connect(host.remote_url, RULES)) as connection:
        may_write = connection.forge.may_write
        assert (may_write("reviewer"), may_write("visitor")) == (True, False)
        host.add_team("visitor", "read")
        with pytest.raises(ForgeRefusal, match="administrator"):
            may_write("visitor")
        host.make_administrator("bot")
        assert (may_write("reviewer"), may_write("visitor")) == (True, False)
