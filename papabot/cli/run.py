"""run, coordinate, execute, pause and resume."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from papabot.board.board import Board
from papabot.board.layout import bus_url, find_workspace, read_settings
from papabot.cli import overview
from papabot.cli.base import AgentName, As, AsJson, Bus, folder, name, open_board
from papabot.cli.output import Styled, complain, print_json, say, show, table
from papabot.cli.progress import Progress
from papabot.core.errors import PapabotError, Problem, describe
from papabot.core.text import plural
from papabot.core.times import format_duration
from papabot.core.usage import dollars
from papabot.reports.status import View
from papabot.tasks.transition_feed import TransitionFeed

if TYPE_CHECKING:
    from papabot.executor.loop import Executor

log = logging.getLogger(__name__)
_Project = Annotated[str | None, typer.Argument(parser=name, metavar="[PROJECT]", help="Default: the whole board.")]


def run(
    jobs: Annotated[
        int | None,
        typer.Option("-j", "--jobs", min=1, max=256, metavar="N", help="Executors. Default: those configured, or 2."),
    ] = None,
    agent: AgentName = None,
    budget: Annotated[
        float | None, typer.Option(min=0, metavar="USD", help="Start no more work once this is spent.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Work through the board with a coordinator and executors, until nothing more can move.

    Exits 0 only if no task is unfinished and there is no problem.

    Example: papabot run -j 4 --agent claude --budget 20
    """
    raise typer.Exit(run_board(open_board(), jobs, agent, budget, as_json=as_json))


def run_board(
    board: Board, jobs: int | None, agent: str | None, budget: float | None = None, *, as_json: bool = False
) -> int:
    from papabot.runner import Runner, executor_names

    progress = Progress(board, quiet=as_json)
    with Runner(board, budget) as runner:
        runner.add_coordinator(until="at rest")
        for executor in executor_names(board.settings, jobs):
            runner.add_executor(executor, agent, lambda worker: worker.serve(patient=False))
        with progress.showing():
            errors = runner.work(progress.observe)
    view = View(board, board_state=runner.final_state())
    status, spent = view.status(), runner.budget.spent
    entries = (view.snapshot.entries.get(item.key) for item in progress.approved)
    landed = [view.task(entry) for entry in entries if entry]
    if as_json:
        print_json(status | {"landed": landed, "spent": spent and spent.model_dump()})
    else:
        rows = (
            [
                Styled((task["commit"] or "no commit")[:10], "yellow"),
                task["id"],
                task["task"] + ("" if task["checked"] else " (unchecked)"),
            ]
            for task in landed
        )
        say()
        say(Styled(f"Landed {plural(len(landed), 'task')}", "green" if landed else "bold"))
        show([*table(rows, "  "), "", *overview.needs_you(status), *overview.waiting(status, 10)])
        if runner.budget.is_exhausted and not view.is_done:
            say(Styled(f"The budget of {dollars(budget or 0)} is spent, so no more work was started.", "yellow"))
        elapsed = format_duration(board.clock() - progress.started)
        say(f"{overview.counts(status)} · {elapsed} · {spent or 'no agent was used'}")
    return _report(errors) or int(not view.is_done)


def coordinate(once: Annotated[bool, typer.Option("--once", help="One whole sweep, then stop.")] = False) -> None:
    """Land what passes the checks, retry what failed, and keep the board's history. One per board.

    Example: papabot coordinate & papabot execute --as executor-a
    """
    from papabot.runner import Runner

    board = open_board()
    logging.getLogger("papabot").setLevel(logging.INFO)
    feed = TransitionFeed(since=board.clock() - 0.001)

    told: set[Problem] = set()

    def tell() -> float:
        board_state = board.state()
        for item in feed.read(board_state.snapshot):
            log.info("%s", item)
        for problem in set(board_state.problems) - told:
            log.warning("%s", problem)
        told.intersection_update(board_state.problems)
        told.update(board_state.problems)
        return 3600

    with Runner(board) as runner:
        runner.add_coordinator(until="swept" if once else "stopped")
        log.info("coordinating %s", board.workspace.board)
        raise typer.Exit(_report(runner.work(tell)))


def execute(
    executor: As,
    agent: AgentName = None,
    role: Annotated[
        list[str] | None, typer.Option(parser=name, metavar="R", help="Serve only this role. Repeatable.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="At most one attempt; exit 3 if there is none.")] = False,
    bus: Bus = None,
) -> None:
    """Claim ready tasks and do them, one at a time, each in a git worktree.

    Example: papabot execute --as executor-a
    """
    from papabot.runner import Runner

    logging.getLogger("papabot").setLevel(logging.INFO)

    def duty(worker: "Executor") -> None:
        if once:
            worker.once()
        else:
            log.info("%s is ready", executor)
            worker.serve()

    workspace = find_workspace(folder.get(), required=False)
    # Beside a board, a bus in the settings is the coordinator's.
    if url := bus or (None if workspace.board.is_dir() else bus_url(read_settings(workspace))):
        from papabot.remote.execute import execute_remotely

        return execute_remotely(workspace, url, executor, agent, role or (), duty, 15 if once else float("inf"))
    with Runner(open_board()) as runner:
        runner.add_executor(executor, agent, duty, role or ())
        raise typer.Exit(_report(runner.work()))


def pause(project: _Project = None) -> None:
    """Start no more tasks. Those under way finish and land.

    Example: papabot pause simple-blog
    """
    board = open_board()
    board.prepare()
    board.pause(project and board.projects.choose(project))
    say(f"Paused {project or 'the board'}. To go on: papabot resume {project or ''}".rstrip())


def resume(project: _Project = None) -> None:
    """End a pause, whether you made it or a run of failures did.

    Example: papabot resume
    """
    board = open_board()
    board.prepare()
    board.resume(project and board.projects.choose(project))
    say(f"Resumed {project or 'the board'}.", " The whole board is still paused." if board.is_paused else "")


def _report(errors: Sequence[BaseException]) -> int:
    """The exit code for what stopped members of a team."""
    for error in errors:
        if not isinstance(error, PapabotError | OSError):
            raise error
    # Every executor stops for the same reason, so it is given once.
    for text in dict.fromkeys(map(describe, errors)):
        complain(text)
    return max((error.exit_code if isinstance(error, PapabotError) else 1 for error in errors), default=0)
