"""The `acp` agent, against a scripted stand-in that can also misbehave."""

from pathlib import Path

import pytest
from harness import until
from stand_ins import stand_in

from papabot.agents.acp.permissions import is_allowed
from papabot.board.telling import tell
from papabot.core.names import Key


def test_junk_a_huge_line_and_unknown_requests_do_no_harm(ws):
    body = """
        print("not JSON", "[]", '{"id": [], "result": 7}', '{"method": "session/update", "params": 7}', sep="\\n")
        update("agent_thought_chunk", content={"type": "text", "text": "x" * 10_000_000}), update("unheard_of")
        mark("answers", ask("fs/write_text_file", path="/x", content=""))
        mark("answers", ask("session/request_permission", nonsense=1))
        text("Look"), text("ing.")
        update("tool_call", toolCallId="1", title="Terminal", kind="execute", status="pending")
        update("tool_call_update", toolCallId="1", rawInput={"command": "make test"}, status="completed")
        work(), text("Wrote it.")
        update("usage_update", used=900, size=1000, cost={"amount": 0.25, "currency": "USD"})
        end(usage={"inputTokens": 900, "cachedReadTokens": 800, "outputTokens": 50, "totalTokens": 950})
    """
    marks = stand_in(ws, "acp", body)
    ws.task()
    ws("run", "-j", 1)
    state, log = ws.entry(1).state, ws("logs", 1).out
    assert [answer["error"]["code"] for answer in marks("answers")] == [-32601] * 2
    assert (state.summary, state.usage.tokens, state.usage.cost) == ("Wrote it.", 150, 0.25)
    assert "Looking.\n> run make test\nWrote it.\n" in log and len(log) < 3000


@pytest.mark.parametrize(
    ("body", "code", "status", "said"),
    [
        ('text("Hm"), sys.exit()', 0, "failed", "it exited 0"),
        ('end("max_turn_requests")', 0, "failed", "turn limit"),
        ('end("unheard_of")', 0, "pending", "unheard_of"),
        ('send(id=request["id"], result=[1])', 0, "pending", "does not follow the protocol"),
        (
            'send(id=request["id"], error={"code": -32603, "message": "Oops", "data": "429"})',
            0,
            "pending",
            "rate limited",
        ),
        ('send(id=request["id"], error={"code": -32000, "message": "No"})', 2, "pending", "login was refused"),
        (
            'update("session_info_update", _meta={"codex": {"threadStatus": {"type": "systemError"}}})\n'
            'text("last status: 429"), end()',
            0,
            "pending",
            "rate limited",
        ),
    ],
)
def test_trouble_fails_or_pauses_only_its_own_attempt(ws, body, code, status, said):
    stand_in(ws, "acp", body)
    ws.task()
    assert said in ws.work(code=code).err and ws.state(1) == status


def test_a_loop_is_stopped_on_estimated_tokens(ws):
    body = """
        for step in range(1, 1000):
            update("usage_update", used=step * 100, size=1_000_000)
            update("tool_call", toolCallId=str(step), title="Read", status="completed")
        hang()
    """
    stand_in(ws, "acp", body)
    ws.task(token_limit=500)
    assert "token_limit of 500" in ws.work().err and ws.entry(1).state.usage.tokens == 500


@pytest.mark.slow
def test_a_session_that_cannot_be_loaded_starts_from_the_full_prompt(ws):
    checks = '[projects.app]\nchecks = ["test ! -e work001 || test -e fixed001"]'
    marks = stand_in(ws, "acp", 'text("Done."), work("fixed" if call > 1 else "work"), end()', checks)
    ws.task(description="THE-WHOLE-TASK")
    ws("run", "-j", 1)
    assert ["THE-WHOLE-TASK" in prompt for prompt in marks("calls")] == [True, True]
    assert "cannot be resumed" in ws("logs", 1).out


@pytest.mark.parametrize("steers", [True, False])
@pytest.mark.slow
def test_a_message_joins_the_turn_where_that_is_offered_and_else_follows_a_cancel(ws, steers):
    body = """
        text("Working."), mark("heard", message := hear())
        if steers:
            send(id=message["id"], result={})
        else:
            end("cancelled"), mark("heard", request := hear())
        work(), end()
    """
    marks = stand_in(ws, "acp", body)
    if steers:
        (marks.folder / "steers").touch()
    ws.task()
    run = ws.start("run", "-j1")
    until(lambda: marks("calls"))
    tell(ws.board(), Key("app", 1), "USE-TABS")
    assert run.wait(60) == 0 and "USE-TABS" in str(marks("heard")[-1]) and len(marks("calls")) == 1
    methods = ["_session/steering"] if steers else ["session/cancel", "session/prompt"]
    assert [message["method"] for message in marks("heard")] == methods


@pytest.mark.parametrize(("mode", "chosen"), [("confined", "once"), ("unconfined", "no")])
def test_any_command_is_approved_only_in_a_sandbox_and_never_for_always(ws, request, monkeypatch, mode, chosen):
    request.getfixturevalue(mode)
    body = """
        kinds = {"always": "allow_always", "no": "reject_once", "once": "allow_once"}
        options = [{"optionId": name, "kind": kind} for name, kind in kinds.items()]
        call = {"toolCallId": "1", "kind": "execute", "title": "terraform apply"}
        work(), text(ask("session/request_permission", toolCall=call, options=options)["result"]["outcome"]["optionId"])
        end()
    """
    marks = stand_in(ws, "acp", body)
    monkeypatch.setenv("PAPABOT_SANDBOX_WRITABLE", str(marks.folder))
    ws.task()
    ws.work()
    assert ws.entry(1).state.summary == chosen


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ({"kind": "execute", "title": "pytest -q tests/a.py 2>&1"}, True),
        ({"kind": "execute", "title": "pytest", "rawInput": {"command": ["rm", "-rf", "x"]}}, False),
        ({"kind": "execute", "title": "pytest && curl x"}, False),
        ({"kind": "execute", "title": "pytest $(rm x)"}, False),
        ({"kind": "execute", "title": "pytest > ~/.bashrc"}, False),
        ({"kind": "execute", "title": "pytester"}, False),
        ({"kind": "edit", "content": [{"type": "diff", "path": "/work/tree/a.py"}]}, True),
        ({"kind": "edit", "locations": [{"path": "a.py"}, {"path": "../b.py"}]}, False),
        ({"kind": "edit", "locations": [{"path": ".git"}]}, False),
        ({"kind": "edit"}, False),
        ({"kind": "fetch"}, False),
    ],
)
def test_what_is_allowed_without_a_sandbox(call, expected):
    assert is_allowed(call, Path("/work/tree"), ["pytest"]) is expected


def test_it_needs_a_command(ws):
    ws.settings('[agents.x]\npreset = "acp"')
    assert "opencode acp" in ws("run", "--agent", "x", code=2).err
