"""Seeded sequences of claims, results, timeouts and hand edits on a real board, against what must always hold."""

import json
import shutil
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from harness import Driver, commit, git
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from papabot.board.claims import LocalDesk
from papabot.coordinator.loop import Coordinator
from papabot.core.errors import Refused
from papabot.core.message import Cause, Message
from papabot.core.names import Key
from papabot.process.wakeup import Wakeup
from papabot.scheduling.board_state import ExecutorInfo
from papabot.scheduling.desk import Idle
from papabot.vcs.repository import Repository

NUMBERS = st.integers(1, 3)
FOLDERS = st.sampled_from(["pending", "running", "success", "approved", "failed", "escalated", "cancelled"])
REQUEST = Message(msg_type="task", from_agent="a", to_agent="b")


class BoardMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.ws = Driver(Path(tempfile.mkdtemp(dir=".")).resolve() / "work")
        self.ws.settings('pause_after = 99\n[projects.app]\nchecks = ["! grep -rqs red work*"]')
        self.saves = {n: self.ws.task(after=after).read_bytes() for n, after in ((1, 0), (2, 0), (3, 1))}
        self.offset = 0
        self.board = self.ws.board(clock=lambda: time.time() + self.offset)
        self.board.prepare()
        self.desk = LocalDesk(self.board, ExecutorInfo(name="me"))
        self.briefs, self.accepted, self.attempts = [], set(), Counter()

    def teardown(self):
        shutil.rmtree(self.ws.root.parent)

    @rule()
    def claim(self):
        if not isinstance(assignment := self.desk.claim(), Idle):
            key = assignment.attempt_id.key
            assert key.number != 3 or self.board.scan().entries[Key("app", 1)].status == "approved"
            self.briefs.append(assignment)

    @precondition(lambda self: self.briefs)
    @rule(age=st.integers(0, 3), content=st.sampled_from(["green", "green", "red", None]))
    def hand_in(self, age, content):
        assignment = self.briefs[-1 - age % len(self.briefs)]
        (key, attempt), repository = (
            (assignment.attempt_id.key, assignment.attempt_id.attempt),
            Repository(self.ws.repo),
        )
        blob = repository.git("hash-object", "-w", "--stdin", stdin=content or "")
        listing = repository.git("ls-tree", assignment.base) + f"\n100644 blob {blob}\twork{key.number}-{attempt}\n"
        with suppress(Refused):
            if content is None:
                self.desk.fail(assignment.attempt_id, REQUEST.answer("no", cause=Cause.FAILED))
            else:
                work = repository.commit(repository.git("mktree", stdin=listing), assignment.base, "Work")
                self.desk.submit(assignment.attempt_id, work, REQUEST.answer(""))
            assert assignment.attempt_id not in self.accepted and attempt == self.board.scan().state(key).attempt
            self.accepted.add(assignment.attempt_id)

    @rule(late=st.booleans())
    def sweep(self, late):
        self.offset += 2000 * late
        with Coordinator(self.board, Wakeup()) as coordinator:
            coordinator.sweep()
        assert all(entry.in_sync for entry in self.board.scan().entries.values())

    @rule(number=NUMBERS, folder=FOLDERS)
    def move(self, number, folder):
        self.ws.move(number, folder)

    @rule(number=NUMBERS, status=FOLDERS)
    def edit(self, number, status):
        self.ws.edit(number, status=status, mine="kept")
        self.saves[number] = self.ws.entry(number).file.raw

    @rule(number=NUMBERS)
    def save_a_stale_copy(self, number):
        self.ws.entry(number).file.path.write_bytes(self.saves[number])

    @rule()
    def commit_as_the_user(self):
        commit(self.ws.repo, {"README": git(self.ws.repo, "rev-parse", "HEAD")})

    @invariant()
    def the_promises_hold(self):
        snapshot, landed = self.board.scan(), Counter(self.ws.landed())
        assert len(snapshot.entries) == 3 and not snapshot.problems
        assert snapshot.ready_keys == self.ws.board().scan().ready_keys
        files = {path.name: path.read_text() for path in self.ws.repo.glob("work*")}
        assert "red" not in files.values() and sum(landed.values()) == len(files)
        assert files.keys() <= {f"work{attempt_id.key.number}-{attempt_id.attempt}" for attempt_id in self.accepted}
        for key, entry in snapshot.entries.items():
            state = entry.state
            assert state.attempt >= self.attempts[key]
            self.attempts[key] = state.attempt
            assert landed[str(key)] == sum(step.note.startswith("landed as") for step in state.history)
            assert json.loads(entry.file.raw).get("mine") == json.loads(self.saves[key.number]).get("mine")


TestBoard = BoardMachine.TestCase
TestBoard.settings = settings(max_examples=30, stateful_step_count=30, derandomize=True, deadline=None, database=None)
