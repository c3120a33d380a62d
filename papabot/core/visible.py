"""Spells out the characters that a terminal or a browser would hide."""

import re
import unicodedata


def visible(text: str) -> str:
    """Spell out the characters that would be hidden or would disturb the text around them, such as <U+202E>.

    A reviewer must see all that a diff or a path holds. Tabs and line feeds stay, and a byte that is not UTF-8 is
    written like <E9>.
    """

    def spelled(match: re.Match[str]) -> str:
        point = ord(match[0])
        if 0xDC80 <= point <= 0xDCFF:
            return f"<{point - 0xDC00:02X}>"
        is_hidden = unicodedata.category(match[0]) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        return f"<U+{point:04X}>" if is_hidden else match[0]

    return re.sub(r"[^\t\n -~]", spelled, text)
