"""Implements the `acp` agent. It runs like any preset, with a client of the protocol as its reader."""

import json
from pathlib import Path

from papabot.agents.acp.client import AcpClient
from papabot.agents.acp.permissions import is_allowed
from papabot.agents.acp.rpc import Params
from papabot.agents.confinement import clis_named_by
from papabot.agents.interface import Site
from papabot.agents.presets.coding_cli import Preset
from papabot.agents.presets.reader import Reader
from papabot.core.errors import BadInput
from papabot.core.message import Cause, Failure, Message


class AcpAgent(Preset):
    program = "acp"
    reader = AcpClient
    # The model is chosen through the protocol.
    model_flag = ""

    def command(self) -> list[str]:
        if not self.spec.table.command:
            example = 'preset = "acp" and a command, such as command = "opencode acp"'
            raise BadInput(f"agent {self.spec.name} has no command. Give [agents.{self.spec.name}] {example}")
        return self.spec.command()

    def arguments(self, site: Site, prompt: Path) -> list[str]:
        return []

    def variables(self, site: Site) -> dict[str, str]:
        clis, variables = clis_named_by(self._command), {}
        if "claude" in clis:
            # Its retries are silent, and by default they last for minutes.
            variables["CLAUDE_CODE_MAX_RETRIES"] = "4"
        if "codex" in clis and site.supervisor.sandbox.is_active:
            # Its own sandbox cannot start inside papabot's.
            variables["INITIAL_AGENT_MODE"] = "agent-full-access"
        if "opencode" in clis and not site.supervisor.sandbox.is_active:
            # Left to itself, it never asks.
            variables["OPENCODE_PERMISSION"] = json.dumps({"bash": "ask", "webfetch": "ask"})
        return variables

    def make_reader(self, site: Site, prompt: str) -> Reader:
        def permits(call: Params) -> bool:
            return self.runs_anything(site) or is_allowed(call, site.worktree, self.allowed(site))

        # Claude's adapter gives its cost only when a turn ends, so it has to stop a loop by itself.
        limit = {"claudeCode": {"options": {"maxBudgetUsd": site.meter.cost_left}}}
        return AcpClient(self.spec, site, prompt, permits, limit if "claude" in clis_named_by(self._command) else {})

    def reply(self, request: Message, site: Site) -> Message:
        if site.session.has_moved:
            # Some agents would go on working in the session's old folder.
            site.session.forget()
        try:
            return super().reply(request, site)
        except Failure:
            if not site.supervisor.wanted():
                raise Failure("stopped", cause=Cause.STOPPED) from None
            raise
