"""The demo as a newcomer gets it: installed from a wheel, outside the checkout."""

import subprocess
import sys
import urllib.request

import pytest
from harness import ROOT, until
from hosts import free_port, is_listening

pytestmark = pytest.mark.slow


def test_the_demo_lands_ten_tasks_and_the_blog_serves(ws, tmp_path, installing):
    def run(*argv, **options):
        done = subprocess.run(argv, capture_output=True, text=True, env=installing, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "build", "--outdir", "dist", str(ROOT))
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "--quiet", *map(str, tmp_path.glob("dist/*.whl")))
    out = run("venv/bin/papabot", "demo")
    assert "Landed 10 tasks" in out and "stand-in" in out and "unchecked" not in out
    blog = tmp_path / "papabot-demo/papabot-projects/simple-blog"
    assert len(ws.landed(blog)) == 5
    run("sh", "setup.sh", cwd=blog)
    port = free_port()
    with subprocess.Popen([blog / ".venv/bin/flask", "--app", "blog", "run", "--port", str(port)], cwd=blog) as server:
        try:
            until(lambda: is_listening(port))
            for page in ("articles", "articles/new"):
                assert urllib.request.urlopen(f"http://127.0.0.1:{port}/{page}").status == 200
        finally:
            server.terminate()
