"""The title and the body of a pull request."""

import itertools
import re
from collections.abc import Sequence

from papabot.board.board import Board
from papabot.core.forge_text import MARK, inert_title
from papabot.core.group_names import is_named_after
from papabot.core.markdown import code, inline, paragraphs
from papabot.core.text import abridged, listed
from papabot.scheduling.groups import GroupId, Groups
from papabot.secrets.redaction import Filter
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status
from papabot.tasks.pull_request import PullStatus
from papabot.tasks.risks import RiskKind, tasks_by_risk

_BODY_START, _BODY_END = f"{MARK}: start -->", f"{MARK}: end -->"
_OWN_PART = re.compile(f"(?s){_BODY_START}.*{_BODY_END}")
# A forge takes about 65,000 characters for a body. Each section is kept within this.
_SECTION_CHARACTERS = 8000
_TEXT_CHARACTERS = 2000
_AGENT_REVIEWS = "The reviews named here were an agent's, not a person's. "
_HOW_TO_CALL = (
    "To call the agent, comment on a line, ask for changes in a review, or write `/papabot` in a comment. "
    "It hears only people who may push, and other comments call nobody."
)


def title(board: Board, groups: Groups, group: GroupId) -> str:
    """Return a title that is fit to be the subject of the squashed commit. With no work left, there is none."""
    unmerged = _unmerged(groups, group)
    # An answer to a review or a merge of the base does not change what the pull request is about.
    work = [e for e in unmerged if not (e.task.generated_for.answers or e.task.generated_for.merge)] or unmerged[:1]
    if not work:
        return ""
    tasks = sorted([*unmerged, *groups.unfinished(group)], key=lambda entry: entry.key, reverse=True)
    given = next((text for entry in tasks if isinstance(text := entry.document.get("group_title"), str)), "")
    # An issue's task has no commit of its own if it was split into others.
    own = (e for e in groups.members(group) if e.task.generated_for.issue and not e.task.generated_for.answers)
    issues = (e.task.title for e in own if e in work or not (e.summary.landed or groups.is_given_up(e)))
    subject = board.projects.open(group.project).repository.log(work[0].summary.landed or "")[0].subject
    # A name that papabot has made up is the start of the first task's title and a random suffix.
    name = subject if is_named_after(group.name, work[0].task.title) else group.name
    found = inherited_title(groups, group) or given.strip() or (subject if len(work) == 1 else next(issues, name))
    return inert_title(board.filter(group.project)(found))


def inherited_title(groups: Groups, group: GroupId) -> str | None:
    """Return the title that a person gave to the closed pull request which the group's next one replaces."""
    record = groups.record(group)
    for pull in record.pull_requests[-1:]:
        is_replaced = pull.status in (PullStatus.CLOSED, PullStatus.MERGED_ELSEWHERE) and pull is not record.current(
            group.name
        )
        if is_replaced and pull.title not in pull.own_titles and not set(pull.commits) <= set(record.dropped):
            return pull.title
    return None


def _unmerged(groups: Groups, group: GroupId) -> list[Entry]:
    """Return the tasks whose work waits. In place of one that only carries a commit, it is the one that made it."""
    by_commit = {entry.summary.landed: entry for entry in groups.members(group) if entry.summary.landed}

    def origin(entry: Entry) -> Entry:
        earlier = by_commit.get(entry.task.generated_for.cherry_pick or "")
        return origin(earlier) if earlier and earlier.key < entry.key else entry

    carried = (entry for entry in groups.unfinished(group) if entry.task.generated_for.cherry_pick)
    return sorted({origin(entry) for entry in (*groups.unmerged(group).values(), *carried)}, key=lambda e: e.since)


