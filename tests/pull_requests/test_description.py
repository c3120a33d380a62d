"""A pull request's title and body, and how new work finds its group. The agent and the planner are scripted."""

import json

import pytest
from harness import git

pytestmark = pytest.mark.forges


def test_the_title_follows_the_work_until_a_person_edits_it(ws, host, team):
    pull = team.opened()
    titles = [pull.title]
    for options in ((), ("--group-title", "Greet people"), ("--group-title", "Ignored")):
        team.add("More", "--after", "1", *options)
        team.run()
        titles.append(pull.title)
        if pull.title == "Greet people":
            host.retitle(pull.number, "feat: greetings")
    assert titles == ["Say hello", "hello", "Greet people", "feat: greetings"]


def test_the_body_leads_with_the_change_and_names_what_was_left_out(ws, host, team):
    team.configure('pipeline = ["dev", "review"]')
    for title in ("First", "Second", "Third"):
        team.add(title, "--group", "hello")
    ws("cancel", "3")
    team.run()
    (pull,) = host.pulls()
    assert pull.body.split("\n\n")[1].startswith("Done, which") and pull.body.count("Done, which") == 1
    assert "Third (`app/003`): cancelled" in pull.body and "an agent's, not a person's" in pull.body


def test_a_secret_with_markup_in_it_is_not_in_the_body(ws, host, team):
    (ws.repo / ".env").write_text('DB_PASSWORD="Zq8&kT3*mW9xLp2vRb7"\n')
    for _ in range(2):
        team.add("Rotate Zq8&kT3*mW9xLp2vRb7", "--group", "hello")
    ws("cancel", "2")
    team.run()
    (pull,) = host.pulls()
    assert "mW9xLp2vRb7" not in pull.body and pull.body.count("redacted") == 2


@pytest.mark.parametrize("is_by_hand", [True, False], ids=["by hand", "with --each"])
def test_a_secret_in_a_title_is_not_in_the_name_of_the_branch(ws, host, team, is_by_hand):
    (ws.repo / ".env").write_text("DB_PASSWORD=Zq8kT3mW9xLp2\n")
    if is_by_hand:
        ws.task(task="Rotate Zq8kT3mW9xLp2")
    else:
        team.add("Rotate Zq8kT3mW9xLp2 in {}", "--each", "README")
    team.run()
    assert len(host.pulls()) == 1 and "zq8k" not in git(ws.repo, "ls-remote", "origin").lower()


def test_a_secret_that_is_edited_into_a_title_after_the_work_is_not_in_the_name_of_the_branch(ws, host, team):
    (ws.repo / ".env").write_text("DB_PASSWORD=Zq8kT3mW9xLp2\n")
    ws.task(task="Rotate it")
    ws.work()
    ws.edit(1, task="Rotate Zq8kT3mW9xLp2")
    team.run()
    assert len(host.pulls()) == 1 and "zq8k" not in git(ws.repo, "ls-remote", "origin").lower()


def test_a_task_that_joins_a_group_does_not_bring_a_secret_into_its_name(ws, host, team):
    (ws.repo / ".env").write_text("DB_PASSWORD=Zq8kT3mW9xLp2\n")
    ws.task(task="Rotate Zq8kT3mW9xLp2")
    team.add("Say so", "--after", "1")
    team.run()
    (pull,) = host.pulls()
    assert len(ws.landed(host.bare, pull.branch)) == 2 and "zq8k" not in pull.branch


def test_the_password_of_a_url_is_not_in_the_name_of_a_new_group(ws, host, team):
    assert "Its group is use-db-me-redacted-" in ws("add", "Use db://me:hunter2x@host").out


def test_add_after_joins_a_group_only_until_it_is_approved(ws, host, team):
    pull = team.opened()
    assert "Its group is hello." in ws("add", "Second", "--after", "1").out
    host.review(pull.number, "approve")
    team.poll()
    assert team.add("Third", "--after", "1")["group"].startswith("third-")


def test_the_planner_is_told_of_pull_requests_and_can_plan_on_top_of_one(ws, host, team):
    pull = team.opened("Add sortQuery")
    plan = json.dumps({"title": "The planner's", "tasks": [{"task": "One"}, {"task": "Two", "depends_on": [1]}]})
    seen = team.prompts / "planner"
    script = f'{{ cat "$PAPABOT_PROMPT_FILE"; ls; }} > {seen}; cat > "$PAPABOT_RESULT_FILE" <<END\n{plan}\nEND'
    ws.agent(script, f"[projects.app]\n{host.settings}")
    made = ws("plan", "Use it", "--yes", "--json").json
    assert f"#{pull.number}, app/001: Add sortQuery" in seen.read_text() and "work-001" not in seen.read_text()
    assert made[0]["group_title"] == "The planner's"
    made = ws("plan", "Use it", "--after", "1", "--title", "Mine", "--yes", "--json").json
    assert "work-001" in seen.read_text() and made[0]["group_title"] == "Mine"
    assert [team.tasks()[number]["predecessors"] for number in (4, 5)] == [["app/001"], ["app/004"]]
    assert "no task" in ws("plan", "Use it", "--after", "99", "--yes", code=2).err
