"""Tokens, money and concurrency are capped, and what is unknown is never zero."""

import json
import time

import pytest

from papabot.core.names import Key
from papabot.core.usage import Usage
from papabot.scheduling.budget import DAY_SECONDS, Spending
from papabot.scheduling.desk import AttemptId


def spending(**usage):
    return f"echo '{json.dumps({'usage': usage})}' > $PAPABOT_RESULT_FILE; touch $PAPABOT_TASK_ID"


@pytest.mark.parametrize(
    ("limit", "reason"),
    [({"cost_limit": 1}, "cost_limit of $1.00"), ({"token_limit": 1000}, "token_limit of 1,000")],
)
def test_a_limit_holds_over_all_attempts_until_a_retry(ws, limit, reason):
    ws.agent(spending(input_tokens=500, output_tokens=100, cost=0.6) + "; exit 1", "max_attempts = 9")
    ws.task(**limit)
    out = ws("run", code=1).out
    assert reason in out and "1,200 tokens, $1.20" in out and ws.entry(1).state.attempt == 2
    ws("retry", 1)
    ws("run", code=1)
    assert "2,400 tokens, $2.40" in ws("show", 1).out


def test_a_budget_stops_starting_work_but_lands_what_was_paid_for(ws):
    ws.agent(spending(cost=0.6))
    for _ in range(4):
        ws.task()
    assert "budget of $1.00 is spent" in ws("run", "-j", 1, "--budget", 1, code=1).out
    assert ws.landed() == ["app/001", "app/002"]


def test_an_unknown_cost_is_not_zero(ws):
    ws.agent(f"test $PAPABOT_TASK_ID = 001 && {{ {spending(cost=0.5)}; }}; touch x$PAPABOT_TASK_ID")
    ws.task(), ws.task(after=1)
    ws.task(after=2)
    result = ws("run", "--budget", 5, code=2)
    assert "at least $0.50" in result.out and '"input_price" and "output_price" in [agents.script]' in result.err
    assert ws.landed() == ["app/001", "app/002"]
    assert ws("show", 2, "--json").json["usage"]["cost"] is None and "cost unknown" in ws("show", 2).out


def test_usage_counts_even_if_the_rest_of_the_result_is_wrong(ws):
    ws.agent("""echo '{"usage": {"cost": 6}, "findings": 7}' > $PAPABOT_RESULT_FILE; touch a""", "cost_limit = 1")
    ws.task()
    assert "cost_limit" in ws("run", code=1).out and ws.entry(1).state.usage.cost == 6


def test_max_concurrent_holds_across_processes(ws):
    gate = ws.gate()
    ws.agent(f"{gate.command}; touch $PAPABOT_TASK_ID")
    with (ws.root / "papabot.toml").open("a") as file:
        file.write("max_concurrent = 2\n")
    for name in "abc":
        ws.executor(name)
    for _ in range(4):
        ws.task()
    gate.reached(2)
    ws.work("d", code=3)
    status = ws("status", "--json").json
    assert status["counts"]["running"] == 2 and "max_concurrent" in status["waiting"][0]["reason"]
    gate.open()
    gate.reached(4)


def paid(ws, cost, *, agent="script", hours_ago=0, **usage):
    """Record an attempt of another task, as a desk would."""
    board = ws.board()
    board.prepare()
    attempt_id = AttemptId(key=Key("other", 1), attempt=len(board.spending.read().charges))
    now = time.time() - hours_ago * 3600
    board.spending.record(str(attempt_id), agent, Usage(cost=cost, input_tokens=1, **usage), now, has_finished=True)


def test_a_runs_budget_binds_and_counts_a_separate_executor_while_the_run_lasts(ws):
    gate = ws.gate()
    ws.agent(spending(cost=9))
    paid(ws, 40)
    ws.task(gate.command, executor="executor-a")
    run = ws.start("run", "--budget", "5", "-j1")
    gate.reached()
    for _ in range(3):
        ws.task(executor="other")
    ws.work("other")
    ws.work("other", code=3)
    assert "the run's budget of $5.00 is spent" in ws("claim", 3, "--as", "other", code=1).err
    gate.open()
    assert run.wait(60) == 1 and run.log.read_text().endswith("· $9.00\n")
    ws.work("other")


def test_a_budget_binds_nobody_once_its_runs_lock_is_free(ws):
    ws.agent(spending(cost=1))
    ws.task(), ws.task()
    with ws.board().spending.during_run(0):
        ws.work(code=3)
    ws.work()


def test_the_daily_budget_ends_a_run_and_an_explicit_budget_replaces_it(ws):
    ws.agent(spending(cost=60), "cost_limit = 99")
    ws.task(), ws.task(), ws.task(), ws.task("touch free")
    reason = "the daily_budget of $100.00 is spent: $120.00 was paid in the last 24 hours"
    assert reason in ws("run", "-j", 1, code=1).out and reason in ws("status").out
    assert ws.landed() == ["app/001", "app/002", "app/004"]
    assert ws("run", "--budget", 70, "--json").json["spent"]["cost"] == 60


def test_a_daemon_waits_for_the_daily_budget(ws):
    ws.agent(spending(cost=1), "daily_budget = 5")
    paid(ws, 5)
    ws.task()
    ws.executor("a")
    assert "daily_budget of $5.00 is spent" in ws("status").out and ws.state(1) == "pending"
    ws.agent(spending(cost=1), "daily_budget = 0")
    ws.reach(1, "success")


@pytest.mark.parametrize(
    ("cost", "facts", "is_spent"),
    [
        (100, {"hours_ago": 23.9}, True),
        (100, {"hours_ago": 24.1}, False),
        (500, {"subscription": True}, False),
        (None, {}, False),
    ],
)
def test_the_daily_budget_counts_only_what_was_paid_in_the_last_day(ws, cost, facts, is_spent):
    paid(ws, cost, **facts)
    assert ws.board().budget().is_spent == is_spent


@pytest.mark.parametrize(
    ("earlier", "table", "starts"),
    [
        (None, "", False),
        ({"cost": 1}, "", False),
        ({"cost": 1, "subscription": True}, "", True),
        ({"cost": None}, "", True),
        (None, "input_price = 0\noutput_price = 0", True),
    ],
)
def test_once_the_daily_budget_is_spent_only_a_fallback_that_costs_nothing_starts(ws, earlier, table, starts):
    agents = '[agents.own]\ncommand = "false"\nfallback = "spare"\n[agents.spare]\ncommand = "touch a"'
    ws.settings(f'agent = "own"\n{agents}\n{table}')
    paid(ws, 100, agent="another"), paid(ws, 1, agent="own", subscription=True)
    if earlier:
        paid(ws, agent="spare", **earlier)
    ws.board().rate_limits.back_off("own", time.time(), 3600)
    ws.task()
    ws.work(code=0 if starts else 3)


def test_a_run_counts_what_is_spent_after_its_start_however_long_it_lasts():
    def record(spending, attempt, cost, now):
        return spending.with_usage(attempt, "agent", Usage(cost=cost), now, has_finished=False)

    spending = record(Spending(), "a", 3, 0).with_new_run(20)
    assert spending.in_run is None
    spending = record(record(record(spending, "a", 5, 1), "a", 5, 2), "b", 4, 2 * DAY_SECONDS)
    assert spending.in_run.cost == 6 and list(spending.charges) == ["b"]
