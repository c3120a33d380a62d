"""Puts the head's test modules back into a Rust source file, and leaves the work's code in it."""

import re

# This goes by rustfmt's layout, in which a module ends with a brace in the first column. A brace that is followed
# at once by more text is taken to be inside a string.
_TEST_MODULE = re.compile(
    rb"^#\[cfg\(test\)\]\s+(?:#\[[^\n]*\s+)*(?:pub(?:\(\w+\))? )?mod (?P<name>\w+)"
    rb"(?:;| \{\r?\n.*?^\}(?=\s*\Z|\r?\n\r?\n))",
    re.MULTILINE | re.DOTALL,
)


def restore_test_modules(head: bytes, work: bytes) -> bytes:
    """Return the work's file with each `#[cfg(test)]` module as the head has it. A module that is new stays."""
    modules = {match["name"]: match[0] for match in _TEST_MODULE.finditer(head)}
    restored = _TEST_MODULE.sub(lambda match: modules.pop(match["name"], match[0]), work)
    line_end = b"\r\n" if b"\r\n" in work else b"\n"
    return restored + b"".join(line_end + module + line_end for module in modules.values())
