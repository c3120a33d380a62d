"""Executors and agents on other machines, over a real Redis server."""

import json
import signal
import subprocess
import time
from functools import partial

from harness import Shop, git, is_alive, until
from hosts import PASSWORD, Origin, Redis, ready, start_host
from teams import APPROVE, REVISE, result

from papabot.conversations import member, said, sequential
from papabot.remote.connection import Link, new_id
from papabot.remote.wire import Keys


def on_the_bus(shop, url, top="", project=""):
    shop.settings(f'bus = "{url}"\n{top}\n[projects.app]\nremote = "origin"\n{project}')
    return shop.coordinator()


def test_roles_questions_and_budgets_work_from_empty_folders(shop, origin, bus):
    coordinator = on_the_bus(shop, bus.url, project='pipeline = ["dev", "review"]\nchecks = ["test -e work"]')
    asking, spending = result({"question": "How?"}), result({"usage": {"cost": 99}})
    agent = f"""env; echo {PASSWORD} > /dev/stderr; case $PAPABOT_TASK_ID-$PAPABOT_ROLE-$PAPABOT_ATTEMPT in
        001-dev-1) echo 1 >> work; {asking};; 001-dev-*) echo $PAPABOT_ATTEMPT >> work;;
        001-review-3) {result(REVISE)};; 001-review-*) {result(APPROVE)};; *) {spending}; exit 1;; esac"""
    hosts = [ready(start_host(shop, name, bus.url, agent=agent)) for name in "ab"]
    shop.task(), shop.task(after=1)
    shop.reach(1, "escalated")
    shop("reply", 1, "Well")
    shop.reach(2, "escalated")
    assert (
        git(origin.path, "show", "main:work").split() == ["1", "2", "4"] and "cost_limit" in shop.entry(2).record.note
    )
    assert shop.entry(1).record.worker != shop.entry(1).record.author
    assert [executor["host"] is not None for executor in shop("status", "--json").json["executors"]] == [True, True]
    for daemon in (*hosts, coordinator):
        daemon.terminate()
        assert daemon.wait(60) == 0
    assert git(origin.path, "for-each-ref", "--format=%(refname)") == "refs/heads/main"
    texts = [
        path.read_text(errors="replace")
        for path in (*shop.root.rglob("*"), *shop.root.parent.glob("*.log"))
        if path.suffix in (".log", ".json", ".jsonl", ".state")
    ]
    assert PASSWORD not in "".join(texts)


def test_a_run_waits_for_remote_executors_and_holds_them_to_its_budget(shop, origin, bus):
    shop.settings(f'bus = "{bus.url}"\n[projects.app]\nremote = "origin"')
    far = start_host(shop, "far", bus.url, agent=f"{result({'usage': {'cost': 0.6}})}; touch $PAPABOT_TASK_ID")
    until(lambda: "waiting for a coordinator" in far.log.read_text())
    for after in (0, 1, 2):
        shop.task(after=after, executor="far")
    out = shop("run", "--budget", "1", code=1).out
    assert "Landed 2 tasks" in out and "budget of $1.00 is spent" in out and "not running" not in out
    assert shop.entry(3).record.attempt == 0
    shop("run")
    shop.task(executor="absent")
    shop.settings(f'bus = "{bus.url}"'), shop.task()
    out = shop("run", code=1).out
    assert "absent, which is not running" in out and 'set "remote" under [projects.app]' in out


def test_logs_follow_and_a_cancel_stops_the_work_but_keeps_it(shop, origin, bus):
    gate = shop.gate()
    on_the_bus(shop, bus.url)
    ready(start_host(shop, "a", bus.url))
    shop.task(f"echo half > work; echo early-output; {gate.command}")
    (pid,) = gate.reached()
    until(lambda: "\nearly-output\n" in shop("logs", 1, code=None).out)
    assert " on " in shop("status").out
    shop("cancel", 1)
    until(lambda: not is_alive(pid) and shop.kept("work") == ["half"])


def test_past_its_lease_an_executor_is_replaced_and_its_result_refused(shop, origin, bus):
    gate = shop.gate()
    on_the_bus(shop, bus.url, 'lease = "2s"')
    frozen = ready(start_host(shop, "a", bus.url))
    shop.task(f"echo $PAPABOT_EXECUTOR > work; test $PAPABOT_ATTEMPT = 2 || {{ {gate.command}; }}")
    gate.reached()
    frozen.send_signal(signal.SIGSTOP)
    gate.open()
    other = ready(start_host(shop, "b", bus.url))
    shop.reach(1, "approved")
    frozen.send_signal(signal.SIGCONT)
    until(lambda: "attempt 1 of app/001 is refused" in frozen.log.read_text())
    assert git(origin.path, "show", "main:work") == "b" and "a" in shop.kept("work")
    other.terminate(), other.wait(60)
    shop.task("touch more")
    shop.reach(2, "approved")


