"""Among idle executors, who is preferred and why; and what `stats` makes of it."""

from contextlib import ExitStack

import pytest

from papabot.board.claims import LocalDesk
from papabot.core.message import Cause, Message
from papabot.core.usage import Usage
from papabot.scheduling.board_state import ExecutorInfo
from papabot.scheduling.desk import Idle

REQUEST = Message(msg_type="task", from_agent="a", to_agent="b")


class Runner:
    """Executors that act only when the test says so, on a clock of its own."""

    def __init__(self, ws, stack):
        self.ws, self.stack, self.now, self.desks = ws, stack, 2e9, {}
        self.board = ws.board(clock=lambda: self.now)

    def hire(self, name, agent=None):
        info = self.stack.enter_context(
            self.board.executors.become_executor(ExecutorInfo(name=name, agent=agent or name))
        )
        self.desks[name] = LocalDesk(self.board, info)

    def do(self, name, *, fails=False, seconds=1, **keys):
        self.ws.task(executor=name, **{"max_attempts": 1} | keys)
        attempt_id = self.desks[name].claim().attempt_id
        self.now += seconds
        reply = REQUEST.answer("", duration=seconds, usage=Usage(input_tokens=10, cost=0.5))
        reply = reply.replace(metadata=reply.metadata.replace(attempt=1, cause=Cause.FAILED if fails else None))
        self.desks[name].fail(attempt_id, reply) if fails else self.desks[name].submit(attempt_id, None, reply)
        self.ws.sweep()

    def first_to_get(self):
        """Each asks in the order of hiring. Gives the one who may, and the reason on record."""
        name, assignment = next((n, b) for n, desk in self.desks.items() if not isinstance(b := desk.claim(), Idle))
        return name, self.board.scan().state(assignment.attempt_id.key).note


@pytest.fixture
def team(ws):
    ws.settings("pause_after = 99")
    with ExitStack() as stack:
        yield Runner(ws, stack)


def test_the_better_record_is_preferred_but_a_poor_one_still_gets_work(ws, team):
    team.hire("poor"), team.hire("good")
    for _ in range(3):
        team.do("poor", fails=True), team.do("good")
    ws.task(), ws.task()
    assert team.first_to_get()[0] == "poor"  # it leaves the first task to the other, and takes the second
    assert team.first_to_get() == ("good", "no other executor was free for it")


def test_show_says_why_and_a_newcomer_is_not_starved(ws, team):
    team.hire("poor"), team.hire("good")
    for _ in range(3):
        team.do("poor", fails=True), team.do("good")
    ws.task()
    assert team.first_to_get() == ("good", "the better record (3 of 3)")
    assert "the better record" in ws("show", 7).out


def test_a_newcomer_ranks_with_the_best(ws, team):
    team.hire("veteran")
    for _ in range(3):
        team.do("veteran")
    team.hire("new")
    ws.task()
    assert team.first_to_get() == ("new", "the lighter load")


def test_a_large_task_earns_a_longer_rest(ws, team):
    team.hire("heavy"), team.hire("light")
    team.do("heavy", seconds=200), team.do("light", seconds=5)
    ws.task()
    assert team.first_to_get() == ("light", "the lighter load")


def test_a_retry_goes_to_another_agent(ws, team):
    team.hire("first", "same"), team.hire("twin", "same"), team.hire("other")
    team.do("other")
    team.do("first", fails=True, max_attempts=2)
    ws.edit(2, executor=None)
    team.do("other", priority=1)
    assert team.first_to_get() == ("other", "another agent than the one that failed")


def test_stats(ws, team):
    team.hire("a")
    team.do("a", seconds=10), team.do("a", seconds=30, fails=True)
    stats = ws("stats", "--json").json
    row = stats["executors"]["a"]
    assert [row[key] for key in ("tasks", "success_rate", "mean_seconds", "p95_seconds", "tokens", "cost")] == [
        2,
        0.5,
        20,
        30,
        20,
        1,
    ]
    assert stats["roles"] == {"dev": row} and stats["projects"] == {"app": row}
    assert "50%" in ws("stats").out
