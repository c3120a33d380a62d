"""Lets several agents talk to each other, through the same interface and messages that tasks use."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import replace

from papabot.agents.calling import call
from papabot.agents.interface import Agent, Meter, Site
from papabot.agents.prompt import compose
from papabot.core.errors import BadInput
from papabot.core.message import Cause, ContentType, Failure, Message, Metadata, Subject
from papabot.core.usage import Usage, total
from papabot.tasks.history import USER

_PASS = "PASS"


def said(content: str, *, type: ContentType = "text", by: str = USER) -> Message:
    """Make a message to put into a conversation. Raises ValueError if the content is not of that type."""
    return Message(msg_type="task", from_agent=by, to_agent="all", content=content, type=type)


class Member:
    """Gives an agent a name, instructions and a memory of the last `window` messages."""

    def __init__(
        self,
        name: str,
        agent: Agent,
        site: Callable[[], AbstractContextManager[Site]],
        instructions: str = "",
        window: int = 20,
        agent_name: str | None = None,
    ) -> None:
        self.name = name
        self.memory: deque[Message] = deque(maxlen=window)
        # This is the total for the whole conversation, to which the token and cost limits apply.
        self.usage: Usage | None = None
        self._agent = agent
        self._agent_name = agent_name or name
        self._site = site
        self._instructions = instructions

    def hear(self, message: Message) -> None:
        """Add a message to the member's memory, unless it is there already."""
        if all(known.message_id != message.message_id for known in self.memory):
            self.memory.append(message)

    def speak(self, *, may_pass: bool = False) -> Message | None:
        """Answer the last message heard, or return None to pass.

        Raises Failure, or BadInput if the agent cannot start.
        """
        last = self.memory[-1]
        passing = f" If you have nothing to add, reply with the one word {_PASS}." if may_pass else ""
        with self._site() as site:
            site = replace(site, meter=Meter(site.rules, self.usage))
            site.meter.check()
            sections = {
                "Role": f"You are {self.name}, in a conversation. {self._instructions}",
                "The conversation so far": "\n\n".join(_transcript_entry(message, site) for message in self.memory),
                "Output": f"Reply with what you say next, and nothing else.{passing}",
            }
            request = Message(
                msg_type="task",
                from_agent=last.from_agent,
                to_agent=self.name,
                task=Subject(name="conversation", input=last.content if last.type == "text" else ""),
                content=compose(sections),
                metadata=Metadata(agent=self._agent_name),
            )
            reply = call(self._agent, request.filtered(site.filter), site)
        self.usage = total([self.usage, reply.metadata.usage])
        if cause := reply.metadata.cause:
            problem = f"{self.name}: {reply.content}"
            raise BadInput(problem) if cause is Cause.UNAVAILABLE else Failure(problem, cause=cause)
        if may_pass and reply.content.strip(" .\n").upper() in (_PASS, ""):
            return None
        reply = reply.replace(parent_id=last.message_id)
        self.hear(reply)
        return reply


def _transcript_entry(message: Message, site: Site) -> str:
    """Format a message for the prompt. An image or a sound is saved as a file for the agent to open."""
    content = message.content
    if media := message.media:
        suffix, data = media
        file = site.worktree / f"{message.message_id}.{suffix}"
        file.write_bytes(data)
        content = f"the file {file.name}"
    kind = "" if message.type == "text" else f" ({message.type})"
    return f"{message.from_agent}{kind}: {content}"


def sequential(members: Iterable[Member], message: Message) -> list[Message]:
    """Have each member answer the one before it, and return their replies."""
    replies = []
    for member in members:
        member.hear(message)
        message = member.speak() or message
        replies.append(message)
    return replies


def loop(
    members: Sequence[Member], message: Message, *, until: Callable[[Message], bool], rounds: int = 5
) -> list[Message]:
    """Have the members answer in turn until a reply satisfies `until`, for at most `rounds` rounds."""
    replies: list[Message] = []
    for member in [*members] * rounds:
        member.hear(message)
        replies += sequential([member], replies[-1] if replies else message)
        if until(replies[-1]):
            break
    return replies


class Hub:
    """Runs a group conversation, in which every member hears every message and may answer or pass."""

    def __init__(self, members: Iterable[Member] = (), *, max_concurrent: int = 4) -> None:
        self.members: list[Member] = []
        self.transcript: list[Message] = []
        self._max_concurrent = max_concurrent
        for member in members:
            self.join(member)

    def join(self, member: Member) -> None:
        """Add a member. It hears the earlier messages, as many as its window holds."""
        if any(other.name == member.name for other in self.members):
            raise ValueError(f"the hub already has a member named {member.name}")
        self.members.append(member)
        for message in self.transcript:
            member.hear(message)

    def say(self, message: Message, *, rounds: int = 3) -> list[Message]:
        """Send a message to all members, and return the replies that follow until all pass or `rounds` are over."""
        start, latest = len(self.transcript) + 1, [message]
        self._broadcast(latest)
        with ThreadPoolExecutor(self._max_concurrent) as pool:
            for _ in range(rounds):
                listeners = [m for m in self.members if any(item.from_agent != m.name for item in latest)]
                latest = [reply for reply in pool.map(lambda m: m.speak(may_pass=True), listeners) if reply]
                self._broadcast(latest)
        return self.transcript[start:]

    def _broadcast(self, messages: Sequence[Message]) -> None:
        self.transcript += messages
        for member in self.members:
            for message in messages:
                member.hear(message)
