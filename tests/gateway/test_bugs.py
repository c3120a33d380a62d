"""A bug behind the HTTP gateway or MCP is answered with the name of a log, and the server goes on."""

import asyncio
import os
import re
import sys
from pathlib import Path

import harness
from api_client import Api
from mcp import Client, StdioServerParameters

BROKEN = [
    sys.executable,
    "-c",
    "from papabot.reports.view import View; View.entries = lambda *a, **k: int('x');"
    "from papabot.cli import main; main()",
]


def assert_names_a_log(text):
    assert "Traceback" not in text
    assert "Traceback" in Path(re.search(r"The details are in (\S+\.log)", text)[1]).read_text()


def test_a_bug_in_the_http_server(ws, monkeypatch):
    monkeypatch.setattr(harness, "PAPABOT", BROKEN)
    ws.expects_bugs = True
    api = Api(ws)
    assert_names_a_log(api("/api/tasks", code=500)["detail"])
    assert api("/api/status")["problems"] == []
    (log,) = ws.root.parent.glob("daemon-*.log")
    harness.until(lambda: "The details are in" in log.read_text())
    assert_names_a_log(log.read_text())


def test_a_bug_in_an_mcp_tool(ws):
    async def session():
        arguments = [*BROKEN[1:], "-C", str(ws.root), "mcp"]
        async with Client(StdioServerParameters(command=BROKEN[0], args=arguments, env=dict(os.environ))) as client:
            assert_names_a_log((await client.call_tool("list", {})).content[0].text)
            for tool, bad_input in (("claim", {"name": "a/b"}), ("add", {"title": ""}), ("show", {"id": "?"})):
                result = await client.call_tool(tool, bad_input)
                assert result.is_error and "bug" not in result.content[0].text

    asyncio.run(session())
