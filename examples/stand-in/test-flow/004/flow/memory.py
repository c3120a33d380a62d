"""Notes that last between runs, kept as one JSON string a line."""

import json
from pathlib import Path


class Memory:
    def __init__(self, config):
        self.path = Path(config["notes_file"])
        self.limit = config["recall_limit"]

    def remember(self, text):
        if not text.strip():
            raise ValueError("a note cannot be blank")
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(text) + "\n")

    def recall(self, query=""):
        """Return the notes that contain `query`, ignoring case, newest first."""
        if not self.path.exists():
            return []
        with self.path.open(encoding="utf-8") as file:
            notes = [json.loads(line) for line in file]
        return [note for note in reversed(notes) if query.casefold() in note.casefold()][: self.limit]
