"""One suite for every adapter. It runs on a real Gitea, and on doubles of GitHub and GitLab."""

from contextlib import closing

import pytest
from forge_hosts.double import BOT
from forge_hosts.fixtures import on
from harness import commit, git, until

from papabot.core.forge_text import MARK
from papabot.core.settings import ProjectSettings
from papabot.pull_requests.forges.connect import connect
from papabot.pull_requests.forges.interface import Account, CheckState
from papabot.pull_requests.forges.transport import ForgeRefusal, RateLimited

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
    access = forge.access()
    assert (access.login, access.may_push) == ("bot", True)
    assert host.remote_url.endswith(f"/{access.repository}.git")
    accounts = [forge.account(name) for name in ("reviewer", "visitor", "nobody", "")]
    assert accounts == [Account(may_write=True), Account(), Account(), Account()]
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
    assert (view.is_open, view.draft, view.head, view.body, view.merge_commit) == (True, True, head, "The body", None)
    forge.describe(view, "Say hi", "Another body")
    view = look(forge, number)
    assert (view.draft, view.title, view.body) == (True, "Say hi", "Another body")
    forge.set_draft(view, False)
    host.retitle(number, "A person's title")
    forge.describe(view, view.title, "A third body")
    view = look(forge, number)
    assert (view.draft, view.title, view.body) == (False, "A person's title", "A third body")
    forge.set_draft(view, True)
    assert look(forge, number).draft
    forge.set_draft(look(forge, number), False)

    host.set_state(number, "closed")
    view = look(forge, number)
    assert (view.is_open, view.is_merged, forge.find("papabot/hello")) == (False, False, number)
    host.set_state(number, "open")
    merged = host.merge(number)
    view = look(forge, number)
    assert (view.is_merged, view.merge_commit, forge.find("papabot/hello")) == (True, merged, number)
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
    forge.post(view, "Done")
    found = forge.comments(view)
    assert len({comment.id for comment in found}) == len(found)
    assert {(c.author, c.body, c.thread and (c.thread.path, c.thread.line), c.asks_for_changes) for c in found} == {
        *(("visitor", f"Remark {n}", None, False) for n in range(4)),
        ("reviewer", "Nearly", None, True),
        ("reviewer", "Use a capital", ("hello", 1), True),
        ("bot", "Done", None, False),
    }
    assert not any(comment.is_settled for comment in found)
    host.review(number, "approve", "Looks good")
    assert look(forge, number).review == "approved"
    assert not [c for c in forge.comments(view) if c.body == "Looks good" and c.asks_for_changes]


@on()
def test_a_reply_stays_in_its_thread_after_the_line_has_changed_or_gone(ws, host, forge):
    push(ws, host, text="one\ntwo\nthree\n")
    number = forge.open("papabot/hello", "main", "Say hello", "", draft=False)
    host.review(number, "comment", "", [("hello", 1, "Capital?"), ("hello", 3, "Needed?")])
    host.reply(number, "hello", 1, "I think so.", by="boss")
    newer = push(ws, host, text="One\n")
    view = until(lambda: (view := look(forge, number)).head == newer and view)
    threads = {comment.body: comment.thread for comment in forge.comments(view)}
    assert threads["Capital?"] == threads["I think so."] != threads["Needed?"]
    assert threads["Needed?"].hunk.endswith("+three") or threads["Needed?"].commit == git(ws.repo, "rev-parse", "HEAD^")
    for asked in ("Capital?", "Needed?"):
        forge.post(view, f"{MARK} -->Done: {asked}", threads[asked])
    host.reply(number, "hello", 1, "Thanks!")
    found = [comment.body for comment in forge.comments(view) if comment.thread == threads["Capital?"]]
    assert (
        found
        == host.thread_on(number, "hello", 1)
        == ["Capital?", "I think so.", f"{MARK} -->Done: Capital?", "Thanks!"]
    )
    assert len(host.thread_on(number, "hello", 3)) == 2 and host.comments_on(number) == []


@on()
def test_an_issues_comments_are_read_in_order_and_one_can_be_changed(host, forge):
    number = host.issue("A bug", "Its text")
    (before,) = forge.issues("papabot")
    for n in range(4):
        host.comment(number, f"Remark {n}")
    forge.post(before, "Taken")
    forge.edit(before, forge.comments(before)[-1], "Done")
    expected = [*(("reviewer", f"Remark {n}") for n in range(4)), ("bot", "Done")]
    assert [(comment.author, comment.body) for comment in forge.comments(before)] == expected
    host.unlabel(number)
    issue = forge.issue(number)
    assert (issue.url, issue.is_open, forge.issue(999)) == (before.url, True, None)
    assert issue.comments_version != before.comments_version


@on("github", "gitlab")
def test_a_bot_is_known_whatever_its_name(ws, host, forge):
    number, _ = propose(ws, host, forge)
    issue = host.issue("From a bot", by=BOT)
    for topic in (number, issue):
        host.comment(topic, "Beep.", by=BOT)
    topics = look(forge, number), forge.issue(issue)
    authors = {topics[1].author, *(forge.comments(topic)[0].author for topic in topics)}
    assert [forge.account(author) for author in authors] == [Account(may_write=True, is_bot=True)]


