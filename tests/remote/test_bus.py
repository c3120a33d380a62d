"""Executors and agents on other machines work over a real Redis server, and survive its failures."""

import json
import signal
import subprocess
import time
from functools import partial

import pytest
from harness import Driver, git, is_alive, until
from hosts import PASSWORD, Origin, Redis, ready, start_host
from teams import APPROVE, REVISE, result

from papabot.conversations import member, said, sequential
from papabot.remote.connection import RedisConnection, new_id
from papabot.remote.wire import VERSION, Keys

# These wait for leases and restarts.
pytestmark = pytest.mark.slow


def on_the_bus(ws, url, top="", project=""):
    ws.settings(f'bus = "{url}"\n{top}\n[projects.app]\nremote = "origin"\n{project}')
    return ws.coordinator()


def test_roles_questions_and_budgets_work_from_empty_folders(ws, origin, bus):
    coordinator = on_the_bus(ws, bus.url, project='pipeline = ["dev", "review"]\nchecks = ["test -e work"]')
    asking, spending = result({"question": "How?"}), result({"usage": {"cost": 99}})
    agent = f"""env; echo {PASSWORD} > /dev/stderr; case $PAPABOT_TASK_ID-$PAPABOT_ROLE-$PAPABOT_ATTEMPT in
        001-dev-1) echo 1 >> work; {asking};; 001-dev-*) echo $PAPABOT_ATTEMPT >> work;;
        001-review-3) {result(REVISE)};; 001-review-*) {result(APPROVE)};; *) {spending}; exit 1;; esac"""
    hosts = [ready(start_host(ws, name, bus.url, agent=agent)) for name in "ab"]
    ws.task(), ws.task(after=1, early_start=False)
    ws.reach(1, "escalated")
    ws("reply", 1, "Well")
    ws.reach(2, "escalated")
    assert git(origin.path, "show", "main:work").split() == ["1", "2", "4"] and "cost_limit" in ws.entry(2).state.note
    assert ws.entry(1).state.worker != ws.entry(1).state.author
    assert [executor["host"] is not None for executor in ws("status", "--json").json["executors"]] == [True, True]
    for daemon in (*hosts, coordinator):
        daemon.terminate()
        assert daemon.wait(60) == 0
    assert git(origin.path, "for-each-ref", "--format=%(refname)") == "refs/heads/main"
    texts = [
        path.read_text(errors="replace")
        for path in (*ws.root.rglob("*"), *ws.root.parent.glob("*.log"))
        if path.suffix in (".log", ".json", ".jsonl", ".state")
    ]
    assert PASSWORD not in "".join(texts)


def test_a_run_waits_for_remote_executors_and_holds_them_to_its_budget(ws, origin, bus):
    ws.settings(f'bus = "{bus.url}"\n[projects.app]\nremote = "origin"')
    far = start_host(ws, "far", bus.url, agent=f"{result({'usage': {'cost': 0.6}})}; touch $PAPABOT_TASK_ID")
    until(lambda: "waiting for a coordinator" in far.log.read_text())
    for after in (0, 1, 2):
        ws.task(after=after, executor="far")
    out = ws("run", "--budget", "1", code=1).out
    assert "Landed 2 tasks" in out and "budget of $1.00 is spent" in out and "not running" not in out
    assert ws.entry(3).state.attempt == 0
    ws("run")
    ws.task(executor="absent")
    ws.settings(f'bus = "{bus.url}"'), ws.task()
    out = ws("run", code=1).out
    assert "absent, which is not running" in out and 'set "remote" under [projects.app]' in out


def test_logs_follow_and_a_cancel_stops_the_work_but_keeps_it(ws, origin, bus):
    gate = ws.gate()
    on_the_bus(ws, bus.url)
    ready(start_host(ws, "a", bus.url))
    ws.task(f"echo half > work; echo early-output; {gate.command}")
    (pid,) = gate.reached()
    until(lambda: "\nearly-output\n" in ws("logs", 1, code=None).out)
    assert " on " in ws("status").out
    ws("cancel", 1)
    until(lambda: not is_alive(pid) and ws.kept("work") == ["half"])


