"""Presets drive coding CLIs. Each has a command line and a reader of its output."""

import shutil

# These commands install each program.
INSTALL = {
    "claude": "npm install -g @anthropic-ai/claude-code",
    "codex": "npm install -g @openai/codex",
    "gemini": "npm install -g @google/gemini-cli",
    "opencode": "npm install -g opencode-ai",
    "qwen": "npm install -g @qwen-code/qwen-code",
    "aider": "pipx install aider-chat",
}


def installed() -> list[str]:
    return [program for program in INSTALL if shutil.which(program)]
