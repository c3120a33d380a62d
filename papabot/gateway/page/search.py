"""Finds tasks by the words of their id and title."""

import unicodedata

from papabot.reports.view import View
from papabot.tasks.entry import Entry


def search(view: View, project: str, query: str) -> list[Entry]:
    """Return the tasks whose id or title holds every word of the query, in any order, case and accents aside."""
    entries, words = view.entries(project=project or None), _folded(query).split()
    if not words:
        return entries
    texts = (_folded(f"{entry.key} {entry.summary.title}") for entry in entries)
    return [entry for entry, text in zip(entries, texts, strict=True) if all(word in text for word in words)]


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return "".join(c for c in unicodedata.normalize("NFKD", text).casefold() if not unicodedata.combining(c))
