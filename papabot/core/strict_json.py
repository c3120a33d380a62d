"""Reads and writes the JSON that people edit, and explains syntax errors in plain words."""

import json
import math
import re
from collections import Counter
from contextlib import suppress
from typing import Any

from papabot.core.errors import Invalid
from papabot.core.text import invisible_character

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 64
_TOO_LARGE = ("it is larger than 1 MiB", "Put the long text in the repository and refer to it")
_TOO_DEEP = (f"it nests deeper than {MAX_DEPTH} levels", "Flatten it")


def parse_object(raw: bytes, *, nan_as_null: bool = False) -> dict[str, Any]:
    """Parse a file that holds one JSON object. Raises Invalid for anything that could not be written back unchanged.

    With `nan_as_null`, a number that is not finite is read as null instead.
    """
    if len(raw) > MAX_BYTES:
        raise Invalid(*_TOO_LARGE)
    try:
        text = raw.decode(json.detect_encoding(raw))
        value = (_NULLING_DECODER if nan_as_null else _DECODER).decode(text)
        if text.count("{") + text.count("[") > MAX_DEPTH:
            _check_depth(value)
        # Writing it back fails for half of a surrogate pair. It can also make a file five times as long, as with 1e15.
        may_not_be_written = "\\ud" in text or "\\uD" in text or len(raw) > MAX_BYTES // 8
        if may_not_be_written and len(render(value, indent=None).rstrip()) >= MAX_BYTES:
            raise Invalid(*_TOO_LARGE)
    except json.JSONDecodeError as error:
        raise explain_syntax(error) from None
    except UnicodeError:
        raise Invalid("it is not valid UTF-8 text", "Save it as UTF-8") from None
    except RecursionError:
        raise Invalid(*_TOO_DEEP) from None
    except ValueError:
        raise Invalid("it holds NaN, Infinity or an oversized number", "Write that value as text") from None
    if not isinstance(value, dict):
        raise Invalid("it is not a JSON object", "Write one object, { ... }, in each file")
    return value


def split_final_object(text: str) -> tuple[str, dict[str, Any] | None]:
    """Split a model's reply into its text and the JSON object at its end, which may be in a code fence."""
    bare = text.strip().removesuffix("```").rstrip()
    starts = [match.start() for match in re.finditer(r'\{\s*["}]', bare)] if bare.endswith("}") else []
    for start in starts[:1] + starts[1:][-2000:]:
        with suppress(ValueError, RecursionError, Invalid):
            # Models often put unescaped line breaks in strings, so these are allowed.
            document = json.loads(bare[start:], strict=False, object_pairs_hook=_unique)
            return re.sub(r"```\w*\s*$", "", bare[:start]), document
    return text, None


def render(value: object, indent: int | None = 2) -> bytes:
    return (
        json.dumps(value, indent=indent, separators=None if indent else (",", ":"), ensure_ascii=False, allow_nan=False)
        + "\n"
    ).encode()


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise Invalid(f'the key "{key}" appears twice', "Keep one of them")
    return result


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _finite_or_none(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


_DECODER = json.JSONDecoder(object_pairs_hook=_unique, parse_float=_finite, parse_constant=_finite)
_NULLING_DECODER = json.JSONDecoder(
    object_pairs_hook=_unique, parse_float=_finite_or_none, parse_constant=_finite_or_none
)


def _check_depth(value: object) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        holders = [v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)]
        if not holders:
            return
        level = [child for holder in holders for child in holder]
    raise Invalid(*_TOO_DEEP)


def explain_syntax(error: json.JSONDecodeError) -> Invalid:
    """Say in plain words what is wrong with a JSON text, and how to correct it."""
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    line = error.lineno
    if not error.doc.strip():
        cause, fix = "the file is empty", "Finish writing it, or delete it"
    elif invisible := invisible_character(rest[:1]):
        cause, fix = f"{invisible} at column {error.colno}", "Replace it with a plain space"
    elif rest.startswith("```"):
        cause, fix = "a Markdown code fence", "Remove the ``` lines"
    elif rest.startswith(("//", "/*", "#")):
        cause, fix = "a comment, which JSON does not allow", 'Remove it, or put it in a key such as "note"'
    # Python 3.13 points at the comma; earlier versions at the bracket after it.
    elif re.match(r",\s*[]}]", rest) or (before.endswith(",") and rest.startswith(("]", "}"))):
        line = before.count("\n") + 1
        cause, fix = "a trailing comma", "Remove it"
    elif rest.startswith(("'", "\u201c", "\u201d", "\u2018")):
        cause, fix = "the wrong kind of quote", 'Use straight double quotes (")'
    elif not rest.strip() or error.msg.startswith("Unterminated"):
        cause, fix = "the file ends too early", "Finish writing it"
    elif error.msg.startswith("Invalid control"):
        cause, fix = "a line break or tab inside a string", r"Close the quote, or write \n or \t"
    elif error.msg.startswith("Invalid \\"):
        cause, fix = "a lone backslash", r"Write it twice (\\)"
    elif error.msg.startswith("Expecting ','"):
        cause, fix = "a missing comma, or a quote inside a string", r"Add the comma, or write the quote as \""
    else:
        cause, fix = f"not JSON at column {error.colno} ({error.msg.lower()})", "Correct it"
    return Invalid(f"line {line}: {cause}", fix)
