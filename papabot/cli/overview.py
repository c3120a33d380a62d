"""Draws the view for a terminal: the sections of `status`, which `run` also shows, and the result of an operation."""

from collections.abc import Sequence

from papabot.cli.output import Line, Part, Styled, line, print_json, say, styled_status, table
from papabot.core.text import listed, one_line, plural
from papabot.core.times import format_duration
from papabot.operations.result import TaskResult
from papabot.reports.needs import Need, NeedKind
from papabot.reports.pull_requests import PullRequestRow
from papabot.reports.view import FlakyCheck, Risk, View
from papabot.tasks.entry import Entry

_RED_HEAD_LINES = 8
_PULL_STYLES = {"open": "green", "merged": "magenta", "unopened": "yellow"}


def print_result(result: TaskResult, as_json: bool, effect: str = "") -> None:
    """Print what an operation has done, or else where it has left the task, and what a person can do next."""
    if as_json:
        print_json(result.data)
        return
    name, entry = Styled(str(result.key), "bold"), result.entry
    if effect:
        say(name, f": {effect}.")
    else:
        # The line that follows has the question.
        note = f": {entry.state.note}" if entry.state.note and not entry.state.question else ""
        say(name, " is in ", styled_status(entry.effective_status), f"/{note}")
    print_next_step(result)


def print_next_step(result: TaskResult) -> None:
    if (wait := result.view.waits.get(result.key)) and wait.action:
        say(f"{wait.reason} ", Styled(f"→ {wait.action}", "cyan"))


def needs_you(view: View) -> list[Line]:
    others = [need for need in view.needs if need.kind is not NeedKind.PROBLEM]
    return _section("Needs you", "yellow", needs(others)) + _section("Problems", "red", needs(view.problems))


def needs(found: Sequence[Need]) -> list[Line]:
    return [
        text
        for need in found
        for text in (
            line("  ", Styled(need.about, "bold"), f": {need.reason}"),
            line("    ", Styled(f"→ {need.action}", "cyan")),
        )
    ]


def risks(found: Sequence[Risk], most: int = 5) -> list[Line]:
    """Show the first risks. They stop nothing, so they are apart from what needs a person."""
    lines = [line("  ", Styled(listed(r.tasks, 3), "bold"), f": {one_line(r.text, 200)}") for r in found[:most]]
    more = f"and {len(found) - most} more: " if len(found) > most else ""
    return _section("Risks", "yellow", lines and [*lines, line(Styled(f"  {more}papabot report", "dim"))])


def at_work(view: View) -> list[Line]:
    board_state, rows = view.board_state, list[list[Part]]()
    names = {info.name: info.name + f" on {info.host}" * bool(info.host) for info in board_state.executors}
    for activity in view.at_work:
        entry, worker = view.snapshot.entries[activity.key], activity.worker or "coordinator"
        age = format_duration(round(board_state.now - activity.since))
        facts = ", ".join([f"{activity}, {age}", *setbacks(view, entry), *_built_on(view, entry)])
        rows.append([Styled(names.get(worker, worker), "cyan"), str(activity.key), activity.title, facts])
    rows += [[Styled("coordinator", "cyan"), name, "its branch", "being checked"] for name in view.heads_being_checked]
    busy = {activity.worker for activity in view.at_work}
    idle = [shown for name, shown in names.items() if name not in busy]
    return _section(
        "At work", "bold", table(rows, "  ") + [line(Styled(f"  idle: {listed(idle, 8)}", "dim"))] * bool(idle)
    )


def setbacks(view: View, entry: Entry) -> list[str]:
    """Count a task's failures and revisions. Its attempt number would mislead, since every stage is an attempt."""
    state, most = entry.state, entry.rules(view.board_state.settings).max_attempts
    failures = [f"failed {state.failures} of {most} times"] if state.failures else []
    return [*failures, plural(state.rounds, "revision")] if state.rounds else failures


def _built_on(view: View, entry: Entry) -> list[str]:
    return [f"built on {listed(keys, 3)}"] if (keys := view.built_on(entry)) else []


def checks(view: View) -> list[Line]:
    """Show each red branch with the end of its output, and the checks that were flaky in the last day."""
    lines = []
    for branch, red in view.board_state.red_heads.items():
        result = red.result
        failure = result.failed and result.failed.failure
        lines.append(line("  ", Styled(branch, "bold"), f" at {result.base[:10]}: {failure}"))
        lines += [line(Styled(f"    {text}", "dim")) for text in result.output.splitlines()[-_RED_HEAD_LINES:]]
        lines.append(line("    ", Styled(f"→ {view.head_log(branch)}", "cyan")))
        if red.has_moved:
            lines.append(line("    The branch has moved since, and its new head is not checked yet."))
        elif result.confined:
            lines.append(
                line("    Its checks ran in the sandbox. ", Styled("papabot doctor", "cyan"), " tries them outside.")
            )
    return _section("Red branch", "red", lines) + flaky(view.flaky)


def flaky(found: Sequence[FlakyCheck]) -> list[Line]:
    def times(check: FlakyCheck) -> str:
        return plural(check.times, "time") + (f", first with {check.task}" if check.task else "")

    rows = ([check.project, one_line(check.command, 80), times(check)] for check in found)
    return _section("Flaky checks", "yellow", table(rows, "  "))


def pull_requests(view: View) -> list[Line]:
    return _section("Pull requests", "bold", pull_request_table(view.pull_requests, "  "))


def pull_request_table(pulls: Sequence[PullRequestRow], indent: str = "") -> list[Line]:
    """Show each pull request on one line, and below it its group and address unless it has been merged."""
    rows: list[list[Part]] = [
        [
            Styled(pull.project + (f" #{pull.number}" if pull.number else ""), "bold"),
            Styled(pull.state, _PULL_STYLES.get(pull.status, "red")),
            one_line(pull.title, 50),
            Styled(pull.remark, "dim"),
        ]
        for pull in pulls
    ]
    lines = []
    for pull, row in zip(pulls, table(rows, indent), strict=True):
        place = line(Styled(f"{indent}  {pull.branch}  {pull.url or ''}".rstrip(), "dim"))
        lines += [row] if pull.status == "merged" else [row, place]
    return lines


def waiting(view: View, limit: int) -> list[Line]:
    rows: list[list[Part]] = [
        [str(e.key), e.summary.title, Styled("; ".join([view.waits[e.key].reason, *_built_on(view, e)]), "dim")]
        for e in view.waiting[:limit]
    ]
    lines = table(rows, "  ")
    if len(view.waiting) > limit:
        lines.append(line(Styled(f"  and {len(view.waiting) - limit} more: papabot list", "dim")))
    return _section("Waiting", "bold", lines)


def counts(view: View) -> str:
    return ", ".join(f"{count} {place}" for place, count in view.snapshot.counts.items() if count) or "no tasks"


def _section(title: str, style: str, lines: list[Line]) -> list[Line]:
    return [line(Styled(title, style)), *lines, line()] if lines else []
