"""`plan` writes all of a valid graph, or none of it."""

import io
import json

import pytest


def planner(ws, tasks, more=""):
    (ws.root / "plan.json").write_text(tasks if isinstance(tasks, str) else json.dumps({"tasks": tasks}))
    keep = f"cat > {ws.root}/prompt; ls > {ws.root}/seen; touch litter"
    ws.agent(f"{keep}; cp {ws.root}/plan.json $PAPABOT_RESULT_FILE", more)


def test_a_plan_is_renumbered_after_the_board_and_laid_out_in_layers(ws):
    ws.task(number=7, task="Already open")
    page = {"id": "page", "title": "Page", "depends_on": ["01", "app/7"], "acceptance_criteria": ["It shows"]}
    planner(ws, [page, {"task_id": 1, "task": "Model", "run": "rm -rf x", "cost_limit": 999}])
    assert "may not set cost_limit, run" in ws("plan", "A blog", "--yes").out
    model, page = ws.entry(8), ws.entry(9)
    assert model.file.path.name.endswith("-app-008-1-0-model.json") and page.file.path.name.endswith(
        "-009-2-7+8-page.json"
    )
    assert (model.task.run, model.task.cost_limit) == (None, None) and "It shows" in page.task.text
    assert "app/007 (pending): Already open" in (ws.root / "prompt").read_text()
    assert (ws.root / "seen").read_text() == "README\n" and not (ws.repo / "litter").exists()


@pytest.mark.parametrize(
    ("flags", "typed", "checks"),
    [((), "y\n", [("make\rtest",)]), (("--yes",), "", [()]), ((), "n\n", []), ((), "", [])],
)
def test_proposed_checks_are_kept_only_on_a_yes_at_the_prompt(ws, monkeypatch, flags, typed, checks):
    planner(ws, [{"task": "One", "checks": "make\rtest"}])
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    out = ws("plan", "Something", *flags, code=0 if checks else 1).out
    assert [entry.task.checks for entry in ws.board().scan().entries.values()] == checks
    assert ("Dropped 1 proposed check" if flags else r'check: "make\rtest"') in out


@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        ([], "no tasks"),
        ([{"task": "A", "depends_on": [2]}, {"task": "B", "depends_on": [1]}], "dependency cycle"),
        ([{"task": "A"}, {"task": "B", "depends_on": [9]}], "depends on 9"),
        ([{"task": "A"}, {"task": "B", "depends_on": ["app/9"]}], "no task app/009"),
        ([{"task": "A", "id": 1}, {"task": "B", "id": "01"}], "same id"),
        ([{"task": "A"}, {"description": "?"}], "task 2 has no title"),
        ([{"task": "A"}, {"task": "B", "priority": "high"}], "priority"),
        (["A"], "not an object"),
        ('{"tasks": [', "ends too early"),
        ('{"question": "Which login?"}', "Which login?"),
    ],
)
def test_a_bad_plan_writes_nothing(ws, tasks, cause):
    planner(ws, tasks)
    assert cause in ws("plan", "Something", "--yes", code=1).err
    assert not list(ws.tasks.glob("*/*.json*")) and not (ws.tasks / "messages").exists()


def test_the_request_may_be_a_file_or_stdin(ws, monkeypatch):
    planner(ws, [{"task": "One"}])
    (user_request := ws.root / "wish.md").write_text("From a file")
    assert ws("plan", user_request, "--yes", "--json").json[0]["id"] == "app/001"
    assert "From a file" in (ws.root / "prompt").read_text()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"From a pipe")))
    ws("plan", "-", "--yes")
    assert "From a pipe" in (ws.root / "prompt").read_text()


def test_a_panel_discusses_first(ws):
    def member(name):
        says = f'grep -q "{name}: " && said=PASS || said="{name} advises"'
        script = ws.script(name, f'{says}; echo "{{\\"summary\\": \\"$said\\"}}" > $PAPABOT_RESULT_FILE')
        return f'[agents.{name}]\ncommand = ["{script}"]\n'

    planner(ws, [{"task": "One"}], member("bold") + member("wary"))
    ws("plan", "Something", "--panel", "bold,wary", "--yes")
    assert "bold: bold advises\n\nwary: wary advises\n\n## Output" in (ws.root / "prompt").read_text()
    root, *others = ws("trace", 1, "--json").json
    assert [(m["from_agent"], m["parent_id"]) for m in others] == [
        (n, root["message_id"]) for n in ("bold", "wary", "script")
    ]


def test_the_tasks_of_each_plan_share_a_group_of_their_own(ws):
    planner(ws, [{"task": "One"}, {"task": "Two", "group": "mine"}])
    for _ in range(2):
        ws("plan", "Add a café menu, with prices", "--yes")
    first, second, third, fourth = (ws.entry(number).task.group for number in range(1, 5))
    assert first == second != third == fourth and first.startswith("add-cafe-menu-prices-")


def test_the_password_of_a_url_is_not_in_the_name_of_a_group(ws):
    planner(ws, [{"task": "One"}])
    ws("plan", "Use db://me:hunter2x@host", "--yes")
    assert ws.entry(1).task.group.startswith("use-db-me-redacted-")


def test_the_planner_asks_and_is_asked_for_changes_and_developers_are_told_all_of_it(ws, monkeypatch):
    one = {"summary": "I assumed English", "tasks": [{"task": "All at once"}]}
    two = {"summary": "I left out logout", "tasks": [{"task": "Login"}, {"task": "Captcha"}]}
    replies = [{"question": "Which login?"}, one, {"tasks": []}, two]
    for number, reply in enumerate(replies, 1):
        (ws.root / f"reply-{number}").write_text(json.dumps(reply | {"usage": {"cost": 1}}))
    ws.agent(f"cd {ws.root}; echo >> calls; n=$(grep -c '' calls); cat > prompt-$n; cp reply-$n $PAPABOT_RESULT_FILE")
    monkeypatch.setattr("sys.stdin", io.StringIO("The admin's\n\nc\nSmaller\nc\nSplit it\ny\n"))
    out = ws("plan", "A captcha").out
    assert "Which login?" in out and "still stands" in out and "I left out logout" in out and "$4.00" in out
    assert '"task_id": "001",\n      "task": "All at once"' in (ws.root / "prompt-4").read_text()
    assert "I assumed English" in (ws.root / "prompt-4").read_text()
    assert [ws.entry(number).task.title for number in (1, 2)] == ["Login", "Captcha"]
    request = ws.board().threads.origin(ws.entry(2)).request
    assert all(text in request for text in ("A captcha", "Answer: The admin's", "Split it"))


def test_a_person_edits_the_plan_and_may_set_any_key(ws, monkeypatch):
    planner(ws, json.dumps({"summary": "I left out logout", "tasks": [{"task": "One"}]}))
    # The first edit leaves out a comma, and the second adds it.
    slip = """s/"task": "One",/"task": "Typed", "run": "make"/; t"""
    monkeypatch.setenv("EDITOR", str(ws.script("editor", f"sed -i.bak -e '{slip}' -e 's/\"make\"$/&,/' \"$1\"")))
    monkeypatch.setattr("sys.stdin", io.StringIO("e\ne\ny\n"))
    out = ws("plan", "Something").out
    assert "a missing comma" in out and "I left out logout" in out.partition("run: make")[2]
    assert (ws.entry(1).task.title, ws.entry(1).task.run) == ("Typed", "make")
