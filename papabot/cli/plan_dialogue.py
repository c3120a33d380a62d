"""Shows a proposed plan, and lets the user accept it, edit it, ask for changes or drop it."""

import itertools
import json
import secrets
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from papabot.board.adding import NewFile
from papabot.cli.editor import run_editor
from papabot.cli.output import Styled, line, say, show_lines
from papabot.core.errors import BadInput, PapabotError, Refused
from papabot.core.strict_json import parse_object, render
from papabot.core.text import listed, one_line, plural, printable
from papabot.operations.plan import Plan, Planner, Question
from papabot.tasks.plan import many, read_plan
from papabot.tasks.task import parse_task


class PlanDialogue:
    def __init__(self, planner: Planner, answers: TextIO | None, drafts: Path) -> None:
        """Without `answers`, the first plan is accepted."""
        self._planner = planner
        self._answers = answers
        # This file exists while it holds an edit that could not be used.
        self._draft = drafts / f"plan-{secrets.token_hex(3)}.json"

    def agree(self) -> Plan:
        """Return the plan that the user accepts. Raises Refused if they drop it."""
        plan = self._propose()
        if self._answers is None and plan.checks:
            dropped = plural(len(plan.checks), "proposed check")
            say(Styled(f"Dropped {dropped}: only a yes at the prompt keeps them.", "yellow"))
            plan = plan.without_checks()
        self._show(plan)
        while self._answers:
            checks = ", with checks that will run as you" if plan.checks else ""
            choice = self._ask(
                f"Add {plural(len(plan.tasks), 'task')}{checks}? [y]es, [e]dit, ask for [c]hanges, [n]o: "
            )
            if choice is None or choice.lower() in ("n", "no", "d", "drop", "q"):
                raise Refused("nothing was written")
            if choice.lower() in ("y", "yes", "accept"):
                break
            try:
                changed = self._change(plan, choice.lower())
            except PapabotError as error:
                # The plan has been paid for, so no slip loses it.
                say(Styled(f"{error}. The plan above still stands.", "yellow"))
                continue
            if changed is not plan:
                self._show(plan := changed)
        return plan

    def discard_draft(self) -> None:
        self._draft.unlink(missing_ok=True)

    def _change(self, plan: Plan, choice: str) -> Plan:
        if choice in ("e", "edit"):
            return self._edit(plan)
        if choice in ("c", "change", "changes", "ask") and (wish := self._ask("What should change? ")):
            print("Planning again...", file=sys.stderr)
            changed = self._propose(wish, plan)
            self.discard_draft()
            return changed
        return plan

    def _propose(self, words: str = "", earlier: Plan | None = None) -> Plan:
        """Get a plan, taking the planner's questions to the user until there is one."""
        proposal = self._planner.propose(words, earlier)
        while isinstance(proposal, Question):
            if self._answers:
                show_lines(
                    [*filter(None, [proposal.remarks]), line(Styled("The planner asks: ", "bold"), proposal.text)]
                )
            answer = self._ask("Your answer: ")
            if answer is None:
                raise Refused(f"nothing was written. The planner asks: {proposal.text}\nAdd the answer to your request")
            proposal = self._planner.propose(answer or "Use your own judgement.", earlier, proposal)
        if proposal.dropped:
            say(Styled(f"A planner may not set {listed(proposal.dropped, 10)}; dropped.", "yellow"))
        return proposal

    def _edit(self, plan: Plan) -> Plan:
        if not self._draft.exists():
            self._draft.parent.mkdir(parents=True, exist_ok=True)
            self._draft.write_bytes(render(plan.document))
        run_editor(self._draft, None if self._answers is sys.stdin else self._answers)
        try:
            document = parse_object(self._draft.read_bytes())
            tasks, _ = read_plan(many(document.get("tasks")), by_person=True)
            edited = self._planner.numbered(Plan(tasks, plan.remarks, title=one_line(str(document.get("title") or ""))))
        except (BadInput, Refused) as error:
            raise Refused(f"{error}. Your text is kept in {self._draft}, and `e` opens it again") from None
        self.discard_draft()
        return edited

    def _ask(self, question: str) -> str | None:
        """Return the line that the user types, or None if there is no more input."""
        if self._answers is None:
            return None
        print(question, end="", flush=True)
        typed = self._answers.readline()
        return printable(typed).strip() if typed else None

    def _show(self, plan: Plan) -> None:
        if plan.title:
            say(Styled(plan.title, "bold"))
        _show_plan(self._planner.preview(plan))
        if plan.remarks:
            say("\n", Styled("The planner's remarks", "bold"), "\n  ", plan.remarks.replace("\n", "\n  "), "\n")
        say(Styled(f"Spent on planning: {self._planner.spent}", "dim"))


def _show_plan(files: Sequence[NewFile]) -> None:
    for layer, members in itertools.groupby(sorted(files, key=lambda file: file.layer), lambda file: file.layer):
        say(Styled(f"Layer {layer}", "dim"))
        for file in members:
            task = parse_task(file.document)
            after = f"  after {listed(file.predecessors, 20)}" if file.predecessors else ""
            after += f"  priority {task.priority}" if task.priority else ""
            say("  ", Styled(f"{file.key}  {task.title}", "bold"), Styled(after, "dim"))
            show_lines(line("      ", text.removeprefix("### ")) for text in task.text.splitlines() if text)
            for kind, command in [*([("run", task.run)] if task.run else []), *(("check", c) for c in task.checks)]:
                # What is confirmed must be what runs, so nothing in it may be invisible.
                say("      ", Styled(f"{kind}: {command if command.isprintable() else json.dumps(command)}", "yellow"))