def test_an_attempt_survives_an_empty_redis_and_a_killed_coordinator(shop, origin, bus):
    gate = shop.gate()
    coordinator = on_the_bus(shop, bus.url, "max_attempts = 1")
    ready(start_host(shop, "a", bus.url))
    shop.task(f"{gate.command}; touch a"), shop.task("touch b", after=1)
    gate.reached()
    bus.kill()
    until(lambda: "is down" in shop("status").out)
    coordinator.kill(), coordinator.wait()
    gate.open()
    shop.coordinator()
    bus.start()
    shop.reach(2, "approved")
    assert shop.landed(origin.path) == ["app/001", "app/002"] and shop.entry(1).record.attempt == 1


def test_it_is_ready_only_once_a_coordinator_answers_and_restarts_at_once(shop, origin, bus):
    early = start_host(shop, "a", bus.url)
    until(lambda: "waiting for a coordinator" in early.log.read_text())
    assert "is ready" not in early.log.read_text()
    on_the_bus(shop, bus.url, 'lease = "1h"')
    ready(early).kill(), early.wait()
    ready(start_host(shop, "a", bus.url))
    twin = start_host(shop, "twin", bus.url, "execute", "--as", "a")
    assert twin.wait(60) == 2 and "already running" in twin.log.read_text()


def test_a_project_without_a_remote_says_so(shop, bus):
    shop.settings(f'bus = "{bus.url}"')
    shop.coordinator()
    ready(start_host(shop, "a", bus.url))
    shop.task("touch a")
    assert 'set "remote" under [projects.app]' in shop("status").out


def test_boards_that_share_a_server_do_not_mix(shop, origin, bus, tmp_path):
    second = Shop(tmp_path / "other/second")
    try:
        Origin(second)
        on_the_bus(shop, bus.url), on_the_bus(second, bus.url)
        until(lambda: len(Link(bus.url).redis.keys("papabot:boards:*")) == 2)
        lost = start_host(shop, "lost", bus.url)
        assert lost.wait(60) == 2 and "?board=NAME" in lost.log.read_text()
        shop.task("touch a"), second.task("touch b")
        ready(start_host(second, "a", f"{bus.url}?board=second"))
        second.reach(1, "approved")
        assert shop.state(1) == "pending"
    finally:
        second.close()


def request(**fields):
    return {"version": 1, "id": new_id(), "session": "0" * 16, "number": time.time_ns(), "card": {"name": "x"}} | fields


def ask(link, keys, **fields):
    asked = request(**fields)
    return json.loads(link.ask(keys.requests, json.dumps(asked).encode(), keys.answers(asked["id"]), lambda s: s < 60))


def test_a_claim_whose_sender_has_gone_uses_no_attempt(shop, origin, bus):
    shop.task("touch a", max_attempts=1)
    shop.settings('[projects.app]\nremote = "origin"')
    shop.sweep()
    link, keys = Link(bus.url), Keys(shop.board().prepare())
    link.send(keys.requests, json.dumps(stale := request(action="claim")).encode())
    on_the_bus(shop, bus.url)
    assert json.loads(until(lambda: link.receive(keys.answers(stale["id"]), 1)))["brief"] is None
    # This one is granted, but its sender stops without having heard so.
    assert until(lambda: ask(link, keys, action="claim")["brief"])["ticket"]["attempt"] == 1
    ask(link, keys, action="leave")
    ready(start_host(shop, "a", bus.url))
    shop.reach(1, "approved")


def test_a_claim_that_piled_up_while_the_coordinator_stood_still_is_not_granted(shop, origin, bus):
    coordinator = on_the_bus(shop, bus.url)
    shop.task("touch a", once=True)
    link, keys = Link(bus.url), Keys(shop.board().prepare())
    until(lambda: shop.board().projects.is_fetched("app")), ask(link, keys, action="beat")
    coordinator.send_signal(signal.SIGSTOP)
    try:
        until(lambda: not link.redis.exists(keys.notice))
        link.send(keys.requests, json.dumps(stale := request(action="claim")).encode())
    finally:
        coordinator.send_signal(signal.SIGCONT)
    assert json.loads(until(lambda: link.receive(keys.answers(stale["id"]), 1)))["brief"] is None
    assert until(lambda: ask(link, keys, action="claim")["brief"])


def test_what_arrives_on_the_bus_is_validated(shop, origin, bus):
    on_the_bus(shop, bus.url)
    shop.task()
    shop("claim", "--as", "me")
    link, keys = Link(bus.url), Keys(shop.board().prepare())
    send = partial(ask, link, keys, action="beat")
    for junk in (b"", b"\xff", b"[" * 100_000, b"x" * 5_000_000):
        link.send(keys.requests, junk)
    message = {"msg_type": "result", "from_agent": "x", "to_agent": "y"}
    assert "version 1 of the bus protocol, the other 99" in send(version=99)["reason"]
    assert send(action="add")["trouble"] == send(card={"name": "../x"})["trouble"] == "rejected"
    assert send(action="post", ticket={"key": ["../x", 1], "attempt": 1}, message=message)["trouble"] == "rejected"
    assert send(action="submit", ticket={"key": ["app", 1], "attempt": 1}, message=message)["trouble"] == "refused"
    assert shop.state(1) == "running" and link.redis.xlen(keys.requests) == 0


