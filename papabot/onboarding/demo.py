"""Makes a new workspace with the example projects and their tasks."""

import shutil
import time
from pathlib import Path

from papabot.board.board import Board
from papabot.core.errors import BadInput
from papabot.core.strict_json import parse_object, render
from papabot.core.times import format_instant
from papabot.vcs.snapshot_repository import SnapshotRepository
from papabot.workspace.finding import workspace_at

_PACKAGE = Path(__file__).parent.parent
STAND_IN = "stand-in"


def make_demo(folder: Path) -> Board:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is in use. Name a new folder, or carry on there: papabot -C {folder} run")
    # A wheel has the examples inside the package; a checkout has them beside it.
    examples = next(path for path in (_PACKAGE / "examples", _PACKAGE.parent / "examples") if path.is_dir())
    ignore = shutil.ignore_patterns("__pycache__", "conversations", "http-worker")
    shutil.copytree(examples, folder, ignore=ignore, copy_function=shutil.copyfile, dirs_exist_ok=True)
    workspace = workspace_at(folder)
    (workspace.root / STAND_IN / "agent.py").chmod(0o755)
    # With the examples' own dates, every task would seem to have waited for months.
    now = format_instant(time.time())
    for path in workspace.board.glob("pending/*.json"):
        path.write_bytes(render(parse_object(path.read_bytes()) | {"created_at": now}))
    for project in workspace.projects.iterdir():
        seed = SnapshotRepository(project)
        seed.create()
        seed.stage()
        seed.commit("Start with the acceptance tests")
    return Board(workspace)
