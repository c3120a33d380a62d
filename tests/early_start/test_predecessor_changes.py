"""Whatever becomes of a predecessor, its dependant keeps its work, and lands nothing but that."""

import itertools
from pathlib import Path

import pytest
from chains import MANUAL, Chain
from harness import commit, git
from stand_ins import stand_in
from teams import APPROVE, result

MOMENTS = ("running", "unchecked", "in_review", "finished", "approved")
# What `status` says of the dependant. With None, the predecessor goes on by itself.
CAUSES = {
    "revised": None,
    "discarded": None,
    "moved_by_hand": None,
    "cancelled": "app/001 is cancelled",
    "reverted": "app/001 is to be reverted by app/003",
    "taken": "you have taken app/001 over",
    "asks": "app/001 waits for an answer",
    "deleted": "app/001",
    "broken_by_hand": "app/001 has a problem",
    "lost": "app/001 is escalated",
}
QUICK = {("revised", "approved"), ("cancelled", "running"), ("taken", "in_review")}
CASES = [
    pytest.param(*case, marks=() if case in QUICK else pytest.mark.slow) for case in itertools.product(CAUSES, MOMENTS)
]


def bring_dependant_to(ws, chain, moment):
    """Return a function that lets the dependant's running attempt, if it has one, come to its end."""
    gate = ws.gate()
    if moment == "running":
        chain.does(2, f"echo 002 > f002; {gate.command}")
    else:
        ws.work()
    if moment not in ("running", "unchecked"):
        ws.sweep()
    if moment == "in_review":
        chain.does(2, f"{gate.command}; {result(APPROVE)}", "review")
    if moment in ("finished", "approved"):
        chain.run()
    if moment == "approved":
        ws("approve", 2)
    if moment not in ("running", "in_review"):
        return lambda: None
    executor = ws.start("execute", "--as", "executor-a", "--once")
    gate.reached()

    def finish():
        gate.open()
        assert executor.wait(60) == 0, executor.log.read_text()

    return finish


def lose_commit(ws, number):
    work = ws.entry(number).state.work.commit
    for ref in git(ws.repo, "for-each-ref", "--format=%(refname)", f"--points-at={work}").split():
        git(ws.repo, "update-ref", "-d", ref)
    (ws.repo / ".git/objects" / work[:2] / work[2:]).unlink()


def change_predecessor(ws, event):
    match event:
        case "revised":
            ws("tell", 1, "Tidy up")
        case "discarded":
            ws("retry", 1, "--discard")
        case "moved_by_hand":
            ws.move(1, "pending")
        case "cancelled":
            ws("cancel", 1)
        case "reverted":
            ws("approve", 1)
            # A file of the user's is in the dependant's way, so only the predecessor can land.
            (ws.repo / "f002").write_text("in the way\n")
            ws.sweep()
            ws("revert", 1, "--yes")
            (ws.repo / "f002").unlink()
        case "taken":
            ws("take", 1)
        case "asks":
            ws("ask", 1, "Which colour?")
        case "deleted":
            ws.entry(1).file.path.unlink()
        case "broken_by_hand":
            path = ws.entry(1).file.path
            path.write_text(path.read_text() + ",")
        case "lost":
            lose_commit(ws, 1)


def put_right(ws, event):
    """Do what a person would. Return whether the predecessor is then to land."""
    if event in ("cancelled", "reverted", "deleted"):
        ws("edit", 2, "--no-after", 1)
        return False
    if event == "taken":
        worktree = Path(ws("take", 1, "--json").json["worktree"])
        (worktree / "scrap").unlink()
        (worktree / "f001").write_text("better\n")
        ws("done", 1)
    elif event == "asks":
        ws("reply", 1, "Blue")
    elif event == "broken_by_hand":
        (path,) = (ws.tasks / "success").glob("*-app-001-*")
        path.write_text(path.read_text().removesuffix(","))
        ws("tell", 1, "Tidy up")
    elif event == "lost":
        ws("retry", 1, "--discard")
    return True


