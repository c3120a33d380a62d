"""Builds tasks and boards in memory, for table tests of the pure layers."""

from pathlib import Path

from papabot.core.agent_result import AgentResult
from papabot.core.check_results import CheckResult, CommandResult, Step
from papabot.core.message import Message, Metadata
from papabot.core.names import Key
from papabot.core.settings import Settings, TaskSettings
from papabot.scheduling.board_state import BoardState, ExecutorInfo, RedHead
from papabot.tasks import lifecycle
from papabot.tasks.entry import Entry, TaskFile
from papabot.tasks.file_name import parse_file_name
from papabot.tasks.history import Status, TransitionCause
from papabot.tasks.snapshot import SnapshotBuilder
from papabot.tasks.state import Claim, Hold, HoldCause, Passed, TaskState
from papabot.tasks.task import parse_task

NOW = 1_000_000.0
HEAD, WORK = "a" * 40, "b" * 40
EXECUTOR = ExecutorInfo(name="a", instance="a", agent="claude")


def key(number):
    return Key("app", number)


def entry(number=1, state=None, *, folder=None, archived=False, changed_at=0.0, **keys):
    """A task whose file is in step with its state, unless `folder` or `status` says otherwise."""
    status = state.status if state else Status.PENDING
    history = [step.model_dump(mode="json") for step in state.history] if state else []
    document = {"task_id": number, "task": f"Task {number}", "project": "app", "status": status, "history": history}
    task, name = parse_task(document | keys), f"20270101-{keys.get('project', 'app')}-{number:03d}-1-0-task.json"
    folder = Status(folder or status)
    file = TaskFile(Path(folder, name), folder, archived, parse_file_name(name, task.key), task, {}, b"", changed_at)
    return Entry(file, state and state.replace(file=state.file or name))


def snapshot(*entries):
    builder = SnapshotBuilder()
    for item in entries:
        builder.put(item.key, item)
    return builder.snapshot()


def board(*entries, settings=None, executors=(EXECUTOR,), coordinator=True, **facts):
    settings = Settings.model_validate(settings or {})
    return BoardState(NOW, snapshot(*entries), settings, executors, coordinator, **facts)


def reply(content="Done", *, question=False, **metadata):
    if verdict := metadata.pop("verdict", None):
        metadata["result"] = AgentResult(verdict=verdict)
    kind = "query" if question else "result"
    return Message(msg_type=kind, from_agent="a", to_agent="b", content=content, metadata=Metadata(**metadata))


def running(state=None, role="dev", *, at=NOW - 100, executor="a", agent="claude"):
    claim = Claim(executor=executor, instance=executor, agent=agent, role=role, edits=role in ("dev", "test"))
    return lifecycle.start(state or TaskState(), claim, at, clean=False)


def handed_in(state=None, pipeline=("dev",), *, at=NOW - 50):
    """A task whose dev stage is done."""
    return lifecycle.submit(running(state, at=at - 1), WORK, reply(), at, TaskSettings(pipeline=pipeline))


def moved(status, state=None, *, cause=TransitionCause.REQUESTED, note="", at=NOW - 10):
    return lifecycle.move(state or TaskState(), Status(status), cause, "user", note, at)


def run(*, fails=None, at=0.0, seconds=1.0, step=Step.CHECK, commands=("test",), **facts):
    """One run of the checks, which ends at the command that `fails` names."""
    results = []
    for command in commands:
        failure = f"check `{command}` exited 1" if command == fails else None
        results.append(CommandResult(step=step, command=command, started_at=at, seconds=seconds, failure=failure))
        if failure:
            break
    return CheckResult(**{"fingerprint": "f", "tree": "t", "base": HEAD} | facts, started_at=at, commands=results)


def red(**facts):
    return {"app": RedHead(**{"result": run(fails="test"), "since": NOW - 60} | facts)}


def held_on_red(state=None):
    return handed_in(state, at=NOW - 70).replace(hold=Hold(cause=HoldCause.RED_HEAD, detail="red", branch="app"))


def passed(state, **works):
    """Work that has passed its checks, on the unlanded work of the tasks that `works` names, such as `t1`."""
    return state.replace(passed=Passed(at=NOW - 5, works={str(key(int(name[1:]))): c for name, c in works.items()}))
