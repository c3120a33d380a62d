from concurrent.futures import ThreadPoolExecutor

from papabot.process.locks import Lock, remove_unused


def test_a_lock_file_is_removed_only_while_nobody_holds_it(tmp_path):
    with Lock(path := tmp_path / "a.lock"):
        remove_unused(path)
        assert path.exists()
    remove_unused(path)
    assert not path.exists()


def test_removing_lock_files_never_admits_a_second_holder(tmp_path):
    def take_turns():
        for _ in range(150):
            with Lock(tmp_path / "a.lock"):
                (tmp_path / "inside").mkdir()
                (tmp_path / "inside").rmdir()
            remove_unused(tmp_path / "a.lock")

    with ThreadPoolExecutor() as pool:
        for future in [pool.submit(take_turns) for _ in range(4)]:
            future.result()
