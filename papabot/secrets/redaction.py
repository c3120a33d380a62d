"""Implements the outbound filter, which finds secrets in text and replaces them with placeholders."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from papabot.core.settings import FilterSettings
from papabot.secrets.names import URL_PASSWORD, looks_random, url_passwords

# Both Python and git read this pattern.
PLACEHOLDER = r"\[redacted:[a-z-]+:[0-9a-f]{6}\]"
ADDRESS_PLACEHOLDER = PLACEHOLDER.replace("[a-z-]+", "address")
_BYTE = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
# Whatever has one of these shapes is a key, and may not land.
_KEY_SHAPES = {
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
    r"|(?<=hooks\.slack\.com/services/)[\w/]{20,}",
}
# These are kept from models and logs too, but honest code and docs are full of them.
_SUSPECTS = {
    "bearer": r"(?<=Bearer )(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{20,}=*",
    "password": URL_PASSWORD,
    "login": r"(?:(?<=https://)\w{20,}(?=@)|(?<=Basic )(?=[A-Za-z]*[0-9=+/])[A-Za-z0-9+/]{14,}=*)",
    # This matches a long value of letters and digits that is assigned to a name such as `token`.
    "assigned": r"(?i:(?:secret|token|password|api_?key)\w{0,20})[\"']? ?[=:] ?[\"']?"
    r"(?P<secret>(?=[\w+/-]*\d)(?=[\w+/-]*[A-Z])(?=[\w+/-]*[a-z])[A-Za-z0-9+/]{24,}=*)(?![\w(.])",
    "address": rf"(?<![\w.])(?<![=<>~]=)(?:10\.{_BYTE}|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.{_BYTE}\.{_BYTE}(?!\.?\w)",
}
# A pattern runs only if the text holds its hint, which is far quicker to search for.
_HINTS = {
    "private-key": ("PRIVATE KEY",),
    "key": ("sk-", "AIza", "AKIA", "ASIA", "LTAI", "k_live_", "k_test_", "gsk_", "xai-"),
    "token": (
        *(f"gh{kind}_" for kind in "pousr"),
        *["github_pat_", "glpat-", "xox", "hf_", "npm_", "pypi-", ".eyJ", "hooks.slack"],
    ),
    "bearer": ("Bearer ",),
    "password": ("://",),
    "login": ("https://", "Basic "),
    "address": ("10.", "192.168.", "172."),
}
# A key has a long run of letters and digits. A name such as `xoxb-your-bot-token` has none.
_RANDOM_RUN = re.compile(r"[A-Za-z0-9]{16}|(?=[a-zA-Z]{0,9}\d)[A-Za-z0-9]{10}")
# The salt stops anyone from finding a short secret by hashing guesses and comparing them with its placeholder.
_SALT = os.urandom(16)


class Secret(NamedTuple):
    # The name of its shape, "value" for a known one, or "custom" for one that [filter] patterns matches.
    kind: str
    value: str


class _Span(NamedTuple):
    start: int
    end: int
    kind: str


class Filter:
    """Replaces secrets with placeholders when it is called, and remembers what each placeholder stands for."""

    def __init__(self, settings: FilterSettings, secrets: Iterable[str] = (), private: Iterable[str] = ()) -> None:
        self._settings = settings
        self._secrets = {spelling for secret in secrets for spelling in _spellings(secret)}
        self._private = set(private)
        self._originals: dict[str, str] = {}

    @property
    def found(self) -> dict[str, int]:
        """Count the different secrets of each kind that have been replaced."""
        return dict(Counter(placeholder.split(":")[1] for placeholder in self._originals))

    def learn(self, secret: str) -> None:
        """Treat one more value as a secret."""
        self._secrets.update(_spellings(secret))

    def __call__(self, text: str) -> str:
        """Return the text with a placeholder for each secret, and for whatever else looks private."""
        return self._with_placeholders(text, self._spans(text, _KEY_SHAPES | _SUSPECTS, self._secrets | self._private))

    def for_log(self, text: str) -> str:
        """Return the text without secrets and logins. Hosts and addresses stay, since the user debugs with them."""
        shapes = _KEY_SHAPES | {kind: _SUSPECTS[kind] for kind in ("bearer", "password", "login")}
        values = self._secrets.union(filter(looks_random, self._private))
        return self._with_placeholders(text, self._spans(text, shapes, values))

    def find(self, text: str) -> list[Secret]:
        """Return the known secrets and the keys in the text."""
        # Random bytes can look like a key, so in binary data only known values count.
        spans = self._spans(text, {} if "\0" in text else _KEY_SHAPES, self._secrets)
        found = dict.fromkeys(Secret(kind, text[start:end]) for start, end, kind in spans)
        return [secret for secret in found if secret.kind not in _KEY_SHAPES or _RANDOM_RUN.search(secret.value)]

    def replace(self, text: str, secrets: Iterable[Secret]) -> str:
        """Return the text with a placeholder for each of these secrets."""
        return self._with_placeholders(text, _places(text, secrets))

    def without_secrets(self, text: str) -> str:
        """Return the text with placeholders for known secrets, keys and real passwords, as befits a commit message."""
        real, spans = set(url_passwords(text)), self._spans(text, {"password": URL_PASSWORD}, ())
        passwords = [span for span in spans if text[span.start : span.end] in real]
        return self._with_placeholders(text, [*passwords, *_places(text, self.find(text))])

    def _with_placeholders(self, text: str, spans: Iterable[_Span]) -> str:
        # All secrets are found before any is replaced, so that replacing one cannot hide part of another.
        pieces, done = [], 0
        for start, end, kind in _merged(spans):
            secret = text[start:end]
            digest = hashlib.blake2s(secret.encode(errors="replace"), key=_SALT, digest_size=3).hexdigest()
            self._originals[placeholder := f"[redacted:{kind}:{digest}]"] = secret
            pieces += [text[done:start], placeholder]
            done = end
        return "".join(pieces) + text[done:]

    def mentions(self, text: str) -> bool:
        """Tell whether the text holds a placeholder."""
        return bool(re.search(PLACEHOLDER, text))

    def within(self, data: Any) -> Any:
        """Filter every string in JSON-like data."""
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
        """Put private IP addresses back. They are hidden from models, but the code that an agent writes needs them."""
        return re.sub(ADDRESS_PLACEHOLDER, lambda match: self._originals.get(match[0], match[0]), text)

    def _spans(self, text: str, shapes: dict[str, str], values: Iterable[str]) -> Iterator[_Span]:
        if not self._settings.enabled:
            return
        patterns = [(kind, shapes[kind]) for kind in shapes if any(hint in text for hint in _HINTS.get(kind, ("",)))]
        patterns += [("custom", pattern) for pattern in self._settings.patterns]
        patterns += [("value", _literal(value)) for value in values if value in text]
        filtered = [match.span() for match in re.finditer(PLACEHOLDER, text)]
        for kind, pattern in patterns:
            for match in re.finditer(pattern, text):
                start, end = match.span("secret" if "secret" in match.re.groupindex else 0)
                allowed = any(re.fullmatch(allow, text[start:end]) for allow in self._settings.allow)
                if start < end and not allowed and not any(a <= start and end <= b for a, b in filtered):
                    yield _Span(start, end, kind)


def _spellings(secret: str) -> set[str]:
    """Return a secret as it is and as JSON has it, and each long line of it, since output is read by the line."""
    lines = [line.strip() for line in secret.splitlines()]
    return {secret, json.dumps(secret)[1:-1], *(line for line in lines if re.search(r"[A-Za-z0-9+/]{32}", line))}


def _literal(value: str) -> str:
    """Return a pattern for the value. A password that is a word is no secret inside a longer word."""
    return rf"\b{value}\b" if value.isalpha() else re.escape(value)


def _places(text: str, secrets: Iterable[Secret]) -> list[_Span]:
    return [_Span(*match.span(), kind) for kind, value in secrets for match in re.finditer(_literal(value), text)]


def _merged(spans: Iterable[_Span]) -> list[_Span]:
    merged: list[_Span] = []
    for span in sorted(spans):
        if merged and span.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(span.end, merged[-1].end))
        else:
            merged.append(span)
    return merged
