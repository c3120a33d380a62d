"""The .env files of a checkout are a source of known secrets, wherever they lie."""

import os

from papabot.core.settings import FilterSettings
from papabot.secrets import env_files
from papabot.secrets.sources import load_filter

PASSWORD = "made-up-Zq81x0"


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"DB_PASSWORD={PASSWORD}\n")


def found(folder):
    return {path.relative_to(folder).as_posix() for path in env_files.env_files(folder)}


def test_a_password_is_known_from_any_depth_as_soon_as_it_is_written(tmp_path):
    write(tmp_path, "services/backend/app.py")
    assert not load_filter(FilterSettings(), tmp_path, ()).find(PASSWORD)
    write(tmp_path, "services/backend/.env.local")
    assert load_filter(FilterSettings(), tmp_path, ()).find(PASSWORD)


def test_templates_installed_packages_and_linked_folders_are_left_out(tmp_path):
    own = {".env", "a/.envrc", "a/b/.env.production", "venv/.env"}
    write(tmp_path, *own, "pyvenv.cfg", "a/.env.example", "a/node_modules/x/.env", ".git/x/.env")
    write(tmp_path, "venv/pyvenv.cfg", "venv/lib/.env", "target/CACHEDIR.TAG", "target/debug/.env")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert found(tmp_path) == own


def test_only_the_folders_that_have_changed_are_listed_again(tmp_path, monkeypatch):
    write(tmp_path, "a/x", "b/x")
    monkeypatch.setattr(env_files, "_FRESH_NANOSECONDS", -(10**9))
    assert found(tmp_path) == set()
    seen = (tmp_path / "b").stat().st_ctime_ns
    write(tmp_path, "b/.env")
    # The clock of the file system may not have moved on yet.
    while (tmp_path / "b").stat().st_ctime_ns == seen:
        os.utime(tmp_path / "b")
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    assert found(tmp_path) == {"b/.env"} and listed == [str(tmp_path / "b")]
