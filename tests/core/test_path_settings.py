"""Settings that name paths, patterns and variables are refused if they could not work."""

import pytest

from papabot.core.errors import Invalid
from papabot.core.settings import parse_settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[sandbox]\nwritable = ["$HOME/.m2"]', "sandbox.writable.* without variables"),
        ('[sandbox]\nreadable = "~/.config/*"', "sandbox.readable.* or wildcards"),
        ('[sandbox]\nenv = ["AWS_*"]', "sandbox.env.* whole name"),
        ('[projects.app]\nguard = ["default", "qa/"]', 'guard.* "@default"'),
        ('[projects.app]\nprotect = ["[z-a].py"]', "protect.* as in .gitignore"),
        ("[projects.app]\nguard = ['tests\\']", "guard.* as in .gitignore"),
    ],
)
def test_a_path_or_pattern_that_would_not_do_what_it_says_is_refused(text, message):
    with pytest.raises(Invalid, match=message):
        parse_settings(text.encode())
