"""An agent gets its own session back, and a person's message reaches it while it works."""

import json

import pytest
from harness import until
from stand_ins import stand_in

from papabot.board.telling import Delivery, tell
from papabot.core.errors import BadInput, Refused
from papabot.core.names import Key

CHECKED = '[projects.app]\nchecks = ["test ! -e work001 || test -e fixed001 || { echo NOT-FIXED; false; }"]'
KEY = Key("app", 1)


def test_a_failed_check_goes_back_into_the_session_which_is_paid_for_once(ws):
    body = """
        spend(), work("fixed" if call == 3 else "work")
        done(total_cost_usd=call, usage={"output_tokens": 40_000})
    """
    marks = stand_in(ws, "claude", body, CHECKED)
    ws.task(description="THE-WHOLE-TASK")
    ws("run", "-j", 1)
    first, *later = marks("calls")
    assert "THE-WHOLE-TASK" in first["prompt"] and [call["resumed"] for call in later] == ["session-1"] * 2
    assert all("NOT-FIXED" in call["prompt"] and "THE-WHOLE-TASK" not in call["prompt"] for call in later)
    assert ws.entry(1).state.usage.cost == 3


@pytest.mark.slow
def test_an_answer_resumes_the_session_but_a_retry_or_a_crash_does_not(ws):
    body = f"""
        spend(), work()
        if call == 3: sys.exit(1)
        done({json.dumps({"question": "Which?"})!r} if call < 3 else "Done.")
    """
    marks = stand_in(ws, "claude", body)
    ws.task()
    ws("run", "-j", 1, code=1), ws("reply", 1, "THE-BLUE-ONE")
    ws("run", "-j", 1, code=1), ws("retry", 1)
    ws("run", "-j", 1)
    calls = marks("calls")
    assert [call["resumed"] for call in calls] == [None, "session-1", None, None]
    assert "THE-BLUE-ONE" in calls[1]["prompt"]


@pytest.mark.slow
def test_a_lost_session_starts_again_from_the_full_prompt(ws):
    body = """
        if resumed: fail("No conversation found with session ID")
        spend(), work("fixed" if call > 1 else "work"), done()
    """
    marks = stand_in(ws, "claude", body, CHECKED)
    ws.task(description="THE-WHOLE-TASK")
    ws("run", "-j", 1)
    last = marks("calls")[-1]["prompt"]
    assert "THE-WHOLE-TASK" in last and "NOT-FIXED" in last and ws.entry(1).state.attempt == 2


@pytest.mark.slow
def test_a_message_reaches_claude_code_live(ws):
    marks = stand_in(ws, "claude", 'spend(), mark("heard", hear()), work(), done()')
    ws.task()
    run = ws.start("run", "-j1")
    until(lambda: marks("dollars"))
    assert tell(ws.board(), KEY, "USE-TABS") is Delivery.RUNNING
    assert run.wait(60) == 0 and "USE-TABS" in marks("heard")[0] and len(marks("calls")) == 1
    with pytest.raises(Refused, match="too late"):
        tell(ws.board(), KEY, "Too late")


def test_any_other_agent_is_stopped_and_asked_again_in_the_same_attempt(ws):
    gate = ws.gate()
    ws.agent(f"if grep USE-TABS > heard; then exit; fi; touch half; {gate.command}", "max_attempts = 1")
    ws.task()
    assert tell(ws.board(), KEY, "An earlier note") is Delivery.NEXT_ATTEMPT
    with pytest.raises(BadInput):
        tell(ws.board(), KEY, " \n")
    run = ws.start("run", "-j1")
    gate.reached()
    tell(ws.board(), KEY, "USE-TABS")
    assert run.wait(60) == 0 and ws.entry(1).state.attempt == 1
    assert (ws.repo / "heard").read_text() == "USE-TABS\n" and (ws.repo / "half").exists()
