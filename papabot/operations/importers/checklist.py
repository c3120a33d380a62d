"""Splits a spec tool's `tasks.md` into units: the phases, stories or parents that each become one task."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

# Any mark but x leaves a box open, since Kiro writes `[-]` and `[~]` for work that has begun or is queued.
_BOX = re.compile(
    r"[\s>]*(?:#+\s+)?(?:(?:[-*+•]|\d+[.)])\s*)?\\?\[\s*(?P<mark>[xX✓✔~/-]?)\s*\\?\](?![(\[:])"
    r"(?P<optional>\\?\*(?!\*))?\s*(?P<text>.*)"
)
_BOX_ID = re.compile(r"[*_`\[]*(T\d+[a-z]?|\d+(?:\.\d+)*)\b")
_NUMBERED_HEADING = re.compile(r"(?i)\W*(?:(?:phase|task|step|stage|milestone|(?:user )?story)\s+[\w.-]*\d|\d)")
# Such a heading only holds the units.
_CONTAINER = re.compile(r"(?i)\W*(?:implementation )?(?:tasks?|task list|plan|phases)\W*")


class Box(NamedTuple):
    # Its number, such as "2.1" or "T012", if it has one.
    id: str
    text: str
    is_open: bool
    is_optional: bool


@dataclass
class Unit:
    title: str
    boxes: list[Box] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    # Whether its first box is the parent of the others.
    has_parent_box: bool = False

    @property
    def is_open(self) -> bool:
        return any(box.is_open for box in self.boxes)

    @property
    def is_optional(self) -> bool:
        """Whether all that is left of it is optional. Kiro leaves a parent open for as long as such boxes are."""
        first, *others = self.boxes
        own = others if self.has_parent_box and any(box.is_open for box in others) else self.boxes
        is_optional_parent = self.has_parent_box and first.is_optional
        return self.is_open and (is_optional_parent or all(box.is_optional for box in own if box.is_open))

    @property
    def text(self) -> str:
        return "\n".join(self.lines).strip().removesuffix("---").strip()


@dataclass
class Checklist:
    units: list[Unit]
    # For each box that Kiro's dependency graph lists, the position of its wave.
    waves: dict[str, int]
    # Each of these says what was left unread, and why.
    unread: list[str]


class _Heading(NamedTuple):
    level: int
    text: str
    line: int


def read_checklist(text: str, name: str, *, has_parent_boxes: bool) -> Checklist:
    """Read the units under their headings. With `has_parent_boxes`, a top-level box is a unit too."""
    # Pasted text has other spaces, and a hurried heading has none.
    text = re.sub(r"(?m)^( *#{2,6})(?=\w)", r"\1 ", re.sub(r"[^\S\n\t]", " ", text))
    # People indent lists freely, so indentation alone makes no code block.
    tokens, lines = MarkdownIt().disable("code").parse(text), text.split("\n")
    headings = {heading.line: heading for heading in _headings(tokens)}
    nested = {token.map[0] for token in tokens if token.type == "list_item_open" and token.map and token.level > 1}
    quoted, unread = set[int](), []
    for token in tokens:
        if token.map and (token.type == "fence" or (token.type == "html_block" and token.content.startswith("<!--"))):
            quoted.update(range(*token.map))
            if any(box and box.is_open for box in map(_box, token.content.split("\n"))):
                kind = "code block" if token.type == "fence" else "comment"
                unread.append(f"the boxes in the {kind} that starts on line {token.map[0] + 1} are not tasks")

    units, path = list[Unit](), list[_Heading]()
    by_heading: dict[_Heading | None, Unit] = {}
    parent: Unit | None = None
    for number, line in enumerate(lines):
        box = None if number in quoted else _box(line)
        if heading := headings.get(number):
            path, parent = [*(outer for outer in path if outer.level < heading.level), heading], None
        if box and has_parent_boxes and number not in nested and _is_parent(box, parent, path):
            units.append(parent := Unit(box.text, has_parent_box=True))
        if (unit := parent) is None:
            own = _unit_heading(path)
            unit = by_heading.setdefault(own, Unit(own.text if own else name))
            if box and not unit.boxes:
                units.append(unit)
        unit.boxes += [box] if box else []
        unit.lines.append(line.rstrip())
    return Checklist(units, _waves(tokens, unread), unread)


def _box(line: str) -> Box | None:
    if not (match := _BOX.fullmatch(line)):
        return None
    number = _BOX_ID.match(match["text"])
    is_done = match["mark"] in ("x", "X", "✓", "✔")
    return Box(number[1] if number else "", match["text"].strip(), not is_done, bool(match["optional"]))


def _headings(tokens: Sequence[Token]) -> Iterator[_Heading]:
    for token, inline in pairwise(tokens):
        # A rule right below a paragraph makes that a heading, which its writer seldom meant.
        is_meant = token.markup.startswith("#") or _NUMBERED_HEADING.match(inline.content)
        if token.type == "heading_open" and token.map and is_meant:
            yield _Heading(int(token.tag[1]), inline.content.replace("\\.", "."), token.map[0])


def _unit_heading(path: Sequence[_Heading]) -> _Heading | None:
    """Return the outermost numbered heading, or else the outermost section. The file's own title is neither."""
    sections = [h for h in path if h.level > 1 or (h.text[:1].isalpha() and _NUMBERED_HEADING.match(h.text))]
    sections = [heading for heading in sections if not _CONTAINER.fullmatch(heading.text)]
    numbered = [heading for heading in sections if _NUMBERED_HEADING.match(heading.text)]
    return next(iter(numbered or sections), None)


def _is_parent(box: Box, parent: Unit | None, path: Sequence[_Heading]) -> bool:
    """Whether a box that is not indented starts a unit. "2.1" belongs to the box "2", or else to its heading."""
    if box.id.isdecimal():
        return True
    if parent and box.id:
        return not box.id.startswith(f"{parent.boxes[0].id}.")
    return _unit_heading(path) is None and not (parent and parent.boxes[0].id)


def _waves(tokens: Sequence[Token], unread: list[str]) -> dict[str, int]:
    found: dict[str, int] = {}
    for token in (token for token in tokens if token.type == "fence" and '"waves"' in token.content):
        try:
            # An id such as 2.10 would turn into 2.1 as a number.
            waves = json.loads(token.content, parse_float=str)["waves"]
            found |= {str(name): place for place, wave in enumerate(waves) for name in wave["tasks"]}
        except (ValueError, LookupError, TypeError, RecursionError):
            unread.append('its "waves" are not a JSON list of objects with "tasks", so the order is as written')
    return found