def test_a_wrong_password_is_refused_and_not_shown(shop, bus):
    shop.settings(f'bus = "{bus.url.replace(PASSWORD, "wrong-one")}"')
    err = shop("coordinate", code=2).err
    assert "refuses the password" in err and "wrong-one" not in err


def test_tls(shop, origin, needs):
    needs("redis-server"), needs("openssl")
    key, certificate = shop.root / "key", shop.root / "certificate"
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout {key}"
    subprocess.run(["openssl", *request.split(), "-out", certificate], check=True, capture_output=True)
    server = Redis("--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no")
    try:
        url = server.url.replace("redis", "rediss")
        assert "not trusted" in shop("execute", "--as", "a", "--bus", url, code=2).err
        on_the_bus(shop, url := f"{url}?ssl_ca_certs={certificate}")
        ready(start_host(shop, "a", url))
        shop.task("touch a")
        shop.reach(1, "approved")
    finally:
        shop.close()
        server.kill()


def test_a_remote_agent_joins_a_conversation_and_does_a_task(shop, bus):
    agent = "test -e README && { ls -a > seen; rm README; }; echo far away"
    ready(start_host(shop, "gpu", bus.url, "agent", "serve", "theirs", agent=agent))
    (shop.repo / ".env").write_text("private")
    shop.settings(f'agent = "theirs"\n[agents.theirs]\nbus = "{bus.url}"\n[projects.app]\ncopy = [".env"]')
    assert sequential([member("a", "theirs", workspace=shop.root)], said("Where?"))[0].content == "far away"
    shop.task()
    shop("run")
    assert git(shop.repo, "ls-files") == "seen" and ".env" not in (shop.repo / "seen").read_text()


def test_a_remote_agent_stops_with_its_caller_and_an_absent_one_is_named(shop, bus, monkeypatch):
    gate = shop.gate()
    ready(start_host(shop, "gpu", bus.url, "agent", "serve", "theirs", agent=gate.command))
    shop.settings(f'agent = "theirs"\n[agents.theirs]\nbus = "{bus.url}"\n[agents.absent]\nbus = "{bus.url}"')
    shop.task(), shop.task()
    shop.start("execute", "--as", "a", "--once")
    (pid,) = gate.reached()
    shop("cancel", 1)
    until(lambda: not is_alive(pid))
    monkeypatch.setattr("papabot.remote.agent_rpc._SIGN_SECONDS", 1)
    assert "papabot agent serve absent" in shop("execute", "--as", "b", "--agent", "absent", code=2).err


def test_a_killed_executor_delivers_its_work_when_it_is_back(shop, origin, bus):
    gate = shop.gate()
    on_the_bus(shop, bus.url, 'lease = "1h"')
    agent = f"echo $PAPABOT_ATTEMPT >> work; test $PAPABOT_ATTEMPT = 2 || {{ {gate.command}; }}"
    first = ready(start_host(shop, "a", bus.url, agent=agent))
    shop.task()
    gate.reached()
    first.kill(), first.wait()
    start_host(shop, "a", bus.url)
    shop.reach(1, "approved")
    assert git(origin.path, "show", "main:work").split() == ["1", "2"]


def test_an_outage_at_delivery_is_named_and_uses_no_attempt(shop, origin, bus):
    gate = shop.gate()
    on_the_bus(shop, bus.url, "max_attempts = 1")
    ready(start_host(shop, "a", bus.url))
    shop.task(f"{gate.command}; touch a")
    gate.reached()
    away = origin.path.rename(origin.path.with_name("away"))
    gate.open()
    until(lambda: "a cannot deliver its work" in shop("status").out)
    shop.edit(1, timeout="1ms")
    away.rename(origin.path)
    shop.reach(1, "approved")


def test_earlier_work_that_cannot_be_sent_is_named_and_uses_no_attempt(shop, origin, bus):
    shop.agent("touch half; exit 1")
    shop.task()
    shop.work()
    git(shop.repo, "remote", "set-url", "--push", "origin", str(shop.root / "nowhere"))
    on_the_bus(shop, bus.url)
    ready(start_host(shop, "a", bus.url, agent="true"))
    until(lambda: "its earlier work cannot be sent" in shop("status").out)
    assert (shop.state(1), shop.entry(1).record.failures) == ("pending", 1)


def test_a_remote_agents_answer_waits_out_an_outage(shop, bus):
    gate = shop.gate()
    ready(start_host(shop, "gpu", bus.url, "agent", "serve", "theirs", agent=f"{gate.command}; touch a"))
    shop.settings(f'agent = "theirs"\n[agents.theirs]\nbus = "{bus.url}"')
    shop.task()
    run = shop.start("run")
    (pid,) = gate.reached()
    bus.kill()
    gate.open()
    until(lambda: not is_alive(pid))
    bus.start()
    assert run.wait(60) == 0 and len(gate.reached()) == 1
