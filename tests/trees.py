"""Makes trees and commits from dictionaries of files, in a real repository with nothing checked out."""

import subprocess

from papabot.vcs.repository import Repository


class Trees:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.repository = Repository(folder)
        self.repository.create("main")
        self._made = {}

    def commit(self, files, parent=None):
        """Return a commit with exactly these files. A value is text, bytes, or None for no file."""
        script = b"commit refs/heads/scratch\nmark :1\ncommitter T <t@example.org> 0 +0000\ndata 0\n"
        script += f"from {parent}\ndeleteall\n".encode() if parent else b""
        for path, content in files.items():
            if content is not None:
                data = content.encode() if isinstance(content, str) else content
                script += b"M 100644 inline %s\ndata %d\n%s\n" % (path.encode(), len(data), data)
        if script not in self._made:
            command = ["git", "fast-import", "--quiet", "--force"]
            output = subprocess.check_output(command, input=script + b"\nget-mark :1\n", cwd=self.repository.path)
            self._made[script] = output.decode().strip()
        return self._made[script]

    def tree(self, files):
        return self.repository.tree(self.commit(files))

    def files(self, tree):
        git = self.repository.git
        return {path: git.run("show", f"{tree}:{path}")[1] for path in git.paths("ls-tree", "-rz", "--name-only", tree)}