@on()
def test_the_target_and_the_repositorys_name_are_read_from_the_forge(ws, host, forge):
    git(ws.repo, "push", "--quiet", "origin", "HEAD:refs/heads/release")
    number, _ = propose(ws, host, forge)
    assert look(forge, number).base == "main"
    host.retarget(number, "release")
    assert look(forge, number).base == "release"
    host.rename("renamed")
    assert forge.access().repository.startswith("boss/renamed")


@on("github", "gitea")
def test_it_knows_when_only_rebase_merges_are_allowed(host, forge):
    assert not forge.protection("main").only_rebases
    host.allow_only_rebase()
    assert forge.protection("main").only_rebases


@on()
def test_any_commits_checks_can_be_read_and_a_skipped_one_has_not_passed(host, forge):
    commit = host.tip("main")
    assert not forge.checks(commit)
    for state, expected in (("skipped", CheckState.SKIPPED), ("failure", CheckState.FAILED)):
        host.status(commit, state)
        assert [check.state for check in forge.checks(commit)] == [expected]


@on("github")
@pytest.mark.parametrize("may_read_checks", [True, False])
def test_github_shows_a_workflow_that_cannot_start_or_awaits_approval_to_any_token(ws, host, forge, may_read_checks):
    host.may_read_checks = may_read_checks
    number, head = propose(ws, host, forge)
    host.status(head, "startup_failure", workflow="Invalid", is_job=False)
    host.status(head, "waiting", "deploy", workflow="Preview")
    host.status(head, "success", "build", workflow="Stages")
    host.status(head, "pending", "not yet made", workflow="Stages", is_job=False)
    host.status(head, "failure", "test", log="expected 2, got 3")
    checks = {check.name: check for check in look(forge, number).checks}
    assert {name: check.state for name, check in checks.items()} == {
        "Invalid": CheckState.FAILED,
        "deploy": CheckState.STOPPED,
        "build": CheckState.PASSED,
        "Stages": CheckState.RUNNING,
        "test": CheckState.FAILED,
    }
    assert forge.log_tail(checks["test"]) == "expected 2, got 3"


@on("github")
def test_githubs_merge_queue_has_checks_of_its_own_until_the_next_commit(ws, host, forge):
    def from_queue():
        return [(check.name, check.state) for check in look(forge, number).checks if check.is_from_queue]

    number, _ = propose(ws, host, forge)
    host.enqueue(number)
    assert look(forge, number).is_queued and from_queue() == []
    host.dequeue(number, "manual")
    assert not look(forge, number).is_queued and from_queue() == []
    host.dequeue(number, "timed_out")
    assert from_queue() == [("the merge queue", CheckState.STOPPED)]
    host.dequeue(number, "failed_checks", log="It broke.")
    assert from_queue() == [("integration", CheckState.FAILED)]
    push(ws, host, text="changed\n")
    assert from_queue() == []


@on("gitlab")
def test_gitlab_shows_a_failure_beside_a_manual_job_and_in_a_child_pipeline(ws, host, forge):
    number, head = propose(ws, host, forge)
    host.status(head, "waiting", "deploy")
    assert [check.state for check in look(forge, number).checks] == [CheckState.STOPPED]
    host.status(head, "failure", "test", log="In the parent.")
    host.status(head, "failure", "docs", log="In the child.", in_child=True)
    found = {check.name: (check.state, forge.log_tail(check)) for check in look(forge, number).checks}
    assert found == {"test": (CheckState.FAILED, "In the parent."), "docs": (CheckState.FAILED, "In the child.")}


@on("github", "gitea")
def test_a_review_that_is_still_a_draft_is_not_read(ws, host, forge):
    number, _ = propose(ws, host, forge)
    host.review(number, "draft", "Unfinished", [("hello", 1, "Hmm")], by="bot")
    assert forge.comments(look(forge, number)) == []


@on("gitea")
def test_a_reply_never_publishes_the_unfinished_review_of_the_tokens_owner(ws, host, forge):
    number, _ = propose(ws, host, forge)
    host.review(number, "comment", "", [("hello", 1, "Why?")])
    host.review(number, "draft", "Unfinished", [("hello", 1, "Hmm")], by="bot")
    view = look(forge, number)
    forge.post(view, "Because.", forge.comments(view)[0].thread)
    assert {comment.body for comment in forge.comments(view)} == {"Why?", "Because."}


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
    host.has_drafts = host.may_read_checks = host.may_read_actions = False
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

        def may_write(login):
            return connection.forge.account(login).may_write

        assert (may_write("reviewer"), may_write("visitor")) == (True, False)
        host.add_team("visitor", "read")
        with pytest.raises(ForgeRefusal, match="administrator"):
            may_write("visitor")
        host.make_administrator("bot")
        assert (may_write("reviewer"), may_write("visitor")) == (True, False)
