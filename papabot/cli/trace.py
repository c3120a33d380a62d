"""trace and replay."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from papabot.cli.base import AgentName, AsJson, open_board
from papabot.cli.output import Styled, clock_time, line, print_json, say, say_diff, show
from papabot.core.message import Message
from papabot.core.text import one_line
from papabot.core.times import format_duration
from papabot.core.usage import total

_STYLES = {"task": "bold", "result": "green", "query": "yellow", "error": "red"}


def trace(
    reference: Annotated[str, typer.Argument(metavar="ID", help="A task, a project, or a commit that landed.")],
    as_json: AsJson = False,
) -> None:
    """Who did what, from the plan to the landing. With --json, the whole of every message.

    Example: papabot trace HEAD
    """
    from papabot.reports import trace as tracing

    messages = tracing.trace(open_board(), reference)
    if as_json:
        return print_json([message.model_dump(mode="json") for message in messages])
    show(_tree(messages))
    spent = total(message.metadata.usage for message in messages)
    return say(Styled(str(spent or "no agent was used") if messages else "Nothing has been said about it yet.", "dim"))


def _tree(messages: Sequence[Message]) -> Iterator[str]:
    from papabot.reports.graph import branches

    places, children = {message.message_id: n for n, message in enumerate(messages)}, defaultdict(list)
    for place, message in enumerate(messages):
        children[places.get(message.parent_id or "")].append(place)
    for place, branch, trunk in branches(children):
        yield line(Styled(branch, "dim"), *_heading(messages[place]))
        for text in _gist(messages[place]):
            yield line(Styled(trunk, "dim"), text)


def _heading(message: Message) -> list[Styled]:
    facts, report = message.metadata, message.metadata.report
    details: list[object]
    if message.msg_type == "task":
        what, who = facts.role or "task", f"→ {message.to_agent}"
        details = [message.context.ref, facts.attempt and f"attempt {facts.attempt}", facts.agent]
    else:
        what, who = (report and report.verdict) or message.msg_type, f"from {message.from_agent}"
        details = [facts.model, facts.duration and format_duration(facts.duration), facts.usage and str(facts.usage)]
    details = [clock_time(message.created_at or 0), *details, message.message_id[:8]]
    style = "yellow" if what == "revise" else _STYLES[message.msg_type]
    return [
        Styled(what, style),
        Styled(f" {one_line(who)}  "),
        Styled(one_line(" · ".join(str(d) for d in details if d)), "dim"),
    ]


def _gist(message: Message) -> list[str]:
    if message.msg_type == "task":
        return [one_line(message.task.input or message.task.name, 200)] * (
            not message.parent_id and not message.metadata.attempt
        )
    report, lines = message.metadata.report, [text for text in message.content.splitlines() if text.strip()]
    # What a failed check has to say is at the end.
    lines = lines[:1] + lines[1:][-3:] if message.msg_type == "error" else lines[:1]
    return [one_line(text, 160) for text in [*lines, *map(str, report.findings if report else ())]]


def replay(
    message_id: Annotated[str, typer.Argument(metavar="MESSAGE_ID", help="From `trace`; its start is enough.")],
    agent: AgentName = None,
    as_json: AsJson = False,
) -> None:
    """Give a recorded prompt to an agent again, in a scratch worktree, and show both results. Nothing lands.

    Example: papabot replay 3fa9c1d2 --agent codex
    """
    from papabot.replay import replay as run_again

    outcomes = dict(zip(("recorded", "replayed"), run_again(open_board(), message_id, agent), strict=True))
    if as_json:
        print_json(
            {n: {"message": o.reply and o.reply.model_dump(mode="json"), "diff": o.diff} for n, o in outcomes.items()}
        )
        return
    for name, outcome in outcomes.items():
        reply = outcome.reply
        say(Styled(name.capitalize(), "bold"), f": {reply.metadata.agent or 'run'}" if reply else ": no reply")
        if reply:
            say(*_heading(reply))
            report = reply.metadata.report
            titles = (f"- {task.get('task')}" for task in (report and report.tasks) or () if isinstance(task, dict))
            asked = [f"asks: {report.question}"] if report and report.question and reply.msg_type == "result" else []
            say("\n".join(filter(None, [reply.content, *asked, *map(str, report.findings if report else ()), *titles])))
        say_diff(outcome.diff)
