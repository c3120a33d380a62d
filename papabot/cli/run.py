"""`papabot run` works through the board with a coordinator and executors in one process."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated

import typer

from papabot.board.board import Board
from papabot.cli import overview
from papabot.cli.base import AgentName, AsJson, open_board
from papabot.cli.errors import report_errors
from papabot.cli.output import Part, Styled, print_json, say, show_lines, table
from papabot.cli.progress import Progress
from papabot.core.errors import BadInput
from papabot.core.settings import Settings
from papabot.core.text import plural
from papabot.core.times import format_duration
from papabot.core.usage import dollars
from papabot.reports.as_json import status_json, task_json
from papabot.reports.view import View
from papabot.scheduling.wait_reasons import describe_pause
from papabot.tasks.entry import Entry
from papabot.tasks.pull_request import PullStatus
from papabot.tasks.risks import RiskKind


def run(
    jobs: Annotated[
        int | None,
        typer.Option("-j", "--jobs", min=1, max=256, metavar="N", help="Executors. Default: those configured, or 2."),
    ] = None,
    agent: AgentName = None,
    budget: Annotated[
        float | None,
        typer.Option(
            min=0, metavar="USD", help="Stop all of the board's agents once this is spent. It replaces daily_budget."
        ),
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Wait for new tasks and for people, until Ctrl-C or the end of the budget.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Work through the board with a coordinator and executors, until nothing more can move.

    Exits 0 only if no task is unfinished and there is no problem.

    Example: papabot run -j 4 --agent claude --budget 20
    """
    raise typer.Exit(run_board(open_board(), jobs, agent, budget, watch=watch, as_json=as_json))


def run_board(
    board: Board,
    jobs: int | None,
    agent: str | None,
    budget: float | None = None,
    *,
    watch: bool = False,
    as_json: bool = False,
) -> int:
    """Run a coordinator and executors until nothing can move, print the result, and return the exit code."""
    from papabot.reports.report import make_report
    from papabot.runner import Runner, executor_names

    progress = Progress(board, quiet=as_json)
    with Runner(board, budget) as runner:
        runner.add_coordinator(until="unable" if watch else "at rest")
        for executor in executor_names(board.settings, jobs):
            runner.add_executor(executor, agent, lambda worker: worker.serve(patient=watch))
        for name, loaded in runner.agents.items():
            if not as_json and (payer := getattr(loaded, "payer", None)):
                say(Styled(f"Agent {name} is paid for by {payer}.", "dim"))
        for name, pause in board.rate_limits.pauses().items():
            if not as_json and name in runner.agents and pause.until > (now := board.clock()):
                say(Styled(f"Agent {name} is {describe_pause(pause, now)}. `papabot resume` ends the pause.", "yellow"))
        if watch and not as_json:
            say(Styled("Watching the board. Ctrl-C ends the run.", "dim"))
        with progress.showing():
            runner.work(progress.observe)
    view = View(board, board_state=runner.final_state())
    spent, unpriced = runner.budget.spending.in_run, runner.budget.spending.run.unpriced_agent
    landed = list(filter(None, map(view.snapshot.entries.get, progress.approved)))
    risks = make_report(board, progress.started, view=view).risks
    if as_json:
        more = {"landed": [task_json(view, entry) for entry in landed], "risks": list(map(asdict, risks))}
        print_json(status_json(view) | more | {"spent": spent and spent.model_dump()})
    else:
        _show_landed(view, landed)
        show_lines(overview.needs_you(view))
        # The other two kinds have lines of their own here.
        show_lines(overview.risks([risk for risk in risks if risk.kind not in (RiskKind.FLAKY, RiskKind.UNCHECKED)]))
        show_lines([*overview.checks(view), *overview.pull_requests(view), *overview.waiting(view, 10)])
        if not watch and any(pull.status == PullStatus.OPEN for pull in view.pull_requests):
            say(Styled("To keep following CI, reviews and merges: papabot run --watch", "dim"))
        if runner.budget.ends_the_run and not unpriced and not view.is_done:
            say(Styled(f"The budget of {dollars(budget or 0)} is spent, so the run has stopped.", "yellow"))
        elapsed = format_duration(board.clock() - progress.started)
        say(f"{overview.counts(view)} · {elapsed} · {spent or 'no agent was used'}")
    if unpriced and not view.is_done:
        runner.errors.append(_unpriced_error(unpriced, board.settings))
    return report_errors(runner.errors) or int(not view.is_done)


def _unpriced_error(agent: str, settings: Settings) -> BadInput:
    own = settings.agents.get(agent)
    model = (own and own.model) or agent
    table = f"[models.{model}]" if model in settings.models else f"[agents.{agent}]"
    if ":" in model and not (own and (own.preset or own.command)):
        table = "a [models.NAME] table"
    fix = f'Set "input_price" and "output_price" in {table}'
    if own and own.command and not own.preset:
        fix += ' and have it report its tokens, or have it report its "cost"'
    return BadInput(f"the cost of agent {agent} is unknown, so --budget has stopped the run. {fix}")


def _show_landed(view: View, entries: Sequence[Entry]) -> None:
    outcomes = [(entry, outcome) for entry in entries if (outcome := view.outcome(entry))]
    rows: list[list[Part]] = [
        [
            Styled(outcome.where, "yellow"),
            str(entry.key),
            entry.summary.title + " (unchecked)" * (not entry.summary.checked),
        ]
        for entry, outcome in outcomes
    ]
    verb = "Landed" if all(outcome.is_on_branch for _, outcome in outcomes) else "Finished"
    say()
    say(Styled(f"{verb} {plural(len(rows), 'task')}", "green" if rows else "bold"))
    show_lines([*table(rows, "  "), ""])
