"""The `model` agent and the adapter, against the scripted server."""

import json
import socket
import threading
import time

import pytest
from harness import commit, git, until
from model_server import Call, Drop, Refusal, Write, in_turn, results, use_model


@pytest.mark.parametrize(
    ("provider", "path"),
    [
        *((name, "/v1") for name in ("openai", "deepseek", "qwen", "ollama", "openai-compatible")),
        ("anthropic", ""),
        ("gemini", ""),
    ],
)
def test_each_provider_lands_a_task_and_gets_only_its_own_key(ws, server, monkeypatch, provider, path):
    for name in ("OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE", "DEEPSEEK", "DASHSCOPE", "ALIBABA", "OLLAMA"):
        monkeypatch.setenv(f"{name}_API_KEY", "for-the-provider-alone")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "for-the-provider-alone")
    use_model(ws, server, table="input_price = 1.0\noutput_price = 5.0", provider=provider, path=path)
    server.script = in_turn(Write("a.txt", "a\n"), "Wrote a.")
    ws.task()
    assert "240 tokens, $0.0004" in ws("run").out
    assert ws.landed() == ["app/001"] and ws.entry(1).state.summary == "Wrote a."
    assert "for-the-provider-alone" not in str([(request.path, request.headers) for request in server.requests])
    asked, answered, _ = ws.board().threads.read(ws.entry(1).key)
    assert (asked.msg_type, answered.parent_id) == ("task", asked.message_id)
    facts = answered.metadata
    assert (facts.agent, facts.model, facts.usage.output_tokens) == (
        "m",
        f"{provider}:scripted",
        40,
    ) and facts.duration


