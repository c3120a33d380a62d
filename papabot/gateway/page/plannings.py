"""Holds the conversations with planners that were begun on the page. They last until the server stops."""

import secrets
import threading
import time
from dataclasses import dataclass, replace

from papabot.board.adding import NewFile
from papabot.board.board import Board
from papabot.core.errors import BadInput, NotFound, PapabotError, Refused, describe
from papabot.gateway.page.forms import for_page
from papabot.operations.plan import Plan, Planner, Question
from papabot.process.bug_log import bug_message, is_bug


@dataclass(frozen=True)
class Planning:
    """One conversation, as it is at one moment."""

    id: str
    request: str
    planner: Planner
    # This counts the planner's turns. A form names it, so that nobody accepts a plan that they have not seen.
    turn: int = 0
    busy_since: float | None = None
    # What the person has said after the request.
    said: tuple[str, ...] = ()
    question: Question | None = None
    plan: Plan | None = None
    files: tuple[NewFile, ...] = ()
    # Why the latest turn failed. Any earlier plan still stands.
    failure: str = ""


class Plannings:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._open: dict[str, Planning] = {}
        self._lock = threading.Lock()

    def all(self) -> list[Planning]:
        return list(self._open.values())

    def get(self, id: str) -> Planning:
        if not (planning := self._open.get(id)):
            refusal = NotFound("this plan has been accepted or dropped, or the server has restarted since")
            raise refusal.advising("To make another", "plan", "TEXT")
        return planning

    def start(self, project: str | None, request: str, after: str | None) -> str:
        planner = Planner(self._board, self._board.projects.choose(project), request, None, after=after)
        planning = Planning(secrets.token_hex(4), request, planner)
        self._ask(planning, "")
        return planning.id

    def say(self, id: str, turn: int, text: str) -> None:
        """Answer the planner's question or ask for a change. After a failure, no text means to try again."""
        with self._lock:
            planning = self._as_seen(id, turn)
            if not text and (planning.plan or planning.question):
                raise BadInput("the answer is empty" if planning.question else "say what should change")
            self._ask(replace(planning, said=(*planning.said, *filter(None, [text]))), text)

    def accept(self, id: str, turn: int) -> list[NewFile]:
        """Add the plan's tasks. Its checks are left out unless the settings allow commands."""
        with self._lock:
            planning = self._as_seen(id, turn)
            if not (plan := planning.plan):
                raise Refused("there is no plan yet")
            made = planning.planner.write(
                plan if self._board.settings.gateway.allow_commands else plan.without_checks()
            )
            del self._open[id]
            return made

    def drop(self, id: str) -> None:
        with self._lock:
            if planning := self._open.pop(id, None):
                planning.planner.stop()

    def _as_seen(self, id: str, turn: int) -> Planning:
        planning = self.get(id)
        if planning.busy_since or planning.turn != turn:
            raise Refused("the plan has changed since you looked").advising("Look again", "diff", id)
        return planning

    def _ask(self, planning: Planning, words: str) -> None:
        self._open[planning.id] = replace(planning, busy_since=time.time())
        threading.Thread(target=self._take_turn, args=(planning, words), daemon=True).start()

    def _take_turn(self, planning: Planning, words: str) -> None:
        planning = replace(planning, turn=planning.turn + 1, failure="")
        try:
            reply = planning.planner.propose(words, planning.plan, planning.question)
            if isinstance(reply, Question):
                planning = replace(planning, question=reply)
            else:
                planning = replace(planning, question=None, plan=reply, files=tuple(planning.planner.preview(reply)))
        except PapabotError as error:
            planning = replace(planning, failure=for_page(error))
        except Exception as error:
            planning = replace(planning, failure=bug_message(error) if is_bug(error) else describe(error))
        with self._lock:
            if planning.id in self._open:
                self._open[planning.id] = planning
