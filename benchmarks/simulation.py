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
from papabot.core.names import FileName
from papabot.core.settings import Settings, Terms
from papabot.scheduling.board_state import Card, Situation
from papabot.scheduling.scheduler import offers
from papabot.tasks import lifecycle
from papabot.tasks.entry import Entry, TaskFile
from papabot.tasks.snapshot import Ledger
from papabot.tasks.state import Holder, Record
from papabot.tasks.task import parse_task

FAILURE_RATES = {"a": 0.1, "b": 0.1, "c": 0.1, "unreliable": 0.6}
TASKS, ARRIVAL_SECONDS, WORK_SECONDS = 200, 200, 300
TERMS, SETTINGS = Terms(max_attempts=99), Settings()
DONE = Message(msg_type="result", from_agent="", to_agent="")


class Result(NamedTuple):
    failures: float
    latency: float


def learning(situation):
    """The first idle executor that the scheduler lets start now, and its task."""
    found = ((card, offer) for card in situation.idle for offer in offers(situation, card))
    return next(((card, offer.entry) for card, offer in found if offer.start <= situation.now), None)


def first_come(situation):
    idle = sorted(situation.idle, key=lambda card: card.finished_at or 0)
    return (idle[0], situation.startable[0]) if idle and situation.startable else None


def simulate(choose, seed):
    chance, ledger, now = random.Random(seed), Ledger(), 1e9
    cards = {name: Card(name=name, session=name, agent=name) for name in FAILURE_RATES}
    events, arrivals, latencies, failures = [], {}, [], 0

    def put(number, record):
        task = parse_task({"task_id": number, "task": "Task", "project": "p"})
        file = TaskFile(Path("task.json"), record.status, False, FileName(1, ()), task, {}, b"", arrivals[number])
        ledger.put(task.key, Entry(file, record.but(file="task.json")))

    for number in range(1, TASKS + 1):
        now = arrivals[number] = now + chance.expovariate(1 / ARRIVAL_SECONDS)
        heapq.heappush(events, (now, number, None))
    while events:
        now, number, record = heapq.heappop(events)
        if record:
            name = record.worker
            cards[name] = cards[name].but(finished_at=now, worked_seconds=now - record.since)
            if chance.random() < FAILURE_RATES[name]:
                failures += 1
                record = lifecycle.retry(lifecycle.fail(record, Cause.FAILED, "", name, now, TERMS), now, TERMS)
            else:
                latencies.append(now - arrivals[number])
                record = lifecycle.land(lifecycle.submit(record, None, DONE, now, TERMS), None, now)
        put(number, record or Record())
        while choice := choose(Situation(now, ledger.snapshot(), SETTINGS, cards=list(cards.values()))):
            card, entry = choice
            holder = Holder(executor=card.name, session=card.session, agent=card.agent)
            put(entry.key.number, claimed := lifecycle.claim(entry.record, holder, now, clean=False))
            heapq.heappush(events, (now + chance.uniform(0.2, 1.8) * WORK_SECONDS, entry.key.number, claimed))
    assert len(latencies) == TASKS
    return Result(failures, fmean(latencies))


def compare(seeds=range(20)):
    return [
        Result(*map(fmean, zip(*(simulate(choose, seed) for seed in seeds), strict=True)))
        for choose in (learning, first_come)
    ]
