"""The local Desk and the remote one keep the same contract."""

from contextlib import ExitStack

import pytest
from harness import until

from papabot.board.claims import LocalDesk
from papabot.board.telling import tell
from papabot.core.agent_result import AgentResult
from papabot.core.errors import Refused
from papabot.core.message import Cause, Message, Metadata
from papabot.core.names import Key
from papabot.core.usage import Usage
from papabot.process.wakeup import Wakeup
from papabot.remote.connection import RedisConnection, new_id
from papabot.remote.desk_client import RemoteDesk
from papabot.remote.desk_server import DeskServer
from papabot.remote.lease import Lease
from papabot.scheduling.board_state import ExecutorInfo
from papabot.scheduling.desk import Idle
from papabot.vcs.repository import Repository
from papabot.workspace.finding import workspace_at


@pytest.fixture(params=["local", "redis"])
def desk(request, ws, origin, tmp_path):
    ws.settings('[projects.app]\nremote = "origin"')
    ws.sweep()
    board, wakeup, info = ws.board(), Wakeup(), ExecutorInfo(name="a", agent="x")
    with ExitStack() as stack:
        if request.param == "local":
            yield LocalDesk(board, stack.enter_context(board.executors.become_executor(info)))
            return
        url = request.getfixturevalue("bus").url
        stack.enter_context(DeskServer(board, url, wakeup))
        lease = Lease(RedisConnection(url), board.prepare(), info.replace(instance=new_id(), host="far"), wakeup)
        yield RemoteDesk(stack.enter_context(lease), workspace_at(tmp_path / "far"))


def asked(assignment):
    return Message(
        msg_type="task",
        from_agent="coordinator",
        to_agent="a",
        metadata=Metadata(attempt=assignment.attempt_id.attempt),
    )


def work(assignment, content):
    repository = Repository(assignment.repository)
    blob = repository.git("hash-object", "-w", "--stdin", stdin=content)
    return repository.commit(repository.git("mktree", stdin=f"100644 blob {blob}\tREADME\n"), assignment.base, "Work")


def test_a_claim_gives_the_whole_brief_and_a_submission_lands(ws, desk):
    assert isinstance(desk.claim(), Idle)
    ws.task(description="Do it", checks=["true"], timeout="90s"), ws.task(after=1, early_start=False)
    assignment = desk.claim()
    assert (assignment.attempt_id.attempt, assignment.text, assignment.rules.checks, assignment.rules.timeout) == (
        1,
        "Do it",
        ("true",),
        90,
    )
    assert desk.renew(assignment.attempt_id)
    desk.post(assignment.attempt_id.key, request := asked(assignment))
    desk.submit(assignment.attempt_id, work(assignment, "new"), request.answer("Did it"))
    with pytest.raises(Refused, match="after 001"):
        desk.claim(Key("app", 2))
    ws.sweep()
    assert (ws.repo / "README").read_text() == "new" and "Did it" in desk.claim().predecessors[0]


def test_posting_and_handing_in_are_safe_to_repeat(ws, desk):
    ws.task()
    assignment = desk.claim()
    request, commit = asked(assignment), work(assignment, "new")
    result = request.answer("", usage=Usage(cost=1))
    for _ in range(2):
        desk.post(assignment.attempt_id.key, request)
        desk.submit(assignment.attempt_id, commit, result)
    assert ws.entry(1).state.usage.cost == 1 and len(ws.board().threads.read(assignment.attempt_id.key)) == 2


@pytest.mark.parametrize("is_split", [False, True])
def test_proposed_tasks_arrive_once(ws, desk, is_split):
    ws.task()
    assignment = desk.claim()
    result = asked(assignment).answer("", result=AgentResult(tasks=[{"task": "Model"}]), is_split=is_split)
    commit = None if is_split else work(assignment, "new")
    for _ in range(2):
        desk.submit(assignment.attempt_id, commit, result)
    assert [task["status"] for task in ws("list", "--json").json] == ["pending" if is_split else "success", "escalated"]


def test_the_fence(ws, desk):
    ws.task()
    old = desk.claim()
    ws("retry", 1)
    until(lambda: not desk.renew(old.attempt_id))
    new = desk.claim()
    for end in (
        lambda: desk.submit(old.attempt_id, None, asked(old).answer("")),
        lambda: desk.fail(old.attempt_id, asked(old).answer("", cause=Cause.FAILED)),
    ):
        with pytest.raises(Refused):
            end()
    assert new.attempt_id.attempt == 2 and desk.renew(new.attempt_id) and ws.state(1) == "running"


def test_a_failure_comes_back_with_its_work_and_feedback(ws, desk):
    ws.task()
    assignment = desk.claim()
    commit = work(assignment, "half")
    Repository(assignment.repository).keep_work(assignment.refs, 1, commit)
    desk.fail(assignment.attempt_id, asked(assignment).answer("It broke", cause=Cause.FAILED, commit=commit))
    ws.sweep()
    again = desk.claim()
    assert (again.feedback, again.earlier_work) == ("It broke", commit)


def test_a_rate_limit_pauses_the_agent(ws, desk):
    ws.task()
    assignment = desk.claim()
    error = asked(assignment).answer("Slow down", cause=Cause.RATE_LIMIT, retry_after=600)
    desk.fail(assignment.attempt_id, error.replace(metadata=error.metadata.replace(agent="x")))
    assert isinstance(desk.claim(), Idle) and ws.entry(1).state.failures == 0


def test_spend_goes_out_and_messages_come_in_while_an_attempt_runs(ws, desk):
    ws.task()
    assignment = desk.claim()
    attempt_id = assignment.attempt_id
    until(lambda: desk.record_spend(attempt_id, Usage(cost=1)) and ws.entry(1).state.usage == Usage(cost=1))
    tell(ws.board(), attempt_id.key, "Use tabs")
    until(lambda: desk.record_spend(attempt_id, Usage(cost=1)).messages == ("Use tabs",))
    # The agent has finished without reading the message, so the task goes on at no cost to its attempts.
    desk.submit(attempt_id, None, asked(assignment).answer("", usage=Usage(cost=1.5)))
    state = ws.entry(1).state
    assert (state.status, state.failures, state.usage.cost) == ("pending", 0, 1.5)
    assert "Use tabs" in desk.claim().user_notes
