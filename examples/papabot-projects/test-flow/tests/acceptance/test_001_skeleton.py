import subprocess
import sys
import unittest

import flow


def run(*args):
    return subprocess.run([sys.executable, "-m", "flow", *args], capture_output=True, text=True, timeout=60)


class Skeleton(unittest.TestCase):
    def test_prints_its_version(self):
        result = run("--version")
        self.assertEqual(result.returncode, 0)
        self.assertEqual(result.stdout, f"flow {flow.__version__}\n")
        self.assertRegex(flow.__version__, r"^\d+\.\d+\.\d+$")

    def test_prints_help_without_arguments(self):
        result = run()
        self.assertEqual(result.returncode, 0)
        self.assertIn("usage: flow", result.stdout)

    def test_refuses_an_unknown_option(self):
        self.assertEqual(run("--no-such-option").returncode, 2)
