"""The outbound filter: finds secrets in text, and puts placeholders in their place."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from papabot.core.settings import FilterSettings

# Both Python and git read this pattern.
PLACEHOLDER = r"\[redacted:[a-z-]+:[0-9a-f]{6}\]"
ADDRESS_PLACEHOLDER = PLACEHOLDER.replace("[a-z-]+", "address")
_BYTE = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_PATTERNS = {
    # Output is often cut, so a key's start or end may be all that is there.
    "private-key": r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?=[\s\\\"',+\w:.-]{0,200}?[A-Za-z0-9+/]{16})"
    r"[\w+/=\s\\\"',:.#>-]{0,16000}?(?:-----END [A-Z ]*-----|(?![\w+/=\s\\\"',:.#>-]))"
    r"|(?m:^(?:[\w+/=]{1,76}\r?\n){1,100})-----END [A-Z ]*PRIVATE KEY-----",
    "key": r"(?<![A-Za-z0-9])(?:sk-(?=[\w-]{0,200}?(?:[A-Za-z]\d|\d[A-Za-z]|\d{6}|[A-Za-z]{20}))[\w-]{20,}"
    r"|AIza[\w-]{35}|(?:AKIA|ASIA)[A-Z0-9]{16}"
    r"|LTAI[A-Za-z0-9]{12,}|[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|(?:gsk_|xai-)[A-Za-z0-9]{32,})",
    "token": r"(?<![A-Za-z0-9])(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|xox[abeprs]-[\w-]{10,}|(?:hf|npm)_[A-Za-z0-9]{30,}|pypi-AgE[\w-]{30,}"
    r"|eyJ[\w-]{8,2000}\.eyJ[\w-]{8,}\.[\w-]{8,})"
    r"|(?<=Bearer )(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{20,}=*|(?<=hooks\.slack\.com/services/)[\w/]{20,}",
    "password": r"://[^\s:/@?]{0,200}:(?!\d+[/?#]|[{<]|\$[{A-Z]|%[s(])"
    r"(?P<secret>[^\s'\"]{1,200}?)@(?=[^\s@/]*(?:[\s/]|$))",
    "login": r"(?:(?<=https://)\w{20,}(?=@)|(?<=Basic )(?=[A-Za-z]*[0-9=+/])[A-Za-z0-9+/]{14,}=*)",
    # A long value with letters and digits, given to a name that says what it is.
    "assigned": r"(?i:(?:secret|token|password|api_?key)\w{0,20})[\"']? ?[=:] ?[\"']?"
    r"(?P<secret>(?=[\w+/-]*\d)(?=[\w+/-]*[A-Z])(?=[\w+/-]*[a-z])[A-Za-z0-9+/]{24,}=*)(?![\w(.])",
    "address": rf"(?<![\w.])(?<![=<>~]=)(?:10\.{_BYTE}|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.{_BYTE}\.{_BYTE}(?!\.?\w)",
}
# Most text has none of these, and looking for them is far quicker than running the patterns.
_HINTS = {"private-key": "PRIVATE KEY", "password": "://"}
_SECRET_NAME = re.compile(
    r"(?i)(?:api|access|private|secret|_)_?key$|token$|secret|pass(?:word|wd|phrase)?$|_pwd$|credentials?$"
)
# The stock passwords of development set-ups. They protect nothing, and are words of every codebase.
_STOCK = re.compile(r"(?i)(?:password|passwd|postgres|secret|changeme|example|admin|testing|development|default)\d*")
_URL_PASSWORD = re.compile(_PATTERNS["password"])
_ASSIGNMENT = re.compile(r"""(?m)(?<![\w.-])([\w.-]+)["']?[ \t]*[=:][ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^\n]*))""")
# So that a short secret cannot be found by trying values against its placeholder.
_SALT = os.urandom(16)


def secret_variables(environment: Mapping[str, str]) -> list[str]:
    named = [value for name, value in environment.items() if _SECRET_NAME.search(name)]
    named += [unquote(password) for value in environment.values() for password in _URL_PASSWORD.findall(value)]
    return [value for value in named if len(value) >= 8 and not _STOCK.fullmatch(value) and not os.path.isfile(value)]  # noqa: PTH113


