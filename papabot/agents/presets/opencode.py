"""Drives opencode."""

import json
from dataclasses import replace
from pathlib import Path

from papabot.agents.interface import Site
from papabot.agents.presets.coding_cli import Preset
from papabot.agents.presets.reader import Event, Reader
from papabot.agents.provider_errors import classify
from papabot.core.usage import Usage, skipping_unreadable_usage


class OpencodeReader(Reader):
    def event(self, event: Event) -> None:
        part = event.get("part") or {}
        match event.get("type"):
            case "step_start":
                # It reports a tool only once that has returned, so any step may be running a command.
                self.open_tools.add("step")
            case "text":
                self.note_answer()
                self.summary = part["text"]
                self.say(self.summary)
            case "tool_use":
                self.note_answer()
                self.log_tool(part["tool"], part["state"].get("input"))
            case "step_finish":
                self.open_tools.clear()
                with skipping_unreadable_usage():
                    tokens = part["tokens"]
                    usage = Usage.reported(
                        input_tokens=tokens["input"] + tokens["cache"]["write"],
                        output_tokens=tokens["output"] + tokens["reasoning"],
                        cache_read_tokens=tokens["cache"]["read"],
                        # It says 0 for a model whose price it does not know.
                        cost=part.get("cost") or None,
                    )
                    self.tally.count_reply(part["id"], self.meter.model, usage)
                if part["reason"] != "stop":
                    self.meter.check()
            case "error":
                data = event["error"].get("data") or {}
                self.error = classify(f"{data.get('statusCode', event['error']['name'])} {data.get('message', '')}")
                wait = str((data.get("responseHeaders") or {}).get("retry-after", ""))
                if wait.isdecimal():
                    self.error = replace(self.error, retry_after=float(wait))


class Opencode(Preset):
    program = "opencode"
    reader = OpencodeReader

    def arguments(self, site: Site, prompt: Path) -> list[str]:
        return ["run", "--format", "json", "--title", "papabot"]

    def variables(self, site: Site) -> dict[str, str]:
        # Left to itself it allows everything; and "ask" would end the run as if it had succeeded.
        permissions: dict[str, object] = {"edit": "allow", "webfetch": "deny", "websearch": "deny", "doom_loop": "deny"}
        if self.runs_anything(site):
            permissions |= {"bash": "allow", "external_directory": "allow"}
        else:
            shell = {"*": "deny"} | {f"{command} *": "allow" for command in self.allowed(site)}
            permissions |= {"bash": shell, "external_directory": "deny"}
        return {"OPENCODE_PERMISSION": json.dumps(permissions), "OPENCODE_DISABLE_AUTOUPDATE": "1"}
