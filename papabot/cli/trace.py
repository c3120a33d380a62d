"""`papabot trace` prints the messages of a task or a project as a tree."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from papabot.cli.base import AsJson, open_board
from papabot.cli.output import Line, Styled, clock_time, line, print_json, say, show_lines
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
        print_json([message.model_dump(mode="json") for message in messages])
        return
    show_lines(_tree(messages))
    spent = total(message.metadata.usage for message in messages)
    say(Styled(str(spent or "no agent was used") if messages else "Nothing has been said about it yet.", "dim"))


def _tree(messages: Sequence[Message]) -> Iterator[Line]:
    """Draw the messages as a tree, with each reply below the message that it answers."""
    from papabot.reports.graph import branches

    positions = {message.message_id: position for position, message in enumerate(messages)}
    children: dict[int | None, list[int]] = defaultdict(list)
    for position, message in enumerate(messages):
        children[positions.get(message.parent_id or "")].append(position)
    for position, prefix, continuation in branches(children):
        yield line(Styled(prefix, "dim"), *message_heading(messages[position]))
        for text in _excerpt(messages[position]):
            yield line(Styled(continuation, "dim"), text)


def message_heading(message: Message) -> list[Styled]:
    """Describe a message in one line: its kind, its sender or receiver, and details such as time and cost."""
    metadata, result = message.metadata, message.metadata.result
    details: list[object]
    if message.msg_type == "task":
        what, who = metadata.role or "task", f"→ {message.to_agent}"
        details = [message.context.ref, metadata.attempt and f"attempt {metadata.attempt}", metadata.agent]
    else:
        what, who = (result and result.verdict) or message.msg_type, f"from {message.from_agent}"
        details = [
            metadata.model,
            metadata.duration and format_duration(metadata.duration),
            metadata.usage and str(metadata.usage),
        ]
    details = [clock_time(message.created_at or 0), *details, message.message_id[:8]]
    style = "yellow" if what == "revise" else _STYLES[message.msg_type]
    return [
        Styled(what, style),
        Styled(f" {one_line(who)}  "),
        Styled(one_line(" · ".join(str(d) for d in details if d)), "dim"),
    ]


def _excerpt(message: Message) -> list[str]:
    """Pick the few lines of a message that the tree shows below its heading."""
    if message.msg_type == "task":
        opens_thread = not message.parent_id and not message.metadata.attempt
        return [one_line(message.task.input or message.task.name, 200)] if opens_thread else []
    lines = [text for text in message.content.splitlines() if text.strip()]
    shown = lines[:1]
    if message.msg_type == "error":
        # A failed check explains itself at the end of its output.
        shown += lines[1:][-3:]
    if result := message.metadata.result:
        shown += map(str, result.findings)
    return [one_line(text, 160) for text in shown]
