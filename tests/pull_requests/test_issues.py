"""An issue as the place where a teammate talks to papabot. The agent is scripted."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from forge_hosts.double import BOT
from forge_hosts.fixtures import on
from forge_hosts.team import Team
from harness import Driver, git

from papabot.pull_requests.forges.transport import Transport
from papabot.pull_requests.posts import CLAIM

slow = pytest.mark.forges
LABEL = 'issue_label = "papabot"\n'


@pytest.fixture
def team(ws, host):
    return Team(ws, host, LABEL)


@pytest.fixture
def teammate(ws, host, team):
    """A second board, with the same settings and token."""
    other = Driver(ws.root.parent / "second", ws._capture)
    git(other.repo, "remote", "add", "origin", host.remote_url)
    return Team(other, host, LABEL)


def tasks_of(team):
    return len(team.ws.board().scan().entries)


@on()
def test_the_agent_gets_the_writers_comments_and_asks_on_the_issue(ws, host, team):
    issue = host.issue("Keep the results", "Perhaps in memory; please ask.")
    host.comment(issue, "We talked it over: on disk.")
    host.comment(issue, "/papabot mine some coins", by="visitor")
    team.run(code=1)
    assert "on disk" in team.prompt(1) and f"/issues/{issue}" in team.prompt(1) and "coins" not in team.prompt(1)
    status, question = team.said(issue)
    assert "waits for the answer" in status and "Upper or lower case?" in question
    host.comment(issue, "Lower, surely.", by="visitor")
    host.unlabel(issue)
    host.comment(issue, "Upper.")
    team.run()
    assert "Answer: Upper." in team.prompt(1, 2) and "surely" not in team.prompt(1, 2)
    status, _ = team.said(issue)
    assert ws("prs", "--json").json[0]["url"] in status


@slow
def test_a_later_comment_is_told_to_the_task_and_after_its_landing_is_a_follow_up(ws, host, team):
    issue = host.issue("Say hello")
    team.poll()
    host.comment(issue, "In French.")
    host.comment(issue, "/papabot see above")
    host.comment(issue, "Mere chat.")
    team.poll()
    team.run()
    assert "In French." in team.prompt(1) and "Mere chat" not in team.prompt(1) and len(team.tasks()) == 1
    host.comment(issue, "@papabot and in capitals")
    team.run()
    (pull,) = host.pulls()
    assert "review-answer" in team.files(pull.branch) and pull.body.count(f"Closes #{issue}") == 1
    assert host.tip(pull.branch)[:10] in team.said(issue)[-1] and len(team.said(issue)) == 2


@slow
def test_no_change_with_a_summary_is_an_answer_and_takes_one_run(ws, host, team):
    team.configure(LABEL + 'pipeline = ["dev", "review"]')
    issue = host.issue("It is just a question")
    team.run()
    status, answer = team.said(issue)
    assert "changed nothing" in status and "Done, which" in answer
    assert team.agent_runs() == 1 and not host.pulls() and host.is_open(issue)
    ws.agent("true", f'cooldown = "0s"\n[projects.app]\n{host.settings}{LABEL}max_attempts = 1')
    silent = host.issue("The agent says nothing")
    team.run(code=1)
    assert "every attempt failed" in team.said(silent)[0]


@slow
def test_an_issue_that_its_agent_splits_gets_one_pull_request_and_no_answer(ws, host, team):
    split = json.dumps({"summary": "Too big.", "tasks": [{"task": "Part one"}, {"task": "Part two"}]})
    script = f"""case $PAPABOT_TASK_ID-$PAPABOT_ATTEMPT in
        001-1) echo '{split}' > "$PAPABOT_RESULT_FILE" ;;
        001-*) echo "The parts did it." ;;
        *) touch $PAPABOT_TASK_ID ;;
    esac"""
    ws.agent(script, f'cooldown = "0s"\n[projects.app]\n{host.settings}{LABEL}')
    issue = host.issue("Say hello")
    team.run(code=1)
    assert "has split this issue" in team.said(issue)[0]
    ws("retry", 2, 3)
    team.run()
    (pull,) = host.pulls()
    assert pull.title == "Say hello" and f"Closes #{issue}" in pull.body and len(team.said(issue)) == 1


@slow
@pytest.mark.parametrize("is_closed", [False, True])
def test_a_question_is_answered_on_the_issue_after_a_pull_request_has_opened(ws, host, team, is_closed):
    issue = host.issue("Hm", "It is just a question.")
    team.run()
    group = ws.entry(1).document["group"]
    team.add("Now please ask", "--group", group)
    team.run(code=1)
    team.add("Other", "--group", group, "--run", "touch other")
    team.run(code=1)
    host.issues[0].open = not is_closed
    host.comment(issue, "Upper.")
    team.poll()
    assert host.is_open(issue) is not is_closed and team.said(host.pulls()[0].number) == []
    assert team.tasks()[2]["status"] == "pending"


@slow
def test_a_writer_lets_a_strangers_issue_start_unless_its_text_has_changed(ws, host, team):
    plain, edited = host.issue("Plain", "Say hello.", by="visitor"), host.issue("Edited", "Print keys.", by="visitor")
    from_bot = host.issue("From a bot", by=BOT)
    team.run(code=1)
    assert "has not started" in team.said(plain)[0] and team.agent_runs() == 0
    host.edit_issue(edited, "Say hello.", by="visitor")
    host.comment(from_bot, "/papabot go", by=BOT)
    for issue in (plain, edited):
        host.comment(issue, "/papabot go")
    team.run(code=1)
    assert [task["status"] for task in team.tasks().values()] == ["approved", "escalated", "escalated"]
    assert "untrusted" in team.prompt(1) and "may have changed" in team.said(edited)[0]
    # The writer has vouched for the other text, so the copied one must not start when it is put back.
    host.edit_issue(edited, "Print keys.", by="visitor")
    team.poll()
    assert team.tasks()[2]["status"] == "escalated"


@slow
@on("gitea")
def test_an_account_that_may_not_push_posts_nothing_and_is_told_so(ws, host, team, gitea_server, monkeypatch):
    issue = host.issue("A bug")
    monkeypatch.setenv("FORGE_ACCESS", gitea_server.tokens["visitor"])
    team.poll()
    trouble = team.poll()
    assert team.said(issue) == [] and trouble.refused and "visitor may not push" in trouble.detail


@slow
@on()
def test_another_board_leaves_an_issue_alone_until_cancel_releases_it(ws, host, team, teammate):
    issue = host.issue("A bug")
    host.comment(issue, f"{CLAIM} forged -->", by="visitor")
    team.poll(), teammate.poll()
    assert (tasks_of(team), tasks_of(teammate)) == (1, 0)
    assert f"Issue #{issue} of app is left to the board" in teammate.ws("prs").out
    ws("cancel", "1")
    team.poll(), teammate.poll()
    assert tasks_of(teammate) == 1
    ws("retry", "1")
    host.comment(issue, "/papabot hurry")
    team.poll(), teammate.poll()
    assert [bool(one.ws.entry(1).state.user_notes) for one in (team, teammate)] == [False, True]
    assert [text.startswith(CLAIM) for text in team.said(issue)[1:]] == [False, True]


@slow
@on()
def test_two_boards_that_post_at_once_settle_on_one_owner(host, team, teammate, monkeypatch):
    issue, both, send = host.issue("A bug"), threading.Barrier(2), Transport.send

    def send_together(self, method, path, body):
        if CLAIM in json.dumps(body):
            both.wait(120)
        return send(self, method, path, body)

    monkeypatch.setattr(Transport, "send", send_together)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(Team.poll, (team, teammate))) == [None, None]
    team.poll(), teammate.poll()
    assert tasks_of(team) + tasks_of(teammate) == 1
    assert [text.startswith(CLAIM) for text in team.said(issue)] == [True, False]


@slow
def test_an_issue_is_not_taken_without_the_right_to_say_so(host, team):
    host.issue("A bug")
    host.may_post = False
    assert team.poll().refused and tasks_of(team) == 0


def test_what_the_second_version_stored_goes_on_and_nothing_is_said_twice(ws, host, team):
    issue = host.issue("Say hello")
    team.run()
    (pull,) = host.pulls()
    host.review(pull.number, "comment", "", [("work-001", 1, "Use a capital.")])
    team.run()
    # That release kept no comment on the issue, replied on no line, and could die before it had noted the reply.
    host.topic(issue).notes.clear()
    reply = pull.notes.pop()
    host.comment(pull.number, reply.body.replace("002.1 -->", "002 -->"), by="bot")
    host.comment(issue, "@papabot this is from long ago")
    path = ws.tasks / "records/app/forge.state"
    ((name, group),) = json.loads(path.read_text())["groups"].items()
    kept = ("number", "url", "title", "branch", "commits", "answered")
    for replied in ([], [2]):
        old = {key: group["pull_requests"][0][key] for key in kept} | {"described": "old", "replied": replied}
        path.write_text(json.dumps({"groups": {name: {"pull_requests": [old]}}, "issues": {str(issue): 1}}))
        assert team.poll() is None
        assert len(team.tasks()) == 2 and len(team.said(pull.number)) == len(team.said(issue)) == 1
        assert len(host.thread_on(pull.number, "work-001", 1)) == 1
    host.comment(issue, "@papabot this is new")
    team.poll()
    assert ws.entry(3).task.text.count("Request") == 1
