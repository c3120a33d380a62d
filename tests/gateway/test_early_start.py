"""The page, HTTP and MCP show work that is built on unlanded work."""

import asyncio
import os

import pytest
from api_client import Api
from chains import Chain
from harness import PAPABOT
from mcp import Client, StdioServerParameters

pytestmark = pytest.mark.slow


def test_every_front_end_shows_a_chain_that_awaits_approval(ws):
    chain = Chain(ws).add(2, group="blog")
    ws.task(group="blog")
    chain.does(3, "echo other > f001")
    chain.run()
    api = Api(ws)
    assert b"3 tasks await your approval" in api("/") and b"built on app/001" in api("/groups/blog")
    assert b"it conflicts with the rest, in f001" in api("/groups/blog")
    assert b"Built on the unlanded work of" in api("/tasks/app/002") and b"Built on" not in api("/tasks/app/001")
    assert api("/graph").count(b"stroke-dasharray") == 1 and b"1 of 3 runs started early" in api("/health")
    assert api("/api/tasks/app/2")["built_on"] == ["app/001"]

    async def over_mcp():
        arguments = [*PAPABOT[1:], "-C", str(ws.root), "mcp"]
        async with Client(StdioServerParameters(command=PAPABOT[0], args=arguments, env=dict(os.environ))) as client:
            return (await client.call_tool("diff", {"group": "blog"})).structured_content

    for shown in (api("/api/groups/blog/diff"), asyncio.run(over_mcp())):
        assert shown["unlanded"] == ["app/001", "app/002"] and "+002" in shown["diff"]
        assert [(task["id"], task["conflicts"]) for task in shown["left_out"]] == [("app/003", ["f001"])]
