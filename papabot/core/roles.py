"""A role is a short prompt, with a setting that says whether its agent's edits are kept."""

import hashlib
import re

from papabot.core.errors import Invalid
from papabot.core.front_matter import read_markdown
from papabot.core.model import FrozenModel

DEV, TEST, REVIEW, REQUIREMENT = "dev", "test", "review", "requirement"
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_EDITS_LINE = re.compile(
    rf"^[^\w\n]*edits\W*?[:=]\W*(?:{'|'.join(_BOOLEANS)})[^\w\n]*(?:#.*)?$", re.IGNORECASE | re.MULTILINE
)


class Role(FrozenModel):
    name: str
    text: str
    edits: bool = True
    version: str

    @property
    def develops(self) -> bool:
        """Whether it does the task itself. It resolves conflicts, and must change something."""
        return self.name == DEV

    @property
    def answers(self) -> bool:
        """Whether it answers another agent's question, in place of a person."""
        return self.name == REQUIREMENT

    @property
    def builds_on_dev(self) -> bool:
        """Whether it is any other stage. Such a stage starts only on work that breaks no rule and has no conflict."""
        return not self.develops and not self.answers

    @property
    def reviews(self) -> bool:
        """Whether it is a stage that may not edit. The checks run first, and it must give a verdict."""
        return self.builds_on_dev and not self.edits

    @property
    def is_asked_for_verdict(self) -> bool:
        return self.reviews or self.name == TEST


def parse_role(name: str, raw: bytes, *, edits: bool = True) -> Role:
    """Parse a role file. `edits` applies unless the front matter sets it. Raises Invalid."""
    markdown = read_markdown(raw)
    prompt = markdown.body.strip()
    setting = _edits_setting(markdown.front_matter) if markdown.front_matter else None
    if setting is not None:
        edits = setting
    elif _EDITS_LINE.search(prompt):
        # Read as prompt text, the line would silently turn a review into a stage that needs no verdict.
        raise Invalid("its `edits` line is not in its front matter", "Start the file with it, between two --- lines")
    if not prompt:
        raise Invalid("it has no prompt", "Say in a few sentences what the role does")
    if name == DEV and not edits:
        raise Invalid("the dev role must edit", "Remove its front matter")
    version = hashlib.sha256(markdown.text.encode()).hexdigest()[:8]
    return Role(name=name, text=prompt, edits=edits and name != REQUIREMENT, version=version)


def _edits_setting(front_matter: str) -> bool | None:
    """Return the value of `edits`, or None if the front matter holds only comments."""
    # Every command reads a built-in role with this front matter, and need not pay for the import below.
    if front_matter == "edits: false":
        return False
    import yaml

    unreadable = Invalid("its front matter cannot be read", "Only `edits: true` or `edits: false` belongs there")
    try:
        # YAML needs a space after the colon, which people often leave out.
        node = yaml.compose(re.sub(r"[^\S\n]*:[^\S\n]*", ": ", front_matter.lower()), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        raise unreadable from None
    # Unlike a loaded mapping, the node shows a repeated key.
    match node:
        case None:
            return None
        case yaml.MappingNode(value=[(yaml.ScalarNode(value="edits"), yaml.ScalarNode(value=word))]) if (
            word in _BOOLEANS
        ):
            return _BOOLEANS[word]
    raise unreadable
