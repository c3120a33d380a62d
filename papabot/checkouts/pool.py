"""Hands out worktrees. Each numbered slot has one worktree, which one owner reuses."""

import itertools
import logging
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol, Self

from pydantic import Field

from papabot.checkouts.relocation import Location, Relocation, in_current_repository
from papabot.checkouts.setup import SetupRecord
from papabot.checkouts.work import UnsavedWork
from papabot.core.errors import PapabotError
from papabot.core.model import FrozenModel
from papabot.core.names import Key
from papabot.core.settings import Settings
from papabot.core.text import slug
from papabot.process.disk import is_lack_of_space
from papabot.process.files import ensure_not_moved, make_folder, remove_tree
from papabot.process.locks import Busy, Lock
from papabot.process.sandbox.policy import Folders
from papabot.process.sandbox.private_home import remove_home
from papabot.process.small_files import read_model, write_model
from papabot.process.supervisor import end_tagged
from papabot.scheduling.desk import AttemptId
from papabot.vcs.repository import Repository
from papabot.vcs.worktree import forget
from papabot.workspace.paths import Workspace

log = logging.getLogger(__name__)


class SlotState(FrozenModel):
    """Holds the content of a slot's state file."""

    slot: int
    owner: str
    project: str
    # The tag is set while commands may be running, and marks their processes.
    tag: str | None = None
    # This is set while the worktree holds work that may not be in a commit.
    unsaved: UnsavedWork | None = Field(default=None, alias="draft")
    # An external claimant holds no lock, and may write to the worktree even after the attempt is over.
    external: bool = Field(default=False, alias="lent")
    recovered: bool = Field(default=False, alias="salvaged")
    # The slot is new, so any worktree at its path predates it and may hold unsaved work.
    new: bool = False
    setup: SetupRecord | None = None

    @property
    def name(self) -> str:
        return f"{slug(self.owner) or 'checkout'}-{self.slot}"

    @property
    def tmp(self) -> Path:
        """Return the temporary folder of this use of the slot. Its path is short, so that a socket fits in it."""
        return Path(tempfile.gettempdir(), f"papabot-{self.tag}").resolve()

    def remove_tmp(self) -> None:
        with suppress(OSError):
            remove_tree(self.tmp)

    def vacated(self) -> "SlotState":
        return self.replace(tag=None, unsaved=None, external=False, recovered=False, new=self.new and not self.unsaved)


class _Board(Protocol):
    """What a pool needs of a board. An executor on another machine has none, so the real one is not imported."""

    @property
    def workspace(self) -> Workspace: ...

    @property
    def settings(self) -> Settings: ...


