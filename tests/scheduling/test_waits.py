"""Tasks that only follow others are explained on demand, and as they would be among the rest."""

from dataclasses import replace
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from states import NOW, board, entry, handed_in, key, moved, running

from papabot.core.errors import Problem
from papabot.scheduling.wait_reasons import Waits
from papabot.tasks import lifecycle

LANDED = lifecycle.land(handed_in(), "d" * 40, NOW)
STATES = [None, None, None, running(), handed_in(), LANDED, moved("cancelled"), moved("escalated", note="Stuck")]


def test_the_end_of_a_very_long_chain_names_the_root_cause():
    state = board(entry(1, moved("escalated")), *(entry(n, depends_on=[n - 1]) for n in range(2, 3001)))
    waits = Waits(state)
    assert waits[key(3000)].reason == "after 2999; app/001 is escalated"
    assert waits.with_action == {key(1)} and len(waits) == 3000


@given(st.lists(st.tuples(st.sampled_from(STATES), st.sets(st.integers(1, 4), max_size=3)), max_size=12), st.booleans())
def test_a_problem_elsewhere_changes_no_explanation(tasks, is_paused):
    entries = [entry(n, state, depends_on=[n - d for d in back if d < n]) for n, (state, back) in enumerate(tasks, 1)]
    state = board(*entries, board_paused=is_paused)
    # On a board with a problem, every task is explained at once.
    at_once = Waits(replace(state, project_problems={"other": Problem(Path("other"), "it is missing", "Add it")}))
    on_demand = Waits(state)
    assert {one: on_demand[one] for one in sorted(on_demand, reverse=True)} == dict(at_once)
    assert on_demand.with_action == at_once.with_action
