"""One contract for every Desk."""

from contextlib import ExitStack

import pytest
from harness import until

from papabot.board.claims import LocalDesk
from papabot.board.layout import workspace_at
from papabot.core.errors import Refused
from papabot.core.message import Cause, Message, Metadata
from papabot.core.names import Key
from papabot.core.usage import Usage
from papabot.process.wakeup import Bell
from papabot.remote.connection import Link, new_id
from papabot.remote.desk_client import RemoteDesk
from papabot.remote.desk_server import DeskServer
from papabot.remote.session import Session
from papabot.scheduling.board_state import Card
from papabot.scheduling.budget import Purse
from papabot.scheduling.desk import Idle
from papabot.vcs.repository import Repository


@pytest.fixture(params=["local", "redis"])
def desk(request, shop, origin, tmp_path):
    shop.settings('[projects.app]\nremote = "origin"')
    shop.sweep()
    board, bell, card = shop.board(), Bell(), Card(name="a", agent="x")
    with ExitStack() as stack:
        if request.param == "local":
            yield LocalDesk(board, stack.enter_context(board.presence.become_executor(card)))
            return
        url = request.getfixturevalue("bus").url
        stack.enter_context(DeskServer(board, url, bell, Purse()))
        session = Session(Link(url), board.prepare(), card.but(session=new_id(), host="far"), bell)
        yield RemoteDesk(stack.enter_context(session), workspace_at(tmp_path / "far"))


def asked(brief):
    return Message(
        msg_type="task", from_agent="coordinator", to_agent="a", metadata=Metadata(attempt=brief.ticket.attempt)
    )


def work(brief, content):
    repository = Repository(brief.repository)
    blob = repository.git("hash-object", "-w", "--stdin", stdin=content)
    return repository.commit(repository.git("mktree", stdin=f"100644 blob {blob}\tREADME\n"), brief.base, "Work")


def test_a_claim_gives_the_whole_brief_and_a_submission_lands(shop, desk):
    assert isinstance(desk.claim(), Idle)
    shop.task(description="Do it", checks=["true"], timeout="90s"), shop.task(after=1)
    brief = desk.claim()
    assert (brief.ticket.attempt, brief.text, brief.rules.checks, brief.rules.timeout) == (1, "Do it", ("true",), 90)
    assert desk.renew(brief.ticket)
    desk.post(brief.ticket.key, request := asked(brief))
    desk.submit(brief.ticket, work(brief, "new"), request.answer("Did it"))
    with pytest.raises(Refused, match="after 001"):
        desk.claim(Key("app", 2))
    shop.sweep()
    assert (shop.repo / "README").read_text() == "new" and "Did it" in desk.claim().predecessors[0]


def test_posting_and_handing_in_are_safe_to_repeat(shop, desk):
    shop.task()
    brief = desk.claim()
    request, commit = asked(brief), work(brief, "new")
    result = request.answer("", usage=Usage(cost=1))
    for _ in range(2):
        desk.post(brief.ticket.key, request)
        desk.submit(brief.ticket, commit, result)
    assert shop.entry(1).record.usage.cost == 1 and len(shop.board().threads.read(brief.ticket.key)) == 2


def test_the_fence(shop, desk):
    shop.task()
    old = desk.claim()
    shop("retry", 1)
    until(lambda: not desk.renew(old.ticket))
    new = desk.claim()
    for end in (
        lambda: desk.submit(old.ticket, None, asked(old).answer("")),
        lambda: desk.fail(old.ticket, asked(old).answer("", cause=Cause.FAILED)),
    ):
        with pytest.raises(Refused):
            end()
    assert new.ticket.attempt == 2 and desk.renew(new.ticket) and shop.state(1) == "running"


def test_a_failure_comes_back_with_its_work_and_feedback(shop, desk):
    shop.task()
    brief = desk.claim()
    commit = work(brief, "half")
    Repository(brief.repository).keep_work(brief.refs, 1, commit)
    desk.fail(brief.ticket, asked(brief).answer("It broke", cause=Cause.FAILED, commit=commit))
    shop.sweep()
    again = desk.claim()
    assert (again.feedback, again.earlier_work) == ("It broke", commit)


def test_a_rate_limit_pauses_the_agent(shop, desk):
    shop.task()
    brief = desk.claim()
    error = asked(brief).answer("Slow down", cause=Cause.RATE_LIMIT, retry_after=600)
    desk.fail(brief.ticket, error.but(metadata=error.metadata.but(agent="x")))
    assert isinstance(desk.claim(), Idle) and shop.entry(1).record.failures == 0
