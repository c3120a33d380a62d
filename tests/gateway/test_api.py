"""The HTTP gateway and MCP take a task from claim to landing, and refuse bad requests."""

import asyncio
import base64
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from api_client import TOKEN, Api
from harness import PAPABOT, ROOT, commit, git, until
from mcp import Client, StdioServerParameters


@pytest.fixture
def api(ws):
    return Api(ws)


def test_the_guard(ws, api):
    for path in ("/", "/api/tasks", "/api/openapi.json", "/static/page.js", "/nowhere", "/?token=wrong"):
        api(path, code=401, authorization=None)
    api("/api/tasks", code=401, authorization="Bearer wrong")
    api("/api/tasks", code=400, host="other.example")
    api("/api/tasks", {"task": "x"}, code=403, origin="http://other.example")
    api("/api/tasks", b"", code=413, content_length=str(2**26))
    assert "/api/claim" in api("/api/openapi.json")["paths"] and TOKEN not in api.link
    api(f"/?token={TOKEN}", code=303, authorization=None)
    cookie = api.response.getheader("set-cookie")
    assert "HttpOnly" in cookie and TOKEN not in cookie
    browser = {"authorization": None, "cookie": cookie.partition(";")[0]}
    api("/", **browser)
    api("/api/tasks", {"task": "x"}, code=403, **browser)
    assert ws("list", "--json").json == []
    api("/api/tasks", {"task": "x"}, code=201, origin=api.url, **browser)


def test_a_body_without_a_length_is_capped_too(api):
    with pytest.raises((ConnectionError, AssertionError), match=r"32 MiB|reset|pipe"):
        api("/api/tasks", iter([b'{"task": "', *[b"x" * 2**20] * 33, b'"}']), code=201)


def test_the_list_of_tasks_is_whole_unless_a_page_is_asked_for(ws, api):
    for _ in range(5):
        ws.task()
    until(lambda: len(api("/api/tasks")) == 5)
    assert [task["task_id"] for task in api("/api/tasks?limit=2&offset=3")] == ["004", "005"]
    assert api.response.getheader("X-Total-Count") == "5"
    assert api("/api/tasks?offset=5") == []
    api("/api/tasks?limit=-1", code=422)


def test_tasks_carry_commands_only_where_the_settings_allow(ws, api):
    for keys in ({"run": "touch a"}, {"checks": ["true"]}):
        assert "allow_commands" in api("/api/tasks", {"task": "x", **keys}, 403)["detail"]
    api("/api/tasks", {"task": "x", "Run": "touch a"}, 422)
    ws.settings("[gateway]\nallow_commands = true")
    assert api("/api/tasks", {"task": "x", "run": "touch a"}, 201) == {"id": "app/001"}
    assert api("/api/tasks") == ws("list", "--json").json
    api("/api/tasks/app/9", code=404)


def test_the_openapi_document_names_each_route_and_types_its_answer(api):
    document = api("/api/openapi.json")
    routes = [route for path in document["paths"].values() for route in path.values()]
    names = {}
    for route in routes:
        names.setdefault(*route["tags"], set()).add(route["operationId"].partition("_api_")[0])
    assert names == {
        "look": {"list_tasks", "show_task", "thread", "status"},
        "work": {"add_task", "register", "agents", "claim", "source", "renew", "submit", "fail"},
        "steer": {"report", "task_diff", "group_diff", "tell", "take", "edit", "revert"},
        "messages": {"post_message", "fetch_messages", "acknowledge"},
    }
    answers = [answer for route in routes for answer in route["responses"].values()]
    assert all(content["schema"] for answer in answers for content in answer.get("content", {}).values())
    assert "204" in document["paths"]["/api/claim"]["post"]["responses"]
    assert "revise" in str(document["components"]["schemas"]["Done"]["properties"]["verdict"])


def test_a_claim_has_only_the_roles_that_its_agent_has_registered(ws, api):
    ws.task()
    api("/api/agents", {"name": "reviewer", "roles": ["review"]})
    api("/api/claim", {"name": "reviewer", "role": "dev"}, 204)


def test_half_a_character_or_an_unreadable_cost_loses_no_result(ws, api):
    for _ in range(2):
        ws.task()
    Path(api("/api/claim", {"name": "a", "task": "1"})["worktree"], "work").touch()
    result = {"attempt": 1, "summary": "Half \ud83d", "notes": ["\ud83d"], "usage": {"cost": "n/a"}}
    task = api("/api/tasks/app/1/submit", result)
    assert (task["status"], task["summary"]) == ("success", "Half ?")
    api("/api/claim", {"name": "a", "task": "2"})
    assert api("/api/tasks/app/2/fail", {"attempt": 1, "note": "Half \ud83d"})["status"] == "failed"


