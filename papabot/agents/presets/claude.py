"""Drives Claude Code, and Qwen Code, whose output has the same shape."""

import re
from pathlib import Path

from papabot.agents.interface import Site, Spec
from papabot.agents.presets.base import Event, Preset, Reader
from papabot.core.message import Cause, Failure
from papabot.core.usage import Usage, total


class StreamReader(Reader):
    # This says whether `input_tokens` counts the cache reads too.
    counts_reads = False

    def __init__(self, spec: Spec, site: Site) -> None:
        super().__init__(spec, site)
        # A message comes as one event for each of its blocks, every one with the same usage.
        self._usages: dict[str, Usage] = {}
        self._latest: Event = {}
        self._error_kind = ""

    def event(self, event: Event) -> None:
        match event.get("type"), event.get("subtype"):
            case "system", "init":
                self.meter.model = event.get("model")
            case "system", "api_retry":
                delay = event.get("retry_delay_ms")
                status = event.get("error_status") or "connection error"
                self.say(f"retrying after {status}")
                self.retrying(f"{status} {event.get('error')}", event["attempt"], delay and delay / 1000)
            case "stream_event", _ if event["event"]["type"] == "message_start":
                self._count(event["event"]["message"])
            case "stream_event", _ if event["event"]["type"] == "message_delta":
                final = {key: count for key, count in event["event"]["usage"].items() if count}
                self._count(self._latest | {"usage": self._latest["usage"] | final})
            case "assistant", _:
                self._error_kind = event.get("error") or ""
                self._message(event["message"])
            case "result", _:
                self._result(event)

    def _count(self, message: Event) -> None:
        """Add up each message's usage. The total comes only with the result, and a stopped run has none."""
        self._latest, counts = message, message.get("usage") or {}
        if (usage := self._usage(counts)).tokens:
            cost = self._price(message["model"], usage, counts.get("cache_creation_input_tokens") or 0)
            self._usages[message["id"]] = usage.replace(cost=cost)
            self.meter.usage = total(self._usages.values())

    def _price(self, model: str, usage: Usage, cache_writes: int) -> float | None:
        import genai_prices

        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens + usage.cache_read_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=cache_writes,
        )
        try:
            return float(genai_prices.calc_price(counts, model, provider_id="anthropic").total_price)
        except LookupError:
            return None

    def _message(self, message: Event) -> None:
        if message.get("id") not in self._usages:
            self._count(message)
        for block in message["content"]:
            if block["type"] == "text":
                self.say(block["text"])
            elif block["type"] == "tool_use":
                self.tool(block["name"], block.get("input"))
                self.meter.check()

    def _result(self, event: Event) -> None:
        if (usage := self._usage(event.get("usage") or {})).tokens:
            self.meter.usage = usage.replace(cost=event.get("total_cost_usd"))
        for denial in event.get("permission_denials") or []:
            self.tool(f"denied: {denial['tool_name']}", denial.get("tool_input"))
        if event.get("subtype") == "error_max_budget_usd":
            self.meter.check()
            raise Failure("reached the budget that its arguments set", cause=Cause.BUDGET)
        # `subtype` says "success" even for a refused key.
        if event.get("is_error"):
            details = event.get("result") or (event.get("error") or {}).get("message") or event.get("errors")
            parts = (event.get("api_error_status"), self._error_kind, details or event["subtype"])
            self.error = " ".join(str(part) for part in parts if part)
        else:
            self.summary = event.get("result") or ""

    def _usage(self, counts: Event) -> Usage:
        reads = counts.get("cache_read_input_tokens") or 0
        fresh = (counts.get("input_tokens") or 0) + (counts.get("cache_creation_input_tokens") or 0)
        return Usage(
            input_tokens=max(fresh - reads, 0) if self.counts_reads else fresh,
            output_tokens=counts.get("output_tokens") or 0,
            cache_read_tokens=reads,
        )


class Claude(Preset):
    program = "claude"
    reader = StreamReader

    def arguments(self, site: Site, prompt: Path) -> list[str]:
        tools = [f"Bash({command}{more})" for command in self.allowed(site) for more in ("", " *")]
        return [
            *("--print", *(["--allowedTools", *tools] if tools else [])),
            *("--permission-mode", "acceptEdits", "--output-format", "stream-json", "--verbose"),
            "--include-partial-messages",
            *("--max-budget-usd", f"{max(site.meter.cost_left, 1e-6):.6f}"),
        ]

    def variables(self, site: Site) -> dict[str, str]:
        return {"DISABLE_AUTOUPDATER": "1"}


class QwenReader(StreamReader):
    counts_reads = True

    def error_line(self, text: str) -> None:
        if match := re.match(r"Retrying in (\d+)s \(attempt (\d+)/\d+\): (.*)", text):
            self.retrying(match[3], int(match[2]), float(match[1]))


class Qwen(Preset):
    program = "qwen"
    reader = QwenReader

    def arguments(self, site: Site, prompt: Path) -> list[str]:
        tools = [f"--allowed-tools=run_shell_command({command})" for command in self.allowed(site)]
        return [*tools, "--approval-mode", "auto-edit", "--output-format", "stream-json"]
