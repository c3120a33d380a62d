"""Has an agent turn a person's request into a graph of tasks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from papabot.agents.calling import call, result_of
from papabot.agents.conversations import Hub, Member, said
from papabot.agents.guides import guides_in
from papabot.agents.interface import Site
from papabot.agents.prompt import JSON_ANSWER, bullets, compose
from papabot.agents.registry import load_agent
from papabot.board.adding import NewFile, add_tasks, lay_out
from papabot.board.board import Board
from papabot.core.errors import BadInput, Refused
from papabot.core.group_names import new_group
from papabot.core.message import Context, Message, Metadata, Subject
from papabot.core.names import Key
from papabot.core.roles import REQUIREMENT
from papabot.core.strict_json import render
from papabot.core.text import abridged, one_line, printable
from papabot.core.usage import Usage, total
from papabot.operations.add import ensure_commands_allowed
from papabot.operations.scratch_worktree import agent_of, ensure_started, project_site
from papabot.scheduling.desk import AttemptId
from papabot.tasks.entry import Entry
from papabot.tasks.history import USER, Status
from papabot.tasks.plan import NewTask, plan_document, read_plan
from papabot.tasks.pull_request import PullStatus
from papabot.workspace.projects import Project

PANEL_ROUNDS = 2
_CONTEXT_BUDGET = 8_000
_FORMAT = (
    "Split the request into the fewest tasks that can each land alone with the checks passing. Each becomes one "
    "commit, with its own tests, so word its title as `git log` words the project's subjects. Tasks that do not "
    "depend on each other are done at the same time, so they should change different files. "
    + JSON_ANSWER
    + '{"title": "The subject of one commit with the whole change, in at most 72 characters", '
    '"summary": "Remarks for the person who accepts the plan: what you assumed, left out or doubt", "tasks": '
    '[{"task_id": 1, "task": "A commit subject", "description": {"objective": "...", "requirements": ["..."], '
    '"acceptance_criteria": ["..."]}, "depends_on": []}]}\n\n'
    'In depends_on, a number is a task of this plan, and "project/007" is one on the board. The tasks are renumbered '
    'afterwards, so name them by their titles in any text. A task may have "checks": '
    "shell commands that must pass once it is done. Only if a wrong guess would waste the whole plan, "
    'end with {"question": "..."} instead.'
)
_CHANGE_ONLY = (
    "Change what the end of the request asks for, keep the rest as it is, and give the whole plan again, "
    "with every remark that still holds."
)
_IN_PULL_REQUESTS = (
    "This work is finished, but not merged, so your files may lack it. Do not plan it again. A task that needs some of "
    "it must name that task in depends_on."
)
_PANELLIST = "You are on a panel that advises on how to split this request into tasks. Be brief; read the code first."


@dataclass(frozen=True)
class Plan:
    """The tasks that a planner proposes."""

    tasks: Sequence[NewTask]
    remarks: str = ""
    # The planner set these keys, which it is not allowed to, so they were dropped.
    dropped: Sequence[str] = ()
    # The title of the plan's group, which its pull request gets.
    title: str = ""

    @property
    def checks(self) -> list[str]:
        return [check for task in self.tasks for check in task.keys["checks"]]

    @property
    def document(self) -> dict[str, Any]:
        """Return the plan in the form that a planner gives it in."""
        return {"title": self.title, **plan_document(self.tasks)}

    def without_checks(self) -> "Plan":
        return replace(self, tasks=[replace(task, keys={**task.keys, "checks": []}) for task in self.tasks])


@dataclass(frozen=True)
class Question:
    """What a planner must know before it can plan."""

    text: str
    remarks: str


class Planner:
    """Holds one conversation with a planner. Nothing is written to the board before `write`."""

    def __init__(
        self,
        board: Board,
        project: str,
        request: str,
        agent: str | None,
        panel: Sequence[str] = (),
        *,
        title: str = "",
        after: str | None = None,
    ) -> None:
        """`title` takes the place of the planner's own. `after` names a task on whose work the plan builds."""
        if not (request := printable(request).strip()):
            raise BadInput("the request is empty")
        self._board = board
        self._name = agent_of(board, REQUIREMENT, agent, panel)
        self._agent = load_agent(self._name, board.settings, board.workspace.root)
        self._project = board.projects.open(project)
        self._title = one_line(title)
        self._after = _predecessor(board, project, after) if after else None
        self._head = _commit_to_plan_on(board, self._project, self._after)
        self._panel = panel
        self._group = new_group(board.filter(project)(request))
        # The person's answers and changes are added to the request, since every developer will be shown it.
        self._request = request
        self._first_message = said(request)
        self._panel_remarks: list[Message] = []
        self._messages: list[Message] = []
        # The id of the reply that holds the latest usable plan.
        self._plan_id: str | None = None
        self._is_wanted = True

    @property
    def spent(self) -> Usage | None:
        return total(message.metadata.usage for message in self._messages)

    def stop(self) -> None:
        """Stop the agent that another thread is waiting for."""
        self._is_wanted = False

    def consult_panel(self) -> list[Message]:
        """Let the panel's agents discuss the request, and return what they said."""
        hub = Hub()
        for place, name in enumerate(self._panel):
            member_name = f"{name}-{place + 1}" if self._panel.count(name) > 1 else name
            agent = load_agent(name, self._board.settings, self._board.workspace.root)
            hub.join(Member(member_name, agent, self._site, _PANELLIST, agent_name=name))
        self._panel_remarks = hub.say(self._first_message, rounds=PANEL_ROUNDS) if self._panel else []
        return self._panel_remarks

    def propose(self, words: str = "", earlier: Plan | None = None, asked: Question | None = None) -> Plan | Question:
        """Ask for a plan, or for changes to an `earlier` one. Raises Refused if the reply cannot be used.

        `words` are the person's answer to what the planner has `asked`, or else the change that they want.
        """
        if (budget := self._board.budget()).left_for(self._name) == 0:
            raise Refused(budget.reason)
        opening = f"Question: {asked.text}\nAnswer:" if asked else "A change asked for later:"
        text = f"{self._request}\n\n{opening} {words}" if words else self._request
        with self._site() as site:
            request = self._request_message(text, earlier, guides_in(site.worktree)).filtered(site.filter)
            reply = call(self._agent, request, site)
        self._messages += [request, *(() if self._messages else self._panel_remarks), reply]
        self._charge()
        ensure_started(reply)
        self._request, result = text, result_of(reply)
        if reply.msg_type != "error" and result.question:
            return Question(result.question, reply.content)
        try:
            tasks, dropped = read_plan(_tasks_in(reply))
            plan = self.numbered(Plan(tasks, reply.content, dropped, self._title or one_line(result.title)))
        except (Refused, BadInput) as error:
            raise Refused(f"the plan cannot be used, so nothing was written: {error}") from None
        self._plan_id = reply.message_id
        return plan

    def numbered(self, plan: Plan) -> Plan:
        """Label the tasks with the ids that the user is shown, so that "drop 004" means the same to the planner.

        Raises BadInput if they cannot be added to the board.
        """
        ids = {task.label: file.key.id for task, file in zip(plan.tasks, self.preview(plan), strict=True)}
        tasks = [replace(t, label=ids[t.label], after=[ids.get(label, label) for label in t.after]) for t in plan.tasks]
        return replace(plan, tasks=tasks)

    def preview(self, plan: Plan) -> list[NewFile]:
        """Return the task files that `write` would create. Raises BadInput."""
        return lay_out(self._board, self._project.name, self._new_tasks(plan))

    def write(self, plan: Plan, *, from_terminal: bool = False) -> list[NewFile]:
        """Add the plan's tasks. Its commands are refused unless a person has seen them at their own terminal."""
        if not from_terminal and any(task.keys.get("checks") or task.keys.get("run") for task in plan.tasks):
            ensure_commands_allowed(self._board)
        return add_tasks(self._board, self._project.name, self._new_tasks(plan), self._messages)

    def _charge(self) -> None:
        """Count what is known of the planning's cost towards the board's budget, even if the plan is dropped."""
        if (spent := self.spent) and spent.cost:
            name = f"{self._project.name}/plan/{self._first_message.message_id}"
            self._board.spending.record(name, None, spent.replace(partial=False), self._board.clock())

    def _new_tasks(self, plan: Plan) -> list[NewTask]:
        labels, found = {task.label for task in plan.tasks}, []
        for task in plan.tasks:
            keys = {"group": self._group, "group_title": plan.title, **task.keys, "plan": self._plan_id}
            first = [str(self._after.key)] if self._after and labels.isdisjoint(task.after) else []
            found.append(replace(task, keys=keys, after=[*task.after, *first]))
        return found

    @contextmanager
    def _site(self) -> Iterator[Site]:
        # Reading the code needs neither dependencies nor secrets.
        bare = self._board.settings.project(self._project.name).replace(setup=None, copy_=(), checks=())
        no_attempt = AttemptId(key=Key(self._project.name, 0), attempt=0)
        with project_site(
            self._board, self._project, no_attempt, REQUIREMENT, bare, self._head, wanted=lambda: self._is_wanted
        ) as (site, _):
            yield site

    def _request_message(self, text: str, earlier: Plan | None, guides: str) -> Message:
        board, project = self._board, self._project.name
        rules, role = board.settings.project(project), board.roles.get(REQUIREMENT)
        open_tasks = (f"{key} ({e.status}): {e.summary.title}" for key, e in board.scan().unfinished.items())
        remarks = (f"{m.from_agent}: {abridged(m.content, _CONTEXT_BUDGET)}" for m in self._panel_remarks)
        so_far = render({"summary": earlier.remarks, **earlier.document}).decode() if earlier else ""
        waiting = abridged(bullets(_in_pull_requests(board, project)), _CONTEXT_BUDGET)
        sections = {
            "Enforced rules": bullets(rules.enforced_rules),
            "Role": role.text,
            "The project's conventions": guides,
            "Request": text,
            "Checks that every task must pass": bullets(rules.checks),
            "Open tasks": abridged(bullets(open_tasks), _CONTEXT_BUDGET),
            "Waiting in pull requests": waiting and f"{_IN_PULL_REQUESTS}\n\n{waiting}",
            "It builds on": f"The whole plan comes after {_described(self._after)}" if self._after else "",
            "The plan so far": so_far and f"{_CHANGE_ONLY}\n\n{so_far}",
            "What a panel said": "\n\n".join(remarks),
            "Output": _FORMAT,
        }
        last = self._messages[-1] if self._messages else None
        request = Message(
            parent_id=last and last.message_id,
            msg_type="task",
            from_agent=USER,
            to_agent=self._name,
            task=Subject(name=one_line(text, 100), input=text),
            content=compose(sections),
            context=Context(ref=project, token_limit=rules.token_limit),
            enforced_rules=rules.enforced_rules,
            metadata=Metadata(role=role.name, role_version=role.version, agent=self._name, base=self._head),
        )
        return request if last else request.replace(message_id=self._first_message.message_id)


