"""A real, tiny model on llama.cpp does tasks through the `model` agent. `make test-model` runs this.

What such a model writes is a matter of luck, so the test asserts shape and accounting, and prints the score.
"""

import os
import subprocess
import urllib.request
from contextlib import suppress

import pytest
from harness import until
from hosts import free_port

pytestmark = pytest.mark.llama
FUNCTIONS = {
    "add": ("add(a, b) that returns the sum of a and b", "add(2, 3) == 5"),
    "is_even": ("is_even(n) that returns True if n is even", "is_even(4) and not is_even(7)"),
    "square": ("square(x) that returns x times x", "square(9) == 81"),
    "reverse": ("reverse(text) that returns the string reversed", "reverse('abc') == 'cba'"),
    "largest": ("largest(numbers) that returns the largest number of a list", "largest([1, 9, 4]) == 9"),
}


@pytest.fixture
def llama(tmp_path):
    port = free_port()

    def is_up():
        with suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200

    options = f"--host 127.0.0.1 --port {port} -c 4096 -np 1 --jinja --offline --no-webui".split()
    argv = [os.environ["TEST_LLAMA_SERVER"], "-m", os.environ["TEST_LLAMA_MODEL"], *options]
    with (tmp_path / "llama.log").open("w") as log, subprocess.Popen(argv, stdout=log, stderr=log) as server:
        try:
            until(is_up)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def test_a_real_model_writes_tiny_functions(ws, llama, capfd):
    ws.settings(f"""
        agent = "small"
        token_limit = 6000
        pause_after = 99
        [models.small]
        provider = "openai-compatible"
        name = "smollm2"
        base_url = "{llama}"
        tools = "json"
        context_window = 4096
        max_tokens = 200
        temperature = 0
    """)
    for name, (wish, proof) in FUNCTIONS.items():
        text = f"Write the file {name}.py with a Python function {wish}."
        ws.task(
            task=f"Write {name}.py",
            description=text,
            checks=[f'python3 -c "from {name} import *; assert {proof}"'],
        )
    summary = ws("run", "-j", 1, code=None).out
    tasks = ws("list", "--json").json
    for task in tasks:
        assert task["status"] in ("approved", "escalated")
        assert (task["id"] in ws.landed()) == (task["status"] == "approved")
        assert 0 < task["usage"]["output_tokens"] < task["usage"]["input_tokens"] + task["usage"]["cache_read_tokens"]
        assert task["usage"]["cost"] is None
    with capfd.disabled():
        print(f"\n{summary}\nThe model got {len(ws.landed())} of {len(tasks)} tasks landed.")