def test_the_example_worker_takes_a_task_from_claim_to_landing(ws, api, needs):
    needs("node")

    def work(script):
        argv = ["node", ROOT / "examples/http-worker/worker.mjs", api.url, "sh", "-c", script]
        return subprocess.run(argv, env=os.environ | {"PAPABOT_TOKEN": TOKEN}).returncode

    ws.task(checks=["test $(wc -l < work) = 2"])
    for start in ("exec <&-", "grep -q Task || exit"):
        assert work(start + "; echo x >> work; printf '\\0\\377' > binary; rm -f README; echo Did it") == 0
        ws.sweep()
    assert git(ws.repo, "ls-files").split() == ["binary", "work"] and (ws.repo / "binary").read_bytes() == b"\0\xff"
    assert "Papabot-Executor: node-worker" in git(ws.repo, "log", "-1") and work("true") == 3
    assert api("/api/agents")[0]["name"] == "node-worker" and "Warning" not in api.log.read_text()


def test_a_submission_may_split_its_task(ws, api):
    ws.task()
    api("/api/claim", {"name": "a"})
    api("/api/tasks/app/1/submit", {"attempt": 1, "tasks": [{"task": "Model", "run": "touch x"}]})
    assert (ws.state(1), ws.state(2), ws.entry(2).task.run) == ("pending", "escalated", None)
    assert ws.entry(1).summary.predecessors == (ws.entry(2).key,)


def test_a_bundle_the_fence_and_a_registered_reviewer(ws, api, tmp_path):
    ws.task(pipeline=["dev", "review"])
    api("/api/claim", {"name": "a"})
    api("/api/tasks/app/1/fail", {"attempt": 1})
    ws.sweep()
    api("/api/claim", {"name": "a"})
    assert [api("/api/tasks/app/1/renew", {"attempt": n})["wanted"] for n in (1, 2)] == [False, True]
    (tmp_path / "in").write_bytes(api("/api/tasks/app/1/source?attempt=2"))
    git(tmp_path, "clone", "in", "clone")
    commit(tmp_path / "clone", {"work": "x"})
    git(tmp_path / "clone", "bundle", "create", "../out", "HEAD^..HEAD")
    bundle = base64.b64encode((tmp_path / "out").read_bytes()).decode()
    api("/api/tasks/app/1/submit", {"attempt": 1, "bundle": bundle}, 409)
    api("/api/tasks/app/1/submit", {"attempt": 2, "patch": "--- a/no\n+++ b/no\n@@ -1 +1 @@\n-a\n+b\n"}, 400)
    api("/api/tasks/app/1/submit", {"attempt": 2, "bundle": "AAAA"}, 400)
    api("/api/tasks/app/1/submit", {"attempt": 2, "bundle": bundle, "usage": {"cost": 0.5}})
    api("/api/claim", {"name": "a"}, 204)
    api("/api/agents", {"name": "b", "roles": ["review"]})
    assert api("/api/claim", {"name": "b"})["role"] == "review"
    assert api("/api/tasks/app/1/submit", {"attempt": 3, "verdict": "approve"})["usage"]["cost"] == 0.5
    ws("run")
    assert (ws.repo / "work").read_text() == "x"


def test_messages_stay_until_acknowledged_and_are_safe_to_post_twice(ws, api):
    ws.task()
    message = {
        "message_id": "../1",
        "msg_type": "query",
        "from_agent": "a",
        "to_agent": "b",
        "context": {"ref": "app/1"},
    }
    api("/api/messages", message | {"protocol": "acp/2.0"}, 422)
    for _ in range(2):
        api("/api/messages", message | {"message_id": "one"}, 202)
        assert [m["message_id"] for m in api("/api/messages?to=b")] == ["one"]
    assert api("/api/messages?to=a") == [] and len(ws("trace", 1, "--json").json) == 1
    api("/api/messages/one/ack?to=b", b"", 204)
    api("/api/messages", message | {"message_id": "one"}, 202)
    assert api("/api/messages?to=b") == []