def _predecessor(board: Board, project: str, name: str) -> Entry:
    """Find the task that a plan is to come after. Raises BadInput."""
    snapshot = board.scan()
    key = snapshot.find(name if "/" in name else f"{project}/{name}")
    if (entry := snapshot.entries.get(key)) is None:
        raise BadInput(f"{key} cannot be read: {snapshot.unreadable[key].cause}")
    if board.groups().is_given_up(entry):
        raise BadInput(f"{key} was given up, so no task could come after it").advising("First", "retry", key)
    return entry


def _commit_to_plan_on(board: Board, project: Project, after: Entry | None) -> str:
    """Return the project's head, or the commit that has the predecessor's work while the head lacks it."""
    if after and after.key.project == project.name:
        state, groups = after.state, board.groups()
        if after.status is not Status.APPROVED and state.work and state.work.commit:
            return project.work(after.key, state) or state.work.commit
        if (group := groups.of(after)) and groups.unmerged(group):
            return board.projects.head(board.projects.open_for(after))
    return board.projects.head(project)


def _in_pull_requests(board: Board, project: str) -> Iterator[str]:
    groups = board.groups()
    for group in groups.with_unmerged_work(project) if project in groups.states else ():
        pull = groups.pull_request(group)
        if pull is None or pull.status is PullStatus.OPEN:
            work = (entry for entry in groups.unmerged(group).values() if not entry.task.generated_for.merge)
            yield from (f"{f'#{pull.number}' if pull else group.name}, {_described(entry)}" for entry in work)


def _described(entry: Entry) -> str:
    return ": ".join(filter(None, [str(entry.key), entry.task.title, one_line(entry.state.summary, 300)]))


def _tasks_in(reply: Message) -> Sequence[object]:
    if reply.msg_type == "error":
        raise Refused(abridged(reply.content, 2000))
    if (tasks := result_of(reply).tasks) is None:
        raise Refused(f'it does not end with a JSON object that has "tasks". It says: {one_line(reply.content, 300)}')
    return tasks
