import re
import subprocess
import sys
import unittest
from pathlib import Path


class Readme(unittest.TestCase):
    def setUp(self):
        self.text = Path("README.md").read_text(encoding="utf-8")

    def test_has_a_title_and_its_sections(self):
        lines = self.text.splitlines()
        self.assertEqual(lines[0], "# test-flow")
        self.assertIn("## Usage", lines)
        self.assertIn("## Tests", lines)

    def test_every_usage_example_works(self):
        examples = re.findall(r"^python3 (-m flow.*)$", self.text, re.MULTILINE)
        self.assertIn("-m flow --version", examples)
        for example in examples:
            result = subprocess.run([sys.executable, *example.split()], capture_output=True, timeout=60)
            self.assertEqual(result.returncode, 0, example)
