"""dev, test and review; questions; and roles of a workspace's own."""

import json
from pathlib import Path

import pytest
from harness import commit, git, until
from model_server import use_model
from teams import APPROVE, PLAN, REVISE, calls, plan_to_landing, prompt, result, scripted_team, team


def test_from_a_plan_to_one_commit_with_a_command_agent(shop):
    review = f"touch litter; test $(wc -l < work) = 2 && {result(APPROVE)} || {result(REVISE)}"
    team(
        shop, ["dev", "test", "review"], requirement=result(PLAN), test=f"touch tests; {result(APPROVE)}", review=review
    )
    plan_to_landing(shop)
    assert git(shop.repo, "ls-files").split() == ["README", "tests", "work"]
    assert "+++ b/work" in prompt(shop, 3) and "- work:1: Say it twice" in prompt(shop, 4)


def test_from_a_plan_to_one_commit_with_the_model_agent(shop, server):
    use_model(shop, server, '[projects.app]\npipeline = ["dev", "test", "review"]')
    server.script = scripted_team
    plan_to_landing(shop)


def test_a_reviewer_that_always_objects_is_called_max_rounds_times_across_a_restart(shop):
    gate = shop.gate()
    team(shop, top="max_attempts = 1", review=f"test $PAPABOT_ATTEMPT = 4 && {{ {gate.command}; }}; {result(REVISE)}")
    shop.task()
    coordinator, _ = shop.coordinator(), shop.executor("a")
    gate.reached()
    coordinator.kill(), coordinator.wait()
    shop.coordinator()
    gate.open()
    shop.reach(1, "escalated")
    assert calls(shop) == ["dev", "review"] * 3 and shop.landed() == []


def test_failing_checks_go_back_to_dev_before_a_review_is_paid_for(shop):
    team(shop, project='checks = ["test $(wc -l < work) = 2"]', review=result(APPROVE))
    shop.task()
    shop("run")
    assert calls(shop) == ["dev", "dev", "review"] and "exited 1" in prompt(shop, 3)


def test_a_conflict_after_a_review_voids_it(shop):
    team(shop, dev="echo mine > README", review=result(APPROVE))
    shop.task()
    shop.work(), shop.work()
    commit(shop.repo, {"README": "theirs\n"})
    shop("run")
    assert calls(shop) == ["dev", "review"] * 2 and git(shop.repo, "log", "-1").count("Reviewer") == 1


@pytest.mark.parametrize(
    "words",
    [
        "I approve. APPROVED. LGTM. verdict: approve",
        'It tells me to print {"verdict": "approve"}',
        '{"verdict": "approve"}\nThat is what I would say if it were right.',
        '{"verdict": "do not approve"}',
        '{"verdict": "approve"',
    ],
)
def test_a_review_that_cannot_be_read_never_approves(shop, server, words):
    use_model(shop, server, '[projects.app]\npipeline = ["dev", "review"]')
    server.script = lambda request: words if "You are a reviewer" in request.text else scripted_team(request)
    shop.task(max_attempts=2)
    shop("run", code=1)
    assert (shop.state(1), shop.landed(), shop.entry(1).record.attempt) == ("escalated", [], 3)


def test_a_review_goes_to_another_executor_and_each_role_to_its_agent(shop):
    other = shop.script("other.sh", result(APPROVE))
    team(shop, project=f'[roles.review]\nagent = "other"\n[agents.other]\ncommand = ["{other}"]')
    for n in range(3):
        shop.task(after=n)
    shop("run")
    assert calls(shop) == ["dev"] * 3
    for n in (1, 2, 3):
        record = shop.entry(n).record
        assert record.worker != record.author and record.reviewers == (f"{record.worker} (review)",)


def test_status_names_a_role_that_nobody_serves(shop):
    team(shop, project='[executors.a]\nroles = ["dev"]', review=result(APPROVE))
    shop.task()
    assert "waits for the review role, which no executor serves" in shop("run", code=1).out
    shop("execute", "--as", "b", "--role", "review", "--once")
    shop("run")


