import json
import re
import unittest
from pathlib import Path


class Summary(unittest.TestCase):
    def setUp(self):
        self.text = Path("SUMMARY.md").read_text(encoding="utf-8")

    def test_links_to_files_that_exist(self):
        links = set(re.findall(r"\]\(([^)]+)\)", self.text))
        self.assertLessEqual({"README.md", "config.json", "flow/__main__.py", "flow/config.py"}, links)
        for link in links:
            self.assertTrue(Path(link).exists(), link)

    def test_gives_every_setting_with_its_default(self):
        for key, value in json.loads(Path("config.json").read_bytes()).items():
            self.assertIn(f"| `{key}` | `{value}` |", self.text)
