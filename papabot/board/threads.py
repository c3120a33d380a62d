"""Reads and appends to a task's thread: every message about it, with one JSON object on each line."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from papabot.core.message import Context, Message, MessageType, Metadata, Subject
from papabot.core.names import Key
from papabot.core.times import Clock
from papabot.process.files import make_folder
from papabot.process.locks import Lock
from papabot.secrets.redaction import Filter
from papabot.tasks.entry import Entry
from papabot.tasks.history import COORDINATOR, HAND
from papabot.workspace.paths import Workspace


class Origin(NamedTuple):
    request: str = ""
    # What the planner said that it had assumed or left out.
    remarks: str = ""


class Threads:
    def __init__(self, workspace: Workspace, clock: Clock, filter_of: Callable[[str], Filter]) -> None:
        self._filter_of = filter_of
        self._workspace = workspace
        self._clock = clock

    def append(self, key: Key, message: Message) -> None:
        """Append a message without its secrets. A message that is already there is skipped."""
        message = message.filtered(self._filter_of(key.project))
        line = message.replace(created_at=message.created_at or self._clock()).model_dump_json().encode() + b"\n"
        path = self._path(key)
        make_folder(path.parent)
        with Lock(self._workspace.lock("threads", key.project, key.id)), path.open("a+b") as file:
            file.seek(0)
            if b'"message_id":%s' % json.dumps(message.message_id).encode() in file.read():
                return
            # A crash may have left half a line, and the new message must not be joined to it.
            size = file.seek(0, os.SEEK_END)
            torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" + line if torn else line)

    def tell(self, key: Key, kind: MessageType, sender: str, receiver: str, content: str, **metadata: Any) -> Message:
        """Append a message in answer to the last one."""
        thread = self.read(key)
        message = Message(
            parent_id=thread[-1].message_id if thread else None,
            msg_type=kind,
            from_agent=sender,
            to_agent=receiver,
            task=Subject(name=thread[-1].task.name if thread else ""),
            content=content,
            context=Context(ref=str(key)),
            metadata=Metadata(**metadata),
        )
        if kind != "task" and not thread:
            # Every reply needs a parent, so an empty request is added for work that was claimed by hand.
            message = message.replace(parent_id=self.tell(key, "task", COORDINATOR, HAND, "").message_id)
        self.append(key, message)
        return message

    def tasks(self) -> list[Key]:
        files = (self._workspace.board / "messages").glob("*/*.jsonl")
        return sorted(Key(file.parent.name, int(file.stem)) for file in files if file.stem.isdecimal())

    def may_have(self, key: Key, id_prefix: str) -> bool:
        """Tell, without parsing the thread, whether a message in it may have an id that starts like this."""
        return json.dumps(id_prefix, ensure_ascii=False)[:-1].encode(errors="replace") in self._path(key).read_bytes()

    def read(self, key: Key) -> list[Message]:
        messages = []
        with suppress(FileNotFoundError):
            for line in self._path(key).read_bytes().splitlines():
                with suppress(ValidationError):
                    messages.append(Message.model_validate_json(line))
        return messages

    def origin(self, entry: Entry) -> Origin:
        """Return what was said when the task was planned. It is empty if the task came from no plan."""
        plan = entry.document.get("plan")
        if not isinstance(plan, str):
            return Origin()
        thread = {message.message_id: message for message in self.read(entry.key)}
        asked = thread.get(thread[plan].parent_id or "") if plan in thread else None
        result = thread[plan].metadata.result if asked else None
        return Origin(asked.task.input if asked else "", result.summary if result else "")

    def _path(self, key: Key) -> Path:
        return self._workspace.board / "messages" / key.project / f"{key.id}.jsonl"