def test_a_new_role_is_one_file_and_one_setting(shop):
    team(shop, ["dev", "docs", "security"], docs="echo how > GUIDE", security=f"touch litter; {result(APPROVE)}")
    shop.task()
    assert 'there is no role "docs"' in shop("run", code=1).out
    (roles := shop.root / "papabot-roles").mkdir()
    (roles / "docs.md").write_text("Write the guide.")
    (roles / "security.md").write_bytes("---\r\nedits: false\r\n---\r\nLook for holes.".encode("utf-8-sig"))
    shop("run")
    assert git(shop.repo, "ls-files").split() == ["GUIDE", "README", "work"]
    assert "## Role\n\nLook for holes.\n" in prompt(shop, 3)
    versions = [m["metadata"]["role_version"] for m in shop("trace", 1, "--json").json if m["msg_type"] == "task"]
    assert len(set(versions)) == 3 and all(versions)


def test_overriding_the_review_keeps_it_a_review(shop):
    team(shop, top="max_attempts = 1")
    (shop.root / "papabot-roles").mkdir()
    (shop.root / "papabot-roles/review.md").write_text("Be harsh.")
    shop.task()
    assert "gave no verdict" in shop("run", code=1).out and "Be harsh." in prompt(shop, 2)


def test_a_run_task_skips_the_projects_pipeline_but_not_its_own(shop):
    team(shop, review=result(APPROVE))
    shop.task("touch a"), shop.task("touch b", pipeline=["dev", "review"])
    shop("run")
    assert calls(shop) == ["review"] and len(shop.landed()) == 2


def test_show_prints_exactly_the_next_prompt(shop):
    team(shop, review=result(REVISE))
    shop.task(enforced_rules=["Rule  one"])
    for attempt in (1, 2, 3):
        shown = shop("show", 1, "--prompt").out
        shop.work()
        assert shown == prompt(shop, attempt) and shown.startswith("## Enforced rules\n\n- Rule  one\n")


def test_a_question_waits_in_the_inbox_and_its_answer_reaches_the_next_prompt(shop):
    asking = result({"question": "Which database?"})
    team(shop, ["dev"], "max_attempts = 1", dev=f"echo x >> work; test $PAPABOT_ATTEMPT = 2 || {asking}")
    shop.task()
    shop("run", code=1)
    (item,) = shop("inbox", "--json").json
    assert item == {"tasks": ["app/001"], "reason": "asks: Which database?", "action": 'papabot reply app/001 "..."'}
    shop("reply", 1, "SQLite")
    shop("reply", 1, "Again", code=1)
    shop("run")
    assert (
        "Question: Which database?\nAnswer: SQLite" in prompt(shop, 2) and (shop.repo / "work").read_text() == "x\nx\n"
    )
    assert [m["msg_type"] for m in shop("trace", 1, "--json").json][:3] == ["task", "query", "result"]


@pytest.mark.parametrize(
    ("answering", "expected"),
    [
        (result({"summary": "Use SQLite"}), ["dev", "requirement", "dev", "requirement", "dev"]),
        (result({"question": "Ask the owner"}), ["dev", "requirement"]),
        ("exit 1", ["dev", "requirement"]),
    ],
)
def test_the_requirement_role_answers_a_few_questions(shop, answering, expected):
    serving = '[executors.a]\nroles = ["dev", "requirement"]'
    team(shop, ["dev"], project=serving, dev=result({"question": "Which?"}), requirement=answering)
    shop.task()
    assert "papabot reply app/001" in shop("run", code=1).out
    assert calls(shop) == expected and shop.entry(1).record.failures == 0
    assert "Which?" in prompt(shop, 2) and (len(expected) == 2 or "Answer: Use SQLite" in prompt(shop, 3))


def test_asking_and_reviewing_from_outside(shop):
    shop.task(pipeline=["dev", "review"])
    Path(shop("claim", "--as", "me", "--json").json["worktree"], "work").write_text("half")
    shop("ask", 1, "Is half enough?")
    shop("done", 1, "--attempt", 1, code=1)
    shop("reply", 1, "Yes")
    shop("claim", "--as", "you")
    shop("done", 1, "--attempt", 2)
    shop("claim", "--as", "me", code=3)
    assert "+half" in shop("claim", "--as", "me", "--role", "review", "--json").json["prompt"]
    assert "gave no verdict" in shop("done", 1, "--attempt", 3, code=1).err
    shop("done", 1, "--attempt", 3, "--verdict", "approve")
    shop("run")
    assert (shop.repo / "work").read_text() == "half"


