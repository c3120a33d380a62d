"""The outbound filter. These secrets are made up, and written so that no scanner takes them for real."""

import re
from pathlib import Path

import pytest
from harness import commit, git
from model_server import Call, Write, in_turn, results, use_model

from papabot.core.settings import FilterSettings
from papabot.secrets.names import private_values_in, secrets_in
from papabot.secrets.redaction import PLACEHOLDER, Filter

BODY = "Zm9vYmFy" * 8
PLANTED = {
    "sk-" + "proj-" + "a1B2" * 10: "{}",
    "sk-" + "ant-api03-" + "c3D4" * 12: "key='{}'",
    "sk-" + "0f" * 16: "{}",
    "AIza" + "e5F6g" * 7: "{}",
    "AKIA" + "G7H8" * 4: "{}",
    "LTAI" + "i9J0" * 5: "{}",
    "ghp_" + "k1L2" * 9: "{}",
    "github_pat_" + "m3N4" * 15: "{}",
    "xoxb-" + "12345-o5P6q7R8s9": "{}",
    BODY: "-----BEGIN RSA PRIVATE " + "KEY-----\n{}\n-----END RSA PRIVATE " + "KEY-----",
    "hunter2@pass": "postgres://app:{}@db.example.org/app",
    "%40b/c123XYZ": "amqp://u:{}@h/db",
    "dXNlcjpwYXNzd29yZA==": "Authorization: Basic {}",
    "wJalr" + "X9tnF/K7" * 4: "aws_secret_access_key = {}",
    "192.168.7.21": "host {}.",
    "ACME-442211": "{}",
    "from-the-env-file": "{}",
    "from-the-environment": "{}",
}
TEXT = "\n".join(form.format(secret) for secret, form in PLANTED.items()) + "\n"


@pytest.fixture
def planted(ws, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "from-the-environment")
    (ws.repo / ".env").write_text('export DB_PASSWORD="from-the-env-file"\n')
    commit(ws.repo, {"config.txt": TEXT})
    return '[filter]\npatterns = ["ACME-\\\\d+"]\n[projects.app]\ncopy = [".env"]'


def leaks(text):
    return [secret for secret in PLANTED if secret in text]


def test_no_secret_reaches_the_server_and_no_placeholder_reaches_the_code(ws, server, planted):
    use_model(ws, server, planted)

    def script(request):
        steps = [
            Call("read_file", {"path": "config.txt"}),
            Call("search", {"pattern": "."}),
            Call("run_checks", {}),
        ]
        seen = results(server)[0] if request.results else ""
        return in_turn(*steps, Write("config.txt", seen + "more\n"), Write("copy.txt", seen), "Done.")(request)

    server.script = script
    ws.task(description=TEXT, checks=["cat config.txt .env"])
    assert "secrets were filtered" in ws("run").err
    assert leaks("".join(request.raw for request in server.requests)) == []
    assert (ws.repo / "config.txt").read_text() == TEXT + "more\n" and not (ws.repo / "copy.txt").exists()
    assert ws("show", 1, "--json").json["filtered"] >= len(PLANTED)


def test_prompts_threads_and_history_hold_no_secret(ws, planted):
    ws.agent(f"cat >> {ws.root}/prompts; cat config.txt; exit 1", f"max_attempts = 2\n{planted}")
    ws.task()
    ws("run", code=1)
    ws("retry", 1, "--note", "x" * 280 + " " + TEXT)
    ws.sweep()
    assert "[redacted:key:" in (ws.root / "prompts").read_text()
    assert leaks((ws.root / "prompts").read_text() + git(ws.tasks, "log", "--patch")) == []
    assert "sk-proj" not in git(ws.tasks, "log", "--patch")


def test_a_placeholder_written_by_any_agent_does_not_land(ws):
    ws.agent("grep host > settings.txt", "max_attempts = 1")
    ws.task(description="Log in at host ftp://me:hunter2@example.org")
    assert "placeholder of a secret is written into settings.txt" in ws("run", code=1).out
    ws.agent("grep host > settings.txt", '[filter]\nallow = ["hunter."]')
    ws("retry", 1)
    ws("run")


