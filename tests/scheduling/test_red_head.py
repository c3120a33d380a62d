"""Which task tries next to fix a red branch."""

import pytest
from states import NOW, board, entry, handed_in, held_on_red, moved, red, run, running

from papabot.core.usage import Usage
from papabot.scheduling.red_head import next_to_try, with_try
from papabot.tasks.state import AWAITING_APPROVAL

WAITING = held_on_red()
TRIED_OUT = WAITING.replace(red_head_attempts=(1, 2, 3))
RETRIED = held_on_red(moved("pending"))
FIX = handed_in().replace(hold=AWAITING_APPROVAL, checks=[run(at=NOW - 5)])

CASES = {
    "the first in claim order": ([entry(1), entry(2, priority=1)], {}, 2),
    "finished work counts as a try": ([entry(1, WAITING), entry(2)], {}, 1),
    "none while one runs": ([entry(1, running()), entry(2)], {}, None),
    "none while work is unchecked": ([entry(1, handed_in()), entry(2)], {}, None),
    "none while the chosen one has yet to start": ([entry(1), entry(2)], {"trying": 1, "tried": (1,)}, None),
    "the same task goes on": ([entry(1), entry(2, WAITING)], {"tried": (2,)}, 2),
    "until max_attempts": ([entry(1), entry(2, TRIED_OUT)], {"tried": (2,)}, 1),
    "or its cost limit": ([entry(1, WAITING.replace(budget_usage=Usage(cost=1e6))), entry(2)], {}, 2),
    "which counts its tries": ([entry(1, WAITING.replace(red_head_usage=Usage(cost=1e6))), entry(2)], {}, 2),
    "finished work sits an outage out": ([entry(1, WAITING)], {"passed_before": True}, None),
    "but not a long one": ([entry(1, WAITING)], {"passed_before": True, "since": NOW - 3600}, 1),
    "none while the fix awaits approval": ([entry(1), entry(2, FIX)], {}, None),
    "only pause_after tasks try": ([entry(1), entry(2, TRIED_OUT)], {"tried": (2, 3)}, None),
    "and any that a person retries": ([entry(1, RETRIED)], {"tried": (2, 3)}, 1),
    "a command or a deploy cannot fix it": ([entry(1, WAITING, run="true"), entry(2, once=True)], {}, None),
    "work that was checked on another head is checked first": ([entry(1, held_on_red(head="c" * 40))], {}, None),
}


@pytest.mark.parametrize(("entries", "facts", "number"), CASES.values(), ids=CASES)
def test_the_next_task_to_try(entries, facts, number):
    chosen = next_to_try(board(*entries, settings={"pause_after": 2}, red_heads=red(**facts)), "app", lambda _: True)
    assert (chosen and chosen.key.number) == number


@pytest.mark.parametrize(("item", "tried"), [(entry(1), (1,)), (entry(1, changed_at=NOW), ())])
def test_a_task_that_a_person_added_does_not_count_towards_pause_after(item, tried):
    after = with_try(with_try(red()["app"], item), item)
    assert (after.trying, after.tried) == (1, tried)
