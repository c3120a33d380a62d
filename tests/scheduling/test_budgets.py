"""Tokens, money and concurrency are capped, and what is unknown is never zero."""

import json

import pytest


def spending(**usage):
    return f"echo '{json.dumps({'usage': usage})}' > $PAPABOT_RESULT_FILE; touch $PAPABOT_TASK_ID"


@pytest.mark.parametrize(
    ("limit", "reason"),
    [({"cost_limit": 1}, "cost_limit of $1.00"), ({"token_limit": 1000}, "token_limit of 1,000")],
)
def test_a_limit_holds_over_all_attempts_until_a_retry(shop, limit, reason):
    shop.agent(spending(input_tokens=500, output_tokens=100, cost=0.6) + "; exit 1", "max_attempts = 9")
    shop.task(**limit)
    out = shop("run", code=1).out
    assert reason in out and "1,200 tokens, $1.20" in out and shop.entry(1).record.attempt == 2
    shop("retry", 1)
    shop("run", code=1)
    assert "2,400 tokens, $2.40" in shop("show", 1).out


def test_a_budget_stops_starting_work_but_lands_what_was_paid_for(shop):
    shop.agent(spending(cost=0.6))
    for _ in range(4):
        shop.task()
    assert "budget of $1.00 is spent" in shop("run", "-j", 1, "--budget", 1, code=1).out
    assert shop.landed() == ["app/001", "app/002"]


def test_an_unknown_cost_is_not_zero(shop):
    shop.agent(f"test $PAPABOT_TASK_ID = 001 && {{ {spending(cost=0.5)}; }}; touch x$PAPABOT_TASK_ID")
    shop.task(), shop.task(after=1)
    result = shop("run", "--budget", 5)
    assert "at least $0.50" in result.out and "--budget does not count it" in result.err
    assert shop("show", 2, "--json").json["usage"]["cost"] is None and "cost unknown" in shop("show", 2).out


def test_max_concurrent_holds_across_processes(shop):
    gate = shop.gate()
    shop.agent(f"{gate.command}; touch $PAPABOT_TASK_ID")
    with (shop.root / "papabot.toml").open("a") as file:
        file.write("max_concurrent = 2\n")
    for name in "abc":
        shop.executor(name)
    for _ in range(4):
        shop.task()
    gate.reached(2)
    shop.work("d", code=3)
    status = shop("status", "--json").json
    assert status["counts"]["running"] == 2 and "max_concurrent" in status["waiting"][0]["reason"]
    gate.open()
    gate.reached(4)
