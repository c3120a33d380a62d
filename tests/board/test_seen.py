"""A decision applies to the work that the person saw, or to none."""

from harness import commit
from teams import prompt, team


def waiting_for_approval(ws):
    team(ws, ["dev"], project='approval = "manual"', dev="echo x > file-$PAPABOT_ATTEMPT")
    ws.task()
    ws("run", code=1)


def test_approve_is_refused_once_the_work_differs_from_the_last_diff(ws):
    waiting_for_approval(ws)
    seen = ws("diff", 1, "--json").json["seen"]
    commit(ws.repo, {"unrelated": "x\n"})
    ws.move(1, "pending")
    ws("run", code=1)
    for flags in ((), ("--seen", seen)):
        assert "has changed since you looked, in file-2. " in ws("approve", 1, *flags, code=1).err
    ws("diff", 1, "--stat")
    ws("approve", 1)
    ws("run")
    assert "it is now approved" in ws("retry", 1, "--seen", seen, code=1).err
    assert "not a `seen` value" in ws("retry", 1, "--seen", "--all", code=2).err
    assert ws.landed() == ["app/001"] and ws.state(1) == "approved"


def test_work_that_was_redone_after_a_rejection_must_be_seen_again(ws):
    waiting_for_approval(ws)
    ws("diff", 1), ws("reject", 1), ws("run", code=1)
    assert "has changed since you looked" in ws("approve", 1, code=1).err


def test_a_note_stays_in_every_later_prompt(ws):
    waiting_for_approval(ws)
    for flags in (("--note", "Keep the old URL"), ()):
        ws("reject", 1, *flags)
        ws("run", code=1)
    assert "Keep the old URL" in prompt(ws, 3)
