"""Reads the `tasks.md` of spec-kit, OpenSpec and Kiro. A spec becomes a group, and each of its units a task."""

import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from papabot.core.errors import BadInput, Invalid
from papabot.core.front_matter import read_markdown
from papabot.core.group_names import StoredGroup
from papabot.core.text import one_line, printable
from papabot.operations.importers.checklist import Unit, read_checklist
from papabot.operations.importers.rows import Row, Source, content_of, text_of
from papabot.tasks.history import Status

_FILE = "tasks.md"
_GROUP: TypeAdapter[str | None] = TypeAdapter(StoredGroup)
_HOW = (
    "Do the open boxes under Requirements; ticked ones are done. Leave {file} and its boxes as they are, since other "
    "tasks come from it at the same time. The checks must pass on this task alone, so if a box asks for a test that "
    "fails until a later task, mark that test as an expected failure."
)
_STORY = re.compile(r"(?i)\buser story\b|\bUS-?\d")
# The title of such a phase may name the stories that it serves.
_SHARED = re.compile(r"(?i)set-?up|foundation|polish")
_NUMBERING = re.compile(
    r"(?i)^(?:(?:phase|task|step|stage)\s+[\w.]{1,4}\s*[:.\N{EM DASH}\N{EN DASH}-]|\d+(?:\.\d+)*[.):]?(?=\s))?\s*"
    r"(?:user story\s+[\w-]+\s*[:\N{EM DASH}\N{EN DASH}-]\s)?"
)
_CHECKPOINT = re.compile(r"(?i)(?:final )?checkpoint\b")
_ONLY_LOOKS = re.compile(r"(?i)checkpoint|checklist|verif|validat|polish|review|criteria|definition of done")

# Each of these says whether a unit waits for one that is written before it.
Order = Callable[[Unit, Unit, Mapping[str, int]], bool]


def _as_written(later: Unit, earlier: Unit, waves: Mapping[str, int]) -> bool:
    return True


def _stories_side_by_side(later: Unit, earlier: Unit, waves: Mapping[str, int]) -> bool:
    """A story waits for another only if it says that it depends on one of that story's boxes."""
    if not all(_STORY.search(unit.title) and not _SHARED.match(_title(unit)) for unit in (later, earlier)):
        return True
    named = re.findall(r"T\d+[a-z]?", " ".join(re.findall(r"(?i)\b(?:depends on|after|requires)\b(.*)", later.text)))
    return any(box.id in named for box in earlier.boxes)


def _unless_waves_part_them(later: Unit, earlier: Unit, waves: Mapping[str, int]) -> bool:
    """A unit is free of an earlier one only if none of its boxes is in a later wave than one of that unit's."""
    own, other = _waves_of(later, waves), _waves_of(earlier, waves)
    return not (own and other and max(own) <= min(other))


def _waves_of(unit: Unit, waves: Mapping[str, int]) -> list[int]:
    return [waves[box.id] for box in unit.boxes if box.id in waves]


@dataclass(frozen=True)
class SpecTool:
    name: str
    # The folder of a repository that has a folder for each spec.
    home: str
    order: Order

    def locate(self, path: Path) -> Path | None:
        """Return the tool's file, or the folder of all its specs, at or below the path."""
        if file := next(filter(Path.is_file, (path / _FILE, path)), None):
            is_own = file.suffix.lower() == ".md" and _tool_of(file) is self
            # A repository may have a tasks.md of its own beside its specs.
            if file == path or not any(tool._specs_in(path / tool.home) for tool in TOOLS):
                return file if is_own else None
        places = (place for place in (path / self.home, path / Path(self.home).name, path) if place.match(self.home))
        return next((place for place in places if any(_tool_of(file) is self for file in self._specs_in(place))), None)

    def _specs_in(self, folder: Path) -> list[Path]:
        return sorted(folder.glob(f"*/{_FILE}"))

    def read(self, place: Path) -> Source:
        source = Source(self.name)
        for file in [place] if place.is_file() else self._specs_in(place):
            try:
                self._read_spec(file, source)
            except Invalid as error:
                if place.is_file():
                    raise BadInput(f"{file} cannot be imported: {error.cause}. {error.fix}") from None
                source.skipped.append((str(file.relative_to(place)), f"{error.cause}. {error.fix}"))
        return source

    def _read_spec(self, file: Path, source: Source) -> None:
        name = text_of(file.parent.name)
        checklist = read_checklist(_body(file), name, has_parent_boxes=self is KIRO)
        if not (units := _without_checkpoints(checklist.units)):
            cause = "; ".join(checklist.unread) or "it has no boxes"
            raise Invalid(cause, 'Write each step on a line of its own, as "- [ ] Text"')
        source.skipped += [(f"{name}/{file.name}", why) for why in checklist.unread]
        # Phases are renumbered when one is put in, so they share the spec's id and are told apart by their titles.
        rows = [_row(f"{name}#{number}", file, unit) for number, unit in enumerate(units, 1)]
        self._link(list(zip(rows, units, strict=True)), checklist.waves)
        source.rows += rows

    def _link(self, rows: Sequence[tuple[Row, Unit]], waves: Mapping[str, int]) -> None:
        """Give each open row its direct predecessors. Nothing waits for a row that is done or optional."""
        below: dict[str, set[str]] = {}
        earlier: list[tuple[Row, Unit]] = []
        for row, unit in (pair for pair in rows if pair[1].is_open):
            reached = below[row.id] = set()
            for other, other_unit in reversed(earlier):
                if other.id not in reached and self.order(unit, other_unit, waves):
                    row.blockers.insert(0, other.id)
                    reached |= {other.id, *below[other.id]}
            if row.status is not Status.PENDING:
                continue
            # Kiro's waves may also put a unit before one that is written above it.
            for other, other_unit in earlier:
                own, others = _waves_of(unit, waves), _waves_of(other_unit, waves)
                if other.id not in reached and own and others and max(own) < min(others):
                    other.implied_blockers.append(row.id)
            earlier.append((row, unit))


