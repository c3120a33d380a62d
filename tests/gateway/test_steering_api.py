"""A task is steered, reviewed and undone in the same way over HTTP and over MCP."""

import asyncio
import os
from pathlib import Path

import pytest
from api_client import Api
from harness import PAPABOT, git
from mcp import Client, StdioServerParameters

pytestmark = pytest.mark.slow


def test_over_http(ws):
    api = Api(ws)
    api("/api/tasks", {"task": "Write it", "group": "feature"}, 201)
    api("/api/tasks", {"task": "Later", "depends_on": [1]}, 201)
    api("/api/tasks/app/1/edit", {"run": "true"}, 422)
    api("/api/tasks/app/1/edit", {"after": [2]}, 400)
    assert api("/api/tasks/app/1/edit", {"title": "Renamed"})["task"] == "Renamed"
    assert api("/api/tasks/app/1/tell", {"text": "In blue"})["delivery"] == "next_attempt"
    taken = api("/api/tasks/app/1/take", {})
    assert "In blue" in taken["prompt"]
    Path(taken["worktree"], "work").write_bytes(b"caf\xe9\n")
    Path(taken["worktree"], "other").write_text("x\n")
    live = api("/api/tasks/app/1/diff?path=work")
    assert (live["source"], len(live["files"])) == ("live", 2) and live["diff"].endswith("+caf\udce9")
    api("/api/tasks/app/1/submit", {"attempt": 1, "summary": "Done.", "notes": ["Untested"]})
    ws.sweep()
    api("/api/tasks/app/1/tell", {"text": "In red"}, 409)
    assert api("/api/report?group=feature")["risks"][0]["text"] == "Untested"
    assert len(api("/api/groups/feature/diff")["files"]) == 2
    api("/api/report?group=unknown", code=404)
    assert api("/api/tasks/app/1/revert", {}, 201)["dependants"] == ["app/002"]
    ws.sweep()
    assert git(ws.repo, "ls-tree", "--name-only", "main") == "README"


def test_over_mcp(ws):
    async def session():
        arguments = [*PAPABOT[1:], "-C", str(ws.root), "mcp"]
        async with Client(StdioServerParameters(command=PAPABOT[0], args=arguments, env=dict(os.environ))) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                return result.content[0].text if result.is_error else result.structured_content

            await call("add", title="Write it")
            assert (await call("edit", id="1", priority=2))["priority"] == 2
            assert (await call("tell", id="1", text="In blue"))["user_notes"] == "In blue"
            Path((await call("take", id="1"))["worktree"], "work").write_bytes(b"caf\xe9\n")
            assert (await call("diff", id="1"))["diff"].endswith("+caf<E9>")
            await call("done", id="1", attempt=1, notes=["Untested"])
            ws.sweep()
            assert "Untested" in (await call("report"))["result"]
            assert (await call("revert", id="1"))["added"] is None
            assert (await call("revert", id="1", confirm=True))["added"] == "app/002"

    asyncio.run(session())
