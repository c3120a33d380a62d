"""Reads Backlog.md's folder of Markdown files."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from papabot.core.errors import Invalid
from papabot.core.front_matter import read_markdown
from papabot.operations.importers.rows import Row, Source, content_of, text_of
from papabot.process.progress import with_progress
from papabot.tasks.history import Status
from papabot.tasks.plan import many

# If an id is used in several folders, the task in the first of these keeps it.
_FOLDERS = {"tasks": None, "completed": Status.APPROVED, "drafts": Status.ESCALATED}
_KEYS = "id|title|status|priority|dependencies|parent_task_id|labels|created_date|type"
_PARTS = {"description": "objective", "acceptance criteria": "acceptance_criteria"}


def locate(path: Path) -> Path | None:
    """Return Backlog.md's folder at or below the path, if there is one."""
    config = path / "backlog.config.yml"
    named = (
        re.findall(r"(?m)^backlog_directory:\s*['\"]?([^'\"\r\n]+)", config.read_text("utf-8", "replace"))
        if config.is_file()
        else []
    )
    places = [*(path / name for name in (*named, "backlog", ".backlog")), path.parent if path.name == "tasks" else path]
    return next((place for place in places if any(any((place / name).rglob("*.md")) for name in _FOLDERS)), None)


def read(root: Path) -> Source:
    source = Source("backlog")
    parents: dict[str, str] = {}
    for folder, status in _FOLDERS.items():
        paths = sorted((root / folder).rglob("*.md"), key=lambda p: [n.zfill(9) for n in re.findall(r"\d+", p.name)])
        for path in with_progress(paths, f"Reading {folder}/"):
            try:
                head, body = _read_task_file(path)
            except ValueError as error:
                source.skipped.append((str(path.relative_to(root)), str(error)))
                # A task's file has a number in its name, unlike a README.
                source.is_incomplete |= bool(re.search(r"-\d", path.name))
                continue
            row = _row(head, body)
            if status and row.status is not Status.CANCELLED:
                row.status = status
            source.add_with_unique_id(row)
            if parent := head.get("parent_task_id"):
                parents[row.id] = _id(parent)
    for path in sorted(root.glob("archive/**/*.md")):
        source.skipped.append((str(path.relative_to(root)), "it is archived"))
        with suppress(ValueError):
            source.archived.append(_row(*_read_task_file(path)))
    source.link_families(parents)
    return source


def _row(head: dict[str, Any], body: str) -> Row:
    row = Row(_id(head["id"]), text_of(head.get("title")), _sections(body), text_of(head.get("created_date")))
    row.read_status(head.get("status"))
    row.read_priority(head.get("priority"))
    row.read_labels(head.get("labels"))
    row.blockers = [_id(other) for other in re.findall(r"[\w.-]+", " ".join(map(str, many(head.get("dependencies")))))]
    row.is_epic = "epic" in (str(word).lower() for word in (head.get("type"), *many(head.get("labels"))))
    return row


def _id(value: object) -> str:
    """Normalise an id. Its prefix is dropped, because references still say `task-7` after it has become `BACK-7`."""
    text = str(value).strip().lower()
    number = re.sub(r"(?<!\d)0+(?=\d)", "", re.sub(r"^.*-(?=[\d.]+$)", "", text))
    return f"draft-{number}" if text.startswith("draft-") else number


def _read_task_file(path: Path) -> tuple[dict[str, Any], str]:
    """Return a task's front matter fields and its body. Raises ValueError with the reason to skip the file."""
    try:
        _, front_matter, body = read_markdown(content_of(path))
    except Invalid as error:
        raise ValueError(error.cause) from None
    if front_matter is None:
        raise ValueError("it has no front matter, so it is a note")
    # Only the keys that are needed are parsed, since others often break YAML, as `assignee: @name` does.
    wanted = re.findall(rf"(?m)^(?:{_KEYS}):.*(?:\n+[ \t#-].*)*", front_matter)
    head: dict[str, Any] = {}
    for entry in wanted:
        key, _, value = entry.partition(":")
        head[key] = " ".join(re.sub(r"\n#.*", "", value).split())
        # A plain title is taken as written: YAML would end it at a `#`, or read `[bug]` as a list.
        if key != "title" or head[key].startswith(("'", '"', ">", "|")):
            try:
                head |= _load_yaml(entry)
            except (yaml.YAMLError, RecursionError, TypeError, ValueError):
                if key == "dependencies":
                    raise ValueError("its dependencies are not valid YAML") from None
    if not head.get("id"):
        raise ValueError("it has no id")
    return head, body


def _load_yaml(text: str) -> Any:
    # The C parser is ten times as fast, but deep nesting would crash it, so it gets only short texts.
    is_quick = yaml.__with_libyaml__ and len(text) < 500
    return yaml.load(text, yaml.CBaseLoader if is_quick else yaml.BaseLoader)


def _sections(body: str) -> dict[str, str]:
    """Split a task's body at its `##` headings, and return the text under each."""
    lines: dict[str, list[str]] = defaultdict(list)
    name, fenced = "objective", False
    for line in re.sub(r"<!-- [A-Z_:]+:(?:BEGIN|END) -->\n?", "", body).split("\n"):
        fenced ^= line.lstrip().startswith(("```", "~~~"))
        if line.startswith("## ") and not fenced:
            name = _PARTS.get(line[3:].strip().lower(), line[3:].strip())
        else:
            lines[name].append(line if fenced else re.sub(r"^- \[[ xX]\] (?:#\d+ )?", "- ", line))
    return {name: text for name, part in lines.items() if (text := text_of("\n".join(part)))}
