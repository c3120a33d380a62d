import pytest

from papabot.onboarding.folder import Folder


@pytest.fixture
def folder(tmp_path):
    def make(files):
        for name, text in files.items():
            (tmp_path / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "repo" / name).write_text(text)
        return Folder(tmp_path / "repo", frozenset(files))

    return make
