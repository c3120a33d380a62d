"""Spend is recorded as it happens, and limits bind to within one reply."""

import pytest
from harness import until
from stand_ins import stand_in

from papabot.core.usage import Usage
from papabot.tasks.spend import with_part_replaced


@pytest.mark.slow
def test_attempts_under_way_draw_on_one_budget_and_keep_their_work(ws):
    marks = stand_in(ws, "claude", "work()\nwhile True: spend(), time.sleep(1)", "max_attempts = 1")
    ws.task(), ws.task(), ws.task()
    out = ws("run", "-j", 2, "--budget", 3, code=1).out
    assert "budget of $3.00 is spent" in out and 3 <= len(marks("dollars")) <= 5
    states = [ws.entry(number).state for number in (1, 2, 3)]
    assert {(state.status, state.failures) for state in states} == {("pending", 0)}
    assert ws.kept("work001") == ["x"] and states[2].attempt == 0


@pytest.mark.slow
def test_what_was_spent_before_a_kill_counts_towards_the_limit(ws):
    marks = stand_in(ws, "claude", "spend(), spend(), hang()", "cost_limit = 2.5")
    ws.task()
    victim = ws.start("run", "-j1")
    until(lambda: (usage := ws.entry(1).state.usage) and usage.cost == 2)
    victim.kill(), victim.wait()
    assert "cost_limit of $2.50" in ws("run", "-j", 1, code=1).out
    assert ws.entry(1).state.usage.cost == 3 and len(marks("calls")) == 2


@pytest.mark.parametrize(
    ("login", "table", "payer"),
    [
        (True, "", "its subscription"),
        (False, "", "ANTHROPIC"),
        (True, 'env.ANTHROPIC_API_KEY = "$ANTHROPIC_API_KEY"', "ANTHROPIC"),
    ],
)
def test_a_subscription_is_used_before_a_key_that_the_table_does_not_name(ws, monkeypatch, login, table, payer):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    marks = stand_in(
        ws, "claude", 'mark("keys", os.environ.get("ANTHROPIC_API_KEY")), spend(), work(), done()', "", table
    )
    if login:
        (marks.folder / "login").touch()
    ws.task()
    out, uses_key = ws("run", "-j", 1).out, payer == "ANTHROPIC"
    assert f"is paid for by {payer}" in out and ("$1.00 at list prices" in out) != uses_key
    assert marks("keys") == ["dummy" if uses_key else None]


def test_an_attempts_part_of_a_total_can_be_corrected():
    old, new = Usage(input_tokens=5), Usage(input_tokens=7, cost=1)
    assert with_part_replaced(old, old, new) == new
    assert with_part_replaced(Usage(input_tokens=17, cost=3), new, old.replace(cost=0.5)) == Usage(
        input_tokens=15, cost=2.5
    )
