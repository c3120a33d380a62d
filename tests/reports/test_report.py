"""The report tells a person what a night did."""

from harness import commit
from markdown_it import MarkdownIt
from teams import result, team

from papabot.core.usage import Usage, total


def test_a_report_has_needs_then_risks_then_what_landed_then_cost(ws):
    done = result({"summary": "# <b>Big</b> news", "usage": {"cost": 0.5}})
    team(ws, ["dev"], dev=f"test $PAPABOT_TASK_ID = 001 && echo x > work && {done} || {result({'question': 'Why?'})}")
    ws.task(group="feature")
    ws.task(once=True)
    ws("run", code=1)
    text = ws("report").out
    assert [line for line in text.split("\n") if line.startswith("##")] == [
        *("## Needs you", "## Risks", "## Landed", "### `feature`", "## Unfinished", "## Cost")
    ]
    assert "1 task landed, 1 unfinished, 1 needs you, 1 risk, at least $0.50." in text
    assert "\\# \\<b>Big\\</b> news" in text and "papabot reply app/002" in text

    later = ws("report", "--since", "1ms", "--json").json
    assert (later["landed"], later["usage"], later["needs_you"][0]["tasks"]) == ([], None, ["app/002"])
    of_group = ws("report", "--group", "feature").out
    assert "news" in of_group and "app/002" not in of_group
    assert "such as" in ws("report", "--since", "yesterday", code=2).err


def test_a_plan_is_paid_for_once_and_its_request_is_quoted(ws):
    plan = {"tasks": [{"task": "One"}, {"task": "Two"}], "usage": {"cost": 1}}
    team(ws, ["dev"], requirement=result(plan), dev=f"touch $PAPABOT_TASK_ID; {result({'usage': {'cost': 0.25}})}")
    group = ws("plan", "Make it so", "--yes", "--json").json[0]["group"]
    ws("run")
    report = ws("report", "--group", group, "--json").json
    assert (report["request"], report["usage"]["cost"], report["attempts"]) == ("Make it so", 1.5, 2)


def test_a_risky_approval_changed_tests_and_notes_are_not_lost(ws):
    commit(ws.repo, {"tests/test_it.sh": "test ! -e work\n"})
    dev = f"touch work; echo true > tests/test_it.sh; {result({'notes': ['mypy could not be run']})}"
    review = result({"verdict": "approve", "risk": "High", "summary": "It drops a test"})
    team(ws, ["dev"], project='checks = ["sh tests/test_it.sh"]', dev=dev, review=review)
    ws.task()
    assert "approved with high risk: It drops a test" in ws("run").out
    risks = ws("report", "--json").json["risks"]
    assert [risk["kind"] for risk in risks] == ["review", "changed_tests", "note"]
    assert "tests/test_it.sh" in risks[1]["text"]
    status = ws("status").out
    assert "mypy could not be run" in status and "Nothing needs you" not in status


def test_a_question_keeps_its_lines(ws):
    ws.task()
    ws("ask", 1, "Which one?\n1. Red\n2. Blue")
    assert "Which one?<br />\n1. Red<br />\n2. Blue<br />\n→" in MarkdownIt().render(ws("report").out)


def test_a_cost_of_which_nothing_is_known_but_zero_is_unknown():
    usage = total([Usage(cost=0), Usage(input_tokens=5)])
    assert (usage.price, str(usage)) == ("unknown", "5 tokens, cost unknown")


def test_status_lists_a_shared_note_once(ws):
    ws.agent(f"touch $PAPABOT_TASK_ID; {result({'notes': ['mypy is missing']})}")
    ws.task(), ws.task()
    ws("run")
    assert [sorted(risk["tasks"]) for risk in ws("status", "--json").json["risks"]] == [["app/001", "app/002"]]
