"""Finds the secrets that work would add to a repository, and takes them out of work that is to be pushed."""

import sys

from papabot.secrets.redaction import Filter, Secret
from papabot.vcs.additions import Diff, read_diff
from papabot.vcs.git import Git
from papabot.vcs.repository import Repository
from papabot.vcs.trees import File, read_blobs, write_blob


def new_secrets(git: Git, base: str, diff: Diff, secrets: Filter) -> dict[str, list[Secret]]:
    """Return, for each path, the secrets that the diff adds and that no file of `base` has already."""
    found = {path: secrets.find(text) for path, text in diff.added.items()}
    # git searches line by line, so a key of several lines is known by its longest.
    samples = {secret: max(secret.value.split("\n"), key=len) for in_file in found.values() for secret in in_file}
    if not samples:
        return {}
    # The values go through a pipe, since any user can read a command line.
    options = ("--fixed-strings", "--text", "--only-matching", "-h", "--no-line-number", "--no-column", "-f", "-")
    old = git.run("grep", *options, base, "--", stdin="\n".join(samples.values()) + "\n", ok=(0, 1))[1]
    new = {path: [secret for secret in in_file if samples[secret] not in old] for path, in_file in found.items()}
    return {path: in_file for path, in_file in new.items() if in_file}


def without_secrets(repository: Repository, work: str, secrets: Filter) -> str:
    """Return the commit, or a copy of it with placeholders for the secrets that it adds.

    Work with a placeholder cannot land, so it goes back to its agent, and the rest of it is kept.
    """
    git, base = repository.git, f"{work}^"
    diff = read_diff(git, base, work, sys.maxsize)
    leaks = new_secrets(git, base, diff, secrets)
    date, _, message = git("log", "-1", "--no-show-signature", "--format=%cI%n%B", work, "--").partition("\n")
    if not leaks and secrets.without_secrets(message) == message:
        return work
    files = {path: file for path, _, file in diff.changes if file and path in leaks}
    blobs = read_blobs(git, (file.id for file in files.values()))
    for path, file in files.items():
        text = blobs[file.id].decode(errors="surrogateescape")
        text = secrets.replace(text, leaks[path])
        files[path] = File(file.mode, write_blob(git, text.encode(errors="surrogateescape")))
    # With the original's date, a push that is tried again sends the same commit.
    env = git.identity | {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
    return git(
        "commit-tree", repository.edit_tree(work, files), "-p", base, stdin=secrets.without_secrets(message), env=env
    )