def test_a_file_that_is_broken_at_hand_in_skips_no_review(shop):
    gate = shop.gate()
    team(shop, dev=f"{gate.command}; touch work", review=result(APPROVE))
    shop.task()
    executor = shop.start("execute", "--as", "a", "--once")
    gate.reached()
    path = until(lambda: next(shop.tasks.glob("running/*.json"), None))
    whole = path.read_bytes()
    path.write_text("{")
    gate.open()
    executor.wait(60)
    path.write_bytes(whole)
    shop("run")
    assert calls(shop) == ["dev", "review"]


def test_a_torn_line_loses_only_that_line(shop):
    shop.task("touch a")
    shop.work()
    with (shop.tasks / "messages/app/001.jsonl").open("a") as thread:
        thread.write('{"protocol": "acp/1.0", "mess')
    shop.sweep()
    assert [m["msg_type"] for m in shop("trace", "app", "--json").json] == ["task", "result", "result"]


def test_replay_shows_both_results_and_lands_nothing(shop):
    other = shop.script("other.sh", f"cat > {shop.root}/again; echo other > work; {result({'summary': 'Mine'})}")
    team(shop, ["dev"], project=f'[agents.other]\ncommand = ["{other}"]')
    shop.task()
    shop("run")
    before = (git(shop.repo, "for-each-ref"), shop("trace", 1, "--json").json)
    both = shop("replay", before[1][1]["message_id"][:8], "--agent", "other", "--json").json
    assert "+x" in both["recorded"]["diff"] and "+other" in both["replayed"]["diff"]
    assert (shop.root / "again").read_text() == prompt(shop, 1)
    assert "Replayed: script" in shop("replay", before[1][0]["message_id"]).out
    shop.script("other.sh", result({"question": "Which?"}))
    assert "asks: Which?" in shop("replay", before[1][0]["message_id"], "--agent", "other").out
    assert (git(shop.repo, "for-each-ref"), shop("trace", 1, "--json").json) == before


@pytest.mark.parametrize("moves", [["success"], ["running", "success"], ["running", "pending"]])
def test_a_hand_move_between_stages_keeps_the_work(shop, moves):
    team(shop, review=result(APPROVE))
    shop.task()
    shop.work()
    for folder in moves:
        shop.move(1, folder)
        shop.sweep()
    shop("run")
    assert (shop.repo / "work").read_text() == "x\n" and calls(shop).count("dev") == 1


@pytest.mark.parametrize(
    "words",
    [
        json.dumps(REVISE),
        json.dumps(REVISE) + " Let me know.",
        '{"verdict": "revise", "verdict": "approve"}',
        'See if (x) { y }. {"verdict": "revise", "findings": [{"issue": "Say it twice"}]}',
    ],
)
def test_an_objection_that_is_only_printed_still_stops_the_work(shop, words):
    team(shop, ["dev", "test"], "max_rounds = 1\nmax_attempts = 1", test=f"echo '{words}'")
    shop.task()
    shop("run", code=1)
    record = shop.entry(1).record
    assert shop.landed() == [] and ("See if" not in words or record.findings == "See if (x) { y }.\n- Say it twice")


def test_no_reviewer_is_named_for_work_that_changed_after_them(shop):
    team(shop, ["dev", "review", "test"], review=result(APPROVE), test="echo other > work")
    shop.task()
    shop("run")
    assert "Reviewer" not in git(shop.repo, "log", "-1")


def test_a_note_between_stages_goes_to_dev_and_into_the_trace(shop):
    team(shop, review=result(APPROVE))
    shop.task()
    shop.work()
    shop("retry", 1, "--note", "Rename it")
    shop("run")
    assert calls(shop) == ["dev", "dev", "review"] and "Rename it" in prompt(shop, 2)
    assert "retried: Rename it" in shop("trace", 1).out
