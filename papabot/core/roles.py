"""A role is a short prompt, and whether its edits count."""

import hashlib
import re

from papabot.core.errors import Invalid
from papabot.core.model import FrozenModel

DEV, TEST, REQUIREMENT = "dev", "test", "requirement"


class Role(FrozenModel):
    name: str
    text: str
    # A role that does not edit is a review: the checks run first, and it must give a verdict.
    edits: bool = True
    version: str


def parse_role(name: str, raw: bytes, *, edits: bool = True) -> Role:
    """`edits` is what holds unless the file's front matter says otherwise."""
    try:
        text = raw.decode("utf-8-sig").replace("\r\n", "\n").strip()
    except UnicodeError:
        raise Invalid("it is not valid UTF-8 text", "Save it as UTF-8") from None
    version = hashlib.sha256(text.encode()).hexdigest()[:8]
    if front := re.match(r"---\n(.*?)\n---(?:\n|$)", text, re.DOTALL):
        setting = re.fullmatch(r"\s*edits\s*:\s*(true|false)\s*", front[1], re.IGNORECASE)
        if setting is None:
            raise Invalid("its front matter cannot be read", "Only `edits: true` or `edits: false` belongs there")
        edits, text = setting[1].lower() == "true", text[front.end() :].strip()
    if not text:
        raise Invalid("it has no prompt", "Say in a few sentences what the role does")
    if name == DEV and not edits:
        raise Invalid("the dev role must edit", "Remove its front matter")
    return Role(name=name, text=text, edits=edits and name != REQUIREMENT, version=version)
