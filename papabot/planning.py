"""Has an agent turn a person's request into a graph of tasks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace

from papabot.agents.calling import call, report_of
from papabot.agents.conversations import Hub, Member, said
from papabot.agents.interface import Site
from papabot.agents.prompt import JSON_ANSWER, bullets, compose
from papabot.agents.registry import load_agent
from papabot.board.adding import NewFile, add_tasks, lay_out
from papabot.board.board import Board
from papabot.core.errors import BadInput, Refused
from papabot.core.groups import new_group
from papabot.core.message import Context, Message, Metadata, Subject
from papabot.core.names import Key
from papabot.core.roles import REQUIREMENT
from papabot.core.text import abridged, one_line
from papabot.scheduling.desk import AttemptId
from papabot.sites import agent_of, ensure_started, project_site
from papabot.tasks.plan import NewTask, read_plan
from papabot.tasks.state import USER

PANEL_ROUNDS = 2
_CONTEXT_BUDGET = 8_000
_FORMAT = (
    "Split the request into the fewest tasks that can each land alone with the checks passing. Tasks that do not "
    "depend on each other are done at the same time, so they should change different files. "
    + JSON_ANSWER
    + '{"tasks": '
    '[{"task_id": 1, "task": "A commit subject", "description": {"objective": "...", "requirements": ["..."], '
    '"acceptance_criteria": ["..."]}, "depends_on": []}]}\n\n'
    'In depends_on, a number is a task of this plan, and "project/007" is an open task. A task may have "checks": '
    "shell commands that must pass once it is done."
)
_PANELLIST = "You are on a panel that advises on how to split this request into tasks. Be brief; read the code first."


@dataclass(frozen=True)
class Plan:
    """Holds the tasks that a planner proposed, until the user accepts them."""

    project: str
    tasks: Sequence[NewTask]
    # The planner set these keys, which it is not allowed to, so they were dropped.
    dropped: Sequence[str]
    messages: Sequence[Message]

    @property
    def checks(self) -> list[str]:
        return [check for task in self.tasks for check in task.keys["checks"]]

    def without_checks(self) -> "Plan":
        return replace(self, tasks=[replace(task, keys={**task.keys, "checks": []}) for task in self.tasks])

    def preview(self, board: Board) -> list[NewFile]:
        """Return the task files that `write` would create."""
        return lay_out(board, self.project, self.tasks)

    def write(self, board: Board) -> list[NewFile]:
        return add_tasks(board, self.project, self.tasks, self.messages)


def make_plan(
    board: Board, project: str, text: str, agent: str | None, panel: Sequence[str], on_remark: Callable[[Message], None]
) -> Plan:
    """Ask the planner for a plan, without writing to the board.

    `on_remark` is called with each message of the panel. Raises Refused if the plan cannot be used.
    """
    name, settings, root = agent_of(board, REQUIREMENT, agent, panel), board.settings, board.workspace.root
    planner = load_agent(name, settings, root)
    role = board.roles.get(REQUIREMENT)
    opened = board.projects.open(project)
    rules, head = settings.project(project), board.projects.head(opened)

    @contextmanager
    def open_site() -> Iterator[Site]:
        # Reading the code needs neither dependencies nor secrets.
        bare = rules.replace(setup=None, copy_=(), checks=())
        no_attempt = AttemptId(key=Key(project, 0), attempt=0)
        with project_site(board, opened, no_attempt, REQUIREMENT, bare, head) as (site, _):
            yield site

    user_request = said(text)
    remarks = _discuss(board, user_request, panel, open_site, on_remark) if panel else []
    open_tasks = (f"{key} ({e.status}): {e.task.title}" for key, e in board.scan().unfinished.items())
    sections = {
        "Enforced rules": bullets(rules.enforced_rules),
        "Role": role.text,
        "Request": text,
        "Checks that every task must pass": bullets(rules.checks),
        "Open tasks": abridged(bullets(open_tasks), _CONTEXT_BUDGET),
        "What a panel said": "\n\n".join(f"{m.from_agent}: {abridged(m.content, _CONTEXT_BUDGET)}" for m in remarks),
        "Output": _FORMAT,
    }
    request = Message(
        message_id=user_request.message_id,
        msg_type="task",
        from_agent=USER,
        to_agent=name,
        task=Subject(name=one_line(text, 100), input=text),
        content=compose(sections),
        context=Context(ref=project, token_limit=rules.token_limit),
        enforced_rules=rules.enforced_rules,
        metadata=Metadata(role=role.name, role_version=role.version, agent=name, base=head),
    )
    with open_site() as site:
        request = request.filtered(site.filter)
        reply = call(planner, request, site)
    ensure_started(reply)
    try:
        tasks, dropped = read_plan(_tasks_in(reply))
        shared = {"plan": reply.message_id, "group": new_group(text)}
        tasks = [replace(task, keys={**task.keys, **shared}) for task in tasks]
        plan = Plan(project, tasks, dropped, [request, *remarks, reply])
        plan.preview(board)
    except (Refused, BadInput) as error:
        raise Refused(f"the plan cannot be used, so nothing was written: {error}") from None
    return plan


def _tasks_in(reply: Message) -> Sequence[object]:
    if reply.msg_type == "error":
        raise Refused(abridged(reply.content, 2000))
    report = report_of(reply)
    if report.question:
        raise Refused(f"the planner asks: {report.question}\nAdd the answer to your request")
    if report.tasks is None:
        raise Refused(f'it does not end with a JSON object that has "tasks". It says: {one_line(reply.content, 300)}')
    return report.tasks


def _discuss(
    board: Board,
    user_request: Message,
    panel: Sequence[str],
    site: Callable[[], AbstractContextManager[Site]],
    on_remark: Callable[[Message], None],
) -> list[Message]:
    """Let the panel's agents discuss the request, and return what they said."""
    hub = Hub()
    for place, name in enumerate(panel):
        member_name = f"{name}-{place + 1}" if panel.count(name) > 1 else name
        agent = load_agent(name, board.settings, board.workspace.root)
        hub.join(Member(member_name, agent, site, _PANELLIST, agent_name=name))
    remarks = hub.say(user_request, rounds=PANEL_ROUNDS)
    for remark in remarks:
        on_remark(remark)
    return remarks
