"""Writes a report as Markdown, and its head as a few lines of plain text."""

import time
from collections.abc import Sequence

from papabot.core.markdown import code, inline, paragraphs
from papabot.core.text import abridged, listed, one_line, plural
from papabot.reports.report import Change, LandedTask, ReportedNeed, WorkReport
from papabot.reports.view import Risk

_TEXT_CHARACTERS = 2000
_MAX_UNFINISHED = 20


def markdown(report: WorkReport) -> str:
    unfinished = [
        f"- {code(task.id)} {inline(task.title)}: {inline(task.remark or task.status)}" for task in report.unfinished
    ]
    changes = report.changes
    others = [change for change in changes if not change.pull_request]
    sections = {
        "Request": [paragraphs(abridged(report.request, _TEXT_CHARACTERS), "> ")] if report.request else [],
        "Needs you": [_need(need) for need in report.needs_you],
        "Risks": [_risk(risk) for risk in report.risks],
        "Pull requests": [_change(change) for change in changes if change.pull_request],
        "Landed": [_change(change, is_only=len(others) == 1) for change in others],
        "Unfinished": _first(unfinished, _MAX_UNFINISHED),
        "Cost": [_cost(report)],
    }
    blocks = [f"# {_title(report)}", f"{report.headline}."]
    for heading, items in sections.items():
        if items:
            blocks += [f"## {heading}", "\n".join(items)]
    return "\n\n".join(block.rstrip() for block in blocks) + "\n"


def head(report: WorkReport, most: int = 3) -> list[str]:
    """Return the headline, and the first few needs and risks, as plain lines."""
    needs = [f"Needs you: {about(need.tasks)}{one_line(need.reason, 200)}" for need in report.needs_you]
    risks = [f"{risk.kind.label}: {about(risk.tasks)}{one_line(risk.text, 200)}" for risk in report.risks]
    return [report.headline, *needs[:most], *risks[:most]]


def about(tasks: Sequence[str]) -> str:
    return f"{listed(tasks, 3)}: " if tasks else ""


def _title(report: WorkReport) -> str:
    since = time.strftime(" since %a %d %b %Y, %H:%M", time.localtime(report.since)) if report.since else ""
    return "Report" + (f" on {report.group}" if report.group else "") + since


def _need(need: ReportedNeed) -> str:
    subject = " ".join(filter(None, [listed(map(code, need.tasks)), inline(need.title)]))
    # A question may have several lines.
    reason = paragraphs(abridged(need.reason, _TEXT_CHARACTERS), "  ").lstrip()
    lines = [f"- {subject}: {reason}  " if subject else f"- {reason}  "]
    if need.reasoning:
        lines += [paragraphs(abridged(need.reasoning, _TEXT_CHARACTERS), "  > "), ""]
    return "\n".join([*lines, f"  → {code(need.action)}"])


def _risk(risk: Risk) -> str:
    return f"- **{risk.kind.label}** ({listed(map(code, risk.tasks))}): {inline(risk.text)}"


def _change(change: Change, *, is_only: bool = False) -> str:
    """Write a pull request or a group, with its tasks. Tasks in no group need a heading only beside others."""
    if pull := change.pull_request:
        number, facts = f"#{pull.number} " if pull.number else "", ", ".join(filter(None, [pull.state, pull.remark]))
        link = f"<{pull.url}>" if pull.url else code(pull.branch)
        heading = f"### {inline(number + pull.title)}\n\n{inline(facts[:1].upper() + facts[1:])}: {link}\n\n"
    elif change.group:
        heading = f"### {code(change.group)}\n\n"
    else:
        heading = "" if is_only else "### In no group\n\n"
    return (heading + "\n".join(map(_landed, change.tasks))).rstrip() + "\n"


def _landed(task: LandedTask) -> str:
    facts = [
        code(task.id),
        inline(task.where),
        "reviewed" if task.reviewers else "",
        f"reverted by {code(task.reverted_by)}" if task.reverted_by else "",
        f"to be reverted by {code(task.pending_revert)}" if task.pending_revert else "",
    ]
    line = f"- **{inline(task.title)}** ({', '.join(filter(None, facts))})"
    return f"{line}\n\n{paragraphs(abridged(task.summary, _TEXT_CHARACTERS), '  ')}\n" if task.summary else line


def _cost(report: WorkReport) -> str:
    return f"{plural(report.attempts, 'attempt')}, {report.usage or 'no agent was used'}."


def _first(items: list[str], count: int) -> list[str]:
    return items if len(items) <= count else [*items[:count], f"- and {len(items) - count} more"]
