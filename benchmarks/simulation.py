"""What the learning scheduler saves. The scheduler and the life cycle are the real ones; agents and time are simulated.

Four executors have an agent each. Three fail one attempt in ten, and one fails six in ten. Attempts take five minutes
on average, and tasks arrive at random, at a rate that keeps the team about half busy.
"""

import heapq
import random
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from papabot.core.message import Cause, Message
from papabot.core.settings import Settings, TaskSettings
from papabot.scheduling.board_state import BoardState, ExecutorInfo
from papabot.scheduling.executor_choice import offers
from papabot.scheduling.start_rules import startable
from papabot.tasks import lifecycle
from papabot.tasks.entry import Entry, TaskFile
from papabot.tasks.file_name import FileName
from papabot.tasks.snapshot import SnapshotBuilder
from papabot.tasks.state import Claim, TaskState
from papabot.tasks.task import parse_task

FAILURE_RATES = {"a": 0.1, "b": 0.1, "c": 0.1, "unreliable": 0.6}
TASKS, ARRIVAL_SECONDS, WORK_SECONDS = 200, 200, 300
TERMS, SETTINGS = TaskSettings(max_attempts=99), Settings()
DONE = Message(msg_type="result", from_agent="", to_agent="")


class Result(NamedTuple):
    failures: float
    latency: float


def learning(board_state):
    """The first idle executor that the scheduler lets start now, and its task."""
    found = ((info, offer) for info in board_state.idle for offer in offers(board_state, info))
    return next(((info, offer.entry) for info, offer in found if offer.start <= board_state.now), None)


def first_come(board_state):
    idle = sorted(board_state.idle, key=lambda info: info.finished_at or 0)
    entry = next(startable(board_state), None)
    return (idle[0], entry) if idle and entry else None


def simulate(choose, seed):
    chance, builder, now = random.Random(seed), SnapshotBuilder(), 1e9
    executors = {name: ExecutorInfo(name=name, instance=name, agent=name) for name in FAILURE_RATES}
    events, arrivals, latencies, failures = [], {}, [], 0

    def put(number, state):
        task = parse_task({"task_id": number, "task": "Task", "project": "p"})
        file = TaskFile(Path("task.json"), state.status, False, FileName(1, ()), task, {}, b"", arrivals[number])
        builder.put(task.key, Entry(file, state.replace(file="task.json")))

    for number in range(1, TASKS + 1):
        now = arrivals[number] = now + chance.expovariate(1 / ARRIVAL_SECONDS)
        heapq.heappush(events, (now, number, None))
    while events:
        now, number, state = heapq.heappop(events)
        if state:
            name = state.worker
            executors[name] = executors[name].replace(finished_at=now, worked_seconds=now - state.since)
            if chance.random() < FAILURE_RATES[name]:
                failures += 1
                state = lifecycle.retry(lifecycle.fail(state, Cause.FAILED, "", name, now, TERMS), now, TERMS)
            else:
                latencies.append(now - arrivals[number])
                state = lifecycle.land(lifecycle.submit(state, None, DONE, now, TERMS), None, now)
        put(number, state or TaskState())
        while choice := choose(BoardState(now, builder.snapshot(), SETTINGS, executors=list(executors.values()))):
            info, entry = choice
            claim = Claim(executor=info.name, instance=info.instance, agent=info.agent)
            put(entry.key.number, claimed := lifecycle.start(entry.state, claim, now, clean=False))
            heapq.heappush(events, (now + chance.uniform(0.2, 1.8) * WORK_SECONDS, entry.key.number, claimed))
    assert len(latencies) == TASKS
    return Result(failures, fmean(latencies))


def compare(seeds=range(20)):
    return [
        Result(*map(fmean, zip(*(simulate(choose, seed) for seed in seeds), strict=True)))
        for choose in (learning, first_come)
    ]