def test_the_page_decides_only_about_the_attempt_that_it_showed(ws, api):
    ws.task("false", max_attempts=1, task="<script>alert(1)</script>")
    ws("run", code=1)
    for path in ("/", "/board", "/graph", "/health", "/tasks/app/001"):
        assert b"<script>alert" not in api(path)
    form = {"content_type": "application/x-www-form-urlencoded"}
    assert b"Look again" in api("/tasks/app/001/retry", "seen=0", 409, **form)
    api("/tasks/app/001/cancel", f"seen={len(ws.entry(1).state.history)}", 303, **form)
    assert ws.state(1) == "cancelled"


def test_the_mcp_sdks_client_takes_a_task_from_claim_to_landing(ws):
    async def session():
        server = StdioServerParameters(
            command=PAPABOT[0], args=[*PAPABOT[1:], "-C", str(ws.root), "mcp"], env=dict(os.environ)
        )
        async with Client(server) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                return result.content[0].text if result.is_error else result.structured_content

            assert "allow_commands" in await call("add", title="Deploy", run="true")
            assert (await call("add", title="Write it"))["id"] == "app/001"
            assert (await call("list", ready=True))["total"] == 1
            assert (await call("edit", id="1", description="null"))["description"] == "null"
            await call("claim")
            assert (await call("ask", id="1", question="How?"))["question"] == "How?"
            ws("reply", 1, "Well")
            await call("claim")
            assert (await call("fail", id="1", attempt=2))["status"] == "failed"
            ws.sweep()
            claim = await call("claim")
            Path(claim["worktree"], "work").write_text(claim["prompt"])
            assert "refused" in await call("done", id="1", attempt=2)
            done = await call("done", id=claim["task"], attempt=claim["attempt"], tasks=[{"task": "Fix the parser"}])
            assert done["status"] == "success" and (await call("show", id="2"))["status"] == "escalated"
            ws.sweep()
            assert (await call("show", id="1"))["status"] == "approved"

    asyncio.run(session())
    assert "Answer: Well" in (ws.repo / "work").read_text()


@pytest.mark.parametrize(
    ("module", "extra", "arguments"),
    [
        ("uvicorn", "web", ["serve"]),
        ("mcp", "mcp", ["mcp"]),
        ("redis", "redis", ["execute", "--as", "a", "--bus", "redis://127.0.0.1"]),
        ("apprise", "notify", ["coordinate"]),
        ("pydantic_ai", "llm", ["execute", "--as", "a", "--agent", "ollama:x"]),
    ],
)
def test_a_missing_extra_gets_one_line(ws, module, extra, arguments):
    ws.settings('[notify.me]\nurl = "json://127.0.0.1"')
    code = f"import sys; sys.modules['{module}'] = None; from papabot.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, *arguments], cwd=ws.root, capture_output=True, text=True)
    assert done.returncode == 2 and re.fullmatch(rf"papabot: .*pip install .*\[{extra}\].*\n", done.stderr)


def test_bad_requests_change_nothing(ws, api):
    ws.task()
    message = {"message_id": "a/b", "msg_type": "query", "from_agent": "a", "to_agent": "b"}
    api("/api/tasks/app/1/fail", {"attempt": 1}, 409)
    api("/api/tasks", b'{"task": "x", "priority": NaN}', 422)
    assert "holds NaN" in str(api("/api/tasks", b'{"task": "x", "description": {"ratio": NaN}}', 400))
    api("/api/tasks?project=nope", code=400)
    api("/api/messages", message | {"content": "\ud800"}, 400)
    api("/api/messages", message | {"from_agent": "coordinator"}, 400)
    api("/api/messages", message, 202)
    api("/api/messages", message | {"from_agent": "c"}, 409)
    api("/api/messages/a%2Fb/ack?to=b", b"", 204)
    assert ws("trace", 1, "--json").json == []
    api("/api/claim", {"name": "a"})
    for patch in ("garbage", "\ud800"):
        api("/api/tasks/app/1/submit", {"attempt": 1, "patch": patch}, 400)


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_repeated_submit_is_charged_once(ws, api, cancelled):
    ws.task()
    Path(api("/api/claim", {"name": "w"})["worktree"], "x").touch()
    if cancelled:
        ws("cancel", 1)
    for code in (409 if cancelled else 200, 409, 409):
        api("/api/tasks/app/1/submit", {"attempt": 1, "usage": {"cost": 4}}, code=code)
    assert ws("show", 1, "--json").json["usage"]["cost"] == ws("stats", "--json").json["projects"]["app"]["cost"] == 4