def test_past_its_lease_an_executor_is_replaced_and_its_result_refused(ws, origin, bus):
    gate = ws.gate()
    on_the_bus(ws, bus.url, 'lease = "2s"')
    frozen = ready(start_host(ws, "a", bus.url))
    ws.task(f"echo $PAPABOT_EXECUTOR > work; test $PAPABOT_ATTEMPT = 2 || {{ {gate.command}; }}")
    gate.reached()
    frozen.send_signal(signal.SIGSTOP)
    gate.open()
    other = ready(start_host(ws, "b", bus.url))
    ws.reach(1, "approved")
    frozen.send_signal(signal.SIGCONT)
    until(lambda: "attempt 1 of app/001 is refused" in frozen.log.read_text())
    assert git(origin.path, "show", "main:work") == "b" and "a" in ws.kept("work")
    other.terminate(), other.wait(60)
    ws.task("touch more")
    ws.reach(2, "approved")


def test_an_attempt_survives_an_empty_redis_and_a_killed_coordinator(ws, origin, bus):
    gate = ws.gate()
    coordinator = on_the_bus(ws, bus.url, "max_attempts = 1")
    ready(start_host(ws, "a", bus.url))
    ws.task(f"{gate.command}; touch a"), ws.task("touch b", after=1)
    gate.reached()
    bus.kill()
    until(lambda: "is down" in ws("status").out)
    coordinator.kill(), coordinator.wait()
    gate.open()
    ws.coordinator()
    bus.start()
    ws.reach(2, "approved")
    assert ws.landed(origin.path) == ["app/001", "app/002"] and ws.entry(1).state.attempt == 1


def test_it_is_ready_only_once_a_coordinator_answers_and_restarts_at_once(ws, origin, bus):
    early = start_host(ws, "a", bus.url)
    until(lambda: "waiting for a coordinator" in early.log.read_text())
    assert "is ready" not in early.log.read_text()
    on_the_bus(ws, bus.url, 'lease = "1h"')
    ready(early).kill(), early.wait()
    ready(start_host(ws, "a", bus.url))
    twin = start_host(ws, "twin", bus.url, "execute", "--as", "a")
    assert twin.wait(60) == 2 and "already running" in twin.log.read_text()


def test_a_project_without_a_remote_says_so(ws, bus):
    ws.settings(f'bus = "{bus.url}"')
    ws.coordinator()
    ready(start_host(ws, "a", bus.url))
    ws.task("touch a")
    assert 'set "remote" under [projects.app]' in ws("status").out


def test_boards_that_share_a_server_do_not_mix(ws, origin, bus, tmp_path):
    second = Driver(tmp_path / "other/second")
    try:
        Origin(second)
        on_the_bus(ws, bus.url), on_the_bus(second, bus.url)
        until(lambda: len(RedisConnection(bus.url).redis.keys("papabot:boards:*")) == 2)
        lost = start_host(ws, "lost", bus.url)
        assert lost.wait(60) == 2 and "?board=NAME" in lost.log.read_text()
        ws.task("touch a"), second.task("touch b")
        ready(start_host(second, "a", f"{bus.url}?board=second"))
        second.reach(1, "approved")
        assert ws.state(1) == "pending"
    finally:
        second.close()


def request(**fields):
    return {
        "version": VERSION,
        "id": new_id(),
        "instance": "0" * 16,
        "number": time.time_ns(),
        "info": {"name": "x"},
    } | fields


def ask(connection, keys, **fields):
    asked = request(**fields)
    return json.loads(
        connection.ask(keys.requests, json.dumps(asked).encode(), keys.answers(asked["id"]), lambda s: s < 60)
    )


