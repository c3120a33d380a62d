"""A provider's trouble pauses its agent, and costs the task nothing unless it is the task's own."""

import re
import time

import harness
import pytest
from stand_ins import stand_in

from papabot.core.message import Cause, Message, Metadata
from papabot.executor import patience
from papabot.executor.patience import Patience
from papabot.workspace import rate_limits

LIMITED = """
    info = {"status": "rejected", "resetsAt": time.time() + 3 * 86400}
    say(type="rate_limit_event", rate_limit_info=info), fail("You've hit your weekly limit")
"""


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(rate_limits, "BACK_OFF", rate_limits.BACK_OFF._replace(first_seconds=0.05))


@pytest.mark.slow
def test_a_reset_time_is_honoured_and_shown_until_a_person_resumes(ws):
    marks = stand_in(ws, "claude", LIMITED)
    ws.task(), ws.task()
    ws.work(), ws.work(code=3)
    assert "weekly limit" in ws("status", "--json").json["needs_you"][0]["reason"]
    ws.executor("b")
    until = ws.board().rate_limits.pauses()["x"].until
    assert until == pytest.approx(time.time() + 3 * 86400, abs=600)
    reason = ws("status", "--json").json["waiting"][-1]["reason"]
    assert time.strftime("until %a %H:%M", time.localtime(until)) in reason and "weekly limit" in reason
    ws("resume")
    harness.until(lambda: len(marks("calls")) == 2)


def test_a_run_that_starts_during_a_pause_says_so(ws):
    stand_in(ws, "claude", LIMITED)
    ws.board().prepare()
    ws.board().rate_limits.back_off("x", time.time(), 7200, "a limit")
    assert re.search(r"Agent x is paused for [12]h.*: a limit. `papabot resume`", " ".join(ws("run").out.split()))


@pytest.mark.slow
def test_a_watching_run_ends_when_errors_have_stopped_all_its_executors(ws):
    stand_in(ws, "claude", 'fail("Invalid API key")')
    ws.task()
    assert "key or login was refused" in ws("run", "--watch", "-j", 1, code=2).err


@pytest.mark.parametrize(("before", "code"), [("pass", 2), ("spend()", 0)])
def test_a_404_stops_the_executor_only_if_the_model_has_not_answered(ws, before, code):
    stand_in(ws, "claude", f'{before}\nfail("unexpected status 404 Not Found")')
    ws.task()
    ws.work(code=code)
    assert (ws.state(1), ws.entry(1).state.failures) == ("pending", 0)


def test_a_fallback_works_while_the_agent_is_paused(ws):
    spare = '[agents.y]\ncommand = ["sh", "-c", "touch $PAPABOT_TASK_ID"]'
    marks = stand_in(ws, "claude", LIMITED, table=f'fallback = "y"\n{spare}')
    ws.task(), ws.task()
    ws("run", "-j", 1)
    assert len(marks("calls")) == 1 and ws.entry(1).state.last_claim.agent == "y"


def test_an_unknown_error_is_the_tasks_only_if_it_recurs_after_another_task_is_answered(ws):
    body = """
        if task == "001": fail("The moon is in the wrong phase.")
        work(), done()
    """
    marks = stand_in(ws, "claude", body, "max_attempts = 1")
    ws.task(), ws.task()
    ws("run", "-j", 1, code=1)
    assert [call["task"] for call in marks("calls")] == ["001", "002", "001"]
    assert (ws.state(1), ws.landed()) == ("escalated", ["app/002"])


@pytest.mark.slow
def test_an_agent_that_is_never_answered_ends_the_run_and_costs_no_attempt(ws, monkeypatch):
    monkeypatch.setattr(patience, "FIRST_ANSWER_SECONDS", 0.5)
    stand_in(ws, "claude", 'fail("The moon is in the wrong phase.")', "max_attempts = 1")
    ws.task(), ws.task()
    assert "wrong phase" in ws("run", "-j", 1, code=2).err
    assert [ws.state(number) for number in (1, 2)] == ["pending"] * 2


@pytest.mark.parametrize(
    ("answered", "fallbacks", "retry_after", "gives_up_at"),
    [(False, {}, None, 120), (True, {}, None, 6 * 3600), (False, {"x": "y"}, None, None), (False, {}, 60, None)],
)
def test_how_long_an_agent_is_retried(answered, fallbacks, retry_after, gives_up_at):
    now, facts = 0, Metadata(cause=Cause.OUTAGE, retry_after=retry_after)
    subject, error = (
        Patience(fallbacks, lambda: now),
        Message(msg_type="error", from_agent="", to_agent="", metadata=facts),
    )
    if answered:
        subject.note_answer("x")
    while now < 86400 and subject.judge("x", error) == error:
        now += 60
    assert now == (gives_up_at or 86400)


@pytest.mark.slow
def test_setup_is_not_run_again_for_an_agent_that_was_paused_before_it_did_anything(ws):
    body = """
        if call < 4: fail("Selected model is at capacity.")
        mark("made", os.path.exists("generated")), work(), done()
    """
    setup = f"touch generated; echo 1 >> {ws.root.parent}/marks/setups"
    marks = stand_in(ws, "claude", body, f'[projects.app]\nsetup = "{setup}"')
    ws.task(), ws.task()
    while not marks("made"):
        ws.work(code=None)
    assert marks("setups") == [1] and marks("made") == [True]
    ws.work()
    assert marks("setups") == [1, 1]


def test_a_stall_uses_an_attempt(ws):
    stand_in(ws, "claude", "hang()", 'stall_after = "500ms"')
    ws.task()
    assert "no sign of life for 0.5s" in ws.work().err and ws.entry(1).state.failures == 1


@pytest.mark.slow
def test_time_that_runs_out_during_retries_uses_no_attempt(ws):
    body = 'spend(), say(type="system", subtype="api_retry", error_status=529, error="overloaded"), hang()'
    stand_in(ws, "claude", body, table='stall_after = "2s"')
    ws.task()
    assert "gets errors from its server" in ws.work().err and ws.entry(1).state.failures == 0