@pytest.mark.parametrize(("event", "moment"), CASES)
def test_the_dependant_lands_its_own_work_once(ws, event, moment):
    chain = Chain(ws)
    chain.does(1, "echo draft > f001; touch scrap")
    ws.task()
    chain.run()
    ws.task(after=1, pipeline=["dev", "review"])
    finish = bring_dependant_to(ws, chain, moment)
    assert chain.task(2)["built_on"] == ["app/001"]

    chain.does(1, "echo better > f001; rm -f scrap")
    change_predecessor(ws, event)
    finish()
    assert "+002" in ws("diff", 2).out and "f001" not in ws("diff", 2).out
    before = chain.runs(2), chain.checks_of("f002")
    if cause := CAUSES[event]:
        chain.run()
        assert cause in chain.task(2)["waiting"] and cause in ws("status").out
    else:
        ws.sweep()
        assert "after 001" in chain.task(2)["waiting"]
    assert (chain.runs(2), chain.checks_of("f002")) == before and "app/002" not in ws.landed()

    is_redone = put_right(ws, event)
    chain.run()
    if is_redone or event == "reverted":
        ws("approve", 1 if is_redone else 3)
    if moment != "approved":
        ws("approve", 2)
    chain.run()
    assert chain.files() == (["README", "f001", "f002"] if is_redone else ["README", "f002"])
    assert chain.changed_by(2) == ["f002"] and chain.runs(2) == ["dev", "review"]
    assert chain.task(2)["failures"] == 0 and chain.task(2)["built_on"] == []
    if moment not in ("running", "unchecked"):
        assert "Build on it" in chain.prompt(2, 1) and "ask for no revision over them" in chain.prompt(2, 2)


def test_a_failure_after_a_change_is_free_once_and_the_prompt_shows_the_change(ws):
    chain = Chain(ws, f"{MANUAL}\nmax_attempts = 5", "! test -e f002 || cmp f001 f002").add(2)
    chain.does(1, "echo draft > f001")
    chain.does(2, "cp f001 f002")
    chain.run()
    chain.does(1, "echo better > f001")
    chain.does(2, "if [ $PAPABOT_ATTEMPT = 2 ]; then echo wrong > f002; else cp f001 f002; fi")
    ws("tell", 1, "Make it better")
    chain.run()
    assert "-draft\n+better" in chain.prompt(2, 2) and "-draft" not in chain.prompt(2, 3)
    assert "# A person said: " in chain.prompt(2, 2) and "Make it better" in chain.prompt(2, 2)
    assert "Task 2 (already built on this work" in chain.prompt(1, 2) and "already built" not in chain.prompt(1, 1)
    assert chain.task(2)["failures"] == 1 and chain.task(2)["hold"] == "approval"
    counts = ws("stats", "--json").json["early_starts"]
    assert (counts["runs"], counts["early_runs"], counts["wasted_runs"]) == (5, 3, 1)
    assert "3 of 5 runs started early. Early starts wasted 1 run (20%)." in ws("stats").out


@pytest.mark.slow
def test_each_change_that_conflicts_costs_one_run_and_no_attempt(ws):
    chain = Chain(ws, f"{MANUAL}\nmax_attempts = 1").add(2)
    chain.does(1, "echo version $PAPABOT_ATTEMPT > shared")
    chain.does(2, "git checkout HEAD -- shared; echo second >> shared")
    chain.run()
    for attempt in (2, 3):
        ws("tell", 1, "Again")
        chain.run()
        prompt = chain.prompt(2, attempt)
        assert f"-version {attempt - 1}\n+version {attempt}" in prompt
        assert "app/001: Task 1" in prompt.partition("## Conflicts to resolve")[2] and "by a person" not in prompt
    ws("approve", 1), ws("approve", 2), ws("run")
    assert chain.runs(2) == ["dev"] * 3 and git(ws.repo, "show", "main:shared") == "version 3\nsecond"


@pytest.mark.slow
def test_work_that_was_never_handed_in_is_shown_the_change_too(ws):
    chain = Chain(ws).add(2)
    chain.does(1, "echo version $PAPABOT_ATTEMPT > f001")
    chain.does(2, f"touch f002; {result({'question': 'Which colour?'})}")
    chain.run()
    assert chain.task(2)["built_on"] == ["app/001"]
    ws("tell", 1, "Again"), ws("reply", 2, "Blue")
    chain.does(2, "echo blue > f002")
    chain.run()
    assert "-version 1\n+version 2" in chain.prompt(2, 2)


@pytest.mark.slow
def test_an_edit_to_a_dropped_predecessors_file_does_not_bring_that_file_along(ws):
    chain = Chain(ws).add(2)
    chain.does(2, "echo more >> f001; touch f002")
    chain.run()
    ws("approve", 2), ws("cancel", 1), ws("edit", 2, "--no-after", 1)
    chain.does(2, "rm f001")
    ws.sweep()
    assert ws.landed() == [] and ws.state(2) == "pending"
    chain.run()
    assert "# app/001 is no longer there" in chain.prompt(2, 2) and "must not come back" in chain.prompt(2, 2)
    ws("approve", 2), chain.run()
    assert chain.files() == ["README", "f002"] and chain.task(2)["failures"] == 0