def test_a_claim_whose_sender_has_gone_uses_no_attempt(ws, origin, bus):
    ws.task("touch a", max_attempts=1)
    ws.settings('[projects.app]\nremote = "origin"')
    ws.sweep()
    connection, keys = RedisConnection(bus.url), Keys(ws.board().prepare())
    connection.send(keys.requests, json.dumps(stale := request(action="claim")).encode())
    on_the_bus(ws, bus.url)
    assert json.loads(until(lambda: connection.receive(keys.answers(stale["id"]), 1)))["assignment"] is None
    # This claim is granted, but its sender stops before it gets the answer.
    assert until(lambda: ask(connection, keys, action="claim")["assignment"])["attempt_id"]["attempt"] == 1
    ask(connection, keys, action="leave")
    ready(start_host(ws, "a", bus.url))
    ws.reach(1, "approved")


def test_a_claim_that_piled_up_while_the_coordinator_stood_still_is_not_granted(ws, origin, bus):
    coordinator = on_the_bus(ws, bus.url)
    ws.task("touch a", once=True)
    connection, keys = RedisConnection(bus.url), Keys(ws.board().prepare())
    until(lambda: ws.board().projects.is_fetched("app")), ask(connection, keys, action="beat")
    coordinator.send_signal(signal.SIGSTOP)
    try:
        until(lambda: not connection.redis.exists(keys.announcement))
        connection.send(keys.requests, json.dumps(stale := request(action="claim")).encode())
    finally:
        coordinator.send_signal(signal.SIGCONT)
    assert json.loads(until(lambda: connection.receive(keys.answers(stale["id"]), 1)))["assignment"] is None
    assert until(lambda: ask(connection, keys, action="claim")["assignment"])


def test_what_arrives_on_the_bus_is_validated(ws, origin, bus):
    on_the_bus(ws, bus.url)
    ws.task()
    ws("claim", "--as", "me")
    connection, keys = RedisConnection(bus.url), Keys(ws.board().prepare())
    send = partial(ask, connection, keys, action="beat")
    for junk in (b"", b"\xff", b"[" * 100_000, b"x" * 5_000_000):
        connection.send(keys.requests, junk)
    message = {"msg_type": "result", "from_agent": "x", "to_agent": "y"}
    assert f"version {VERSION} of the bus protocol, the other 99" in send(version=99)["reason"]
    assert send(action="add")["error"] == send(info={"name": "../x"})["error"] == "rejected"
    assert send(action="post", attempt_id={"key": ["../x", 1], "attempt": 1}, message=message)["error"] == "rejected"
    assert send(action="submit", attempt_id={"key": ["app", 1], "attempt": 1}, message=message)["error"] == "refused"
    assert ws.state(1) == "running" and connection.redis.xlen(keys.requests) == 0


def test_a_wrong_password_is_refused_and_not_shown(ws, bus):
    ws.settings(f'bus = "{bus.url.replace(PASSWORD, "wrong-one")}"')
    err = ws("coordinate", code=2).err
    assert "refuses the password" in err and "wrong-one" not in err


def test_tls(ws, origin, needs):
    needs("redis-server"), needs("openssl")
    key, certificate = ws.root / "key", ws.root / "certificate"
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout {key}"
    subprocess.run(["openssl", *request.split(), "-out", certificate], check=True, capture_output=True)
    server = Redis("--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no")
    try:
        url = server.url.replace("redis", "rediss")
        assert "not trusted" in ws("execute", "--as", "a", "--bus", url, code=2).err
        on_the_bus(ws, url := f"{url}?ssl_ca_certs={certificate}")
        ready(start_host(ws, "a", url))
        ws.task("touch a")
        ws.reach(1, "approved")
    finally:
        ws.close()
        server.kill()


