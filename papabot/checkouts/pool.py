"""Who has which worktree. A bench is a numbered slot with one worktree, reused by one owner."""

import itertools
import logging
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from papabot.checkouts.work import Draft
from papabot.core.errors import PapabotError
from papabot.core.model import Model
from papabot.core.names import Key
from papabot.core.text import slug
from papabot.core.workspace import Workspace
from papabot.process.locks import Busy, Lock
from papabot.process.small_files import read_model, write_model
from papabot.process.supervisor import end_tagged
from papabot.scheduling.desk import Ticket
from papabot.vcs.repository import Repository
from papabot.vcs.worktree import forget

log = logging.getLogger(__name__)


class Seat(Model):
    """A bench's state file."""

    slot: int
    owner: str
    project: str
    # Set while commands may be running; it marks their processes.
    tag: str | None = None
    # Set while the worktree holds work that may not be in a commit.
    draft: Draft | None = None
    # Lent to someone outside, who holds no lock and may write there even after their attempt is over.
    lent: bool = False
    salvaged: bool = False
    # Never used yet, so a worktree that is found at its path is a stranger's.
    new: bool = False

    @property
    def name(self) -> str:
        return f"{slug(self.owner) or 'bench'}-{self.slot}"

    def vacated(self) -> "Seat":
        return Seat(slot=self.slot, owner=self.owner, project=self.project, new=self.new and not self.draft)


class Benches:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._folder = workspace.scratch / "benches"

    def take(self, owner: str, project: str) -> tuple[Seat, Lock]:
        """One of the owner's benches that nobody else can be writing to."""
        with Lock(self.workspace.lock("benches")):
            seat, lock = self._free_or_new(owner, project)
        try:
            self._clear(seat)
            seat = seat.vacated().but(tag=secrets.token_hex(8))
            self.write(seat)
        except BaseException:
            lock.release()
            raise
        return seat, lock

    def _free_or_new(self, owner: str, project: str) -> tuple[Seat, Lock]:
        for seat in self.seats():
            if (seat.owner, seat.project) == (owner, project) and (lock := self._try_lock(seat.slot)):
                if (fresh := self._read(seat.slot)) and not fresh.lent:
                    return fresh, lock
                lock.release()
        for slot in itertools.count():
            if self._read(slot) is None and (lock := self._try_lock(slot)):
                self.write(seat := Seat(slot=slot, owner=owner, project=project, new=True))
                return seat, lock
        raise AssertionError

    def salvage(self, over: Callable[[Ticket], bool], *, force: bool = False) -> bool:
        """Keep the work of attempts that ended without doing so themselves.

        False if one still has its bench. `force` saves that one as it stands.
        """
        complete = True
        for seen in self.seats():
            if not seen.draft or seen.salvaged or not over(seen.draft.ticket):
                continue
            if lock := self._try_lock(seen.slot):
                with lock:
                    if self._read(seen.slot) == seen:
                        self._clear(seen)
                        self.write(seen.but(salvaged=True) if seen.lent else seen.vacated())
            elif force:
                _save(seen.draft)
            else:
                complete = False
        return complete

    def repair(self, repository: Repository) -> None:
        with suppress(Busy), Lock(self.workspace.lock("worktrees"), wait=0):
            forget(repository, self.workspace.worktrees(repository.path), broken_only=True)

    def retire(self, project: str, repository: Repository, unused_since: float) -> None:
        """Remove the worktrees that nobody has needed for a while, such as those of executors that are gone."""
        for seat in self.seats():
            file = self._folder / f"{seat.slot}.json"
            if seat.project == project and file.stat().st_mtime < unused_since and (lock := self._try_lock(seat.slot)):
                with lock, Lock(self.workspace.lock("worktrees")):
                    if self._read(seat.slot) == seat == seat.vacated():
                        forget(repository, self.workspace.worktrees(repository.path) / project / seat.name)
                        file.unlink()

    def lent_for(self, ticket: Ticket) -> Seat | None:
        return next((s for s in self.seats() if s.lent and s.draft and s.draft.ticket == ticket), None)

    def take_back(self, key: Key, attempt: int | None = None) -> None:
        """End the loan of the benches lent for a task, or for one attempt of it."""
        for seat in self.seats():
            if (
                seat.lent
                and seat.draft
                and seat.draft.ticket.key == key
                and attempt in (None, seat.draft.ticket.attempt)
            ):
                with Lock(self._lock_path(seat.slot)):
                    if self._read(seat.slot) == seat:
                        if attempt is None:
                            _save(seat.draft)
                        self.write(seat.vacated())

    def seats(self) -> Iterator[Seat]:
        slots = sorted(int(file.stem) for file in self._folder.glob("[0-9]*.json"))
        return filter(None, map(self._read, slots))

    def write(self, seat: Seat) -> None:
        write_model(self._folder / f"{seat.slot}.json", seat, durable=seat.draft is not None)

    def _clear(self, seat: Seat) -> None:
        if seat.tag:
            end_tagged(seat.tag)
        if seat.draft:
            _save(seat.draft)

    def _read(self, slot: int) -> Seat | None:
        return read_model(self._folder / f"{slot}.json", Seat, disposable=True)

    def _lock_path(self, slot: int) -> Path:
        return self.workspace.lock("benches", str(slot))

    def _try_lock(self, slot: int) -> Lock | None:
        try:
            return Lock(self._lock_path(slot), wait=0)
        except Busy:
            return None


def _save(draft: Draft) -> None:
    """A worktree that git cannot read is set aside whole, since the next use would wipe it."""
    try:
        draft.save()
    except PapabotError as error:
        if draft.worktree.exists():
            aside = draft.worktree.with_name(f"{draft.worktree.name}-unsaved-{secrets.token_hex(3)}")
            draft.worktree.rename(aside)
            log.warning("%s: its files are kept in %s, since %s", draft.ticket.key, aside, error)