def values_in(text: str) -> Iterator[str]:
    """The values of a file such as .env, other than ordinary ones, whose loss would garble every prompt."""
    text = re.sub(r"(?m)^\s*#.*", "", text)
    passwords = [*_URL_PASSWORD.findall(text), *re.findall(r"\bpassword +([^\s=:]\S*)", text)]
    for name, *spellings in [*_ASSIGNMENT.findall(text), *(("password", found) for found in passwords)]:
        value = "".join(spellings).split(" #")[0].strip()
        is_code = re.match(r"[\w.]+[(\[]|\$", value)
        is_secret = len(value) >= 6 if _SECRET_NAME.search(name) else _looks_private(value)
        if is_secret and not is_code and not _STOCK.fullmatch(value):
            yield value
    if len(words := text.split()) == 1 and "=" not in words[0].rstrip("=") and _looks_private(words[0]):
        yield words[0]


def _looks_private(value: str) -> bool:
    if re.fullmatch(r"(?:\w+://)?(?:localhost|127\.0\.0\.1)[:\d]*(?:/[\w/]*)?|[A-Za-z_]*(?:[./][A-Za-z_]+)+/?", value):
        return False
    return len(value) >= 16 or (len(value) >= 8 and bool(re.search(r"\d", value) and re.search("[A-Za-z]", value)))


class Filter:
    def __init__(self, settings: FilterSettings, values: Iterable[str] = ()) -> None:
        self._settings = settings
        self._values = set(values)
        self._originals: dict[str, str] = {}

    @property
    def found(self) -> dict[str, int]:
        """How many different secrets of each kind have been replaced."""
        return dict(Counter(placeholder.split(":")[1] for placeholder in self._originals))

    def learn(self, value: str) -> None:
        self._values.add(value)

    def __call__(self, text: str) -> str:
        if not text or not self._settings.enabled:
            return text
        # All spans are found in the text as it is, so that replacing one cannot hide half of another.
        pieces, done = [], 0
        for start, end, kind in self._merged_spans(text):
            secret = text[start:end]
            digest = hashlib.blake2s(secret.encode(errors="replace"), key=_SALT, digest_size=3).hexdigest()
            self._originals[placeholder := f"[redacted:{kind}:{digest}]"] = secret
            pieces += [text[done:start], placeholder]
            done = end
        return "".join(pieces) + text[done:]

    def mentions(self, text: str) -> bool:
        return bool(re.search(PLACEHOLDER, text))

    def within(self, data: Any) -> Any:
        """Filters every string in JSON-like data."""
        if isinstance(data, dict):
            return {key: self.within(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.within(value) for value in data]
        return self(data) if isinstance(data, str) else data

    def restore(self, text: str, source: str) -> str:
        """Put back addresses, and the secrets that `source` holds. Raises ValueError for any other placeholder."""

        def original(match: re.Match[str]) -> str:
            if match[0] in source:
                return match[0]
            if (secret := self._originals.get(match[0])) and secret in source:
                return secret
            raise ValueError(f"{match[0]} stands for a secret that is not in this file; read it from the environment")

        return re.sub(PLACEHOLDER, original, self.with_addresses(text))

    def with_addresses(self, text: str) -> str:
        """An address is kept from models, but belongs in the code wherever an agent has put it."""
        return re.sub(ADDRESS_PLACEHOLDER, lambda match: self._originals.get(match[0], match[0]), text)

    def _merged_spans(self, text: str) -> list[tuple[int, int, str]]:
        merged: list[tuple[int, int, str]] = []
        for start, end, kind in sorted(self._spans(text)):
            if merged and start < merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2])
            else:
                merged.append((start, end, kind))
        return merged

    def _spans(self, text: str) -> Iterator[tuple[int, int, str]]:
        patterns = [(kind, pattern) for kind, pattern in _PATTERNS.items() if _HINTS.get(kind, "") in text]
        patterns += [("custom", pattern) for pattern in self._settings.patterns]
        values = (value for value in self._values if value in text)
        # A password that is a word is no secret inside a longer word.
        patterns += [("value", rf"\b{value}\b" if value.isalpha() else re.escape(value)) for value in values]
        filtered = [match.span() for match in re.finditer(PLACEHOLDER, text)]
        for kind, pattern in patterns:
            for match in re.finditer(pattern, text):
                start, end = match.span("secret" if "secret" in match.re.groupindex else 0)
                allowed = any(re.fullmatch(allow, text[start:end]) for allow in self._settings.allow)
                if start < end and not allowed and not any(a <= start and end <= b for a, b in filtered):
                    yield start, end, kind
