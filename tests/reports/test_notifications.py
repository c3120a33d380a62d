"""Notifications reach a real SMTP server, and a dead one holds nothing up."""

import email
import email.policy
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller
from harness import until
from hosts import free_port

from papabot.reports.notifications import EventDetector, Notifier
from papabot.workspace.outbox import Pending

SECRET = "ghp_" + "a1B2" * 9


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    @property
    def text(self):
        return "\n".join(mail.get_body(("plain",)).get_content() for mail in self)


def channel(port, more=""):
    url = f"mailto://127.0.0.1:{port}?from=bot@example.org&to=me@example.org&mode=insecure&format=text"
    return f'[notify.mail]\nurl = "{url}"\n{more}'


@pytest.fixture
def mailbox():
    port = free_port()
    box = Mailbox()
    box.port, server = port, Controller(box, hostname="127.0.0.1", port=port)
    server.start()
    yield box
    server.stop()


def test_events_arrive_in_one_batch_and_redacted(ws, mailbox):
    ws.settings(channel(mailbox.port, 'events = ["approved", "finished", "archived"]'))
    ws.task("touch a", task=f"Rotate {SECRET}"), ws.task("touch b")
    ws("run")
    assert len(mailbox) == 1 and mailbox[0]["subject"].endswith("and 2 more")
    assert "app/002 is approved: Task 2" in mailbox.text and "app is finished" in mailbox.text
    assert "[redacted:token:" in mailbox.text and "ghp_" not in str(mailbox[0])
    ws("archive", "app")
    assert "app is archived" in mailbox.text


def test_by_default_only_what_needs_attention_is_told(ws, mailbox):
    script = """echo '{"usage": {"cost": 99}}' > $PAPABOT_RESULT_FILE; exit 1"""
    ws.agent(script, "pause_after = 1\n" + channel(mailbox.port))
    ws.task("touch a"), ws.task(description=SECRET), ws.task("false", max_attempts=1)
    ws.work(), ws.sweep()
    ws("run", code=1)
    for words in ("app/002 reached its cost_limit", "app/002: secrets were kept", "app/003 needs you", "app is paused"):
        assert words in mailbox.text
    assert "is approved" not in mailbox.text


def test_a_dead_server_delays_nothing_shows_in_status_and_loses_nothing(ws, mailbox):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        ws.settings(channel(mute.getsockname()[1], 'events = ["approved"]\nbatch = "0s"'))
        ws.task("touch a")
        coordinator, _ = ws.coordinator(), ws.executor("a")
        with mute.accept()[0]:
            ws.task("touch b")
            ws.reach(2, "approved")
    until(lambda: "notify.mail: its server refused" in ws("status").out)
    coordinator.terminate(), coordinator.wait(60)
    ws.settings(channel(mailbox.port))
    ws.sweep()
    assert "app/001 is approved" in mailbox.text and "app/002 is approved" in mailbox.text
    assert ws("status", "--json").json["notification_failures"] == {}


@pytest.fixture
def chat():
    """A stand-in for Mattermost, which takes 4,000 characters and refuses one word."""
    taken = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            text = json.loads(self.rfile.read(int(self.headers["content-length"])))["text"]
            is_taken = len(text) <= 4000 and "FORBIDDEN" not in text
            taken.extend([text] if is_taken else [])
            self.send_response(200 if is_taken else 400)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f'[notify.chat]\nurl = "mmost://127.0.0.1:{server.server_port}/{"ab" * 16}"', taken
        server.shutdown()


@pytest.mark.parametrize("refused", [None, 0, 7, 19])
def test_a_long_batch_is_split_and_a_refused_line_holds_up_no_other(ws, chat, refused):
    settings, taken = chat
    ws.settings(settings)
    board = ws.board()
    lines = [f"<{number}> {'FORBIDDEN' if number == refused else 'word ' * 60}" for number in range(20)]
    notifier = Notifier(board)
    for line in lines:
        notifier.post("needs_you", "", line)
    notifier.close()
    assert [number for number in range(20) if f"<{number}>" not in "".join(taken)] == (
        [] if refused is None else [refused]
    )
    assert ("1 notification could not be sent" in taken[-1]) == (refused is not None)
    assert board.outbox.read("chat") == Pending()


