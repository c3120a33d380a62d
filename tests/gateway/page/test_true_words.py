"""What the page says of an action, a task, the team or a pull request is so."""

import time

import pytest
from browsing import MANUAL, button, confirming, photograph, visit, wait_for_an_update
from forge_hosts.team import Team
from harness import commit
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_the_notice_of_an_approval_goes_when_a_conflict_voids_it(ws, page):
    ws.agent("echo $PAPABOT_ATTEMPT > README", MANUAL)
    ws.task()
    ws("run", code=None)
    visit(ws, page, "/tasks/app/001")
    button(page, "Approve").click()
    expect(page.locator("#notice")).to_contain_text("app/001: approved; its work lands once")
    commit(ws.repo, {"README": "other\n"})
    ws("run", code=None)
    expect(page.locator(".added")).to_have_text(["+2"])
    expect(page.locator("#notice")).to_be_hidden()
    page.reload()
    expect(button(page, "Approve")).to_be_visible()
    expect(page.locator("#notice")).to_be_hidden()


def test_approving_an_old_diff_is_refused_when_other_work_has_landed(ws, page):
    ws.agent("echo $PAPABOT_ATTEMPT > work", MANUAL)
    ws.task()
    ws("run", code=None)
    visit(ws, page, "/tasks/app/001")
    ws("retry", 1), ws("run", code=None), ws("approve", 1), ws.sweep()
    button(page, "Approve").click()
    expect(page.locator(".refusal")).to_contain_text("has changed since you looked, in work")
    expect(page.locator("#notice")).to_be_hidden()


def test_a_task_is_reverted_only_once_the_revert_has_landed(ws, page):
    ws.task("touch a"), ws.task("true", after=1)
    ws("run")
    ws.settings(MANUAL)
    api = visit(ws, page, "/tasks/app/001")
    asked = confirming(page)
    button(page, "Revert").click()
    expect(page.locator("#notice")).to_contain_text("It reverts app/001 once it has landed")
    assert asked == ["Revert app/001? These tasks depend on it: app/002."]
    ws.sweep()
    page.goto(f"{api.url}/tasks/app/001")
    expect(page.locator("#heading .pill")).to_have_text("landed")
    expect(page.locator("#heading")).to_contain_text("to be reverted by app/003")
    ws("approve", 3), ws.sweep()
    expect(page.locator("#heading .pill")).to_have_text("reverted")


def test_tell_says_who_gets_it_a_dead_executor_is_not_at_work_and_cancel_raises_no_alarm(ws, page):
    gate = ws.gate()
    ws.agent(f"touch work; {gate.command}")
    ws.task()
    api = visit(ws, page, "/tasks/app/001")

    def tell(text, outcome):
        page.get_by_label("A note for the agent").fill(text)
        button(page, "Tell the agent").click()
        expect(page.locator("#notice")).to_contain_text(outcome)

    tell("Use tabs", "its next attempt will be told")
    executor = ws.executor("a")
    expect(page.locator(".file")).to_have_count(1)
    tell("Be brief", "its agent gets this now")
    gate.reached(2)
    executor.kill(), executor.wait()
    expect(page.locator("#heading .pill")).to_have_text("interrupted")
    tell("Hello?", "its next attempt will be told")
    page.goto(api.url)
    expect(page.locator("#active")).to_contain_text("Nobody is working now")
    page.go_back()
    confirming(page)
    button(page, "Cancel task").click()
    expect(page.locator("#notice")).to_contain_text("cancelled; any work is kept")
    ws.sweep()
    wait_for_an_update(page)
    expect(page.locator("#stale")).to_be_hidden()


def test_a_late_message_is_refused_with_advice_for_the_page_and_is_not_lost(ws, page):
    ws.agent("touch work")
    ws.task()
    visit(ws, page, "/tasks/app/001")
    page.get_by_label("A note for the agent").fill("Use tabs")
    ws("run")
    button(page, "Tell the agent").click()
    expect(page.locator(".refusal")).to_contain_text("To undo it: use “Revert”.")
    button(page, "Show it as it is now").click()
    expect(page.get_by_label("A reason to revert it")).to_have_value("")
    expect(page.locator("#unsent")).to_contain_text("Use tabs")


