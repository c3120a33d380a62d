"""An ACP agent that is built on the official SDK. It asks the scripted server what to do, and runs its commands."""

import asyncio
import json
import os
import sys
import urllib.request
import uuid
from pathlib import Path

import acp
from acp import schema

SESSIONS = Path(sys.argv[2])


def ask_model(messages):
    body = {"model": "scripted", "messages": messages, "tools": [{"function": {"name": "bash"}}]}
    with urllib.request.urlopen(f"{sys.argv[1]}/v1/chat/completions", json.dumps(body).encode()) as response:
        return json.load(response)


class Agent:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        capabilities = schema.AgentCapabilities(load_session=True)
        return acp.InitializeResponse(protocol_version=protocol_version, agent_capabilities=capabilities)

    async def new_session(self, **_):
        self.messages = []
        return acp.NewSessionResponse(session_id=uuid.uuid4().hex)

    async def load_session(self, session_id, **_):
        self.messages = json.loads((SESSIONS / session_id).read_text())
        await self.say(session_id, "REPLAYED")
        return acp.LoadSessionResponse()

    async def cancel(self, **_):
        self.turn.cancel()

    async def prompt(self, session_id, prompt, **_):
        self.messages.append({"role": "user", "content": prompt[0].text})
        self.turn = asyncio.create_task(self.work(session_id))
        await asyncio.wait([self.turn])
        (SESSIONS / session_id).write_text(json.dumps(self.messages))
        return acp.PromptResponse(stop_reason="cancelled" if self.turn.cancelled() else self.turn.result())

    async def work(self, session_id):
        while True:
            answer = await asyncio.to_thread(ask_model, self.messages)
            self.messages.append((message := answer["choices"][0]["message"]) | {"usage": answer["usage"]})
            await self.report_usage(session_id)
            if not message.get("tool_calls"):
                await self.say(session_id, message["content"])
                return "end_turn"
            await self.run(session_id, message["tool_calls"][0])

    async def run(self, session_id, call):
        arguments = json.loads(call["function"]["arguments"])
        tool = {"tool_call_id": call["id"], "title": "bash", "kind": "execute", "raw_input": arguments}
        options = [
            schema.PermissionOption(option_id=kind, name=kind, kind=kind) for kind in ("reject_once", "allow_once")
        ]
        await self.client.session_update(session_id=session_id, update=schema.ToolCallStart(**tool))
        answer = await self.client.request_permission(
            session_id=session_id, tool_call=schema.ToolCallUpdate(**tool), options=options
        )
        self.messages.append({"role": "tool", "content": answer.outcome.option_id})
        if answer.outcome.option_id == "allow_once":
            command = await asyncio.create_subprocess_shell(
                arguments["command"], stdin=os.open(os.devnull, os.O_RDONLY)
            )
            await command.wait()
        await self.client.session_update(
            session_id=session_id, update=schema.ToolCallProgress(**tool, status="completed")
        )

    async def report_usage(self, session_id):
        usages = [message["usage"] for message in self.messages if "usage" in message]
        prompt, output = (sum(usage[key] for usage in usages) for key in ("prompt_tokens", "completion_tokens"))
        so_far = schema.CumulativeUsage(total_tokens=prompt + output, input_tokens=prompt, output_tokens=output)
        update = schema.UsageUpdate(used=usages[-1]["total_tokens"], size=100_000, cumulative_usage=so_far)
        await self.client.session_update(session_id=session_id, update=update)

    async def say(self, session_id, text):
        chunk = schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))
        await self.client.session_update(session_id=session_id, update=chunk)


asyncio.run(acp.run_agent(Agent()))
