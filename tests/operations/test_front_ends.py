"""Runs each operation through every front end that offers it. All must give the same result and the same refusal."""

import html
import json
import os
import re
from contextlib import ExitStack
from pathlib import Path
from typing import ClassVar, NamedTuple
from urllib.parse import urlencode

import pytest
from anyio.from_thread import start_blocking_portal
from api_client import Api
from harness import PAPABOT
from mcp import Client, StdioServerParameters

from papabot.core.errors import PapabotError
from papabot.operations import add, claim, decide, edit, look, revert, tell
from papabot.operations.catalog import OPERATIONS


class Case(NamedTuple):
    operation: object
    # This names what is done to a new task first. With None, the operation is not about an existing task.
    given: str | None
    arguments: dict
    # These are keys of the task afterwards, or a part of the refusal.
    outcome: dict | str


CASES = [
    Case(add.add, None, {"title": "New", "description": "Why", "priority": 3}, {"task": "New", "priority": 3}),
    Case(add.add, None, {"title": " "}, "needs a title"),
    Case(add.add, None, {"title": "New", "depends_on": ["999"]}, "app/999"),
    Case(look.show, "pending", {}, {"status": "pending"}),
    Case(look.show, "missing", {}, "app/999"),
    Case(look.diff, "finished", {}, {"status": "success"}),
    Case(look.diff, "missing", {}, "app/999"),
    Case(look.report, None, {"since": "soon"}, '"since"'),
    Case(look.list_tasks, None, {"project": "other"}, "other"),
    Case(edit.edit, "pending", {"title": "Café", "priority": 2}, {"task": "Café", "priority": 2}),
    Case(edit.edit, "pending", {"no_after": ["999"]}, "does not wait for app/999"),
    Case(edit.edit, "landed", {"title": "Late"}, "too late"),
    Case(tell.tell, "pending", {"text": "Be brief"}, {"user_notes": "Be brief"}),
    Case(tell.tell, "finished", {"text": "Again"}, {"status": "pending", "failures": 0}),
    Case(tell.tell, "cancelled", {"text": "Hello"}, "no agent would read this"),
    Case(tell.reply, "asking", {"text": "Yes"}, {"status": "pending", "question": None}),
    Case(tell.reply, "pending", {"text": "Yes"}, "has no open question"),
    Case(decide.approve, "finished", {}, {"status": "success", "hold": None}),
    Case(decide.approve, "claimed", {}, "is running, so it cannot be approved"),
    Case(decide.reject, "finished", {"note": "Shorter"}, {"status": "pending", "failures": 0}),
    Case(decide.reject, "pending", {"note": "Shorter"}, "cannot be rejected"),
    Case(decide.retry, "cancelled", {}, {"status": "pending"}),
    Case(decide.cancel, "claimed", {}, {"status": "cancelled"}),
    Case(decide.cancel, "landed", {}, "cannot be cancelled"),
    Case(revert.revert, "landed", {"reason": "Wrong"}, {"status": "approved", "reverted_by": None}),
    Case(revert.revert, "pending", {}, "has not landed"),
    Case(claim.claim, "pending", {"name": "me"}, {"status": "running", "worker": "me", "activity": "outside"}),
    Case(claim.claim, "cancelled", {"name": "me"}, "it is cancelled"),
    Case(claim.take, "claimed", {}, {"status": "running", "worker": "user"}),
    Case(claim.take, "landed", {}, "too late"),
    Case(claim.done, "claimed", {"attempt": 1, "summary": "Did it"}, {"status": "success", "summary": "Did it"}),
    Case(claim.done, "claimed", {"attempt": 2}, "no such attempt"),
    Case(claim.fail, "claimed", {"attempt": 1, "note": "Stuck"}, {"status": "failed", "failures": 1}),
    Case(claim.fail, "pending", {"attempt": 1}, "no such attempt"),
    Case(claim.ask, "claimed", {"question": "How?"}, {"status": "escalated", "question": "How?"}),
    Case(claim.ask, "asking", {"question": "And?"}, "waiting for an answer already"),
]


class Refusal(Exception):
    pass


class Terminal:
    COMMANDS: ClassVar = {"list_tasks": "list"}
    OPTIONS: ClassVar = {"depends_on": "after", "name": "as"}

    def __init__(self, ws, _):
        self.ws = ws

    def offers(self, name):
        return True

    def __call__(self, name, arguments):
        words = [self.COMMANDS.get(name, name), "--json", *["--yes"] * (name == "revert")]
        for key, value in arguments.items():
            is_positional = key in ("id", "text", "question") or (key, name) == ("title", "add")
            option = "--" + self.OPTIONS.get(key, key).replace("_", "-")
            for item in value if isinstance(value, list) else [value]:
                words += [item] if is_positional else [option, item]
        result = self.ws(*words, code=None)
        if result.code:
            raise Refusal(result.err.removeprefix("papabot: ").strip())
        return result.json


class Http:
    """The paths are written out here, since programs depend on them."""

    PATHS: ClassVar = {
        "list_tasks": "GET /tasks",
        "show": "GET /tasks/ID",
        "diff": "GET /tasks/ID/diff",
        "report": "GET /report",
        "add": "POST /tasks",
        "claim": "POST /claim",
        "done": "POST /tasks/ID/submit",
        **{name: f"POST /tasks/ID/{name}" for name in ("edit", "tell", "revert", "take", "fail")},
    }

    def __init__(self, ws, _):
        self.api = Api(ws)

    def offers(self, name):
        return name in self.PATHS

    def __call__(self, name, arguments):
        method, path = self.PATHS[name].split()
        path = "/api" + (path.replace("ID", arguments.pop("id")) if "ID" in path else path)
        if own := {"add": "title", "claim": "id"}.get(name):
            arguments["task"] = arguments.pop(own)
        request = (f"{path}?{urlencode(arguments)}", None) if method == "GET" else (path, arguments)
        answer = self.api(*request, code=None)
        if self.api.response.status >= 400:
            raise Refusal(answer["detail"])
        return answer