def test_the_shorthand_needs_no_settings_and_knows_the_price(ws, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-key")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    server.script = in_turn(Write("a", ""), "Done.")
    ws.task(description="x" * 300_000)
    ws("run", "--agent", "openai:gpt-4o")
    assert server.requests[0].headers["authorization"] == "Bearer the-key"
    assert "x" * 300_000 in server.requests[0].text
    assert ws.entry(1).state.usage.cost > 0


def test_the_tools(ws, server):
    commit(ws.repo, {"src/a.py": "one = 1\r\ntwo = 2\r\n"})
    use_model(ws, server)
    server.script = in_turn(
        Call("list_files", {}),
        Call("search", {"pattern": r"(?i)T\wo"}),
        Call("run_checks", {}),
        Call("edit_file", {"path": "src/a.py", "old": " = ", "new": ""}),
        Call("edit_file", {"path": "src/a.py", "old": "1\ntwo = 2", "new": "1\ntwo = 22"}),
        Call("read_file", {"path": "src/a.py", "from_line": 2}),
        Call("run_checks", {}),
        "Done.",
    )
    ws.task(checks=["grep -q 22 src/a.py"])
    ws("run")
    listing, found, red, ambiguous, _, read, green = results(server)
    assert listing == "README\nsrc/a.py" and found.startswith("src/a.py:2: two = 2")
    assert "exited 1" in red and "2 times" in ambiguous and read == "two = 22\r\n" and "pass" in green
    assert "shell" not in server.requests[0].tools


def test_the_tools_are_confined_to_the_worktree(ws, server):
    (outside := ws.root / "outside").write_text("not yours")
    (ws.repo / ".env").write_text("mode: private\n")
    (ws.repo / "link").symlink_to(outside)
    (ws.repo / "alias").symlink_to(".env")
    git(ws.repo, "add", "link", "alias")
    git(ws.repo, "commit", "-m", "Links")
    use_model(ws, server, '[projects.app]\ncopy = [".env"]')
    paths = [
        str(outside),
        "../../../../outside",
        "link",
        ".git",
        "sub/.git/config",
        ".env",
        "./alias",
        "a\0b",
    ]
    calls = [
        Call(tool, {"path": path, **more})
        for path in paths
        for tool, more in (("read_file", {}), ("write_file", {"content": "x"}))
    ]
    server.script = in_turn(*calls, Call("search", {"pattern": "private|yours"}), Write("a", ""), "Done.")
    ws.task()
    ws("run")
    assert all(result.startswith("Error: ") for result in results(server)[: len(calls)])
    assert results(server)[len(calls)] == "[none]" and outside.read_text() == "not yours"


def test_a_shell_only_where_enabled(ws, server):
    use_model(ws, server, '[agents.m]\nmodel = "m"\nshell = true')
    server.script = in_turn(Call("shell", {"command": "echo hi | tee a"}), "Done.")
    ws.task()
    ws("run")
    assert results(server) == ["hi\nIt exited 0."]


@pytest.mark.parametrize("mode", ["json", "text"])
def test_actions_in_json_for_a_model_without_tools(ws, server, mode):
    use_model(ws, server, table=f'tools = "{mode}"')
    write = json.dumps({"tool": "write_file", "path": "a", "content": "{}"})
    replies = iter(["Let me think.", f"Sure!\n```json\n{write}\n```", '{"tool": "finish", "summary": "Did it."}'])
    server.script = lambda _: next(replies)
    ws.task()
    ws("run")
    assert ws.entry(1).state.summary == "Did it." and not server.requests[0].tools
    assert ("response_format" in server.requests[0].body) == (mode == "json")


@pytest.mark.parametrize("step", [Call("nonsense", {}), Call("read_file", '{"path": '), Call("read_file", {"path": 1})])
def test_malformed_replies_get_bounded_retries(ws, server, step):
    use_model(ws, server, "max_attempts = 1")
    server.script = in_turn(step)
    ws.task()
    assert "3 malformed replies" in ws("run", code=1).out and len(server.requests) == 3


@pytest.mark.parametrize("trigger", ["window", "refusal"])
def test_older_turns_are_summarised(ws, server, trigger):
    use_model(ws, server, table="context_window = 150" if trigger == "window" else "")

    def script(request):
        if not request.tools:
            return "SO-FAR"
        if "SO-FAR" in request.text:
            return "Done."
        if request.results and trigger == "refusal":
            return Refusal("window")
        return Call("list_files", {}) if request.results else Write("a", "OLD-TURN")

    server.script = script
    ws.task(description="THE-TASK")
    ws("run")
    last = server.requests[-1].text
    assert "THE-TASK" in last and "SO-FAR" in last and "OLD-TURN" not in last


@pytest.mark.parametrize("path", ["/v1", "/silent/v1"])
def test_a_model_that_loops_for_ever_stops_at_its_token_limit(ws, server, path):
    use_model(ws, server, "token_limit = 1000", path=path)
    server.script = in_turn(Call("list_files", {}))
    ws.task()
    ws("run", code=1)
    shown = ws("show", 1).out
    assert ws.state(1) == "escalated" and "token_limit of 1,000" in shown and "cost unknown" in shown
    assert len(server.requests) == 9 if path == "/v1" else len(server.requests) < 9


@pytest.mark.parametrize(
    ("kind", "cause"),
    [("key", "key was refused"), ("quota", "account is empty"), ("model", "does not have it")],
)
def test_a_refusal_stops_the_executor_and_uses_no_attempt(ws, server, kind, cause):
    use_model(ws, server)
    server.script = in_turn(Refusal(kind))
    ws.task()
    assert cause in ws("run", code=2).err
    assert (ws.state(1), ws.entry(1).state.failures) == ("pending", 0)


def test_an_unreachable_server(ws, server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server.url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        use_model(ws, server)
        ws.task()
        assert "cannot reach its server" in ws.work().err
    assert ws.entry(1).state.failures == 0


@pytest.mark.parametrize(
    ("agent", "hint"),
    [
        ("deepseek:deepseek-flash", "Set DEEPSEEK_API_KEY"),
        ("depseek:x", 'mean "deepseek"'),
        ("clawde", 'mean "claude"'),
    ],
)
def test_a_missing_key_or_agent_is_found_before_any_claim(ws, agent, hint):
    ws.task()
    assert hint in ws("run", "--agent", agent, code=2).err
    assert ws.entry(1).state.attempt == 0


def test_retry_after_is_honoured_on_every_executor(ws, server):
    use_model(ws, server)
    server.script = in_turn(Refusal("rate", retry_after=600))
    ws.task(), ws.task()
    ws.work()
    ws.work("another", code=3)
    assert ws.board().rate_limits.pauses()["m"].until > time.time() + 500 and len(server.requests) == 1


def test_a_fallback_takes_over(ws, server):
    spare = f'[models.spare]\nprovider = "openai-compatible"\nname = "spare"\nbase_url = "{server.url}/v1"'
    use_model(ws, server, spare, 'fallback = "spare"')
    works = in_turn(Write("a", ""), "Done.")
    server.script = lambda request: works(request) if request.body["model"] == "spare" else Refusal("rate")
    ws.task()
    ws("run")
    assert ws.entry(1).state.attempt == 1


def test_a_hanging_model_is_cut_off_by_the_timeout(ws, server):
    use_model(ws, server, "max_attempts = 1")
    over = threading.Event()
    server.script = lambda _: over.wait(60) and "Late."
    ws.task(timeout="1s")
    assert "timed out" in ws("run", code=1).out
    over.set()


def test_an_idle_board_sends_nothing(ws, server):
    use_model(ws, server, 'heartbeat = "50ms"')
    ws.task("touch a")
    ws.coordinator(), ws.executor("a")
    ws.reach(1, "approved")
    beats = set()
    until(lambda: beats.add((ws.tasks / "heartbeat.json").read_text()) or len(beats) > 10)
    assert server.requests == []


def test_a_short_rate_limit_does_not_throw_the_talk_away(ws, server):
    use_model(ws, server)
    replies = iter([Write("a", ""), Refusal("rate", retry_after=1), "Done."])
    server.script = lambda _: next(replies)
    ws.task()
    ws("run")
    assert ws.entry(1).state.attempt == 1


def test_a_server_that_fails_for_a_while_does_not_throw_the_chat_away(ws, server):
    use_model(ws, server)
    replies = iter([Write("a", ""), Refusal("server"), Drop(), Refusal("key"), "Done."])
    server.script = lambda _: next(replies)
    ws.task()
    ws("run")
    assert ws.entry(1).state.attempt == 1


def test_a_current_openai_model_gets_the_responses_api_and_room_to_think(ws, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-key")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    server.script = in_turn(Write("a", ""), "Done.")
    ws.task()
    ws("run", "--agent", "openai:gpt-6.1-sol")
    request = server.requests[0]
    assert (request.path, request.body["max_output_tokens"], request.body["store"]) == ("/v1/responses", 32_000, False)


def test_a_prompt_that_ollama_would_cut_is_not_sent(ws, server):
    use_model(ws, server, provider="ollama")
    server.loaded_models = [{"name": "scripted:latest", "context_length": 4096}]
    ws.task(description="word " * 5000)
    assert "OLLAMA_CONTEXT_LENGTH" in ws("run", code=2).err and not server.requests
