"""The secrets here are made up, and written so that no scanner takes them for real."""

import json

import pytest

from papabot.core.settings import FilterSettings
from papabot.process.log import Log
from papabot.secrets.redaction import Filter

SECRET = 'pa"ss word-17'
BODY = "Zm9vYmFy" * 8
PEM = "-----BEGIN PRIVATE " + f"KEY-----\n{BODY}\n{BODY}\n-----END PRIVATE " + "KEY-----\n"


@pytest.mark.parametrize("size", [1, 7, 4096])
def test_no_secret_is_written_however_the_output_is_cut(tmp_path, size):
    output = f"é at 10.0.0.1: {SECRET}\n{json.dumps([SECRET])}\r{PEM}last {SECRET}".encode() + b"\xff"
    with Log(tmp_path / "log") as log:
        log.filter = Filter(FilterSettings(), [SECRET])
        for start in range(0, len(output), size):
            log.write(output[start : start + size])
    written = (tmp_path / "log").read_bytes()
    assert b"word-17" not in written and b"Zm9v" not in written and written.count(b"[redacted:") == 4
    assert written.startswith("é at 10.0.0.1: ".encode()) and written.endswith(b"]\xff")


def test_an_endless_line_is_written_and_filtered(tmp_path):
    output = f"{SECRET} and more; ".encode() * 10_000
    with Log(tmp_path / "log") as log:
        log.filter = Filter(FilterSettings(), [SECRET])
        for start in range(0, len(output), 50_001):
            log.write(output[start : start + 50_001])
        assert (tmp_path / "log").stat().st_size > 100_000
    assert b"word" not in (tmp_path / "log").read_bytes()


def test_an_agents_key_and_a_copied_password_reach_no_file_of_papabots(ws):
    key, password = "gw-" + "7Hq2" * 5, "db-" + "9Zx4" * 3
    (ws.repo / "local.ini").write_text(f"password = {password}\n")
    ws.agent("echo $GATEWAY_KEY; cat local.ini; exit 1", 'max_attempts = 1\n[projects.app]\ncopy = ["local.ini"]')
    with (ws.root / "papabot.toml").open("a") as file:
        file.write(f'env = {{GATEWAY_KEY = "{key}"}}\n')
    ws.task()
    ws("run", code=1)
    log = ws.root / ".papabot/logs/app/001/1.log"
    assert log.stat().st_mode & 0o077 == 0 and log.read_text().count("[redacted:") >= 2
    stored = b"".join(path.read_bytes() for path in (log, *ws.tasks.rglob("*")) if path.is_file())
    assert key.encode() not in stored and password.encode() not in stored
