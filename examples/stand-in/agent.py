#!/usr/bin/env python3
"""A scripted stand-in for a model, so that the demo runs without a key.

It is not a model. As a developer, it copies the files prepared in <project>/<task id>/,
beside this script, over the current directory. So that the demo shows a review at work, it
makes one slip on purpose, objects to it as a reviewer, and mends it when the prompt says so.

It uses the interface of any `command` agent: papabot starts it in a worktree,
names the task in the environment, and reads a summary from PAPABOT_RESULT_FILE.
"""

import json
import os
import shutil
import sys
from pathlib import Path

LABEL = "Scripted stand-in (not a model)"
SLIP_FILE = Path("blog/views/article_new.py")
RIGHT, SLIP = "form.title.data.strip()", "form.title.data"
FINDING = "Strip the spaces around the title before storing it."
HERE = Path(__file__).resolve().parent


def prepared_files(folder: Path) -> list[Path]:
    """List the files under `folder`, without the bytecode that pip adds on install."""
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in found if "__pycache__" not in path.parts)


def develop(project: str, task_id: str, prompt: str) -> dict:
    source = HERE / project / task_id
    files = prepared_files(source) if source.is_dir() else []
    if not files:
        sys.exit(
            f"{LABEL}: nothing is prepared for {project}/{task_id}. "
            "For tasks of your own, set `agent` in papabot.toml to a real agent."
        )
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / file, file)
    if SLIP_FILE in files and FINDING not in prompt:
        SLIP_FILE.write_text(SLIP_FILE.read_text("utf-8").replace(RIGHT, SLIP), "utf-8")
    return {"summary": f"{LABEL}: copied the prepared {', '.join(map(str, files))}."}


def review() -> dict:
    lines = SLIP_FILE.read_text("utf-8").splitlines() if SLIP_FILE.exists() else []
    slips = [number for number, line in enumerate(lines, 1) if SLIP in line and RIGHT not in line]
    return {
        "summary": f"{LABEL}: looked for its one known slip, and found {'it' if slips else 'none'}.",
        "verdict": "revise" if slips else "approve",
        "findings": [{"file": str(SLIP_FILE), "line": number, "change": FINDING} for number in slips],
    }


def main() -> None:
    try:
        role, project, task_id, result_file = (
            os.environ[f"PAPABOT_{name}"] for name in ("ROLE", "PROJECT", "TASK_ID", "RESULT_FILE")
        )
    except KeyError as missing:
        sys.exit(f"{LABEL}: {missing.args[0]} is not set. papabot sets it when it runs a task.")
    result = review() if role == "review" else develop(project, task_id, sys.stdin.read())
    print(result["summary"])
    Path(result_file).write_text(json.dumps(result | {"usage": {"cost": 0}}), encoding="utf-8")


if __name__ == "__main__":
    main()