def test_a_long_backlog_is_kept_and_sent_whole(ws, mailbox):
    ws.settings(channel(mailbox.port))
    notifier = Notifier(ws.board())
    for number in range(450):
        notifier.post("needs_you", "", f"<{number}>")
    notifier.close()
    assert mailbox.text.split() == [f"<{number}>" for number in range(450)] and len(mailbox) == 3


def test_an_event_is_kept_while_the_outbox_cannot_be_written(ws, mailbox):
    ws.settings(channel(mailbox.port))
    board = ws.board()
    board.prepare()
    (obstacle := board.workspace.scratch / "outbox").touch()
    notifier = Notifier(board)
    notifier.post("needs_you", "", "first")
    obstacle.unlink()
    notifier.close()
    assert mailbox.text.split() == ["first"]


@pytest.mark.parametrize(
    ("options", "words"), [((), "daily_budget of $1.00 is spent"), (("--budget", 1), "its budget, having spent $2.00")]
)
def test_a_spent_budget_is_told_once(ws, mailbox, options, words):
    script = """echo '{"usage": {"cost": 2}}' > $PAPABOT_RESULT_FILE; touch a"""
    ws.agent(script, "daily_budget = 1\n" + channel(mailbox.port))
    ws.task(), ws.task()
    ws("run", "-j", 1, *options, code=1)
    ws("run", code=1)
    assert mailbox.text.count(words) == mailbox.text.count("budget") == 1


def test_a_bad_url_is_refused_without_being_shown(ws):
    ws.settings('[notify.x]\nurl = "nonsense://user:hunter2@x"')
    err = ws("run", code=2).err
    assert "[notify.x]" in err and "hunter2" not in err


def test_a_need_that_arose_between_runs_is_told_once(ws, mailbox):
    ws.settings(channel(mailbox.port))
    ws.task()
    ws("ask", 1, "Which colour?")
    ws.sweep(), ws.sweep()
    assert mailbox.text.count("Which colour?") == 1


def test_an_agents_long_pause_is_told_once_until_it_is_answered(ws):
    now = time.time()
    board = ws.board(clock=lambda: now)
    board.prepare()
    detector, told = EventDetector(board), []
    for retry_after, is_answered in ((None, False), (3600, False), (3600, True), (3600, False)):
        board.rate_limits.back_off("x", now, retry_after, "agent x is rate limited")
        told.append([text.partition(",")[0] for event, _, text in detector.events() if event == "paused"])
        now += 3601
        if is_answered:
            board.rate_limits.note_answer("x", now, now)
    assert told == [[], ["x is paused for 1h"], [], ["x is paused for 1h"]]


@pytest.mark.forges
def test_a_pull_request_is_announced_and_asks_for_review_once_its_ci_has_passed(ws, host, mailbox):
    ws.settings(f"[projects.app]\n{host.settings}{channel(mailbox.port)}")
    ws.task("touch a", task="Say hello")
    ws("run")
    assert "app #1 is open: Say hello http" in mailbox.text and "#1 needs you" not in mailbox.text
    # The report in "app is finished" may list it already, but never as if CI had passed.
    assert mailbox.text.count("ready for review") == mailbox.text.count("ready for review (no CI so far)")
    host.status(host.tip(host.pulls()[0].branch), "success")
    ws("run"), ws("run")
    host.merge(1)
    ws("run")
    assert (
        mailbox.text.count("#1 needs you: Say hello is ready for review ->")
        == mailbox.text.count("app #1 is merged")
        == 1
    )
