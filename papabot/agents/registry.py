"""From an agent's name to the agent. Built-in agents are entry points like any plug-in's."""

from importlib.metadata import entry_points
from pathlib import Path

from papabot.agents.interface import Agent, Factory, Spec
from papabot.core.errors import BadInput
from papabot.core.settings import AgentSettings, Settings
from papabot.core.text import nearest
from papabot.core.workspace import Workspace
from papabot.scheduling.board_state import ExecutorInfo

GROUP = "papabot.agents"


def load_agent(name: str, settings: Settings, workspace: Path) -> Agent:
    """Raises BadInput if the agent is unknown or cannot start."""
    kinds = {entry.name: entry for entry in entry_points(group=GROUP)}
    table = settings.agents.get(name) or AgentSettings()
    if not (table.preset or table.command or table.model) and (":" in name or name in settings.models):
        table = table.replace(model=name)
    named_preset = name if name in kinds.keys() - {"bus", "command", "model"} else None
    # A table with only a command is that command, even under a preset's name.
    kind = table.preset or (
        "bus" if table.bus else "command" if table.command else named_preset or ("model" if table.model else name)
    )
    if kind not in kinds:
        known = sorted({*kinds, *settings.agents, *settings.models} - {"bus", "command", "model", kind})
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


def load_agents(info: ExecutorInfo, settings: Settings, workspace: Workspace) -> dict[str, Agent]:
    needed = map(info.agent_as, info.roles) if info.roles else [info.agent, *info.role_agents.values()]
    return {name: load_agent(name, settings, workspace.root) for name in needed if name}
