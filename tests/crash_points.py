"""Runs an operation again and again in a forked process, which dies one crash point later each time.

The operation calls `step` wherever it could die. A step is a crash point unless dying there leaves exactly what dying
at the last point left. That is measured, by comparing the files.
"""

import multiprocessing
import os
import shutil
import threading
import traceback
from contextlib import suppress

DIED = 99


class CrashPoints:
    def __init__(self, *folders, ignored=lambda path: False):
        self._folders, self._ignored = folders, ignored
        # The forked process writes here the step at which it dies.
        self._died_at = multiprocessing.RawValue("i", 0)
        self._lock = threading.Lock()
        self._steps, self._last_files, self._changed_elsewhere = 0, None, False
        self.count = 0

    def crash(self, operation):
        """Yield the step's number after each death, and then put the folders back. The operation returns its code."""
        copies = {folder: folder.with_name(f"{folder.name}-before") for folder in self._folders}
        for folder, copy in copies.items():
            shutil.copytree(folder, copy, symlinks=True)
        while self._dies(operation):
            self.count += 1
            yield self._died_at.value
            for folder, copy in copies.items():
                # A program that the death left running must not write to the next copy.
                shutil.rmtree(folder.rename(folder.with_name(f"{folder.name}-{self.count}")), ignore_errors=True)
                shutil.copytree(copy, folder, symlinks=True)

    def step(self):
        with self._lock:
            self._steps += 1
            changed_elsewhere, self._changed_elsewhere = self._changed_elsewhere, False
            if self._steps == self._died_at.value:
                # A program may be writing now, so the files say nothing about what the last death left.
                self._last_files = None if changed_elsewhere else self._files()
            elif self._steps > self._died_at.value and (changed_elsewhere or self._files() != self._last_files):
                self._died_at.value = self._steps
                os._exit(DIED)

    def changed_elsewhere(self):
        """Make the next step a crash point, for a change that the files do not show, such as a running program."""
        self._changed_elsewhere = True

    def _dies(self, operation):
        if not (pid := os.fork()):
            try:
                os._exit(operation())
            finally:
                traceback.print_exc()
                os._exit(1)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, DIED), f"the operation failed by itself after step {self._died_at.value}"
        return code == DIED

    def _files(self):
        found, folders = {}, list(self._folders)
        while folders:
            # Another thread or a program may delete something meanwhile.
            with suppress(FileNotFoundError), os.scandir(folders.pop()) as entries:
                for entry in (entry for entry in entries if not self._ignored(entry.path)):
                    status = entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                        found[entry.path] = status.st_mode
                    else:
                        found[entry.path] = (status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns)
        return found
