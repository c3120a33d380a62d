"""`papabot diff` prints the changes of a task or of a group."""

import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from papabot.cli.base import AsJson, open_board, task_ids
from papabot.cli.output import is_terminal, print_json, say, say_diff
from papabot.core.text import listed
from papabot.core.visible import visible
from papabot.reports.groups import names_group

if TYPE_CHECKING:
    from papabot.reports.changes import GroupChanges
    from papabot.vcs.changes import Changes


def diff(
    reference: Annotated[str, typer.Argument(metavar="ID", help="A task or a group.", autocompletion=task_ids)],
    stat: Annotated[bool, typer.Option("--stat", help="Only which files changed, and by how much.")] = False,
    as_json: AsJson = False,
) -> None:
    """A task's changes: those of its running attempt, its unlanded work, or its commit. For a group, all its work.

    Example: papabot diff 004
    """
    from papabot.operations import look

    board = open_board()
    is_group = names_group(board.scan(), reference)
    found = look.diff(board, None if is_group else reference, reference if is_group else None, remember=True)
    name, work, of_group = found.name, found.work, found.of_group
    if as_json:
        data = found.cut_to(0) | {"complete": True}
        if work is None:
            print_json(data)
        elif stat:
            print_json(data | {"diff": work.changes.stat()})
        else:
            _print_json_with_patch(data, work.changes)
    elif work is None:
        print(f"{name} has no saved changes.", file=sys.stderr)
    elif stat:
        say(work.changes.stat())
    else:
        _print_patch(work.changes)
    if of_group and not as_json:
        _print_group_remarks(of_group)


def _print_group_remarks(found: "GroupChanges") -> None:
    """Say what has not landed, and what is missing. This comes last, where a long patch does not scroll it away."""
    sys.stdout.flush()
    if found.unlanded:
        print(f"This includes the unlanded work of {listed(sorted(found.unlanded), 12)}.", file=sys.stderr)
    for key, left_out in found.left_out.items():
        print(visible(f"{key} is left out: {left_out.reason}. See it with: papabot diff {key}"), file=sys.stderr)


def _print_patch(changes: "Changes") -> None:
    if not is_terminal():
        # The patch is written byte for byte, so that `git apply` accepts it.
        sys.stdout.buffer.writelines(changes.stream(binary=True))
        return
    for lines in _whole_lines(changes):
        say_diff(visible(lines))


def _print_json_with_patch(data: dict[str, object], changes: "Changes") -> None:
    """Print the data with the patch as its `diff`, without ever holding the whole patch."""
    others = {key: value for key, value in data.items() if key != "diff"}
    print(json.dumps(others, indent=2).removesuffix("\n}"), ',\n  "diff": "', sep="", end="")
    for number, lines in enumerate(_whole_lines(changes)):
        print(json.dumps("\n" + lines if number else lines)[1:-1], end="")
    print('"\n}')


def _whole_lines(changes: "Changes") -> Iterator[str]:
    """Yield the patch a few lines at a time, without the line break that follows them."""
    unread = bytearray()
    for chunk in changes.stream():
        lines, line_break, rest = chunk.rpartition(b"\n")
        if line_break:
            yield (unread + lines).decode(errors="surrogateescape")
            unread.clear()
        unread += rest
