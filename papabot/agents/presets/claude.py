"""Drives Claude Code, and Qwen Code, whose output has the same shape."""

import json
import math
import re
import time
from dataclasses import replace
from pathlib import Path

from papabot.agents.interface import Site, Spec
from papabot.agents.presets.coding_cli import Preset
from papabot.agents.presets.reader import Event, Reader
from papabot.agents.presets.tally import Transcripts
from papabot.agents.provider_errors import ErrorKind, classify
from papabot.core.message import Cause, Failure
from papabot.core.usage import Usage, skipping_unreadable_usage, total


class StreamReader(Reader):
    # This says whether `input_tokens` counts the cache reads too.
    counts_reads = False

    def __init__(self, spec: Spec, site: Site, prompt: str) -> None:
        super().__init__(spec, site, prompt)
        self._latest: Event = {}
        self._error_kind = ""

    def event(self, event: Event) -> None:
        match event.get("type"), event.get("subtype"):
            case "system", "init":
                self.meter.model = event.get("model")
            case "system", "api_retry":
                status = event.get("error_status") or "connection error"
                self.say(f"retrying after {status}")
                self.retrying(f"{status} {event.get('error')}", (event.get("retry_delay_ms") or 0) / 1000)
            case "stream_event", _ if event["event"]["type"] == "message_start":
                self._latest = event["event"]["message"]
                self._count(self._latest)
            case "stream_event", _ if event["event"]["type"] == "message_delta":
                with skipping_unreadable_usage():
                    final = {key: count for key, count in event["event"]["usage"].items() if count}
                    self._count(self._latest | {"usage": self._latest["usage"] | final})
                # The reply's tool calls came before its final count, so the limits are looked at once more.
                if event["event"]["delta"].get("stop_reason") == "tool_use":
                    self.meter.check()
            case "assistant", _:
                self._error_kind = event.get("error") or ""
                self._message(event["message"])
            case "user", _:
                blocks = event["message"]["content"]
                self.open_tools -= {block.get("tool_use_id") for block in blocks if isinstance(block, dict)}
            case "result", _:
                self._result(event)

    @skipping_unreadable_usage()
    def _count(self, message: Event) -> None:
        counts = message.get("usage") or {}
        if (usage := self._usage(counts)).tokens:
            self.note_answer()
            cache_writes = counts.get("cache_creation_input_tokens") or 0
            self.tally.count_reply(message["id"], message["model"], usage, cache_writes)

    def _message(self, message: Event) -> None:
        # A message comes as one event for each of its blocks, every one with the usage from the message's start.
        if not self.tally.has(message.get("id", "")):
            self._count(message)
        for block in message["content"]:
            if block["type"] == "text":
                self.say(block["text"])
            elif block["type"] == "tool_use":
                self.open_tools.add(block.get("id"))
                self.tool(block["name"], block.get("input"))

    def _result(self, event: Event) -> None:
        with skipping_unreadable_usage():
            self.tally.count_total(self._run_total(event))
        self.input.close()
        for denial in event.get("permission_denials") or []:
            self.log_tool(f"denied: {denial['tool_name']}", denial.get("tool_input"))
        if event.get("subtype") == "error_max_budget_usd":
            self.meter.check()
            raise Failure("reached the budget that its arguments set", cause=Cause.BUDGET)
        # `subtype` says "success" even for a refused key.
        if event.get("is_error"):
            details = event.get("result") or (event.get("error") or {}).get("message") or event.get("errors")
            parts = (event.get("api_error_status"), self._error_kind, details or event["subtype"])
            self.error = classify(" ".join(str(part) for part in parts if part))
            if event.get("subtype") == "error_max_turns":
                self.error = replace(self.error, kind=ErrorKind.TURN_LIMIT)
        else:
            self.note_answer()
            self.summary, self.error = event.get("result") or "", None

    def _run_total(self, result: Event) -> Usage:
        return self._usage(result.get("usage") or {})

    def _usage(self, counts: Event) -> Usage:
        reads = counts.get("cache_read_input_tokens") or 0
        fresh = (counts.get("input_tokens") or 0) + (counts.get("cache_creation_input_tokens") or 0)
        return Usage(
            input_tokens=max(fresh - reads, 0) if self.counts_reads else fresh,
            output_tokens=counts.get("output_tokens") or 0,
            cache_read_tokens=reads,
        )


