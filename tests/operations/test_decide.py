"""A decision says what it really did, and a request for changes reaches the agent."""

import pytest
from teams import prompt, team

from papabot.core.errors import Refused
from papabot.operations import decide, look, tell
from papabot.operations.decide import Effect
from papabot.operations.tell import Remark

MANUAL = 'approval = "manual"\nmax_attempts = 1'


def test_a_rejection_with_a_note_uses_no_attempt_and_one_without_does(ws):
    team(ws, ["dev"], project=MANUAL)
    ws.task()
    ws("run", code=1)
    assert decide.reject(ws.board(), "1", "Say it twice").effect is Effect.SENT_BACK
    ws("run", code=1)
    assert "Say it twice" in prompt(ws, 2) and ws.state(1) == "success"
    assert decide.reject(ws.board(), "1").effect is Effect.FAILED
    ws("run", code=1)
    assert ws.state(1) == "escalated"


def test_a_rejection_with_a_note_does_not_run_a_once_task_again(ws):
    ws.settings(f"[projects.app]\n{MANUAL}")
    ws.task(f"touch work; echo ran >> {ws.root}/runs", once=True)
    ws("run", code=1)
    assert decide.reject(ws.board(), "1", "Not so").effect is Effect.NEEDS_RETRY
    ws("run", code=1)
    assert (ws.root / "runs").read_text() == "ran\n"


def test_an_approval_of_an_old_diff_is_refused_once_other_work_has_landed(ws):
    team(ws, ["dev"], project=MANUAL)
    ws.task()
    ws("run", code=1)
    old = look.diff(ws.board(), "1").seen
    ws("tell", 1, "More")
    ws("run", code=1)
    new = look.diff(ws.board(), "1").seen
    assert decide.approve(ws.board(), "1", seen=new).effect is Effect.MAY_LAND
    ws("run")
    with pytest.raises(Refused, match="has changed since you looked, in work") as refusal:
        decide.approve(ws.board(), "1", seen=old)
    assert "papabot" not in refusal.value.without_advice and refusal.value.advice.operation == "diff"
    assert decide.approve(ws.board(), "1", seen=new).effect is Effect.NOTHING


def test_remarks_on_a_group_go_to_the_tasks_that_wrote_the_lines_or_to_none(ws):
    team(ws, ["dev"], project=MANUAL, dev='echo "by $PAPABOT_TASK_ID" >> work')
    ws.task(group="feature")
    ws.task(group="feature", after=1)
    ws("run", code=1)
    found = look.diff(ws.board(), group="feature")
    first, second = (line[1:] for line in found.data["diff"].splitlines() if line.startswith("+by"))
    remarks = [Remark("work", 2, "Too long", second), Remark("work", 1, "Too short", first)]
    with pytest.raises(Refused, match="no agent would read a remark"):
        tell.remark_on_group(ws.board(), "feature", [*remarks, Remark("README", 1, "Why?")], seen=found.seen)
    assert (ws.state(1), ws.state(2)) == ("success", "success")
    told = tell.remark_on_group(ws.board(), "feature", remarks, "Nearly", found.seen)
    assert [one.delivery for one in told] == ["sent_back", "sent_back"]
    notes = [ws.entry(number).state.user_notes for number in (1, 2)]
    assert f"work:1\n> {first}\nToo short" in notes[0] and "Too long" not in notes[0]
    assert f"work:2\n> {second}\nToo long" in notes[1] and notes[1].startswith("Nearly")


def test_a_rejection_does_not_claim_that_a_command_reads_its_note(ws):
    ws.settings(f"[projects.app]\n{MANUAL}")
    ws.task("touch work")
    ws("run", code=1)
    assert "reads no note" in ws("reject", 1, "--note", "Not so").out
