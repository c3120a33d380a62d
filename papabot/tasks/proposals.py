"""Reads the tasks that an agent proposes in its result, and stores them with its own task until they are added."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from papabot.core.errors import BadInput, Refused
from papabot.core.message import Cause, Message
from papabot.core.names import Key
from papabot.core.roles import DEV
from papabot.core.settings import TaskSettings
from papabot.core.text import listed, one_line
from papabot.tasks import lifecycle
from papabot.tasks.history import USER
from papabot.tasks.plan import NewTask, read_plan, titles_in
from papabot.tasks.snapshot import TaskSnapshot
from papabot.tasks.state import Concern, Proposal, TaskState

MAX_PROPOSALS = 8
_MAX_CHARACTERS = 20_000


def submit(
    snapshot: TaskSnapshot,
    key: Key,
    state: TaskState,
    commit: str | None,
    reply: Message,
    now: float,
    rules: TaskSettings,
) -> TaskState:
    """End the running attempt with a result that has `tasks`.

    If they cannot be used, the work still counts and a note names them. A split has no work, so its attempt fails.
    """
    result, is_split = reply.metadata.result, reply.metadata.is_split
    items, by = (result and result.tasks) or (), state.worker or USER
    role, agent = (state.claim.role, state.claim.agent) if state.claim else (DEV, None)
    try:
        tasks, remarks = _read(snapshot, key, state, items, is_split=is_split)
    except (Refused, BadInput) as error:
        flaw = f"{error}. It named: {listed(titles_in(items), 20) or 'nothing'}"
        if is_split:
            return lifecycle.fail(state, Cause.FAILED, f"its split cannot be used: {flaw}", by, now, rules)
        tasks, remarks = [], [f"its proposal was not added: {flaw}"]
    state = with_remarks(state, role, remarks)
    if tasks:
        proposer = f"{agent or by} as {role}"
        proposal = Proposal(tasks=tuple(tasks), is_split=is_split, by=proposer, summary=one_line(reply.content, 300))
        titles = (*state.proposed, *(title_key(task.title) for task in tasks))
        state = state.replace(proposed=titles, proposals_to_add=(*state.proposals_to_add, proposal))
    if is_split and tasks:
        return lifecycle.split(state, commit, reply, [task.title for task in tasks], now, rules)
    if is_split and not rules.allow_empty:
        reason = "the agent changed nothing, and proposed only what it had proposed before"
        return lifecycle.fail(state, Cause.FAILED, reason, by, now, rules)
    return lifecycle.submit(state, commit, reply, now, rules)


def _read(
    snapshot: TaskSnapshot, key: Key, state: TaskState, items: Sequence[object], *, is_split: bool
) -> tuple[list[NewTask], list[str]]:
    """Return the new tasks, and remarks on what was left out. Raises Refused or BadInput."""
    tasks, dropped = read_plan(items)
    dropped += ["checks"] if any(task.keys["checks"] for task in tasks) else []
    remarks = [f"its proposal has {listed(dropped, 10)}, which an agent may not set"] if dropped else []
    for task in tasks:
        if len(str(task.keys["description"])) > _MAX_CHARACTERS:
            raise Refused(f'"{one_line(task.title, 80)}" is described in over {_MAX_CHARACTERS:,} characters')
        for other in (snapshot.find(reference) for reference in task.after if "/" in reference):
            if is_split and snapshot.comes_after(other, key):
                raise Refused(f"dependency cycle: {key} needs its parts, and a part needs {other}")
    tasks = [replace(t, title=one_line(t.title, 200), keys={"description": t.keys["description"]}) for t in tasks]
    tasks, room = without_known(tasks, dict.fromkeys(state.proposed)), MAX_PROPOSALS - len(state.proposed)
    if len(tasks) > room:
        limit = f"a task may propose at most {MAX_PROPOSALS} in all"
        if is_split:
            raise Refused(limit)
        # Predecessors come first, so those that are kept need none of the others.
        remarks.append(f"{limit}, so these were not added: {listed((task.title for task in tasks[room:]), 20)}")
    return tasks[:room], remarks


def title_key(title: str) -> str:
    """Return the form in which titles are compared."""
    return one_line(title).casefold().rstrip(".")


def without_known(tasks: Sequence[NewTask], known: Mapping[str, str | None]) -> list[NewTask]:
    """Leave out each task whose title is known or repeated. `known` gives the task that takes its place, if any."""
    by_title, labels, kept = dict(known), dict[str, str | None](), []
    for task in tasks:
        if (title := title_key(task.title)) not in by_title:
            by_title[title] = task.label
            kept.append(replace(task, after=[found for name in task.after if (found := labels.get(name, name))]))
        labels[task.label] = by_title[title]
    return kept


def with_remarks(state: TaskState, role: str, remarks: Sequence[str]) -> TaskState:
    """Put what became of a proposal among the task's notes, which the report shows."""
    notes = (Concern(role=role, text=one_line(remark, 2000)) for remark in remarks)
    return state.replace(concerns=tuple(dict.fromkeys([*notes, *state.concerns])))
