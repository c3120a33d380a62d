"""`papabot add` for work that comes in bulk or again and again, and agents that take work over. They are scripts."""

import pytest
from harness import commit, git
from teams import APPROVE, calls, prompt, result, team

from papabot.core.errors import BadInput
from papabot.tasks.each import for_each_file
from papabot.tasks.plan import NewTask


def test_each_adds_one_task_for_each_committed_file(ws):
    commit(ws.repo, {"src/a.py": "", "src/b c.py": "", "src/d.md": ""})
    (ws.repo / "src/untracked.py").touch()
    added = ws(
        "add", "Mark {}", "-d", "In {}", "--each", "src/*.py", "--run", 'echo x > "$PAPABOT_FILE"', "--json"
    ).json
    assert [(ws.entry(n).task.title, ws.entry(n).task.text) for n in (1, 2)][1] == ("Mark src/b c.py", "In src/b c.py")
    assert len(added) == 2 and added[0]["group"] == added[1]["group"] is not None
    ws("run")
    assert git(ws.repo, "show", "main:src/b c.py") == "x"


def test_each_takes_a_thousand_files_and_no_more():
    paths = [f"{number}.py" for number in range(1001)]
    assert len(for_each_file(NewTask("", "Do {}"), "*.py", paths[1:], str)) == 1000
    with pytest.raises(BadInput, match="1,001 files"):
        for_each_file(NewTask("", "Do {}"), "*.py", paths, str)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["Do {}", "--each", "*.rs"], "no committed file"),
        (["Do {}", "--each", "*.{js,ts}"], "braces"),
        (["Do it", "--each", "README"], "put {}"),
        (["Do it", "--repair"], "needs --run"),
        (["Do it", "--run", "true", "--once", "--repair"], "--once"),
        (["Do it", "--unless-open", ""], "needs a key"),
        (["Do it", "--pipeline", "review"], '"dev"'),
        (["Do it", "--pipeline", "dev,reveiw"], "reveiw"),
    ],
)
def test_bad_flags_add_nothing(ws, arguments, cause):
    assert cause in ws("add", *arguments, code=2).err and ws("list", "--json").json == []


def test_pipeline_and_allow_empty_are_the_keys_of_those_names(ws):
    ws("add", "Look", "--pipeline", "dev, review", "--allow-empty")
    assert (ws.entry(1).task.pipeline, ws.entry(1).task.allow_empty) == (("dev", "review"), True)


def test_unless_open_adds_one_task_until_that_is_finished(ws):
    bump = ("add", "Bump", "--run", "true", "--unless-open", "bump")
    assert [process.wait() for process in [ws.start(*bump) for _ in range(3)]] == [0, 0, 0]
    assert ws(*bump, "--json").json == {"open": ["app/001"]} and len(ws("list", "--json").json) == 1
    assert ws("add", "Other", "--unless-open", "other", "--json").json["id"] == "app/002"
    ws("cancel", 1)
    assert ws(*bump, "--json").json["id"] == "app/003"


def versioned(ws, pipeline=("dev",), dev="cp version code"):
    commit(ws.repo, {"version": "1\n", "code": "1\n", "tests/test.sh": "cmp version code"})
    table = 'checks = ["sh tests/test.sh"]\nprotect = ["README"]'
    team(ws, pipeline, "max_attempts = 1", table, dev=dev, review=result(APPROVE))


def test_an_agent_gets_the_failing_work_of_a_command_and_then_a_review(ws):
    versioned(ws, ["dev", "review"])
    ws("add", "Harmless", "--run", "touch new", "--repair")
    ws("add", "Bump", "--run", "echo 2 >> version", "--repair")
    ws("run")
    assert calls(ws) == ["dev", "review"] and git(ws.repo, "show", "main:code") == "1\n2"
    assert "echo 2 >> version" in prompt(ws, 2) and "EOF on" in prompt(ws, 2)


def test_a_repair_cannot_weaken_the_tests_unseen(ws):
    versioned(ws, dev="echo true > tests/test.sh")
    ws("add", "Bump", "--run", "echo 2 > version", "--repair"), ws("run")
    assert calls(ws) == ["dev", "review"]


@pytest.mark.parametrize(
    ("flags", "reaches_agent"),
    [
        (["--run", "echo 2 > version"], True),
        (["--run", "echo 2 > version", "--once"], False),
        (["--run", "exit 1", "--repair"], False),
        (["--run", "echo 2 > README", "--repair"], False),
    ],
)
def test_a_note_gives_an_agent_only_work_that_failed_the_checks(ws, flags, reaches_agent):
    versioned(ws)
    ws("add", "Bump", *flags), ws("run", code=1)
    assert not (ws.root / "calls").exists()
    ws("retry", 1, "--note", "Follow the version"), ws("run", code=0 if reaches_agent else 1)
    assert (ws.root / "calls").exists() == reaches_agent


def test_a_command_that_conflicts_runs_again_without_an_agent(ws):
    versioned(ws)
    ws("add", "Bump", "--run", "echo bump >> lock", "--repair"), ws.work()
    commit(ws.repo, {"lock": "theirs\n"})
    ws("run")
    assert git(ws.repo, "show", "main:lock") == "theirs\nbump" and not (ws.root / "calls").exists()


def test_retry_with_hands_only_the_failed_task_to_the_next_agent(ws):
    def table(name, script, then):
        path = ws.script(
            name, f"echo {name}$PAPABOT_TASK_ID >> {ws.root}/calls; echo {name} >> work$PAPABOT_TASK_ID; {script}"
        )
        return f'[agents.{name}]\ncommand = ["{path}"]\n' + (f'retry_with = "{then}"\n' if then else "")

    agents = table("a", "test $PAPABOT_TASK_ID = 002", "b") + table("b", "false", "c") + table("c", "true", None)
    ws.settings(f'agent = "a"\n{agents}')
    ws.task(), ws.task(after=1), ws("run")
    assert calls(ws) == ["a001", "b001", "c001", "a002"] and git(ws.repo, "show", "main:work001") == "a\nb\nc"
