"""Resolves a model's name to its server, and to the API key that may be sent there."""

import os
from dataclasses import dataclass, field

from papabot.agents.presets import INSTALL
from papabot.core.errors import BadInput
from papabot.core.settings import ModelSettings, Settings
from papabot.core.text import nearest

# These environment variables hold each provider's key.
_KEYS = {
    "openai": ("OPENAI_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY",),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "deepseek": ("DEEPSEEK_API_KEY",),
    "qwen": ("DASHSCOPE_API_KEY", "ALIBABA_API_KEY"),
    "ollama": (),
    "openai-compatible": (),
}


@dataclass(frozen=True)
class Endpoint:
    table: ModelSettings
    key: str | None = field(repr=False)
    key_variable: str | None

    @property
    def base_url(self) -> str | None:
        """Return where the model is served, or None to leave that to the provider's SDK."""
        if self.table.provider == "ollama":
            return self.table.base_url or os.environ.get("OLLAMA_BASE_URL", "http://127.0.0.1:11434/v1")
        return self.table.base_url

    def __str__(self) -> str:
        return f"{self.table.provider}:{self.table.name}"


def endpoints(name: str, settings: Settings) -> list[Endpoint]:
    """Return the model and its fallbacks, in the order to try them. Raises BadInput."""
    chain: dict[str, ModelSettings] = {}
    link: str | None = name
    while link and link not in chain:
        chain[link] = _table(link, settings)
        link = chain[link].fallback
    return [_endpoint(link, table) for link, table in chain.items()]


def _table(name: str, settings: Settings) -> ModelSettings:
    if name in settings.models:
        return settings.models[name]
    provider, _, model = name.partition(":")
    if provider in _KEYS and model:
        return ModelSettings.model_validate({"provider": provider, "name": model})
    if provider in INSTALL:
        raise BadInput(f'there is no model "{name}". For that CLI, set model = "{model}" under [agents.{provider}]')
    meant = nearest(provider, _KEYS if model else settings.models)
    fix = (
        f'Did you mean "{meant}"?'
        if meant
        else f"Add [models.{provider}], or use PROVIDER:MODEL with {', '.join(_KEYS)}"
    )
    raise BadInput(f'there is no model "{name}". {fix}')


def _endpoint(name: str, table: ModelSettings) -> Endpoint:
    if table.provider == "openai-compatible" and not table.base_url:
        raise BadInput(f'model {name} has no server. Set "base_url" in a [models.NAME] table')
    # A provider's key is sent only to that provider. Another server gets only the key that `api_key_env` names.
    variables: tuple[str, ...] = ()
    if table.api_key_env:
        variables = (table.api_key_env,)
    elif not table.base_url:
        variables = _KEYS[table.provider]
    variable = next((variable for variable in variables if os.environ.get(variable, "").strip()), None)
    if variables and variable is None:
        shown = variables[0] if variables[0].replace("_", "").isupper() else "the variable that api_key_env names"
        raise BadInput(f"model {name} has no key. Set {shown} in the environment")
    return Endpoint(table, variable and os.environ[variable].strip(), variable)
