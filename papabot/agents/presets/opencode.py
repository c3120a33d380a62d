"""Drives opencode."""

import json
from pathlib import Path

from papabot.agents.interface import Site
from papabot.agents.presets.base import Event, Preset, Reader
from papabot.core.usage import Usage


class OpencodeReader(Reader):
    def event(self, event: Event) -> None:
        part = event.get("part") or {}
        match event.get("type"):
            case "text":
                self.summary = part["text"]
                self.say(self.summary)
            case "tool_use":
                self.tool(part["tool"], part["state"].get("input"))
            case "step_finish":
                tokens = part["tokens"]
                usage = Usage(
                    input_tokens=tokens["input"] + tokens["cache"]["write"],
                    output_tokens=tokens["output"] + tokens["reasoning"],
                    cache_read_tokens=tokens["cache"]["read"],
                    # It says 0 for a model whose price it does not know.
                    cost=part.get("cost") or None,
                )
                self.meter.add(usage)
                if part["reason"] != "stop":
                    self.meter.check()
            case "error":
                data = event["error"].get("data") or {}
                self.error = f"{data.get('statusCode', event['error']['name'])} {data.get('message', '')}"
                wait = str((data.get("responseHeaders") or {}).get("retry-after", ""))
                self.retry_after = float(wait) if wait.isdecimal() else None


class Opencode(Preset):
    program = "opencode"
    reader = OpencodeReader

    def arguments(self, site: Site, prompt: Path) -> list[str]:
        return ["run", "--format", "json", "--title", "papabot"]

    def variables(self, site: Site) -> dict[str, str]:
        # Left to itself it allows everything; and "ask" would end the run as if it had succeeded.
        shell = {"*": "deny"} | {f"{command} *": "allow" for command in self.allowed(site)}
        denied = dict.fromkeys(("webfetch", "websearch", "external_directory", "doom_loop"), "deny")
        permissions = json.dumps({"edit": "allow", "bash": shell, **denied})
        return {"OPENCODE_PERMISSION": permissions, "OPENCODE_DISABLE_AUTOUPDATE": "1"}
