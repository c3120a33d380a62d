"""Whether task 1 may start. The scheduler and `status` must give the same answer, so one table serves both."""

from pathlib import Path

import pytest
from states import EXECUTOR, NOW, board, entry, handed_in, held_on_red, key, moved, passed, red, run, running

from papabot.core.errors import Problem
from papabot.core.message import Cause
from papabot.core.settings import Settings, TaskSettings
from papabot.scheduling.board_state import AgentPause, ExecutorInfo, RemoteTrouble, TrainStatus, executor_info
from papabot.scheduling.executor_choice import PREFERENCE_SECONDS, first_choices, offers
from papabot.scheduling.outages import OUTAGE_SECONDS, goes_last, is_the_tasks_error, outages
from papabot.scheduling.start_rules import BlockCause, startable, why_not_start
from papabot.scheduling.wait_reasons import Waits, refusal
from papabot.tasks import decisions, lifecycle
from papabot.tasks.history import TransitionCause
from papabot.tasks.state import AWAITING_APPROVAL, Hold

BROKEN = Problem(Path("file"), "it is broken", "Mend it")
FIRST, AFTER_TWO = entry(1), entry(1, depends_on=[2])
TO_REVIEW = handed_in(pipeline=("dev", "review"))
REVIEWED = {"projects": {"app": {"pipeline": ["dev", "review"]}}}
OTHER = EXECUTOR.replace(name="b", instance="b")
ASKED = lifecycle.ask(running(), "Which port?", "a", NOW)


def failed(cause, state=None, paths=()):
    return lifecycle.fail(state or running(), cause, "It broke", "a", NOW - 20, TaskSettings(), paths)


def trouble(**facts):
    facts = {"detail": "no such branch", "since": NOW - 60, "refused": False, "has_answered": True} | facts
    return {"app": TrainStatus(remote=RemoteTrouble(**facts))}


def paused(**facts):
    return {"claude": AgentPause(**{"agent": "claude", "until": NOW + 60} | facts)}


REVERTED = moved("approved").replace(landed="c" * 40, revert=3)
CONFLICTED = failed(Cause.CONFLICT, handed_in(), ["a.py"])
RESOLVING = running(CONFLICTED, executor="b")