def test_an_address_is_kept_from_the_agent_but_reaches_the_code(ws):
    ws.agent(f"grep host | tee {ws.root}/seen > settings.txt")
    ws.task(description="host 10.1.2.3")
    ws("run")
    assert (ws.repo / "settings.txt").read_text() == "host 10.1.2.3\n"
    assert "10.1.2.3" not in (ws.root / "seen").read_text()


def test_a_run_command_is_run_as_written(ws):
    ws.task("echo 10.1.2.3 > host")
    ws("run")
    assert (ws.repo / "host").read_text() == "10.1.2.3\n"


@pytest.mark.parametrize(
    "text",
    [
        "version 10.2.3.4.5 of task-runner-with-a-very-long-name, at 127.0.0.1 and 8.8.8.8",
        'f"postgres://{user}:{password}@{host}" http://localhost:8000/@me git@example.org:a/b',
        "sk-learn-is-a-library-for-python Bearer <token>",
        Path(re.__file__).read_text("utf-8"),
        "curand==10.3.2.106 sk-fading-circle-child-item-2 http://localhost:8080?email=a@b.com",
        'START = "-----BEGIN RSA PRIVATE KEY-----"\nparse(text)\nEND = "-----END RSA PRIVATE KEY-----"',
        "uses: docker://alpine:3.19@sha256:c5b1261d6d3e43071626931fc004f701",
    ],
    ids=range(7),
)
def test_ordinary_text_is_left_alone(text):
    assert Filter(FilterSettings())(text) == text


def test_filtering_twice_changes_nothing_more():
    redact = Filter(FilterSettings(patterns=["[0-9a-f]{6}"]), ["redacted"])
    assert redact(redact(TEXT)) == redact(TEXT) and re.search(PLACEHOLDER, redact(TEXT))


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ("SECRET_KEY=k3j(9s!x_7q@w", "k3j(9s!x_7q@w"),
        ("SECRET_KEY='$3j9s!x_7q@w'", "$3j9s!x_7q@w"),
        ('PASSWORD="abc #def123" # mine', "abc #def123"),
        (r'PASSWORD="a\"bcdefg1"', r"a\"bcdefg1"),
        ("export DB_PW=Xk93jfLq0\t# mine\r", "Xk93jfLq0"),
        ("# OLD_PASSWORD=Xk93jfLq0", "Xk93jfLq0"),
        ("DB_PASSWORD_STAGING=swordfish", "swordfish"),
        ("BOT_TOKEN_2=Xk93jfLq0", "Xk93jfLq0"),
        ("API_KEY_WEATHER=Xk93jfLq0", "Xk93jfLq0"),
        ("DB=Server=db;User Id=sa;Pwd=Xk93jfLq0;", "Xk93jfLq0"),
        ("STORAGE=AccountName=shop2024;AccountKey=Xk93jfLq0==;Suffix=example", "Xk93jfLq0=="),
        ("JDBC_URL=jdbc:postgresql://db/shop?user=shop&password=Xk93jfLq0", "Xk93jfLq0"),
        ("DB_PASSWORD=${OTHER_PASSWORD}", None),
        ('DB_PASSWORD="$(pass show db)"', None),
        ("DB=Server=db;Password=$DB_PASSWORD", None),
        ("SECRET_KEY = read_secret(name)", None),
        ("PASSWORD_HASHER=argon2id", None),
        ("API_KEY_HEADER_2=X-Shop2024Key", None),
    ],
)
def test_a_secret_is_found_however_its_line_is_written(line, secret):
    assert secrets_in(f"MODE=on\n{line}\n") == ([secret] if secret else [])


def test_which_values_of_a_copied_file_are_secrets():
    text = 'MODE=development\nPORT=8000\nPASSWORD=letmein # old\n  "dsn": "a1b2-c3d4",\n'
    text += "POSTGRES_PASSWORD=postgres\nAPP=shop_api\nTZ=Europe/London\nCACHE=redis://localhost:6379\n"
    text += "# TODO: remove this line soon\nSECRET_KEY = os.environ['X']\nDB_PASS=swordfish\nURL=db://u:s3same@h\n"
    assert secrets_in(text) == ["letmein", "swordfish", "s3same"]
    assert private_values_in(text) == ["a1b2-c3d4", "db://u:s3same@h"]
