#!/usr/bin/env python3
"""A scripted stand-in for a model, so that the demo runs without a key.

It is not a model and never reads the prompt. It copies the files prepared in
<project>/<task id>/, beside this script, over the current directory.

It uses the interface of any `command` agent: papabot starts it in a worktree,
names the task in the environment, and reads a summary from PAPABOT_RESULT_FILE.
"""

import json
import os
import shutil
import sys
from pathlib import Path

LABEL = "Scripted stand-in (not a model)"
HERE = Path(__file__).resolve().parent


def prepared_files(folder: Path) -> list[Path]:
    """List the files under `folder`, without the bytecode that pip adds on install."""
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in found if "__pycache__" not in path.parts)


def main() -> None:
    try:
        project = os.environ["PAPABOT_PROJECT"]
        task_id = os.environ["PAPABOT_TASK_ID"]
        result_file = Path(os.environ["PAPABOT_RESULT_FILE"])
    except KeyError as missing:
        sys.exit(f"{LABEL}: {missing.args[0]} is not set. papabot sets it when it runs a task.")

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

    summary = f"{LABEL}: copied the prepared {', '.join(map(str, files))}."
    print(summary)
    result_file.write_text(json.dumps({"summary": summary}), encoding="utf-8")


if __name__ == "__main__":
    main()