STARTS = {
    "ready": (board(FIRST), None, "ready"),
    "a predecessor": (board(AFTER_TWO, entry(2)), "PREDECESSORS", "after 002"),
    "an escalated one": (board(AFTER_TWO, entry(2, moved("escalated"))), "PREDECESSORS", "app/002 is escalated"),
    "a cancelled one": (board(AFTER_TWO, entry(2, moved("cancelled"))), "PREDECESSORS", "app/002 is cancelled"),
    "an unknown one": (board(AFTER_TWO), "PREDECESSORS", "unknown predecessor"),
    "broken settings": (board(FIRST, settings_problem=BROKEN), "PROBLEM", "it is broken"),
    "a broken role": (board(FIRST, role_problems={"dev": BROKEN}), "PROBLEM", "it is broken"),
    "a bug": (board(FIRST, task_problems={key(1): BROKEN}), "PROBLEM", "it is broken"),
    "a hand edit": (board(entry(1, folder="cancelled")), "NOT_PENDING", "moving it on"),
    "a removed stage": (board(entry(1, TO_REVIEW), coordinator=False), "NO_STAGE_LEFT", "no coordinator"),
    "a paused board": (board(FIRST, board_paused=True), "BOARD_PAUSED", "the board is paused"),
    "a paused project": (board(FIRST, paused={"app": "by you"}), "PROJECT_PAUSED", "app is paused"),
    "a failed setup": (board(entry(1, failed(Cause.SETUP))), "SETUP", "being checked again"),
    "a remote that refuses": (board(FIRST, trains=trouble(refused=True)), "CANNOT_LAND", "nothing can land"),
    "one that was never reached": (board(FIRST, trains=trouble(was_never_fetched=True)), "CANNOT_LAND", "nothing can"),
    "one that is only down": (board(FIRST, trains=trouble()), None, "ready"),
    "a red head": (board(FIRST, red_heads=red()), "RED_HEAD", "the branch is red at aaaaaaaaaa"),
    "the repair of that": (board(FIRST, red_heads=red(repair=1)), None, "ready"),
    "added since it turned red": (board(entry(1, changed_at=NOW), red_heads=red()), None, "ready"),
    "retried since": (board(entry(1, moved("pending")), red_heads=red()), None, "ready"),
    "a deploy, even so": (board(entry(1, once=True, changed_at=NOW), red_heads=red()), "RED_HEAD", "is red"),
    "a command on a red head": (board(entry(1, run="true"), red_heads=red()), None, "ready"),
    "but not without setup": (
        board(entry(1, run="true"), red_heads=red(result=run(fails="test", step="setup"))),
        "RED_HEAD",
        "is red",
    ),
    "a review on a red head": (board(entry(1, TO_REVIEW), settings=REVIEWED, red_heads=red()), None, "ready"),
    "a review of unchecked work": (
        board(entry(1, TO_REVIEW, checks=["t"]), settings=REVIEWED),
        "UNCHECKED",
        "its checks",
    ),
    "and of work that has passed": (board(entry(1, passed(TO_REVIEW), checks=["t"]), settings=REVIEWED), None, "ready"),
    "a deploy on an unchecked head": (
        board(entry(1, once=True), has_head_passed=lambda _: False),
        "UNCHECKED_HEAD",
        "the head's checks",
    ),
    "a revert further back": (
        board(AFTER_TWO, entry(2, moved("approved"), depends_on=[4]), entry(3), entry(4, REVERTED)),
        "REVERTED",
        "app/004 is to be reverted by app/003, and app/002 comes after it",
    ),
    "another's turn": (board(entry(1, CONFLICTED), entry(2, RESOLVING)), "TURN", "waits its turn on a.py"),
    "a turn on other paths": (
        board(entry(1, CONFLICTED), entry(2, RESOLVING.replace(conflict_paths=("b",)))),
        None,
        "",
    ),
    "a turn that waits for a person": (
        board(entry(1, CONFLICTED), entry(2, handed_in(CONFLICTED).replace(hold=AWAITING_APPROVAL))),
        None,
        "ready",
    ),
    "a reverted predecessor": (board(AFTER_TWO, entry(2, REVERTED), entry(3)), "REVERTED", "reverted by app/003"),
    "a revert that was cancelled": (board(AFTER_TWO, entry(2, REVERTED), entry(3, moved("cancelled"))), None, "ready"),
    "a revert that was reverted": (
        board(AFTER_TWO, entry(2, REVERTED), entry(3, REVERTED.replace(revert=4)), entry(4, moved("approved"))),
        None,
        "ready",
    ),
    "a paused agent": (board(FIRST, agent_pauses=paused(reason="at capacity")), "RATE_LIMIT", "at capacity"),
    "one with a fallback": (
        board(FIRST, agent_pauses=paused(), executors=[EXECUTOR.replace(fallbacks={"claude": "codex"})]),
        None,
        "ready",
    ),
    "exclusive": (board(entry(1, executor="b")), "EXCLUSIVE", "exclusive to b"),
    "another role": (board(FIRST, executors=[EXECUTOR.replace(roles=("review",))]), "ROLE", "waits for the dev role"),
    "no agent": (board(FIRST, executors=[EXECUTOR.replace(agent=None)]), "NO_AGENT", "needs an agent"),
    "a command needs none": (board(entry(1, run="true"), executors=[EXECUTOR.replace(agent=None)]), None, "ready"),
    "another machine": (board(FIRST, executors=[EXECUTOR.replace(host="far")]), "NO_REMOTE", "only remote"),
    "max_concurrent": (
        board(FIRST, entry(2, running(executor="b")), settings={"agents": {"claude": {"max_concurrent": 1}}}),
        "MAX_CONCURRENT",
        "max_concurrent",
    ),
    "a cooldown": (
        board(FIRST, settings={"cooldown_mode": "fixed"}, executors=[EXECUTOR.replace(finished_at=NOW)]),
        "COOLDOWN",
        "cool down",
    ),
    "its last attempt is stopping": (
        board(entry(1, moved("pending", at=NOW)), executors=[EXECUTOR, OTHER.replace(task="app/001")]),
        "STILL_STOPPING",
        "ready",
    ),
}


