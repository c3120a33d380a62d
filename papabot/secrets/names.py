"""Decides which values of an environment or a settings file are secrets, going by their names."""

import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

# An image that is pinned to a digest, as in `docker://alpine:3.19@sha256:...`, has a tag where a password would be.
URL_PASSWORD = (
    r"://[^\s:/@?]{0,200}:(?!\d+[/?#]|[{<]|\$[{A-Z]|%[s(]|[\w.-]{1,128}@sha256:[0-9a-f]{7})"
    r"(?P<secret>[^\s'\"]{1,200}?)@(?=[^\s@/]*(?:[\s/]|$))"
)
_SECRET_NAME = re.compile(
    r"(?i)(?:api|access|account|private|secret|master|signing|encryption)_?key$|token$|secret(?:_?key_?base)?$"
    r"|(?<!by)(?<!com)(?<!ask)pass$|pass(?:word|wd|phrase)$|_pwd?$|credentials?$"
)
# A name such as SORT_KEY or SECRET_ROTATION says less, so its value must look random as well.
_KEY_NAME = re.compile(r"(?i)(?:^|_)(?:key|pat|salt|auth)$|api_?key_|secret")
# These endings tell one secret from another of its kind, as in DB_PASSWORD_PROD.
_QUALIFIER = re.compile(r"(?i)(?:_(?:prod|production|live|stag(?:e|ing)|dev|test|local|old|new|backup)|_?v?\d){1,4}$")
# These name a fact about a secret, or a key that is meant to be published.
_HARMLESS_NAME = re.compile(
    r"(?i)public|publishable|^GIT_CONFIG_KEY|_(?:name|path|file|dir|id|arn|ur[il]|host|region|ttl|type|length|backend"
    r"|provider|manager|store|version|prefix|header|algorithm|enabled|expir\w*|days|seconds)$"
)
# The stock passwords of development set-ups, and the words of templates. They protect nothing.
_STOCK = re.compile(
    r"(?i)(?:password|passwd|postgres|secret|change[-_]?me|example|admin|testing|development|default)\d*"
    r"|undefined|minioadmin|enabled|disabled|include|required|same-origin|keyboard cat"
    r"|x+|<.*>|(?:.*[-_ ])?your[-_ ].*|\d{1,6}"
)
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]+)["']?[ \t]*[=:][ \t]*"""
    r"""(?:(?P<quote>["'`])(?P<quoted>(?:\\.|[^\\\n])*?)(?P=quote)|(?P<bare>.*))"""
)
# A value that is fetched from elsewhere is no secret itself. A random one may begin in the same way, as `k3(9s` does.
_REFERENCE = re.compile(r"\$(?:\{.*\}.*|\(.*\)|[A-Za-z_]\w*(?:/.*)?)")
_CALL = re.compile(r"""[A-Za-z_][\w.]*[(\[](?:$|.*["' ]|[\w.]*[)\]][,;]?$)""")
# Connection strings and the queries of URLs hold settings of their own.
_FIELD = re.compile(r"(?:^|[;?&]) ?(\w+)=([^;&\s]+)")
# An assignment that is commented out still holds its secret.
_COMMENT = re.compile(r"(?m)^[ \t]*#(?! *(?:export )?[A-Z][A-Z0-9_]*=).*")


def secret_variables(environment: Mapping[str, str]) -> list[str]:
    """Return the values that have a secret-like name, and the passwords in URLs and connection strings."""
    named = [secret for name, value in environment.items() for secret in _secrets_of(name, value)]
    named += [password for value in environment.values() for password in url_passwords(value)]
    return [value for value in named if len(value) >= 8 and not os.path.isfile(value)]  # noqa: PTH113


def looks_like_credential(name: str, value: str) -> bool:
    """Return whether a variable holds a secret, a URL with a password, or the path of a file of credentials."""
    return _is_secret(name, value) or any(_secrets_of(name, value)) or any(url_passwords(value))


def secrets_in(text: str) -> list[str]:
    """Return the secrets of a file such as .env or .netrc, or of one that holds nothing but a key."""
    text = _COMMENT.sub("", text)
    found = [secret for name, value in _assignments(text) for secret in _secrets_of(name, value)]
    found += url_passwords(text)
    found += [word for word in re.findall(r"\bpassword +([^\s=:]\S*)", text) if not _STOCK.fullmatch(word)]
    if len(words := text.split()) == 1 and "=" not in words[0].rstrip("=") and looks_random(words[0]):
        found += words
    return [value for value in found if len(value) >= 6 and not _is_plain_path(value)]


def private_values_in(text: str) -> list[str]:
    """Return the values of such a file that a model need not see, such as hosts and account numbers.

    Ordinary values are left out, since their loss would garble every prompt.
    """
    return [value for _, value in _assignments(_COMMENT.sub("", text)) if _looks_private(value)]


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    for match in _ASSIGNMENT.finditer(text):
        value = (match["quoted"] if match["quote"] else re.split(r"[ \t]#", match["bare"])[0]).strip()
        is_code = _REFERENCE.fullmatch(value) or (not match["quote"] and _CALL.match(value))
        if not is_code and not _STOCK.fullmatch(value):
            yield match["name"], value


def _secrets_of(name: str, value: str) -> list[str]:
    """Return the value if it is a secret, and those of its fields that are, as in `Server=db;Password=…`."""
    # The underscore makes `Pwd` count as a field's name. As a variable's, it is the current folder.
    fields = [(f"_{field}", text) for field, text in _FIELD.findall(value) if not _REFERENCE.fullmatch(text)]
    return [text for label, text in [(name, value), *fields] if _is_secret(label, text)]


def url_passwords(text: str) -> Iterator[str]:
    """Yield each password as it is written and as it is meant. One that repeats the user's name protects nothing."""
    for match in re.finditer(URL_PASSWORD, text):
        password = match["secret"]
        if not _STOCK.fullmatch(password) and not match[0].startswith(f"://{password}:"):
            yield from dict.fromkeys((password, unquote(password)))


def _is_secret(name: str, value: str) -> bool:
    name = _QUALIFIER.sub("", name)
    if _HARMLESS_NAME.search(name) or _STOCK.fullmatch(value):
        return False
    return bool(_SECRET_NAME.search(name) or (_KEY_NAME.search(name) and looks_random(value)))


def _is_plain_path(value: str) -> bool:
    """Return whether the value only says where a secret is, or is a route such as /account/reset."""
    return bool(re.fullmatch(r"[.~]{0,2}/[\w./-]+", value)) and not looks_random(value)


def looks_random(value: str) -> bool:
    """Return whether the value has a long run that is no plain word or number, or is grouped like a licence key."""
    runs = re.findall(r"[A-Za-z0-9]{8,}", value)
    words = [run for run in runs if len(run) < 20 and re.fullmatch(r"\d+|[A-Z]+|[A-Z]?[a-z]+(?:[A-Z][a-z]{2,})*", run)]
    return words != runs or bool(re.fullmatch(r"(?=.*\d)[A-Z0-9]{4,}(?:-[A-Z0-9]{4,}){3,}", value))


def _looks_private(value: str) -> bool:
    if re.fullmatch(r"(?:\w+://)?(?:localhost|127\.0\.0\.1)[:\d]*(?:/[\w/]*)?|[A-Za-z_]*(?:[./][A-Za-z_]+)+/?", value):
        return False
    return len(value) >= 16 or (len(value) >= 8 and bool(re.search(r"\d", value) and re.search("[A-Za-z]", value)))