def test_a_remote_agent_joins_a_conversation_and_does_a_task(ws, bus):
    agent = "test -e README && { ls -a > seen; rm README; }; echo far away"
    ready(start_host(ws, "gpu", bus.url, "agent", "serve", "theirs", agent=agent))
    (ws.repo / ".env").write_text("private")
    ws.settings(f'agent = "theirs"\n[agents.theirs]\nbus = "{bus.url}"\n[projects.app]\ncopy = [".env"]')
    assert sequential([member("a", "theirs", workspace=ws.root)], said("Where?"))[0].content == "far away"
    ws.task()
    ws("run")
    assert git(ws.repo, "ls-files") == "seen" and ".env" not in (ws.repo / "seen").read_text()


def test_a_remote_agent_stops_with_its_caller_and_an_absent_one_is_named(ws, bus, monkeypatch):
    gate = ws.gate()
    ready(start_host(ws, "gpu", bus.url, "agent", "serve", "theirs", agent=gate.command))
    ws.settings(f'agent = "theirs"\n[agents.theirs]\nbus = "{bus.url}"\n[agents.absent]\nbus = "{bus.url}"')
    ws.task(), ws.task()
    ws.start("execute", "--as", "a", "--once")
    (pid,) = gate.reached()
    ws("cancel", 1)
    until(lambda: not is_alive(pid))
    monkeypatch.setattr("papabot.remote.agent_rpc._LIVENESS_SECONDS", 1)
    assert "papabot agent serve absent" in ws("execute", "--as", "b", "--agent", "absent", code=2).err


def test_a_killed_executor_delivers_its_work_when_it_is_back(ws, origin, bus):
    gate = ws.gate()
    on_the_bus(ws, bus.url, 'lease = "1h"')
    agent = f"echo $PAPABOT_ATTEMPT >> work; test $PAPABOT_ATTEMPT = 2 || {{ {gate.command}; }}"
    first = ready(start_host(ws, "a", bus.url, agent=agent))
    ws.task()
    gate.reached()
    first.kill(), first.wait()
    start_host(ws, "a", bus.url)
    ws.reach(1, "approved")
    assert git(origin.path, "show", "main:work").split() == ["1", "2"]


def test_an_outage_at_delivery_is_named_and_uses_no_attempt(ws, origin, bus):
    gate = ws.gate()
    on_the_bus(ws, bus.url, "max_attempts = 1")
    ready(start_host(ws, "a", bus.url))
    ws.task(f"{gate.command}; touch a")
    gate.reached()
    away = origin.path.rename(origin.path.with_name("away"))
    gate.open()
    until(lambda: "a cannot deliver its work" in ws("status").out)
    ws.edit(1, timeout="1ms")
    away.rename(origin.path)
    ws.reach(1, "approved")


def test_earlier_work_that_cannot_be_sent_is_named_and_uses_no_attempt(ws, origin, bus):
    ws.agent("touch half; exit 1")
    ws.task()
    ws.work()
    git(ws.repo, "remote", "set-url", "--push", "origin", str(ws.root / "nowhere"))
    on_the_bus(ws, bus.url)
    ready(start_host(ws, "a", bus.url, agent="true"))
    until(lambda: "its earlier work cannot be sent" in ws("status").out)
    assert (ws.state(1), ws.entry(1).state.failures) == ("pending", 1)


def test_a_remote_agents_answer_waits_out_an_outage(ws, bus):
    gate = ws.gate()
    ready(start_host(ws, "gpu", bus.url, "agent", "serve", "theirs", agent=f"{gate.command}; touch a"))
    ws.settings(f'agent = "theirs"\n[agents.theirs]\nbus = "{bus.url}"')
    ws.task()
    run = ws.start("run")
    (pid,) = gate.reached()
    bus.kill()
    gate.open()
    until(lambda: not is_alive(pid))
    bus.start()
    assert run.wait(60) == 0 and len(gate.reached()) == 1