class ClaudeReader(StreamReader):
    is_interactive = True

    def __init__(self, spec: Spec, site: Site, prompt: str) -> None:
        super().__init__(spec, site, prompt)
        self._resets_at: float | None = None
        self._results: Usage | None = None
        self._transcripts = Transcripts(b'"usage"')
        self._has_subagents = False

    def start(self) -> None:
        self.deliver(self.prompt)

    def deliver(self, message: str) -> None:
        self.input.send(json.dumps({"type": "user", "message": {"role": "user", "content": message}}))

    def event(self, event: Event) -> None:
        match event.get("type"), event.get("subtype"):
            case "system", "init":
                self.site.session.id = event.get("session_id")
                self.tally.is_subscription = event.get("apiKeySource") == "none" and not any(
                    self.env.get(name) for name in _OTHER_LOGINS
                )
            case "system", "task_started":
                self._has_subagents = True
                self.open_tools.add(event["task_id"])
            case "system", "task_notification":
                self.open_tools.discard(event["task_id"])
            case "rate_limit_event", _:
                limit = event["rate_limit_info"]
                is_blocked = limit["status"] == "rejected" and not limit.get("isUsingOverage")
                self._resets_at = limit.get("resetsAt") if is_blocked else None
        super().event(event)
        if self.error and self._resets_at and (seconds := self._resets_at - time.time()) > 0:
            self.error = replace(self.error, kind=ErrorKind.RATE_LIMITED, retry_after=seconds)

    def count_spend(self) -> None:
        """Read the subagents' replies from their transcripts, since the output leaves out their output tokens."""
        if self._has_subagents:
            home = self.state_folder("CLAUDE_CONFIG_DIR", ".claude")
            paths = home.glob(f"projects/*/{self.site.session.id}/subagents/**/*.jsonl")
            for record in self._transcripts.new_records(paths):
                if record.get("type") == "assistant":
                    self._count(record["message"])

    def _run_total(self, result: Event) -> Usage:
        """Return the run's total. A result's `usage` has neither subagents nor the turns before the last."""
        if "model_usage_since_last_result" in result:
            self._results = total([self._results, _of_models(result["model_usage_since_last_result"])])
            return self._results or Usage()
        # Older versions give only the session's totals.
        session = self.tally.since_resume(_of_models(result.get("modelUsage") or {}) or Usage())
        cost = self.tally.since_resume(Usage.reported(cost=result.get("total_cost_usd"))).cost
        return (session if session.tokens else super()._run_total(result)).replace(cost=cost)


# With one of these, Claude Code has no API key and yet no subscription.
_OTHER_LOGINS = ("ANTHROPIC_AUTH_TOKEN", *(f"CLAUDE_CODE_USE_{cloud}" for cloud in ("BEDROCK", "VERTEX", "FOUNDRY")))


def _of_models(models: Event) -> Usage | None:
    return total(
        Usage.reported(
            input_tokens=counts["inputTokens"] + counts.get("cacheCreationInputTokens", 0),
            output_tokens=counts["outputTokens"],
            cache_read_tokens=counts.get("cacheReadInputTokens", 0),
            cost=counts.get("costUSD"),
        )
        for counts in models.values()
    )


class Claude(Preset):
    program = "claude"
    reader = ClaudeReader
    key_variable = "ANTHROPIC_API_KEY"
    login_check = (("auth", "status"), r'"authMethod":\s*"(claude\.ai|oauth_token)"')

    def arguments(self, site: Site, prompt: Path) -> list[str]:
        if self.runs_anything(site):
            # Its own sandbox cannot start inside papabot's. `bypassPermissions` would refuse to run as root.
            permissions = ["--settings", '{"sandbox": {"enabled": false}}', "--allowedTools", "Bash"]
        else:
            rules = (f"Bash({command}{more})" for command in self.allowed(site) for more in ("", " *"))
            permissions = ["--allowedTools", *rules]
        # The limit is rounded up, so that the meter has reached its own when Claude Code stops.
        limit = ["--max-budget-usd", f"{math.ceil(site.meter.cost_left * 1e6) / 1e6:.6f}"]
        return [
            *("--print", *permissions),
            *("--permission-mode", "acceptEdits", "--input-format", "stream-json", "--output-format", "stream-json"),
            *("--verbose", "--include-partial-messages"),
            *(["--resume", site.session.id] if site.session.id else []),
            # Claude Code counts in list prices, which do not apply if the user has given others.
            *(limit if self.spec.table.price(Usage()) is None else []),
        ]

    def variables(self, site: Site) -> dict[str, str]:
        # In a closed network, each call to a telemetry server would be reported as a refused host.
        quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"} if site.supervisor.sandbox.network else {}
        return {"DISABLE_AUTOUPDATER": "1", **quiet}


class QwenReader(StreamReader):
    counts_reads = True

    def error_line(self, text: str) -> None:
        if match := re.match(r"Retrying in (\d+)s \(attempt \d+/\d+\): (.*)", text):
            self.retrying(match[2], float(match[1]))


class Qwen(Preset):
    program = "qwen"
    reader = QwenReader

    def arguments(self, site: Site, prompt: Path) -> list[str]:
        rules = [""] if self.runs_anything(site) else [f"({command})" for command in self.allowed(site)]
        tools = [f"--allowed-tools=run_shell_command{rule}" for rule in rules]
        return [*tools, "--approval-mode", "auto-edit", "--output-format", "stream-json"]

    def variables(self, site: Site) -> dict[str, str]:
        return {"QWEN_SANDBOX": "false"} if self.runs_anything(site) else {}
