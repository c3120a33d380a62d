"""Tokens, money and concurrency are capped, and what is unknown is never zero."""

import json

import pytest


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
