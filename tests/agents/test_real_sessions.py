"""Real CLIs and ACP agents are resumed, steered and cancelled, and last a bad night. `make test-clis` runs these."""

import json
import re
import shutil
import sys
import time
from collections import Counter

import pytest
from harness import ROOT, is_alive, until
from model_server import INPUT_TOKENS, OUTPUT_TOKENS, Call, Drop, Refusal, Shell, Stall, in_turn
from real_clis import FOLDERS, loopback_only, point_at  # noqa: F401 (pytest finds the fixture here)

from papabot.agents.prices import list_price
from papabot.core.usage import Usage, total

pytestmark = pytest.mark.clis
ACP = {"gemini": ["--acp", "--skip-trust"], "opencode": ["acp", "--pure"]}
AGENTS = ["claude", "codex", "acp-gemini", "acp-opencode", "acp-sdk"]
REPLY = Usage(input_tokens=INPUT_TOKENS, output_tokens=OUTPUT_TOKENS)


@pytest.fixture
def use(ws, server, monkeypatch, tmp_path):
    """Return a function that sets the named agents up. The first is the default."""

    def table(name):
        program = name.removeprefix("acp-")
        if program == "sdk":
            return {
                "preset": "acp",
                "command": [sys.executable, str(ROOT / "tests/sdk_agent.py"), server.url, str(tmp_path)],
            }
        keys, command = point_at(server, program, monkeypatch), [shutil.which(program, path=FOLDERS)]
        if name == program:
            return keys | {"preset": name, "command": command}
        return {"preset": "acp", "command": command + ACP[program], "model": keys["model"]}

    def configure(*names, top=""):
        tables = (f"[agents.{n}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in table(n).items()) for n in names)
        ws.settings(f'agent = "{names[0]}"\n{top}\n' + "\n".join(tables))

    return configure


def billed(server):
    """Return what the server would charge for the requests that it answered."""
    models = (request.body.get("model", "gemini-2.5-pro") for request in server.requests if request.answered)
    return total(REPLY.replace(cost=list_price(model, REPLY)) for model in models)


def working(server):
    """Return the requests that offer tools, and so are no side requests, such as for a title."""
    return [request for request in server.requests if request.tools]


@pytest.mark.parametrize("agent", AGENTS)
def test_a_failed_check_resumes_the_session_and_is_paid_for_once(
    ws, server, use, confined, monkeypatch, tmp_path, agent
):
    if agent == "acp-sdk":
        monkeypatch.setenv("PAPABOT_SANDBOX_WRITABLE", str(tmp_path))
    use(agent, top='[projects.app]\nchecks = ["test ! -e work || test -e fixed || { echo NOT-$((6 * 7)); false; }"]')

    def script(request):
        steps = [Shell("touch work"), Shell("touch fixed") if "NOT-42" in request.text else "Wrote it.", "Fixed it."]
        return in_turn(*steps)(request)

    server.script = script
    ws.task(description="THE-WHOLE-TASK")
    ws("run", "-j", 1)
    last, state, log = working(server)[-1], ws.entry(1).state, ws("logs", 1).out
    assert (ws.repo / "fixed").exists() and state.attempt == 2
    assert (last.raw.count("THE-WHOLE-TASK"), "Wrote it." in last.raw, "NOT-42" in last.raw) == (1, True, True)
    assert "touch fixed" in log and "jsonrpc" not in log and "REPLAYED" not in log
    if agent == "acp-opencode":
        # It gives the tokens of only a turn's last request, but the cost of all.
        assert state.usage.cost == pytest.approx(len(working(server)) * (INPUT_TOKENS + 5 * OUTPUT_TOKENS) / 1e6)
    else:
        assert state.usage.tokens == billed(server).tokens == 4 * REPLY.tokens
        assert state.usage.cost == pytest.approx(billed(server).cost)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_message_reaches_it_in_mid_turn_and_a_cancel_ends_its_command(ws, server, use, agent):
    use(agent)
    first, second = ws.gate("first"), ws.gate("second")
    server.script = lambda r: Shell(f"touch heard; {second.command}" if "USE-TABS" in r.text else first.command)
    ws.task(description="THE-WHOLE-TASK")
    run = ws.start("run", "-j1")
    (waiting,) = first.reached()
    ws("tell", 1, "USE-TABS")
    if agent == "claude":
        # It takes the message live, and leaves its command alone.
        until(lambda: "message is passed" in ws("logs", 1).out)
        assert is_alive(waiting)
        first.open()
    (pid,) = second.reached()
    assert working(server)[-1].raw.count("THE-WHOLE-TASK") == 1 and working(server)[-1].results == 1
    assert ("asked again" in ws("logs", 1).out) == (agent == "codex")
    ws("cancel", 1)
    assert run.wait(60) == 0 and not is_alive(pid) and not is_alive(waiting)
    assert ws.kept("heard") == [""] and ws.entry(1).state.attempt == 1


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_session_that_is_resumed_in_another_worktree_works_there(ws, server, use, agent):
    use(agent)
    answered = in_turn(Shell("touch one"), Shell("pwd > place"), "Done.")
    server.script = lambda r: answered(r) if "THE-BLUE-ONE" in r.text or not r.results else '{"question": "Which?"}'
    ws.task(description="THE-WHOLE-TASK")
    ws.work("first"), ws("reply", 1, "THE-BLUE-ONE"), ws.work("second"), ws.sweep()
    assert "/second-" in (ws.repo / "place").read_text() and working(server)[-1].raw.count("THE-WHOLE-TASK") == 1


def test_a_background_subagent_is_counted_and_stopped_at_the_limit(ws, server, use):
    use("claude")
    start = Call("Agent", {"description": "Loop", "prompt": "SUBTASK", "run_in_background": True})

    def script(request):
        if "SUBTASK" not in json.dumps(request.body["messages"][0]):
            return in_turn(start, "Started it.")(request)
        return Shell("sleep 1")

    server.script = script
    ws.task(token_limit=6 * REPLY.tokens)
    assert "token_limit" in ws("run", "-j", 1, code=1).out
    assert 6 * REPLY.tokens <= ws.entry(1).state.usage.tokens <= billed(server).tokens <= 7 * REPLY.tokens


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_budget_stops_it_within_one_reply_and_the_next_run_resumes_its_session(ws, server, use, agent):
    use(agent, top="max_attempts = 1")
    # At this price a reply costs a dollar. It is the last table of the settings.
    prices = f"input_price = {1e6 / INPUT_TOKENS}\noutput_price = 0\n"
    ws.settings((ws.root / "papabot.toml").read_text() + prices)
    server.script = lambda request: Shell(f"touch step-{request.results}; sleep 2")
    ws.task(description="THE-WHOLE-TASK", cost_limit=100)
    assert "budget of $2.50 is spent" in ws("run", "-j", 1, "--budget", 2.5, code=1).out
    state = ws.entry(1).state
    assert (state.status, state.failures, ws.kept("step-0")) == ("pending", 0, [""])
    assert state.usage.cost == billed(server).tokens / REPLY.tokens == 3
    server.script = in_turn("Done.")
    ws("run", "-j", 1)
    last = working(server)[-1]
    assert (ws.repo / "step-1").exists() and last.raw.count("THE-WHOLE-TASK") == 1 and last.results >= 2
    assert ws.entry(1).state.usage.cost == billed(server).tokens / REPLY.tokens == 4


def test_gemini_is_stopped_at_its_cost_limit(ws, server, use):
    use("gemini")
    server.script = lambda request: Shell(f"sleep 1; echo {request.results}")
    ws.task(cost_limit=2.5 * list_price("gemini-2.5-pro", REPLY))
    assert "cost_limit" in ws("run", "-j", 1, code=1).out
    assert ws.entry(1).state.usage == billed(server) and billed(server).tokens == 3 * REPLY.tokens


def test_a_bad_night(ws, server, use, monkeypatch):
    """Each of the two CLIs meets each kind of trouble once, in the middle of a task."""
    executors = '[executors.a]\nagent = "claude"\n[executors.b]\nagent = "codex"'
    use("claude", "codex", top=f'stall_after = "20s"\n{executors}')
    # Only a subscription has a usage limit with a reset time.
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "dummy-token")
    kinds = [[Drop()] * 3, [Refusal("server")] * 3, [Refusal("key")], [Refusal("limit", retry_after=5)], [Stall()]]
    troubles = {4 * place + offset: list(kind) for place, kind in enumerate(kinds) for offset in (1, 2)}
    asked_at = {}

    def script(request):
        number = int(re.search(r"NIGHT-(\d+)", request.text)[1])
        step = in_turn(Shell(f"touch file-{number}"), "Done.")(request)
        if request.results and troubles.get(number):
            step = troubles[number].pop(0)
        asked_at.setdefault(number % 2, []).append((time.time(), step))
        return step

    server.script = script
    for number in range(1, 21):
        ws.task(description=f"NIGHT-{number}", executor="ba"[number % 2])
    out = ws("run").out
    states = {number: ws.entry(number).state for number in range(1, 21)}
    assert len(ws.landed()) == 20 and not any(troubles.values())
    assert Counter({number: state.failures for number, state in states.items()}) == Counter([17, 18])
    for requests in asked_at.values():
        limit = next(place for place, (_, step) in enumerate(requests) if step == kinds[3][0])
        assert requests[limit + 1][0] - requests[limit][0] >= 4
    spent = total(state.usage for state in states.values())
    assert (spent.tokens, spent.cost) == (billed(server).tokens, pytest.approx(billed(server).cost))
    assert "paid for by its subscription" in out and "at list prices" in out
    print(f"{len(server.requests)} requests, {sum(state.attempt for state in states.values())} starts, {spent}")
