"""plan: all of a valid graph is written, or none of it."""

import io
import json

import pytest


def planner(shop, tasks, more=""):
    (shop.root / "plan.json").write_text(tasks if isinstance(tasks, str) else json.dumps({"tasks": tasks}))
    keep = f"cat > {shop.root}/prompt; ls > {shop.root}/seen; touch litter"
    shop.agent(f"{keep}; cp {shop.root}/plan.json $PAPABOT_RESULT_FILE", more)


def test_a_plan_is_renumbered_after_the_board_and_laid_out_in_layers(shop):
    shop.task(number=7, task="Already open")
    page = {"id": "page", "title": "Page", "depends_on": ["01", "app/7"], "acceptance_criteria": ["It shows"]}
    planner(shop, [page, {"task_id": 1, "task": "Model", "run": "rm -rf x", "cost_limit": 999}])
    assert "may not set cost_limit, run" in shop("plan", "A blog", "--yes").out
    model, page = shop.entry(8), shop.entry(9)
    assert model.file.path.name.endswith("-app-008-1-0-model.json") and page.file.path.name.endswith(
        "-009-2-7+8-page.json"
    )
    assert (model.task.run, model.task.cost_limit) == (None, None) and "It shows" in page.task.text
    assert "app/007 (pending): Already open" in (shop.root / "prompt").read_text()
    assert (shop.root / "seen").read_text() == "README\n" and not (shop.repo / "litter").exists()


@pytest.mark.parametrize(
    ("flags", "typed", "checks"),
    [((), "y\n", [("make\rtest",)]), (("--yes",), "", [()]), ((), "n\n", []), ((), "", [])],
)
def test_proposed_checks_are_kept_only_on_a_yes_at_the_prompt(shop, monkeypatch, flags, typed, checks):
    planner(shop, [{"task": "One", "checks": "make\rtest"}])
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    out = shop("plan", "Something", *flags, code=0 if checks else 1).out
    assert [entry.task.checks for entry in shop.board().scan().entries.values()] == checks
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
def test_a_bad_plan_writes_nothing(shop, tasks, cause):
    planner(shop, tasks)
    assert cause in shop("plan", "Something", "--yes", code=1).err
    assert not list(shop.tasks.glob("*/*.json*")) and not (shop.tasks / "messages").exists()


def test_the_request_may_be_a_file_or_stdin(shop, monkeypatch):
    planner(shop, [{"task": "One"}])
    (wish := shop.root / "wish.md").write_text("From a file")
    assert shop("plan", wish, "--yes", "--json").json[0]["id"] == "app/001"
    assert "From a file" in (shop.root / "prompt").read_text()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"From a pipe")))
    shop("plan", "-", "--yes")
    assert "From a pipe" in (shop.root / "prompt").read_text()


def test_a_panel_discusses_first(shop):
    def member(name):
        says = f'grep -q "{name}: " && said=PASS || said="{name} advises"'
        script = shop.script(name, f'{says}; echo "{{\\"summary\\": \\"$said\\"}}" > $PAPABOT_RESULT_FILE')
        return f'[agents.{name}]\ncommand = ["{script}"]\n'

    planner(shop, [{"task": "One"}], member("bold") + member("wary"))
    shop("plan", "Something", "--panel", "bold,wary", "--yes")
    assert "bold: bold advises\n\nwary: wary advises\n\n## Output" in (shop.root / "prompt").read_text()
    root, *others = shop("trace", 1, "--json").json
    assert [(m["from_agent"], m["parent_id"]) for m in others] == [
        (n, root["message_id"]) for n in ("bold", "wary", "script")
    ]
