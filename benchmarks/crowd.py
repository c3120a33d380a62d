"""Simulated remote executors: the real client's requests and heartbeats, with a sleep in place of git and an agent.

python crowd.py URL BOARD_ID FIRST COUNT SECONDS
"""

import random
import sys
import threading

from papabot.core.message import Message
from papabot.process.wakeup import Bell
from papabot.remote.connection import Link, new_id
from papabot.remote.session import Session
from papabot.scheduling.board_state import Card

DONE = {"msg_type": "result", "from_agent": "simulated", "to_agent": "coordinator"}


def simulate(link, board_id, name, seconds):
    bell = Bell()
    with Session(link, board_id, Card(name=name, session=new_id(), host="simulated"), bell) as session:
        while True:
            heard, answer = bell.rings, session.ask("claim")
            if answer.brief is None:
                bell.wait(heard, answer.idle_seconds)
                continue
            session.ticket = answer.brief.ticket
            bell.rest(random.uniform(0.75, 1.25) * seconds)
            session.ask("submit", ticket=session.ticket, message=Message(**DONE))
            session.ticket = None


def main(url, board_id, first, count, seconds):
    for number in range(int(first), int(first) + int(count)):
        threading.Thread(target=simulate, args=(Link(url), board_id, f"e{number}", float(seconds))).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
