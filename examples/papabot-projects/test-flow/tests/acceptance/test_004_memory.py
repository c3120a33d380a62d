import tempfile
import unittest
from pathlib import Path

from flow.memory import Memory


class Notes(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.config = {"notes_file": str(Path(folder.name, "notes.jsonl")), "recall_limit": 2}
        self.memory = Memory(self.config)

    def test_starts_empty(self):
        self.assertEqual(self.memory.recall(), [])

    def test_a_note_outlives_the_object(self):
        self.memory.remember("café\nsecond line")
        self.assertEqual(Memory(self.config).recall(), ["café\nsecond line"])

    def test_recalls_the_newest_first_up_to_the_limit(self):
        for note in ("one", "two", "three"):
            self.memory.remember(note)
        self.assertEqual(self.memory.recall(), ["three", "two"])

    def test_searches_every_note_ignoring_case(self):
        for note in ("Buy Milk", "two", "three"):
            self.memory.remember(note)
        self.assertEqual(self.memory.recall("mILK"), ["Buy Milk"])

    def test_refuses_a_blank_note(self):
        with self.assertRaises(ValueError):
            self.memory.remember("  ")
        self.assertEqual(self.memory.recall(), [])
