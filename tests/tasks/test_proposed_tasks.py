"""What becomes of a task whose result proposes others."""

import pytest
from states import NOW, WORK, entry, key, reply, running, snapshot

from papabot.core.agent_result import AgentResult
from papabot.core.settings import TaskSettings
from papabot.tasks import proposals

A, B, KNOWN = {"task": "A"}, {"task": "B"}, running().replace(proposed=("a",))
NINE = [{"task": str(number)} for number in range(9)]
ROWS = {
    "a proposal": ([A, B], False, running(), "success", "AB", ""),
    "a title twice": ([A, {"task": "a."}], False, running(), "success", "A", ""),
    "one from an earlier attempt": ([A, B], False, KNOWN, "success", "B", ""),
    "a command": ([A | {"run": "true"}], False, running(), "success", "A", "may not set"),
    "too many": (NINE, False, running(), "success", "01234567", "these were not added: 8"),
    "too long": ([A | {"description": "x" * 30_000}], False, running(), "success", "", "was not added"),
    "a split": ([A, B], True, running(), "pending", "AB", ""),
    "into too many": (NINE, True, running(), "failed", "", "at most 8"),
    "into nothing new": ([A], True, KNOWN, "failed", "", "had proposed before"),
    "into a part that needs a dependant": ([A | {"depends_on": ["app/2"]}], True, running(), "failed", "", "cycle"),
}


@pytest.mark.parametrize(("items", "is_split", "state", "status", "titles", "said"), ROWS.values(), ids=ROWS)
def test_what_a_result_with_tasks_leads_to(items, is_split, state, status, titles, said):
    board, result = (
        snapshot(entry(1, state), entry(2, depends_on=[1])),
        reply(result=AgentResult(tasks=items), is_split=is_split),
    )
    state = proposals.submit(board, key(1), state, None if is_split else WORK, result, NOW, TaskSettings())
    added = [task for proposal in state.proposals_to_add for task in proposal.tasks]
    assert (state.status, "".join(task.title for task in added)) == (status, titles)
    assert not any("run" in task.keys for task in added)
    remarks = " ".join([state.feedback, *(concern.text for concern in state.concerns)]).strip()
    assert said in remarks and bool(said) == bool(remarks)
