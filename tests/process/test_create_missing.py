"""Many new files are published at once, and none replaces a file that is there."""

import pytest

from papabot.process.files import create_missing


@pytest.mark.parametrize("count", [3, 23])
def test_new_files_are_made_and_old_ones_kept(tmp_path, monkeypatch, count):
    monkeypatch.setattr("papabot.process.files._BATCH_FILES", 20 if count > 3 else 1000)
    (folder := tmp_path / "files").mkdir()
    (folder / "1").write_bytes(b"mine")
    create_missing((folder / str(number), b"new") for number in range(count))
    expected = {str(number): b"new" for number in range(count)} | {"1": b"mine"}
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == expected
