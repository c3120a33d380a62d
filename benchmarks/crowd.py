"""Simulates remote executors. They make the real requests and heartbeats, but sleep in place of git and an agent.

Usage: python crowd.py URL BOARD_ID FIRST COUNT SECONDS
"""

import random
import sys
import threading

from papabot.core.message import Message
from papabot.process.wakeup import Wakeup
from papabot.remote.connection import RedisConnection, new_id
from papabot.remote.lease import Lease
from papabot.scheduling.board_state import ExecutorInfo

DONE = {"msg_type": "result", "from_agent": "simulated", "to_agent": "coordinator"}


def simulate(connection, board_id, name, seconds):
    wakeup = Wakeup()
    with Lease(connection, board_id, ExecutorInfo(name=name, instance=new_id(), host="simulated"), wakeup) as lease:
        while True:
            seen, answer = wakeup.generation, lease.ask("claim")
            if answer.assignment is None:
                wakeup.wait(seen, answer.idle_seconds)
                continue
            lease.attempt_id = answer.assignment.attempt_id
            wakeup.sleep(random.uniform(0.75, 1.25) * seconds)
            lease.ask("submit", attempt_id=lease.attempt_id, message=Message(**DONE))
            lease.attempt_id = None


def main(url, board_id, first, count, seconds):
    for number in range(int(first), int(first) + int(count)):
        threading.Thread(target=simulate, args=(RedisConnection(url), board_id, f"e{number}", float(seconds))).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
