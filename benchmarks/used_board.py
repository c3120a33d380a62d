"""Builds a board that looks used, and backlogs to import. The same size always gives the same tasks."""

import json
import random
import re
import subprocess
import time
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from boards import PAPABOT, git

from papabot.core.names import Key
from papabot.tasks.file_name import FileName, format_file_name

_WORDS = """add fix remove rename the a login page cache export invoice search index retry timeout parser migration of
    for in when user order email report café über 設定 API `config.toml` test slow empty old"""
_SHARES = {"app": 0.6, "api": 0.3, "docs": 0.1}
_PLAN = {"tasks": [{"task": "First"}, {"task": "Second", "depends_on": [1]}]}
_USAGE = {"input_tokens": 41_000, "output_tokens": 2_300, "cost": 0.21}
_RESULT = {"summary": "It does what was asked. " * 8, "usage": _USAGE}
# This script stands in for a model. It fails the second task once, and asks a question about the third.
_AGENT = f"""
cat > /dev/null
case $PAPABOT_ROLE:$PAPABOT_PROJECT/$PAPABOT_TASK_ID:$PAPABOT_ATTEMPT in
    requirement:*) echo '{json.dumps(_PLAN)}' ;;
    *:seed/002:1) seq 40 >&2; exit 1 ;;
    *:seed/003:1) echo '{json.dumps({"question": "Which database?", "usage": _USAGE})}' ;;
    *) seq 50 > $PAPABOT_TASK_ID.txt; echo '{json.dumps(_RESULT)}' ;;
esac > $PAPABOT_RESULT_FILE
"""


class _Seed(NamedTuple):
    """Holds the files of a task that has really run."""

    key: Key
    document: dict
    state: str
    thread: str


def fill_used(ws, count):
    """Add tasks to three projects. Half have landed in the last 20 days, a few ask a question, and the rest wait.

    The tasks that have run are copies of real ones, with their states and threads. The real ones are in `seed`.
    """
    landed, retried, asking = _run_seeds(ws)
    rng = random.Random(count)
    for project, share in _SHARES.items():
        if project != "app":
            ws.project(project)
        for folder in ("records", "messages"):
            (ws.tasks / folder / project).mkdir(parents=True, exist_ok=True)
        size, layers = int(count * share), {}
        for number in range(1, size + 1):
            key, title, after = Key(project, number), _sentence(rng, 3, 10), _predecessors(rng, number)
            layers[number] = 1 + max((layers[before] for before in after), default=0)
            name = format_file_name("20260217", key, FileName(layers[number], tuple(after)), title)
            document = {"task_id": key.id, "task": title, "project": project, "status": "pending"}
            document |= {"group": f"{project}-{number // 20}", "priority": rng.choice((0, 0, 0, 1, 2))}
            document["description"] = {"objective": _sentence(rng, 10, 120), "acceptance_criteria": _criteria(rng)}
            if number <= size // 2:
                document |= _copy_run(ws, retried if rng.random() < 0.2 else landed, key, name, rng)
            elif rng.random() < 0.02:
                document |= _copy_run(ws, asking, key, name, rng)
            (ws.tasks / document["status"] / name).write_text(json.dumps(document, indent=2, ensure_ascii=False))
    # Until a file is two seconds old, its timestamps are not trusted.
    time.sleep(2)


def _run_seeds(ws):
    repository = ws.project("seed")
    tables = "".join(f'[projects.{name}]\nchecks = ["true"]\n' for name in ("seed", *_SHARES))
    ws.agent(_AGENT, f'archive_after = "1000h"\n{tables}')
    for _ in range(3):
        ws.task(project="seed", group="first")
    subprocess.run([*PAPABOT, "run", "-j", "1"], cwd=ws.root, stdout=subprocess.DEVNULL)
    assert ws.landed(repository), git(repository, "log")
    entries = sorted(ws.board().scan().entries.items())
    assert [entry.status for _, entry in entries] == ["approved", "approved", "escalated"]
    return [
        _Seed(
            key,
            entry.file.document,
            (ws.tasks / f"records/seed/{key.id}.state").read_text(),
            (ws.tasks / f"messages/seed/{key.id}.jsonl").read_text(),
        )
        for key, entry in entries
    ]


def _copy_run(ws, seed, key, name, rng):
    """Write a task's state and thread as if it had run like the seed, and return the keys that its file gains."""
    day, prefix = datetime.now(UTC).date() - timedelta(days=rng.randrange(20)), f"{rng.getrandbits(48):012x}"

    def moved(text):
        return re.sub(r'"\d{4}-\d\d-\d\dT', f'"{day}T', text).replace(str(seed.key), str(key))

    state = json.loads(moved(seed.state)) | {"file": name}
    (ws.tasks / f"records/{key.project}/{key.id}.state").write_text(json.dumps(state))
    thread = re.sub(r'_id":"[0-9a-f]{12}', f'_id":"{prefix}', moved(seed.thread))
    (ws.tasks / f"messages/{key.project}/{key.id}.jsonl").write_text(thread)
    return {"status": seed.document["status"], "history": json.loads(moved(json.dumps(seed.document["history"])))}


def write_beads(folder, count):
    lines = [
        {"id": f"bd-{row.number}", "title": row.title, "description": row.text, "issue_type": "task", "priority": 2}
        | {"status": "closed" if row.is_done else "open", "created_at": "2026-02-17T10:00:00Z", "labels": ["web"]}
        | {"dependencies": [{"depends_on_id": f"bd-{before}", "type": "blocks"} for before in row.after]}
        for row in _rows(count)
    ]
    (path := folder / "issues.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def write_task_master(folder, count):
    tasks = [
        {"id": row.number, "title": row.title, "description": row.text, "dependencies": row.after}
        | {"status": "done" if row.is_done else "pending", "priority": "medium", "subtasks": []}
        for row in _rows(count)
    ]
    (path := folder / "tasks.json").write_text(json.dumps({"master": {"tasks": tasks}}, indent=2))
    return path


def write_backlog_md(folder, count):
    (tasks := folder / "backlog/tasks").mkdir(parents=True)
    for row in _rows(count):
        head = f"id: task-{row.number}\ntitle: {json.dumps(row.title, ensure_ascii=False)}\nlabels: [web]\n"
        head += f"status: {'Done' if row.is_done else 'To Do'}\ncreated_date: '2026-02-17'\n"
        head += f"dependencies: [{', '.join(f'task-{before}' for before in row.after)}]\n"
        (tasks / f"task-{row.number} - Task.md").write_text(f"---\n{head}---\n\n## Description\n\n{row.text}\n")
    return tasks.parent


class _Row(NamedTuple):
    number: int
    title: str
    text: str
    is_done: bool
    after: list[int]


def _rows(count):
    rng = random.Random(count)
    for number in range(1, count + 1):
        yield _Row(
            number, _sentence(rng, 3, 10), _sentence(rng, 10, 120), number <= count // 2, _predecessors(rng, number)
        )


def _predecessors(rng, number):
    """Choose up to three of the 50 tasks before this one."""
    earlier = range(max(number - 50, 1), number)
    return sorted(rng.sample(earlier, min(rng.choice((0, 1, 1, 2, 3)), len(earlier))))


def _sentence(rng, least, most):
    return " ".join(rng.choices(_WORDS.split(), k=rng.randint(least, most))).capitalize()


def _criteria(rng):
    return [_sentence(rng, 4, 14) for _ in range(rng.randint(1, 4))]
