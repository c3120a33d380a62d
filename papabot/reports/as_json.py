"""Writes the view as the JSON that `--json`, the HTTP API and MCP give."""

from dataclasses import asdict
from typing import Any

from papabot.core.times import format_instant
from papabot.reports.activity import is_being_checked
from papabot.reports.needs import Need, NeedKind
from papabot.reports.view import View
from papabot.scheduling.board_state import ExecutorInfo, RedHead
from papabot.tasks.entry import ARCHIVE, Entry
from papabot.tasks.history import FINISHED
from papabot.tasks.pull_request import PullRequest
from papabot.tasks.risks import risks_of

Data = dict[str, Any]


def task_json(view: View, entry: Entry) -> Data:
    """Return the keys of the task's file together with its state."""
    # The summary and the document are much cheaper to get than `entry.task`, which matters in a long list.
    document, summary, state, wait = entry.document, entry.summary, entry.state, view.waits.get(entry.key)
    outcome, activity = view.outcome(entry), view.activity(entry)
    landed = outcome is not None
    group = view.board_state.groups.of(entry)
    of_group = group and {
        "group": group.name,
        "pull_request": _pull_request(view.pull_request(entry)),
    }
    return (
        document
        | (of_group or {})
        | {
            "id": str(entry.key),
            "task_id": entry.key.id,
            "task": summary.title,
            "status": entry.effective_status.value,
            "executor": summary.requirements.executor,
            "file": summary.path,
            "archived": summary.folder == ARCHIVE,
            "layer": summary.layer,
            "predecessors": [str(key) for key in summary.predecessors],
            "ready": view.snapshot.is_ready(entry),
            **links_json(view, entry),
            "attempt": state.attempt,
            "failures": state.failures,
            "max_attempts": (document.get("max_attempts") and entry.task.max_attempts)
            or view.board_state.settings.project(entry.key.project).max_attempts,
            "rounds": state.rounds,
            "role": None if entry.status in FINISHED else view.board_state.role(entry),
            "worker": state.worker,
            "since": format_instant(entry.since),
            "waiting": wait and wait.reason,
            "action": wait and wait.action,
            "hold": state.hold and state.hold.cause.value,
            "checking": is_being_checked(view.board_state, entry),
            "checks": [result.model_dump(mode="json", exclude={"output"}) for result in state.check_results],
            "flaky": list(state.flaky),
            "commit": state.landed if landed else None,
            "checked": state.checked if landed else None,
            "usage": state.usage and state.usage.model_dump(),
            "filtered": state.filtered,
            "summary": state.summary,
            "feedback": state.feedback,
            "findings": state.findings,
            "message": state.commit_message or None,
            "notes": [concern.text for concern in state.concerns if not concern.risk],
            "risks": [{"kind": kind.value, "text": text} for kind, text in risks_of(state)],
            "user_notes": state.user_notes,
            "question": state.question or None,
            "reasoning": (state.question and state.reasoning) or None,
            "reverted_by": outcome and outcome.reverted_by and str(outcome.reverted_by),
            "pending_revert": outcome and outcome.pending_revert and str(outcome.pending_revert),
            "place": outcome and outcome.place.value,
            "activity": activity and activity.phase.value,
            "history": [step.model_dump(mode="json", exclude_none=True) for step in state.history],
        }
    )


def links_json(view: View, entry: Entry) -> Data:
    """Return what the task is built on, and the predecessors that it cannot land without."""
    return {
        "built_on": [str(key) for key in view.built_on(entry)],
        "changed_predecessors": [str(key) for key in view.changed_below(entry)],
        "waits_for": [str(key) for key in view.waits_for(entry)],
    }


def status_json(view: View) -> Data:
    board_state = view.board_state
    return {
        # The other two kinds have keys of their own.
        "needs_you": [need_json(n) for n in view.needs if n.kind not in (NeedKind.PROBLEM, NeedKind.SERVICE)],
        "risks": [asdict(risk) for risk in view.recent_risks],
        "problems": [problem_json(problem) for problem in view.problems],
        "notification_failures": view.notification_failures,
        "bus_failure": board_state.bus_failure,
        "counts": view.snapshot.counts,
        "coordinator": board_state.coordinator,
        "paused": board_state.board_paused,
        "paused_projects": dict(board_state.paused),
        "red_heads": {name: _red_head(view, name, red) for name, red in board_state.red_heads.items()},
        "checking_heads": view.heads_being_checked,
        "flaky": [asdict(check) for check in view.flaky],
        "pull_requests": [asdict(row) for row in view.pull_requests if row.is_current],
        "executors": [_executor(view, info) for info in board_state.executors],
        "active": [task_json(view, view.snapshot.entries[activity.key]) for activity in view.at_work],
        "waiting_count": len(view.waiting),
        "waiting": [
            {"id": str(e.key), "task": e.summary.title, "reason": view.waits[e.key].reason, **links_json(view, e)}
            for e in view.waiting
        ],
    }


def need_json(need: Need) -> Data:
    data: Data = {"tasks": [str(key) for key in need.tasks], "reason": need.reason, "action": need.action}
    if need.kind is NeedKind.PULL_REQUEST:
        names = ("subject", "project", "url", "group", "repairs_base")
        return data | {name: value for name in names if (value := getattr(need, name))}
    return data | {"reason": f"{need.subject}: {need.reason}"} if need.subject else data


def problem_json(problem: Need) -> Data:
    return {"file": problem.subject, "cause": problem.reason, "fix": problem.action}


def _pull_request(pull: PullRequest | None) -> Data | None:
    return {"number": pull.number, "url": pull.url, "status": pull.status.value} if pull else None


def _red_head(view: View, branch: str, red: RedHead) -> Data:
    return {
        "commit": red.result.base,
        "since": format_instant(red.since),
        "failure": red.result.failed and red.result.failed.failure,
        "output": red.result.output,
        "confined": red.result.confined,
        "has_moved": red.has_moved,
        "log": view.head_log(branch),
    }


def _executor(view: View, info: ExecutorInfo) -> Data:
    entry = next((entry for entry in view.board_state.running if view.board_state.executor_of(entry) is info), None)
    return info.model_dump(include={"name", "roles", "agent", "role_agents", "model", "host"}) | {
        "task": entry and str(entry.key),
        "finished_at": info.finished_at and format_instant(info.finished_at),
    }
