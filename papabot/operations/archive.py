"""Archives a project's code, threads and logs, with a summary."""

import shutil
import tarfile
import tempfile
from pathlib import Path

from papabot.board.board import Board
from papabot.checkouts.pool import CheckoutPool
from papabot.coordinator import cleanup
from papabot.core.text import one_line
from papabot.core.times import format_instant
from papabot.process.files import write_atomically
from papabot.process.progress import with_progress
from papabot.reports import stats
from papabot.tasks.history import Status
from papabot.workspace.own_folders import restore_links


def archive(board: Board, name: str) -> Path:
    """Archive a project and return the archive's folder.

    The repository and the unfinished tasks stay where they are.
    """
    project, folder = board.projects.open(name), board.workspace.archives / name
    head, pool = board.projects.head(project), CheckoutPool.of(board)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as staging:
        code, packed = Path(staging, name), Path(staging, "code.tar.gz")
        project.repository.export(head, code)
        with tarfile.open(packed, "w:gz") as tar:
            tar.add(code, arcname=name)
        packed.replace(folder / f"{name}-{head[:10]}.tar.gz")
    if (threads := board.workspace.board / "messages" / name).is_dir():
        shutil.copytree(threads, folder / "messages", dirs_exist_ok=True)
    # Archiving a task deletes its logs, so they are copied first.
    redact, logs = board.filter(name), board.workspace.scratch / "logs" / name
    for log in with_progress(list(logs.glob("*/*.log")), "Copying the logs"):
        write_atomically(
            folder / "logs" / log.relative_to(logs), redact(log.read_text("utf-8", "replace")).encode(), durable=False
        )
    # The summary comes first, since each file that has moved would have to be read again.
    write_atomically(folder / "SUMMARY.md", redact(_summary(board, name, project.branch, head)).encode())
    keys = [
        key for key, e in board.scan().entries.items() if key.project == name and e.summary.folder == Status.APPROVED
    ]
    cleanup.archive(board, pool, with_progress(keys, "Archiving the tasks"))
    restore_links(board.workspace)
    return folder


def _summary(board: Board, name: str, branch: str, head: str) -> str:
    snapshot = board.scan()
    samples = list(stats.samples(board, snapshot, name))
    entries = [entry for key, entry in sorted(snapshot.entries.items()) if key.project == name]
    approved = sum(entry.status is Status.APPROVED for entry in entries)
    summaries = {"all": stats.summary(samples)} | stats.stats(samples)["executors"]
    lines = [
        f"# {name}\n",
        f"Archived at {format_instant(board.clock())}, from `{branch}` at `{head}`.",
        f"{approved} of {len(entries)} tasks are approved. Success and times are of attempts.\n",
        *_table(["executor", *stats.HEADINGS], [[who, *stats.in_words(row)] for who, row in summaries.items()]),
        *_table(
            ["task", "title", "status", "by", "commit"],
            [
                [e.key.id, e.summary.title, e.status, e.state.author or "", (e.summary.landed or "")[:10]]
                for e in entries
            ],
        ),
    ]
    return "\n".join(lines)


def _table(headings: list[str], rows: list[list[str]]) -> list[str]:
    """Format a Markdown table, escaping its cells."""
    escapes = str.maketrans({character: f"\\{character}" for character in "\\|<>[]`*"})
    cells = [headings, ["---"] * len(headings), *([one_line(cell).translate(escapes) for cell in row] for row in rows)]
    return [*(f"| {' | '.join(row)} |" for row in cells), ""]
