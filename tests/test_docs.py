"""The docs describe the product as it is."""

import re
import subprocess
import sys

import pytest
from harness import ROOT

from papabot.core import settings
from papabot.tasks.task import Task

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("protocol/*.md")]


def test_the_command_reference_is_current():
    generated = subprocess.check_output([sys.executable, ROOT / "docs/commands.py"], encoding="utf-8")
    assert generated == (ROOT / "docs/commands.md").read_text("utf-8"), "run `make docs`"


def test_every_key_is_documented():
    tables = [
        kind for kind in vars(settings).values() if isinstance(kind, type) and issubclass(kind, settings.SettingsModel)
    ]
    for page, kinds in {"docs/settings.md": tables, "protocol/PROTOCOL.md": [Task]}.items():
        text = (ROOT / page).read_text("utf-8")
        fields = (kind.model_fields for kind in kinds if kind is not settings.TaskSettings)
        keys = {field.alias or name for table in fields for name, field in table.items()}
        assert [key for key in keys if not re.search(rf"`\[?{key}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_settings_are_valid(page):
    text = page.read_text("utf-8")
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for block in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        if "[project." not in block:
            settings.parse_settings(block.encode())
