"""The secrets here are made up, and written so that no scanner takes them for real."""

import pytest
from trees import Trees

from papabot.core.errors import Invalid
from papabot.core.message import Cause, Failure
from papabot.core.settings import FilterSettings, parse_settings
from papabot.secrets.sources import load_filter
from papabot.vcs.leaks import without_secrets
from papabot.vcs.repository import Repository
from papabot.vcs.work_rules import MergeConflict, merge_work

KEY = "sk-" + "ant-api03-" + "c3D4" * 12
OLD_KEY = "ghp_" + "k1L2" * 9
PEM = "-----BEGIN PRIVATE " + "KEY-----\n{}\n-----END PRIVATE " + "KEY-----\n"
ORDINARY = """\
AWS_REGION=eu-central-1
DB_HOST=db-prod-1.internal.example.org
DB_USER=shop_service_account
S3_BUCKET=shop-uploads-2024
REDIS_URL=redis://10.0.3.7:6379/0
TEST_DATABASE_URL=postgres://shop_test:shop_test@localhost/shop_test
SORT_KEY=created_at
CACHE_KEY=shop:v2:catalogue
SECRETS_SOURCE=environment
MAIL_PASSWORD=undefined
GOOGLE_APPLICATION_CREDENTIALS=./service-account.json
SECRET_NAME=prod/shop/database
JWT_SECRET_EXPIRES_IN=3600000ms
CORS_CREDENTIALS=include
MAX_TOKEN=128000
PROXY_BYPASS=intranet.example.org
STRIPE_PUBLISHABLE_KEY=pk_test_a1B2c3D4e5F6g7H8
OPENAI_API_KEY=your-api-key-here
SLACK_TOKEN=xoxb-your-bot-token-here
"""
ENV = ORDINARY + "DB_PASSWORD=v9Lw-27xK\nAPP_KEY=base64:q7Rt2mZx9Lp4\nDATABASE_URL=postgres://app:n0t%40home@db/app\n"
HEAD = {"app.py": "code\n", "fixture": OLD_KEY, "test.pem": PEM.format("b2xk" * 16), "vendor/node_modules/a.js": ""}


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    made = Trees(tmp_path_factory.mktemp("rules"))
    (made.repository.path / ".env").write_text(ENV)
    return made


def secrets_of(trees, **settings):
    return load_filter(FilterSettings(**settings), trees.repository.path, [".env"])


def land(trees, edits, head=HEAD, settings="", **filter_settings):
    rules = parse_settings(f'max_file_size = "2 kB"\n[projects.app]\n{settings}'.encode()).project("app")
    base = trees.commit(HEAD)
    parent = base if head is HEAD else trees.commit(head, base)
    work = trees.commit(HEAD | edits, base)
    return merge_work(trees.repository, work, parent, rules, secrets_of(trees, **filter_settings))


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({".env.example": ENV}, r"a secret to \.env\.example \(a known secret"),
        ({"app.py": "code\nconnect('n0t@home')\n"}, r"a secret to app.py \(a known secret, line 2\)"),
        ({"app.py": "base64:q7Rt2mZx9Lp4"}, "a secret to app.py"),
        ({"dump.db": b"\0\xffv9Lw-27xK\0"}, "a secret to dump.db"),
        ({".gitattributes": "* -diff\n", "notes": f"use {KEY}"}, r"a secret to notes \(a key or token, line 1\)"),
        ({"test.pem": PEM.format("bmV3" * 16)}, r"test.pem \(a private key, line 1\)"),
        ({"dump.bin": "x" * 2001}, "over max_file_size .*dump.bin"),
        ({"tools/e/pyvenv.cfg": "", "tools/e/lib/python3.12/site-packages/a/pyvenv.cfg": ""}, "packages: tools/e/\n"),
        ({"deps/.package-lock.json": "", "deps/a/node_modules/b.js": ""}, "packages: deps/\n"),
        ({"web/node_modules/a/index.js": ""}, "packages: web/node_modules/\n"),
        ({"pyvenv.cfg": ""}, "packages: pyvenv.cfg\n"),
        ({"app.py": f"<<<<<<< {'a' * 40}\n\0"}, "conflict markers are left in app.py"),
    ],
)
def test_work_that_may_never_land_is_sent_back_with_its_path(trees, edits, message):
    with pytest.raises(Failure, match=message) as caught:
        land(trees, edits)
    assert KEY not in str(caught.value) and "v9Lw" not in str(caught.value)


@pytest.mark.parametrize(
    "edits",
    [
        {".env.example": ORDINARY},
        {"docs.md": "postgres://user:hunter22@host, Authorization: Bearer abcdefghij0123456789, 192.168.0.1"},
        {"fixture": None, "moved": f"token = {OLD_KEY}\n", "test.pem": "Note\n" + HEAD["test.pem"]},
        {"vendor/node_modules/b.js": "", "package-lock.json": "x" * 2000},
    ],
)
def test_ordinary_values_and_what_the_head_has_already_land(trees, edits):
    assert land(trees, edits) == trees.tree(HEAD | edits)


def test_the_filters_settings_add_and_allow_secrets(trees):
    assert land(trees, {"new": KEY}, allow=["sk-ant-.*"])
    with pytest.raises(Failure, match="patterns"):
        land(trees, {"new": "ACME-1"}, patterns=[r"ACME-\d"])


def test_conflicts_protected_paths_and_work_that_is_there_already(trees):
    edits = {"app.py": "work\n"}
    assert land(trees, edits, head=HEAD | edits) is None
    with pytest.raises(MergeConflict) as caught:
        land(trees, edits, head=HEAD | {"app.py": "head\n"})
    assert (caught.value.conflicts, caught.value.cause) == (("app.py",), Cause.CONFLICT)
    with pytest.raises(Failure, match=r"protected paths: app\.py"):
        land(trees, edits, settings='protect = ["*.py"]')


def test_a_size_needs_its_unit():
    with pytest.raises(Invalid, match="50 MB"):
        parse_settings(b"max_file_size = 100")


def test_work_that_is_pushed_has_placeholders_and_cannot_land(trees):
    repository, base = trees.repository, trees.commit(HEAD)
    clean = trees.commit(HEAD | {"app.py": "new\n"}, base)
    assert without_secrets(repository, clean, secrets_of(trees)) == clean
    work = repository.commit(trees.tree(HEAD | {"app.py": f"new {KEY} {OLD_KEY}\n"}), base, "Use v9Lw-27xK")
    sent = without_secrets(repository, work, secrets_of(trees))
    shown = repository.git("show", sent)
    assert KEY not in shown and "v9Lw" not in shown and f"] {OLD_KEY}" in shown
    with pytest.raises(Failure, match="placeholder"):
        merge_work(repository, sent, base, parse_settings(b"").project("app"), secrets_of(trees))


def test_the_password_of_a_url_stays_out_of_the_commit_message_unless_it_is_an_example(ws):
    ws.task("touch a", task="Use db://me:hunter2x@host, not db://me:password@localhost")
    ws("run")
    subject = Repository(ws.repo).git("log", "-1", "--format=%s")
    assert subject.startswith("Use db://me:[redacted:password:") and subject.endswith("db://me:password@localhost")


def test_a_secret_in_a_title_stays_out_of_the_commit_message(ws, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", password := "vT9q" + "Lw27xKp4")
    ws.task("touch a", task=f"Log in with {password}")
    ws("run")
    assert Repository(ws.repo).git("log", "-1", "--format=%s").startswith("Log in with [redacted:")