SPEC_KIT = SpecTool("spec-kit", "specs", _stories_side_by_side)
OPENSPEC = SpecTool("openspec", "openspec/changes", _as_written)
KIRO = SpecTool("kiro", ".kiro/specs", _unless_waves_part_them)
TOOLS = (KIRO, OPENSPEC, SPEC_KIT)


def _tool_of(file: Path) -> SpecTool:
    """Tell a file's tool from its folder. One that was copied elsewhere is known by how it numbers its boxes."""
    if tool := next((tool for tool in TOOLS if file.parent.parent.match(tool.home)), None):
        return tool
    text = content_of(file).decode(errors="replace")
    if re.search(r"\]\W+T\d\d", text):
        return SPEC_KIT
    return KIRO if re.search(r"\]\\?\*?\s+\d+\.?\s", text) else OPENSPEC


def _body(file: Path) -> str:
    """Return the text with empty lines in place of its front matter, so that the numbers of lines stay true."""
    text, _, body = read_markdown(content_of(file))
    return "\n" * (text.count("\n") - body.rstrip().count("\n")) + printable(body)


def _without_checkpoints(units: Sequence[Unit]) -> list[Unit]:
    """Join each checkpoint to the unit before it, since it changes nothing and every landing is checked anyway."""
    joined: list[Unit] = []
    for unit in units:
        if joined and _CHECKPOINT.match(_title(unit)):
            last = joined[-1]
            # An open checkpoint does not make optional boxes required.
            last.boxes += [box._replace(is_optional=last.is_optional) for box in unit.boxes]
            last.lines += unit.lines
        else:
            joined.append(unit)
    return joined


def _title(unit: Unit) -> str:
    """Return the unit's title without its number, its priority and its markup."""
    plain = one_line(unit.title.replace("**", ""))
    return re.sub(r"\s*\(Priority:.*", "", _NUMBERING.sub("", plain, count=1)).strip() or plain


def _row(row_id: str, file: Path, unit: Unit) -> Row:
    name, title = text_of(file.parent.name), _title(unit)
    top = next((folder for folder in file.parents if (folder / ".git").exists()), None)
    own, *others = (
        text_of(path.relative_to(top) if top else path)
        for path in (file, *sorted(file.parent.glob("*")))
        if path.is_dir() or path.suffix.lower() == ".md"
    )
    parts = {
        "objective": f'Do "{title}", one part of the spec {name}. {_HOW.format(file=own)}',
        "requirements": text_of(unit.text),
        "spec": text_of([path for path in others if path != own and not Path(path).name.startswith(".")]),
    }
    row = Row(row_id, one_line(f"{re.sub(r'^[0-9]+-', '', name)}: {title}", 200), parts, refers_to=own)
    row.group = _GROUP.validate_python(name) or f"spec-{zlib.crc32(ascii(name).encode()):08x}"
    row.status = Status.PENDING if unit.is_open else Status.APPROVED
    row.may_be_empty = not all(box.is_open for box in unit.boxes) or bool(_ONLY_LOOKS.search(title))
    if unit.is_optional:
        row.hold("only optional boxes are open")
    return row