def test_health_shows_a_rate_limit_a_fallback_a_red_branch_and_outside_claims(ws, page):
    gate = ws.gate()
    spare = ws.script("spare", gate.command)
    agents = f'[agents.own]\ncommand = "false"\nfallback = "spare"\n[agents.spare]\ncommand = ["{spare}"]'
    ws.project("api")
    ws.settings(f'agent = "own"\n{agents}\n[projects.api]\nchecks = ["echo the database is down; false"]')
    ws.task("touch a", project="api")
    ws.work(), ws.sweep()
    ws("pause", "api")
    ws.board().rate_limits.back_off("own", time.time(), 3600)
    ws.task(task="By hand"), ws.task(task="By an agent")
    ws("claim", "app/1", "--as", "visitor")
    ws.executor("a"), gate.reached()
    visit(ws, page, "/health")
    expect(page.locator("#troubles")).to_contain_text("own paused rate limited")
    expect(page.locator("#claims li", has_text="By an agent")).to_contain_text("spare works on it in place of own")
    expect(page.locator("#claims li", has_text="By hand")).to_contain_text("claimed from outside for dev (visitor")
    page.locator("#red-api summary").click()
    expect(page.locator("#red-api pre")).to_contain_text("the database is down")
    photograph(page, "health-in-trouble", full_page=True)


def test_every_count_of_what_needs_a_person_agrees(ws, page):
    ws.settings(MANUAL)
    for name in "abc":
        ws.task(f"touch {name}", group="feature")
    ws.task("false", max_attempts=1)
    ws("run", code=None)
    (ws.tasks / "pending" / "20260217-app-009-1-0-broken.json").write_text("{")
    api = visit(ws, page)
    assert len(ws("inbox", "--json").json) == 3
    expect(page).to_have_title("(3) Overview · papabot")
    expect(page.locator("nav .count, #figures [href='#needs'] b")).to_have_text(["3", "3"])
    expect(page.locator("#needs article")).to_have_count(3)
    page.goto(f"{api.url}/report")
    expect(page.locator("#headline")).to_contain_text("3 need you")


def test_pull_requests_are_shown_with_their_ci_and_their_end(ws, host, page):
    team = Team(ws, host)
    team.add("Say hello", "--group", "hello"), team.add("Say goodbye", "--group", "goodbye")
    team.run()
    hello, goodbye = (next(p for p in host.pulls() if name in p.branch) for name in ("hello", "goodbye"))
    host.status(host.tip(hello.branch), "success")
    team.poll()
    api = visit(ws, page, "/tasks/app/001")
    expect(page.locator("#heading .pill")).to_have_text("to be merged")
    expect(page.locator("#pull-request")).to_have_text(f"Pull request #{hello.number} is open · CI passed")

    host.merge(hello.number), host.set_state(goodbye.number, "closed")
    team.run(code=None)
    page.goto(api.url)
    expect(page.locator("#pull-requests li", has_text="Say hello").locator(".pill")).to_have_text("merged")
    expect(page.locator("#landed .name")).to_have_text(["app/001 Say hello"])
    photograph(page, "pull-requests")
    page.goto(f"{api.url}/board")
    expect(page.locator("#column-not-merged")).to_contain_text("Say goodbye")
    page.goto(api.url)
    button(page, "Open a new one").click()
    expect(page.locator("#notice")).to_contain_text("gets a new pull request")
    team.run(code=None)
    assert len(host.pulls()) == 3


def test_a_group_shows_that_its_work_conflicts_with_a_new_commit_on_the_branch(ws, page):
    ws.agent("echo agent > work", MANUAL)
    ws.task(group="feature")
    ws("run", code=None)
    visit(ws, page, "/groups/feature")
    expect(page.locator(".added")).to_have_text("+agent")
    commit(ws.repo, {"work": "person\n"})
    button(page, "Show it as it is now").click()
    expect(page.locator("#review")).to_contain_text("it conflicts with the rest, in work")
