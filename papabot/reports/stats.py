"""Computes statistics for executors, roles and projects from the board's history."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any, NamedTuple

from papabot.board.board import Board
from papabot.core.names import Key
from papabot.core.roles import DEV
from papabot.core.text import plural
from papabot.core.times import format_duration, parse_instant
from papabot.core.usage import Usage, total
from papabot.process.progress import with_progress
from papabot.tasks.entry import Entry
from papabot.tasks.history import HAND, Status, TransitionCause
from papabot.tasks.snapshot import TaskSnapshot
from papabot.tasks.state import TaskState

# This stands for the executor and the role of the calls that made a plan.
PLANNING = "planning"


class Sample(NamedTuple):
    """Holds the figures of one attempt that has ended."""

    key: Key
    executor: str
    role: str
    start: float
    seconds: float
    waited: float | None
    succeeded: bool | None
    usage: Usage | None
    # Whether it began before a predecessor had landed, and whether waiting for that would have saved it.
    is_early: bool = False
    is_wasted: bool = False


def samples(board: Board, snapshot: TaskSnapshot, project: str | None = None) -> Iterator[Sample]:
    """Yield a sample for every finished attempt on the board, or in one project."""
    entries = [entry for key, entry in snapshot.entries.items() if project in (None, key.project)]
    for entry in with_progress(entries, "Counting the attempts"):
        yield from samples_of(board, snapshot, entry)
    yield from planning_samples(board, entries)


def planning_samples(board: Board, entries: Iterable[Entry]) -> Iterator[Sample]:
    """Yield a sample for each reply of a planner or its panel. Every task of a plan has those in its thread."""
    plans = {str(e.document["plan"]): e for e in entries if e.summary.group and e.document.get("plan")}
    for entry in plans.values():
        for message in board.threads.read(entry.key):
            facts, end = message.metadata, message.created_at or 0
            if facts.attempt is None and facts.duration is not None:
                start, succeeded = end - facts.duration, message.msg_type != "error"
                yield Sample(entry.key, PLANNING, PLANNING, start, facts.duration, None, succeeded, facts.usage)


def samples_of(board: Board, snapshot: TaskSnapshot, entry: Entry) -> Iterator[Sample]:
    if not entry.summary.has_state:
        return
    state, attempts = entry.state, entry.state.attempts
    # The first release kept each attempt's usage only in the thread.
    lacks_usage = state.usage and any(attempt.claim.attempt not in state.attempt_usage for attempt in attempts)
    thread = board.threads.read(entry.key) if lacks_usage else []
    repeats = _repeats_for_predecessors(state)
    for claim, end, succeeded, before in attempts:
        is_early = any(_was_unlanded(snapshot, key, claim.at) for key in entry.summary.predecessors)
        is_dropped = state.status is Status.CANCELLED or claim.attempt <= state.keep_refs_through
        ready_at = before.at if before else _ready_at(snapshot, entry)
        yield Sample(
            key=entry.key,
            executor=claim.by or HAND,
            role=claim.role or DEV,
            start=claim.at,
            seconds=max(end.at - claim.at, 0),
            waited=None if ready_at is None else max(claim.at - ready_at, 0),
            succeeded=succeeded,
            usage=state.attempt_usage.get(claim.attempt)
            or total(m.metadata.usage for m in thread if m.metadata.attempt == claim.attempt),
            is_early=is_early,
            is_wasted=claim.attempt in repeats or (is_early and is_dropped),
        )


def _was_unlanded(snapshot: TaskSnapshot, key: Key, at: float) -> bool:
    """Whether the task had started, and not landed, at this time."""
    if (entry := snapshot.entries.get(key)) and entry.status is Status.APPROVED and entry.since <= at:
        return False
    steps = [step for step in (snapshot.state(key) or TaskState()).history if step.at <= at]
    return bool(steps) and steps[-1].status is not Status.APPROVED


def _repeats_for_predecessors(state: TaskState) -> set[int]:
    """Return the attempts that did a stage again because a predecessor had changed."""
    found, done, to_repeat = set[int](), set[str | None](), set[str | None]()
    for step in state.history:
        if step.cause is TransitionCause.PREDECESSOR_CHANGED:
            to_repeat = done.copy()
        elif step.cause in (TransitionCause.REVISE, TransitionCause.LANDED) or step.status is Status.FAILED:
            # What follows has a cause of its own.
            to_repeat = set()
        elif step.status is Status.RUNNING:
            if step.role in to_repeat:
                found.add(step.attempt)
                to_repeat.remove(step.role)
            done.add(step.role)
    return found


def _ready_at(snapshot: TaskSnapshot, entry: Entry) -> float | None:
    """Return when the task first became ready: when it was created, or when its last predecessor landed."""
    before = (snapshot.entries.get(key) for key in entry.summary.predecessors)
    times = [other.since for other in before if other and other.status is Status.APPROVED]
    with suppress(KeyError, ValueError, TypeError):
        times.append(parse_instant(entry.document["created_at"]))
    return max(times, default=None)


def summary(group: Sequence[Sample]) -> dict[str, Any]:
    """Sum up a group of attempts as counts, a success rate, times and costs."""
    usage = total(sample.usage for sample in group)
    # Beside attempts, planning adds only its cost.
    group = [sample for sample in group if sample.role != PLANNING] or group
    seconds = sorted(sample.seconds for sample in group)
    judged = [sample.succeeded for sample in group if sample.succeeded is not None]
    waits = [sample.waited for sample in group if sample.waited is not None]
    return {
        "tasks": len({sample.key for sample in group}),
        "attempts": len(group),
        "success_rate": fmean(judged) if judged else None,
        "mean_seconds": fmean(seconds) if seconds else None,
        "p95_seconds": seconds[math.ceil(0.95 * len(seconds)) - 1] if seconds else None,
        "mean_wait_seconds": fmean(waits) if waits else None,
        "tokens": usage.tokens if usage else 0,
        "cost": usage.cost if usage else 0.0,
        "cost_is_partial": bool(usage and usage.partial),
    }


def stats(found: Sequence[Sample]) -> dict[str, dict[str, dict[str, Any]]]:
    """Sum up the attempts by executor, by role and by project."""
    groups: dict[str, dict[str, list[Sample]]] = {
        name: defaultdict(list) for name in ("executors", "roles", "projects")
    }
    for sample in found:
        for table, name in zip(groups.values(), (sample.executor, sample.role, sample.key.project), strict=True):
            table[name].append(sample)
    return {kind: {name: summary(table[name]) for name in sorted(table)} for kind, table in groups.items()}


def early_starts(found: Sequence[Sample]) -> dict[str, Any]:
    """Count all runs, those that started early, and those that early starts have wasted, with their cost."""
    wasted = summary([sample for sample in found if sample.is_wasted])
    return {
        "runs": sum(sample.role != PLANNING for sample in found),
        "early_runs": sum(sample.is_early for sample in found),
        "wasted_runs": wasted["attempts"],
        "wasted_tokens": wasted["tokens"],
        "wasted_cost": wasted["cost"],
    }


def early_starts_in_words(counts: dict[str, Any]) -> str:
    """Return a sentence about `early_starts`, or nothing if there were none."""
    if not counts["early_runs"] and not counts["wasted_runs"]:
        return ""
    cost = f", {Usage(cost=counts['wasted_cost']).price}" if counts["wasted_cost"] else ""
    wasted = f"{plural(counts['wasted_runs'], 'run')} ({counts['wasted_runs'] / counts['runs']:.0%}{cost})"
    return f"{counts['early_runs']} of {counts['runs']} runs started early. Early starts wasted {wasted}."


HEADINGS = ("tasks", "attempts", "success", "mean", "p95", "wait", "tokens", "cost")


def in_words(row: dict[str, Any]) -> list[str]:
    """Format a summary as table cells, in the order of HEADINGS."""
    times = (row[name] for name in ("mean_seconds", "p95_seconds", "mean_wait_seconds"))
    cost = Usage(cost=row["cost"], partial=row["cost_is_partial"]).price
    rate = "-" if row["success_rate"] is None else f"{row['success_rate']:.0%}"
    return [
        str(row["tasks"]),
        str(row["attempts"]),
        rate,
        *("-" if t is None else format_duration(t) for t in times),
        f"{row['tokens']:,}",
        cost,
    ]
