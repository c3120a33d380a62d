"""Finds an agent by its name. Built-in agents are registered as entry points, just as plug-ins are."""

from importlib.metadata import entry_points
from pathlib import Path

from papabot.agents.interface import Agent, Factory, Spec
from papabot.core.errors import BadInput
from papabot.core.settings import AgentSettings, Settings
from papabot.core.text import nearest
from papabot.scheduling.board_state import ExecutorInfo
from papabot.workspace.paths import Workspace

GROUP = "papabot.agents"
_GENERIC_KINDS = {"acp", "bus", "command", "model"}


def load_agent(name: str, settings: Settings, workspace: Path) -> Agent:
    """Create the agent with this name. Raises BadInput if it is unknown or cannot start."""
    kinds = {entry.name: entry for entry in entry_points(group=GROUP)}
    table = settings.agents.get(name) or AgentSettings()
    if not (table.preset or table.command or table.model) and (":" in name or name in settings.models):
        table = table.replace(model=name)
    kind = _kind_of(name, table, presets=kinds.keys() - _GENERIC_KINDS)
    if kind not in kinds:
        known = sorted({*kinds, *settings.agents, *settings.models} - {*_GENERIC_KINDS, kind})
        meant = nearest(kind, known, 0.6)
        fix = f'Did you mean "{meant}"?' if meant else f"Use one of {', '.join(known)}, or PROVIDER:MODEL"
        if name in settings.agents and not table.preset:
            fix = f'Give [agents.{name}] a "command", a "preset" or a "model"'
        raise BadInput(f'there is no agent "{kind}". {fix}')
    try:
        factory: Factory = kinds[kind].load()
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(f"agent {name} cannot start: loading {kinds[kind].value} failed: {error}") from None
    return factory(Spec(name, table, settings, workspace))


def _kind_of(name: str, table: AgentSettings, presets: set[str]) -> str:
    """Return the name of the entry point that implements an agent."""
    if table.preset:
        return table.preset
    if table.bus:
        return "bus"
    # A table with a command runs that command, even under a preset's name.
    if table.command:
        return "command"
    return "model" if table.model and name not in presets else name


def load_agents(info: ExecutorInfo, settings: Settings, workspace: Workspace) -> dict[str, Agent]:
    """Create every agent that an executor's roles need, and those that may stand in, and return them by name."""
    needed = map(info.agent_as, info.roles) if info.roles else [info.agent, *info.role_agents.values()]
    names = list(dict.fromkeys(filter(None, needed)))
    # The list grows while it is read, so a stand-in's own stand-ins are found too.
    for name in names:
        others = dict.fromkeys([info.fallbacks.get(name), info.retry_agents.get(name)])
        names.extend(other for other in others if other and other not in names)
    return {name: load_agent(name, settings, workspace.root) for name in names}
