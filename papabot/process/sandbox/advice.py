"""Works out from a failed command's output which setting of the sandbox would let it pass."""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from papabot.core.text import listed
from papabot.process.sandbox.policy import Access, Policy
from papabot.process.sandbox.private_home import PrivateHome
from papabot.process.sandbox.user_home import Name

ADVICE_OPENING = "The sandbox may have caused this."
_REFUSED = re.compile(r"(?i)read-only file system|EROFS|permission denied|EACCES|operation not permitted")
_MISSING = re.compile(
    r"(?i)no such file|ENOENT|not found|not exist|nonexistent|(cannot|can't|could not|failed to|unable to) "
)
# bubblewrap, unshare, Chromium and Seatbelt say these things when they are started inside another sandbox.
NESTED_SANDBOX = re.compile(
    r"setting up [ug]id map|[Cc]reat(e|ing) (a )?new namespace|Failed to make / slave|Can't mount proc|"
    r"unshare: .*(failed|uid_map)|Failed to move to new namespace|No usable sandbox|sandbox_apply: "
)
_NESTED_CURE = "turn off the command's own sandbox, which cannot start inside papabot's, or set mode = \"off\""
_ACROSS_MOUNTS = re.compile(r"[Cc]ross-device link|\bEXDEV\b")
_USUAL_DEVICES = re.compile(r"/dev/(null|zero|full|u?random|tty|ptmx|pts|fd|std(in|out|err))\b")
_ABSOLUTE_PATH = re.compile(r"""(?<![\w.~:/-])~?/[^\s'"`:,;()‘’]+""")  # noqa: RUF001 (coreutils quotes paths so)
# A registry that gets no password may also claim that it has no such package.
_NO_LOGIN = re.compile(r"\b(?:401|E40[134]|407)\b|ENEEDAUTH|User for |No matching distribution")
_NO_CONNECTION = re.compile(r"(?i)connection refused|ECONNREFUSED|(?:failed to|could not|couldn't) connect")
_LOOPBACK_PORT = re.compile(r"(?:localhost|127\.0\.0\.1)\W{1,4}(?:\(\S+ )?(?:port\W)?(\d{4,5})\b")


def advice(needs: list[str]) -> str | None:
    return f"{ADVICE_OPENING} If so, {', and '.join(needs)} under [sandbox] in papabot.toml." if needs else None


def variables_needed(output: str, withheld: Collection[str]) -> list[str]:
    names = sorted(name for name in withheld if re.search(rf"\b{re.escape(name)}\b", output))
    return [f'add {listed(names)} to "env"'] if names else []


def network_needed(output: str, refused_hosts: Collection[str], open_ports: Collection[int]) -> list[str]:
    lines = "\n".join(filter(_NO_CONNECTION.search, output.splitlines()))
    ports = sorted({int(port) for port in _LOOPBACK_PORT.findall(lines)}.difference(open_ports))
    return [f'add {listed(found)} to "{key}"' for key, found in (("hosts", refused_hosts), ("ports", ports)) if found]


def mode_needed(output: str) -> list[str]:
    """Name the backend with no mounts, if the command could not rename or link a file from one mount to another."""
    return ['set mode = "landlock"'] if _ACROSS_MOUNTS.search(output) else []


def paths_needed(output: str, policy: Policy, home: PrivateHome | None) -> list[str]:
    if NESTED_SANDBOX.search(output):
        return [_NESTED_CURE]
    readable, writable, devices = dict[str, None](), dict[str, None](), dict[str, None]()
    for path, is_refusal in _failed_paths(output, home):
        access, shown = policy.access(path), str(path)
        if access is not Access.WRITE and _is_withheld_device(shown):
            devices[shown] = None
            continue
        if home and path.is_relative_to(home.path):
            # What the user has, and the command lacks, looks like a missing file in its own home.
            name = Name(path.relative_to(home.path))
            shown, users = f"~/{name}", home.user.source(name)
            if not os.path.lexists(path) and os.path.lexists(users):
                readable[shown] = None
            elif not os.path.lexists(path.parent) and os.path.lexists(users.parent):
                writable[f"~/{name.parent}"] = None
        if access is Access.HIDDEN and os.path.lexists(path):
            readable[shown] = None
        # An error often starts with the path of the program that reports it.
        elif access is not Access.WRITE and is_refusal and not shutil.which(path):
            writable[shown] = None
    if home and _NO_LOGIN.search(output):
        readable |= dict.fromkeys(home.without_passwords)
    needs = [f'add {listed(readable, 3)} to "readable"'] if readable else []
    needs += [f'add {listed(writable, 3)} or a folder above to "writable"'] if writable else []
    needs += [f'add the device {listed(devices, 3)} to "writable"'] if devices else []
    return needs or (['add the folder that it must write to "writable"'] if _REFUSED.search(output) else [])


def _is_withheld_device(path: str) -> bool:
    """Say whether the machine has this device, and it is none of those that every confined command gets."""
    return path.startswith("/dev/") and not _USUAL_DEVICES.match(path) and os.path.lexists(path)


def _failed_paths(output: str, home: PrivateHome | None) -> Iterator[tuple[Path, bool]]:
    """Yield the paths in the output's errors, each with whether the error is a refusal."""
    # The path of the private home may have a space in it, which would end a path in the output.
    lines = (output.replace(f"{home.path}/", "~/") if home else output).splitlines()
    for number, line in enumerate(lines):
        is_refusal = bool(_REFUSED.search(line))
        if not (is_refusal or _MISSING.search(line)):
            continue
        words = _ABSOLUTE_PATH.findall(line.replace("unix://", " "))
        if is_refusal and not words:
            # Programs such as cargo and pnpm give the path first, and the cause a few lines below it.
            words = _ABSOLUTE_PATH.findall(" ".join(lines[max(0, number - 3) : number]))[-1:]
        for word in (word.rstrip(".") for word in words):
            top = home.path if home else Path.home()
            yield top / word[2:] if word.startswith("~") else Path(word), is_refusal