class CheckoutPool:
    def __init__(self, workspace: Workspace, settings: Callable[[], Settings]) -> None:
        """`settings` returns this machine's current settings, which say how commands in the worktrees are confined."""
        self.workspace = workspace
        self.settings = settings
        self._folder = workspace.scratch / "benches"
        self._location_file = self._folder / "location.json"
        self._is_located = False

    @classmethod
    def of(cls, board: _Board) -> Self:
        return cls(board.workspace, lambda: board.settings)

    def take(self, owner: str, project: str) -> tuple[SlotState, Lock]:
        """Lock and return one of the owner's slots that nobody else can be writing to."""
        make_folder(self._folder)
        self._follow_move()
        with Lock(self.workspace.lock("benches")):
            slot_state, lock = self._free_or_new(owner, project)
        try:
            self._clear(slot_state)
            slot_state = slot_state.vacated().replace(tag=secrets.token_hex(8))
            self.write(slot_state)
        except BaseException:
            lock.release()
            raise
        return slot_state, lock

    def _free_or_new(self, owner: str, project: str) -> tuple[SlotState, Lock]:
        for slot_state in self.slot_states():
            if (slot_state.owner, slot_state.project) == (owner, project) and (lock := self._try_lock(slot_state.slot)):
                if (fresh := self._read(slot_state.slot)) and not fresh.external:
                    return fresh, lock
                lock.release()
        for slot in itertools.count():
            if self._read(slot) is None and (lock := self._try_lock(slot)):
                self.write(slot_state := SlotState(slot=slot, owner=owner, project=project, new=True))
                return slot_state, lock
        raise AssertionError

    def folders(self, slot_state: SlotState, repository: Repository) -> Folders:
        """Return the folders of the commands that run in a slot."""
        top, project, name = self.workspace.worktrees(repository.path), slot_state.project, slot_state.name
        return Folders(
            worktree=top / project / name,
            scratch=self._folder / str(slot_state.slot),
            tmp=slot_state.tmp,
            home=top / ".homes" / project / name,
            caches=top / ".caches" / project,
            git=repository.common_dir,
        )

    def recover_work(self, over: Callable[[AttemptId], bool], *, force: bool = False) -> bool:
        """Save the work of attempts that ended without saving it.

        Return False if one of them still holds its slot. With `force`, that work is saved as it stands.
        """
        complete = True
        for seen in self.slot_states():
            if not seen.unsaved or seen.recovered or not over(seen.unsaved.attempt_id):
                continue
            if lock := self._try_lock(seen.slot):
                with lock:
                    if self._read(seen.slot) == seen:
                        self._clear(seen)
                        self.write(seen.replace(recovered=True) if seen.external else seen.vacated())
            elif force:
                self._save(seen.unsaved)
            else:
                complete = False
        return complete

    def repair(self, repository: Repository) -> None:
        with suppress(Busy), Lock(self.workspace.lock("worktrees"), wait=0):
            forget(repository, self.workspace.worktrees(repository.path), broken_only=True)

    def retire(self, project: str, repository: Repository, unused_since: float) -> None:
        """Remove the worktrees that nobody has needed for a while, such as those of executors that are gone."""
        for slot_state in self.slot_states():
            file = self._folder / f"{slot_state.slot}.json"
            if (
                slot_state.project == project
                and file.stat().st_mtime < unused_since
                and (lock := self._try_lock(slot_state.slot))
            ):
                with lock, Lock(self.workspace.lock("worktrees")):
                    if self._read(slot_state.slot) == slot_state == slot_state.vacated():
                        forget(repository, self.workspace.worktrees(repository.path) / project / slot_state.name)
                        remove_home(self.folders(slot_state, repository).home)
                        file.unlink()

    def external_slot(self, attempt_id: AttemptId) -> SlotState | None:
        return next(
            (s for s in self.slot_states() if s.external and s.unsaved and s.unsaved.attempt_id == attempt_id), None
        )

    def release(self, key: Key, attempt: int | None = None) -> None:
        """Free the slots that external claims hold for a task, or for one attempt of it."""
        for slot_state in self.slot_states():
            if (
                slot_state.external
                and slot_state.unsaved
                and slot_state.unsaved.attempt_id.key == key
                and attempt in (None, slot_state.unsaved.attempt_id.attempt)
            ):
                with Lock(self._lock_path(slot_state.slot)):
                    if self._read(slot_state.slot) == slot_state:
                        if attempt is None:
                            self._save(slot_state.unsaved)
                        self.write(slot_state.vacated())

    def slot_states(self) -> Iterator[SlotState]:
        self._follow_move()
        return self._read_all()

    def _follow_move(self) -> None:
        """Update the slots, once, if the workspace has been moved or copied since they were last used."""
        if self._is_located or not self._folder.is_dir():
            return
        here = Location.of(self.workspace)
        if read_model(self._location_file, Location, disposable=True) != here:
            with Lock(self.workspace.lock("relocation")):
                old = read_model(self._location_file, Location, disposable=True)
                if old and old.root != here.root:
                    self._relocate(old)
                write_model(self._location_file, here)
        self._is_located = True

    def _relocate(self, old: Location) -> None:
        originals = old.scratch / self._folder.name
        is_copy = (originals / self._location_file.name).exists() and not originals.samefile(self._folder)
        relocation, slot_states = Relocation(old, self.workspace, is_copy=is_copy), list(self._read_all())
        relocation.move_worktrees({self.workspace.repository(self.settings(), s.project) for s in slot_states})
        for slot_state in slot_states:
            # In a copy, the tag marks the original's processes.
            tag, unsaved = None if is_copy else slot_state.tag, slot_state.unsaved
            if unsaved and is_copy and unsaved.worktree.is_relative_to(old.outside_worktrees):
                # This worktree was not copied, so the work is taken from the original's, if that still holds it.
                original = read_model(originals / f"{slot_state.slot}.json", SlotState, disposable=True)
                if original and original.unsaved == unsaved:
                    with suppress(PapabotError):
                        in_current_repository(unsaved, self.workspace, self.settings()).save()
                self.write(slot_state.vacated())
                continue
            if unsaved:
                unsaved = in_current_repository(unsaved, self.workspace, self.settings())
                unsaved = unsaved.replace(worktree=relocation.moved(unsaved.worktree))
            self.write(slot_state.replace(tag=tag, unsaved=unsaved))

    def _read_all(self) -> Iterator[SlotState]:
        slots = sorted(int(file.stem) for file in self._folder.glob("[0-9]*.json"))
        return filter(None, map(self._read, slots))

    def write(self, slot_state: SlotState) -> None:
        write_model(self._folder / f"{slot_state.slot}.json", slot_state, durable=slot_state.unsaved is not None)

    def _clear(self, slot_state: SlotState) -> None:
        if slot_state.tag:
            end_tagged(slot_state.tag)
            slot_state.remove_tmp()
        if slot_state.unsaved:
            self._save(slot_state.unsaved)

    def _read(self, slot: int) -> SlotState | None:
        return read_model(self._folder / f"{slot}.json", SlotState, disposable=True)

    def _lock_path(self, slot: int) -> Path:
        return self.workspace.lock("benches", str(slot))

    def _try_lock(self, slot: int) -> Lock | None:
        try:
            return Lock(self._lock_path(slot), wait=0)
        except Busy:
            return None

    def _save(self, unsaved: UnsavedWork) -> None:
        """Save the work. If git cannot read the worktree, move it aside whole, since the next use would wipe it."""
        if not unsaved.git_dir.exists():
            unsaved = in_current_repository(unsaved, self.workspace, self.settings())
        try:
            unsaved.save()
        except PapabotError as error:
            ensure_not_moved(self._folder)
            # The work can still be saved once there is space.
            if is_lack_of_space(str(error), unsaved.worktree, unsaved.repository):
                raise
            if unsaved.worktree.exists():
                set_aside(unsaved.worktree, f"the work of {unsaved.attempt_id.key} cannot be saved: {error}")


def set_aside(worktree: Path, reason: str) -> None:
    aside = worktree.with_name(f"{worktree.name}-unsaved-{secrets.token_hex(3)}")
    worktree.rename(aside)
    log.warning("the files of a worktree are kept in %s, since %s", aside, reason)