class Mcp:
    TOOLS: ClassVar = {
        "list",
        "show",
        "add",
        "claim",
        "done",
        "fail",
        "ask",
        "report",
        "diff",
        "tell",
        "take",
        "edit",
        "revert",
    }

    def __init__(self, ws, stack):
        server = StdioServerParameters(
            command=PAPABOT[0], args=[*PAPABOT[1:], "-C", str(ws.root), "mcp"], env=dict(os.environ)
        )
        self.portal = stack.enter_context(start_blocking_portal())
        self.client = stack.enter_context(self.portal.wrap_async_context_manager(Client(server)))
        assert {tool.name for tool in self.portal.call(self.client.list_tools).tools} == self.TOOLS

    def offers(self, name):
        return name.removesuffix("_tasks") in self.TOOLS

    def __call__(self, name, arguments):
        name = name.removesuffix("_tasks")
        result = self.portal.call(
            self.client.call_tool, name, arguments | ({"confirm": True} if name == "revert" else {})
        )
        if result.is_error:
            raise Refusal(result.content[0].text.removeprefix(f"Error executing tool {name}: "))
        return result.structured_content


class Page:
    """Sends the page's forms. Its answer is the way to a view, and it words a refusal's advice in its own way."""

    def __init__(self, ws, _):
        self.api, self.board = Api(ws), ws.board()

    def offers(self, name):
        return name in ("add", "edit", "tell", "reply", "approve", "reject", "retry", "cancel", "revert")

    def __call__(self, name, arguments):
        task = arguments.pop("id", None)
        names = {"text": "note", "reason": "note", "depends_on": "after"}
        fields = {names.get(key, key): value for key, value in arguments.items()}
        if name == "edit":
            fields["seen"] = re.search('name="seen" value="(.*?)"', self.api(f"/tasks/{task}/edit").decode())[1]
        elif task:
            fields["seen"] = look.diff(self.board, task).seen
        path, body = f"/tasks/{task}/{name}" if task else "/tasks", urlencode(fields, doseq=True)
        answer = self.api(path, body, code=None, content_type="application/x-www-form-urlencoded")
        if self.api.response.status >= 400:
            raise Refusal(html.unescape(re.search('id="reason">(.*)</p>', answer.decode())[1]))
        return {"id": self.api.response.getheader("location").removeprefix("/tasks/").partition("?")[0]}


def new_task(ws, board, given):
    """Add a task, bring it into the given state, and return its id."""
    if given == "missing":
        return "app/999"
    name = add.add(board, "A task").data["id"]
    if given in ("claimed", "finished", "landed"):
        Path(claim.claim(board, "me", name).worktree, name.replace("/", "-")).write_text("work\n")
    if given in ("finished", "landed"):
        claim.done(board, name, 1)
    if given == "landed":
        decide.approve(board, name)
        ws.sweep()
    if given == "cancelled":
        decide.cancel(board, name)
    if given == "asking":
        claim.ask(board, name, "May I?")
    return name


def outcome(ws, board, case, call):
    """Return the answer or the refusal, and the task afterwards, both without the task's own number."""
    name = case.given and new_task(ws, board, case.given)
    try:
        answer = call(({"id": name} if name else {}) | case.arguments)
    except (Refusal, PapabotError) as refusal:
        text = re.sub("[0-9a-f]{10}", "COMMIT", str(refusal))
        return text.replace(name, "TASK") if name and case.given != "missing" else text
    task = look.show(board, name or answer["id"])
    if task["status"] != "approved":
        decide.cancel(board, task["id"])
    return {key: task[key] for key in case.outcome}, sorted(answer)


@pytest.mark.parametrize("front_end", [Terminal, Http, Mcp, Page])
def test_a_front_end_gives_the_operations_own_result_and_refusal(ws, front_end):
    ws.settings('[projects.app]\napproval = "manual"')
    board = ws.board()

    def directly(case, arguments):
        result = case.operation(board, **arguments)
        return json.loads(json.dumps(getattr(result, "data", result)))

    with ExitStack() as stack:
        call = front_end(ws, stack)
        for case in (case for case in CASES if call.offers(case.operation.__name__)):
            name = case.operation.__name__
            own = outcome(ws, board, case, lambda arguments, case=case: directly(case, arguments))
            given = outcome(ws, board, case, lambda arguments, name=name: call(name, arguments))
            if isinstance(case.outcome, str) and front_end is Page:
                assert case.outcome in given and given.partition(": use “")[0] == own.partition(": papabot")[0], case
            elif front_end is Page:
                assert own[0] == given[0] == case.outcome, case
            elif isinstance(case.outcome, str):
                assert case.outcome in own and given == own, case
            else:
                assert own[0] == given[0] == case.outcome, case
                # The terminal and MCP say more of a new task, and MCP says less of a revert.
                assert name == "add" or (name, front_end) == ("revert", Mcp) or given[1] == own[1], case


def test_the_table_has_every_operation_that_both_http_and_mcp_offer():
    assert {op.function for op in OPERATIONS if op.mcp and op.http} <= {case.operation for case in CASES}