def test_a_secret_in_the_work_is_never_pushed(ws, origin, bus):
    on_the_bus(ws, bus.url)
    key = "ghp_" + "k1L2" * 9
    ready(start_host(ws, "far", bus.url, agent=f"test -e code && rm config || {{ echo {key} > config; touch code; }}"))
    ws.task()
    ws.reach(1, "approved")
    assert ws.entry(1).state.attempt == 2 and git(origin.path, "ls-tree", "--name-only", "main").split()[-1] == "code"
    objects = subprocess.check_output(["git", "--git-dir", origin.path, "cat-file", "--batch-all-objects", "--batch"])
    assert b"[redacted:token:" in objects and key.encode() not in objects


def test_a_setup_that_fails_on_one_machine_pauses_that_executor(ws, origin, bus):
    on_the_bus(ws, bus.url, project="setup = 'test x$PAPABOT_EXECUTOR != xbroken'")
    ready(start_host(ws, "broken", bus.url))
    ws.task("touch a", max_attempts=1)
    until(lambda: "setup fails on its machine" in ws("status").out)
    ready(start_host(ws, "sound", bus.url))
    ws.reach(1, "approved")
    assert (ws.entry(1).state.author, ws.entry(1).state.failures) == ("sound", 0)


@pytest.mark.parametrize("limit", ["hook", "pack"])
def test_work_that_the_remote_will_not_take_fails_only_its_own_task(ws, origin, bus, limit):
    if limit == "pack":
        git(origin.path, "config", "receive.maxInputSize", "100000")
    else:
        hook = origin.path / "hooks/pre-receive"
        hook.write_text("#!/bin/sh\nread old new ref; ! git cat-file -e $new:big || { echo big is too big; exit 1; }")
        hook.chmod(0o755)
    on_the_bus(ws, bus.url, "max_attempts = 1")
    executor = ready(start_host(ws, "a", bus.url))
    ws.task("head -c 300000 /dev/urandom > big"), ws.task("touch small")
    ws.reach(1, "escalated"), ws.reach(2, "approved")
    assert "will not take its work" in ws.entry(1).state.note and executor.poll() is None
    until(lambda: not git(origin.path, "for-each-ref", "refs/papabot/"))


def test_earlier_work_that_the_remote_will_not_take_holds_up_no_other_task(ws, origin, bus):
    ws.agent("head -c 300000 /dev/urandom > big; exit 1")
    ws.task()
    ws.work()
    git(origin.path, "config", "receive.maxInputSize", "100000")
    on_the_bus(ws, bus.url)
    ready(start_host(ws, "a", bus.url, agent="true"))
    ws.task("touch small")
    ws.reach(1, "escalated"), ws.reach(2, "approved")
    assert "will not take its work" in ws.entry(1).state.note


def test_a_machine_that_may_push_nothing_stops_and_uses_no_attempt(ws, origin, bus):
    (hook := origin.path / "hooks/pre-receive").write_text("#!/bin/sh\nexit 1")
    hook.chmod(0o755)
    on_the_bus(ws, bus.url)
    executor = ready(start_host(ws, "a", bus.url))
    ws.task("touch a")
    assert executor.wait(60) == 2 and ws.entry(1).state.failures == 0


def test_files_that_are_too_large_for_a_remote_agent_fail_only_their_task(ws, bus, monkeypatch):
    monkeypatch.setattr("papabot.remote.agent_rpc.MAX_CALL_BYTES", 100)
    ws.settings(f'agent = "theirs"\n[agents.theirs]\nbus = "{bus.url}"')
    ws.task(max_attempts=1), ws.task("touch b")
    assert "too large to send" in ws("run", "-j", 1, code=1).out and ws.landed() == ["app/002"]


def test_the_daily_budget_binds_a_remote_executor(ws, origin, bus):
    on_the_bus(ws, bus.url, "daily_budget = 1")
    agent = """echo '{"usage": {"cost": 2}}' > $PAPABOT_RESULT_FILE; touch $PAPABOT_TASK_ID"""
    ready(start_host(ws, "a", bus.url, agent=agent))
    ws.task(), ws.task(), ws.task("touch free")
    ws.reach(3, "approved")
    assert ws.entry(2).state.attempt == 0 and "daily_budget of $1.00 is spent" in ws("status").out