@pytest.mark.parametrize(("state", "cause", "reason"), STARTS.values(), ids=STARTS)
def test_whether_a_task_may_start(state, cause, reason):
    item, executor = state.snapshot.entries[key(1)], state.executors[0]
    block = why_not_start(state, item, executor)
    assert (block and block.cause) == (cause and BlockCause[cause])
    assert any(offer.entry is item and offer.start <= NOW for offer in offers(state, executor)) == (cause is None)
    assert reason in Waits(state)[key(1)].reason and (cause is None or refusal(state, item, executor))
    assert (item in startable(state)) == (why_not_start(state, item) is None)


LOST = moved("escalated", cause=TransitionCause.MISSING_WORK, note="its work is gone")
BLOCKED = handed_in().replace(hold=Hold(cause="checkout", detail="your changes are in the way"))
ORPHANED = handed_in().replace(hold=Hold(cause="predecessor", detail="002 has left the branch"))
WAITS = {
    "a question": (board(entry(1, ASKED)), "asks: Which port?", "papabot reply"),
    "an escalation": (board(entry(1, moved("escalated", note="gave up"))), "gave up", "papabot retry"),
    "lost work": (board(entry(1, LOST)), "its work is gone", "--discard"),
    "a refused message": (board(entry(1, moved("escalated", cause="message", note="too long"))), "too long", "--title"),
    "a takeover": (board(entry(1, decisions.take_over(running(), ("dev",), NOW))), "taken it over", "papabot done"),
    "a predecessor that is gone": (board(entry(1, ORPHANED)), "has left the branch", "--no-after"),
    "an approval": (board(entry(1, handed_in().replace(hold=AWAITING_APPROVAL))), "your approval", "papabot approve"),
    "the checkout": (board(entry(1, BLOCKED)), "in the way", "goes on by itself"),
    "a red head": (board(entry(1, held_on_red()), red_heads=red()), "is red", "papabot doctor"),
    "an outage": (board(entry(1, held_on_red()), red_heads=red(passed_before=True)), "is red", "a service is down"),
    "one that has moved": (
        board(entry(1, held_on_red()), red_heads=red(has_moved=True), coordinator=False),
        "has moved since",
        "papabot run",
    ),
    "a turn": (board(entry(1, handed_in()), trains={"app": TrainStatus(turns={1: 2})}), "app/002 resolves", None),
    "one that was fixed": (board(entry(1, held_on_red()), coordinator=False), "was red", "papabot run"),
    "no coordinator": (board(entry(1, handed_in()), coordinator=False), "no coordinator", "papabot run"),
    "no executor": (board(FIRST, settings={"agent": "claude"}, executors=[]), "no executor", "papabot run"),
    "busy executors": (board(FIRST, entry(2, running())), "is busy", None),
}


@pytest.mark.parametrize(("state", "reason", "action"), WAITS.values(), ids=WAITS)
def test_what_a_waiting_task_asks_of_a_person(state, reason, action):
    wait = Waits(state)[key(1)]
    assert reason in wait.reason and (action in wait.action if action else wait.action is None)


