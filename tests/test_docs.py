"""The docs describe the product as it is."""

import re
import subprocess
import sys

import pytest
from harness import ROOT

from papabot.core import settings
from papabot.tasks.task import Task

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("protocol/*.md"), *ROOT.glob("skills/*/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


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
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    for block in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        if "[project." not in block:
            settings.parse_settings(block.encode())