def body(board: Board, groups: Groups, group: GroupId, old: str = "") -> str:
    """Return what a reviewer needs to know of the group, with what people have written around it in the old body."""
    members, record, landed = groups.members(group), groups.record(group), list(groups.unmerged(group).values())
    # Each text is filtered before it is cut or escaped, since the filter would no longer recognise a secret then.
    pull, secrets = groups.pull_request(group), board.filter(group.project)
    # A task that was cancelled before an earlier pull request's last commit belongs to that one.
    since = max((entry.since for entry in members if entry.summary.landed in record.merged), default=0)
    cancelled = (e for e in members if e.status is Status.CANCELLED and e.since > since and not _is_routine(e))
    forced = (e for e in members if e.summary.landed in record.dropped and e.summary.branch == groups.branch(group))
    work = [entry for entry in landed if not _is_routine(entry)]
    lead = _summary(work[0], secrets) if work and len({_summary(entry, secrets) for entry in work}) == 1 else ""
    request = next(filter(None, (board.threads.origin(entry).request for entry in landed)), "")
    sections = {
        "Look at": _risks(landed, secrets),
        "Left out": [
            *(f"- {_name(entry, secrets)}: cancelled" for entry in cancelled),
            *(f"- {_name(e, secrets)}: forced off the branch" for e in forced if not e.task.generated_for.merge),
        ],
        "Unfinished": [f"- {_name(entry, secrets)}" for entry in groups.unfinished(group) if not _is_routine(entry)],
        "Landed": _landed(landed, pull.copies if pull else {}, lead, secrets),
        "Request": [paragraphs(abridged(secrets(request), _TEXT_CHARACTERS), "> ")] if request else [],
    }
    blocks = [paragraphs(lead), *(f"Closes #{issue}" for issue in _issues(groups, group))]
    for heading, items in sections.items():
        blocks += [f"## {heading}", "\n".join(_within_budget(items)).rstrip()] if items else []
    blocks += ["---", (_AGENT_REVIEWS if any(entry.state.reviewers for entry in landed) else "") + _HOW_TO_CALL]
    text = "\n\n".join(filter(None, blocks))
    own = f"{_BODY_START}\n\n{text}\n\n{_BODY_END}"
    return _OWN_PART.sub(lambda _: own, old) if _OWN_PART.search(old) else f"{old}\n\n{own}".strip()


def _is_routine(entry: Entry) -> bool:
    """Whether the task only answers feedback or merges the base."""
    return bool(entry.task.generated_for.pull_request or entry.task.generated_for.merge)


def _issues(groups: Groups, group: GroupId) -> list[int]:
    kept = (entry.task.generated_for.issue for entry in groups.members(group) if not groups.is_given_up(entry))
    return list(dict.fromkeys(filter(None, kept)))


def _name(entry: Entry, secrets: Filter) -> str:
    return f"{inline(secrets(entry.task.title))} ({code(str(entry.key))})"


def _summary(entry: Entry, secrets: Filter) -> str:
    return abridged(secrets(entry.task.text if entry.task.reverts_commit else entry.state.summary), _TEXT_CHARACTERS)


def _risks(entries: Sequence[Entry], secrets: Filter) -> list[str]:
    risks = sorted(tasks_by_risk(entries).items(), key=lambda risk: list(RiskKind).index(risk[0][0]))
    labels = {kind: "An agent's review" if kind is RiskKind.REVIEW else kind.label for kind in RiskKind}
    return [
        f"- **{labels[kind]}** ({listed(map(code, tasks))}): {inline(secrets(text))}" for (kind, text), tasks in risks
    ]


def _landed(entries: Sequence[Entry], copies: dict[str, str | None], lead: str, secrets: Filter) -> list[str]:
    """List the commits that are on the branch. A summary is given once, however many of them share it."""
    said, items = {lead}, []
    for entry in entries:
        commit, summary = entry.summary.landed or "", "" if entry.task.generated_for.merge else _summary(entry, secrets)
        facts = [
            code(str(entry.key)),
            (copies.get(commit, commit) or "")[:10] or "since rewritten by a person",
            "reviewed by an agent" if entry.state.reviewers else "",
            "since reverted" if entry.summary.revert in [other.key.number for other in entries] else "",
        ]
        subject = entry.state.commit_message.strip().partition("\n")[0] or entry.task.title
        line = f"- **{inline(secrets(subject))}** ({', '.join(filter(None, facts))})"
        items.append(f"{line}\n\n{paragraphs(summary, '  ')}\n" if summary and summary not in said else line)
        said.add(summary)
    return items


def _within_budget(items: list[str]) -> list[str]:
    """Shorten a section that is too long: first to the first line of each item, then to fewer items."""
    if sum(map(len, items)) > _SECTION_CHARACTERS:
        items = [item.partition("\n")[0] for item in items]
    count = sum(length <= _SECTION_CHARACTERS for length in itertools.accumulate(map(len, items)))
    return items if count == len(items) else [*items[:count], f"- and {len(items) - count} more"]
