"""From an agent's name to the agent."""

from pathlib import Path

from papabot.agents.command import CommandAgent
from papabot.agents.interface import Agent
from papabot.core.errors import BadInput
from papabot.core.settings import Settings
from papabot.core.text import nearest


def load_agent(name: str, settings: Settings, root: Path) -> Agent:
    """Raises BadInput if the agent is unknown or cannot start."""
    if name not in settings.agents:
        meant = nearest(name, settings.agents)
        fix = f'Did you mean "{meant}"?' if meant else f'Add [agents.{name}] with a "command" to papabot.toml'
        raise BadInput(f'there is no agent "{name}". {fix}')
    return CommandAgent(name, settings.agents[name].command, root)