@pytest.mark.slow
def test_a_predecessor_that_is_marked_done_lands_nothing_through_its_dependant(ws):
    chain = Chain(ws).add(2)
    chain.run()
    ws("approve", 2), ws("approve", 1, "--discard"), ws("run")
    assert chain.files() == ["README", "f002"] and chain.runs(2) == ["dev"]
    assert chain.checks_of("f002") == 2


@pytest.mark.slow
def test_a_dependant_whose_change_the_predecessor_has_made_is_done(ws):
    chain = Chain(ws).add(2)
    chain.run()
    chain.does(1, "echo 002 > f002")
    ws("tell", 1, "Do both"), chain.run(), ws("approve", 1), ws("approve", 2), ws("run")
    assert ws.landed() == ["app/001"] and ws.state(2) == "approved" and chain.runs(2) == ["dev"]


@pytest.mark.slow
def test_the_root_cause_reaches_the_end_of_a_chain(ws):
    chain = Chain(ws, f"{MANUAL}\nmax_attempts = 1").add(3)
    chain.run()
    ws.task(after=3)
    chain.does(1, "exit 1")
    ws("tell", 1, "Again"), chain.run()
    assert all("app/001 is escalated" in chain.task(number)["waiting"] for number in (2, 3, 4))
    assert [need["tasks"] for need in ws("inbox", "--json").json] == [["app/001"]] and chain.runs(4) == []
    ws("cancel", 3)
    assert ws("stats", "--json").json["early_starts"]["wasted_runs"] == 1


@pytest.mark.slow
def test_a_conflict_in_a_lock_file_comes_with_advice_that_works(ws):
    commit(ws.repo, {"uv.lock": "start\n"})
    chain = Chain(ws).add(2)
    chain.does(1, "echo first $PAPABOT_ATTEMPT > uv.lock")
    chain.does(2, "echo second >> uv.lock")
    chain.run()
    advice = f"sed -n 's/^- git checkout/git checkout/p' {ws.root}/prompt-002-2"
    chain.does(2, f"{advice} | sh; echo second >> uv.lock")
    ws("tell", 1, "Again"), chain.run(), ws("approve", 1), ws("approve", 2), ws("run")
    assert "Do not merge a lock file by hand" in chain.prompt(2, 2)
    assert git(ws.repo, "show", "main:uv.lock") == "first 2\nsecond"


@pytest.mark.slow
def test_the_agent_gets_a_new_session_after_a_change_and_its_own_after_a_failure(ws):
    body = """
        spend()
        name, text = "f001" if call in (1, 3) else "f002", ["old", "old", "new", "bad", "new"][call - 1]
        open(name, "w").write(text + "\\n")
        done()
    """
    marks = stand_in(ws, "claude", body, f'[projects.app]\n{MANUAL}\nchecks = ["! test -e f002 || cmp f001 f002"]')
    ws.task(), ws.task(after=1)
    ws("run", "-j", 1, code=1), ws("tell", 1, "Again"), ws("run", "-j", 1, code=1)
    rework, mend = marks("calls")[3:]
    assert rework["resumed"] is None and "-old\n+new" in rework["prompt"] and mend["resumed"]


def test_what_the_hook_reformats_in_a_predecessor_costs_its_dependants_no_agent(ws):
    chain = Chain(ws).add(3)
    ws.script(ws.repo / ".git/hooks/pre-commit", "tr -d _ < code > tidy; mv tidy code")
    for number in (1, 2, 3):
        chain.does(number, f"echo {number}_ >> code")
    chain.run()
    for number in (1, 2, 3):
        ws("approve", number)
    chain.run()
    assert [chain.runs(number) for number in (1, 2, 3)] == [["dev"]] * 3
    assert [git(ws.repo, "show", f"main~{back}:code") for back in (2, 1, 0)] == ["1", "1\n2", "1\n2\n3"]


def test_status_names_the_predecessor_whose_work_fails_on_a_new_head(ws):
    chain = Chain(ws, f'{MANUAL}\npipeline = ["dev", "review"]', "test ! -e f001 || test ! -e new").add(1)
    chain.run()
    commit(ws.repo, {"new": ""})
    ws.task(after=1)
    out = " ".join(chain.run().out.split())
    assert "after 001; app/001 awaits your approval; the work that it builds on fails" in out
    assert "papabot run" not in out and ws.entry(2).state.failures == 0