HELD = entry(1, handed_in().replace(hold=Hold(cause="remote", detail="down")))


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (board(HELD, trains=trouble()), True),
        (board(HELD, trains=trouble(refused=True)), False),
        (board(HELD, trains=trouble(has_answered=False)), False),
        (board(HELD, trains=trouble(has_answered=False, since=NOW)), True),
        (board(HELD, trains=trouble(since=NOW - OUTAGE_SECONDS)), False),
        (board(entry(1, held_on_red()), red_heads=red()), False),
        (board(entry(1, held_on_red()), red_heads=red(passed_before=True)), True),
        (board(red_heads=red(passed_before=True)), False),
    ],
)
def test_whether_run_waits_for_an_outage(state, expected):
    assert bool(outages(state)) == expected


INTERRUPTED = failed(Cause.OUTAGE)


@pytest.mark.parametrize(
    ("state", "answered_at", "expected"),
    [(INTERRUPTED, NOW - 500, True), (INTERRUPTED, NOW - 5, False), (failed(Cause.STOPPED), NOW - 500, False)],
)
def test_after_an_outage_another_task_goes_first_until_one_is_answered(state, answered_at, expected):
    item = entry(1, state)
    assert goes_last(board(item, agent_pauses=paused(answered_at=answered_at)), item) == expected


@pytest.mark.parametrize(
    ("state", "pause", "expected"),
    [
        (running(INTERRUPTED), {"answered_at": NOW - 5}, True),
        (running(INTERRUPTED), {"answered_at": NOW - 500}, False),
        (running(INTERRUPTED), {"answered_at": NOW - 5, "until": NOW + 60}, False),
        (running(INTERRUPTED, agent="codex"), {"answered_at": NOW - 5}, False),
        (running(failed(Cause.STOPPED)), {"answered_at": NOW - 5}, False),
        (running(), {"answered_at": NOW - 5}, False),
    ],
)
def test_an_error_is_the_tasks_if_it_recurs_after_other_work_was_answered(state, pause, expected):
    assert is_the_tasks_error(state, paused(**{"until": NOW - 1} | pause)["claude"], NOW) == expected


RETRIED = lifecycle.retry(failed(Cause.FAILED), NOW, TaskSettings())
POOR_RECORD = [entry(n, moved("cancelled", failed(Cause.FAILED))) for n in (2, 3)]


@pytest.mark.parametrize(
    ("entries", "first", "second", "why"),
    [
        ([entry(1, TO_REVIEW, changed_at=NOW)], {}, {}, "not its author"),
        ([entry(1, RETRIED)], {}, {"agent": "codex"}, "another agent than the one that failed"),
        ([entry(1, changed_at=NOW), *POOR_RECORD], {}, {}, "untried, beside a poor record"),
        ([entry(1, changed_at=NOW)], {"finished_at": NOW, "worked_seconds": 9}, {}, "the lighter load"),
    ],
)
def test_the_better_executor_is_preferred_for_a_moment(entries, first, second, why):
    worse, better = EXECUTOR.replace(**first), OTHER.replace(**second)
    state = board(*entries, settings=REVIEWED, executors=[worse, better])
    (late,), (prompt,) = offers(state, worse), offers(state, better)
    assert (prompt.start, prompt.why) == (0, why) and 0 < late.start <= NOW + PREFERENCE_SECONDS
    assert first_choices(state, 5) == [better]


def test_nobody_is_woken_for_tasks_that_nobody_can_take():
    state = board(entry(1, executor="c"), entry(2, executor="c"), entry(3), entry(4))
    assert first_choices(state, 5) == [EXECUTOR]
    assert [offer.why for offer in offers(state, ExecutorInfo(name="c"))] == ["claimed from outside"] * 4


def test_a_roles_agent_wins_over_the_executors_and_the_command_line_over_both():
    settings = Settings.model_validate({"agent": "claude", "roles": {"review": {"agent": "codex"}}})
    agents = [executor_info(settings, "a", chosen).agent_as("review") for chosen in (None, "aider")]
    assert agents == ["codex", "aider"]
