import json
import tempfile
import unittest
from pathlib import Path

from flow.config import load_config

DEFAULTS = {"notes_file": "notes.jsonl", "recall_limit": 10}


class Config(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.path = Path(folder.name, "config.json")

    def test_the_project_ships_the_defaults(self):
        self.assertEqual(json.loads(Path("config.json").read_bytes()), DEFAULTS)
        self.assertEqual(load_config(), DEFAULTS)

    def test_a_missing_file_gives_the_defaults(self):
        self.assertEqual(load_config(self.path), DEFAULTS)

    def test_a_file_overrides_only_its_own_keys(self):
        self.path.write_text('{"recall_limit": 3}')
        self.assertEqual(load_config(self.path), {**DEFAULTS, "recall_limit": 3})

    def test_an_unknown_key_is_named(self):
        self.path.write_text('{"colour": "red"}')
        with self.assertRaisesRegex(ValueError, "colour"):
            load_config(self.path)
