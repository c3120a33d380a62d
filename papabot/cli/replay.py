"""`papabot replay` sends a recorded prompt to an agent again."""

from typing import Annotated

import typer

from papabot.cli.base import AgentName, AsJson, open_board
from papabot.cli.output import Styled, print_json, say, say_diff
from papabot.cli.trace import message_heading
from papabot.core.message import Message


def replay(
    message_id: Annotated[str, typer.Argument(metavar="MESSAGE_ID", help="From `trace`; its start is enough.")],
    agent: AgentName = None,
    as_json: AsJson = False,
) -> None:
    """Give a recorded prompt to an agent again, in a scratch worktree, and show both results. Nothing lands.

    Example: papabot replay 3fa9c1d2 --agent codex
    """
    from papabot.operations.replay import replay as run_again

    recorded, replayed = run_again(open_board(), message_id, agent)
    results = {"recorded": recorded, "replayed": replayed}
    if as_json:
        print_json({name: {"message": _dump(result.reply), "diff": result.diff} for name, result in results.items()})
        return
    for name, result in results.items():
        title = Styled(name.capitalize(), "bold")
        if result.reply:
            say(title, f": {result.reply.metadata.agent or 'run'}")
            say(*message_heading(result.reply))
            say(_reply_text(result.reply))
        else:
            say(title, ": no reply")
        say_diff(result.diff)


def _dump(message: Message | None) -> object:
    return message.model_dump(mode="json") if message else None


def _reply_text(reply: Message) -> str:
    """Join a reply's content with the question, the findings and the proposed tasks in its result."""
    lines = [reply.content]
    if result := reply.metadata.result:
        if result.question and reply.msg_type == "result":
            lines.append(f"asks: {result.question}")
        lines += map(str, result.findings)
        lines += [f"- {task.get('task')}" for task in result.tasks or () if isinstance(task, dict)]
    return "\n".join(text for text in lines if text)
