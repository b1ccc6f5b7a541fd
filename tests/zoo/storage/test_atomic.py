"""Atomic writes and cache directories."""

import errno
import os
import stat
from pathlib import Path

import pytest

from sr_zoo.storage.atomic import name_path_in_errors, remove_temporary_files, write_atomically
from sr_zoo.storage.directories import get_cache_directory


def write_text(path, text, while_open=lambda: None, **options):
    with write_atomically(path, **options) as temporary_path:
        temporary_path.write_text(text)
        while_open()


def make_failing_function(error_number):
    def raise_error(*_):
        raise OSError(error_number, os.strerror(error_number))

    return raise_error


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_failed_write_keeps_the_old_file_and_names_it(tmp_path):
    path = tmp_path / "result.txt"
    write_text(path, "old")
    with pytest.raises(OSError, match=r"No space left on device: .*result\.txt"):
        write_text(path, "new", make_failing_function(errno.ENOSPC))
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_errors_of_other_files_keep_their_name(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"input\.txt"), name_path_in_errors(tmp_path / "output.txt"):
        (tmp_path / "input.txt").read_text()


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_only_one_exclusive_writer_succeeds(tmp_path, monkeypatch, has_hard_links):
    if not has_hard_links:
        monkeypatch.setattr(Path, "hardlink_to", make_failing_function(errno.EPERM))
    path = tmp_path / "result.txt"
    with pytest.raises(FileExistsError, match=r"result\.txt"):
        write_text(path, "slow", lambda: write_text(path, "fast", overwrite=False), overwrite=False)
    with pytest.raises(FileExistsError):
        write_text(path, "late", lambda: pytest.fail("the block must not run"), overwrite=False)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "fast"


@pytest.mark.parametrize("mode", [0o400, 0o600, 0o666])
def test_file_is_private_until_it_gets_its_mode(tmp_path, mode):
    with write_atomically(tmp_path / "scan.dcm", mode=mode, overwrite=False) as temporary_path:
        temporary_path.write_text("patient data")
        assert get_mode(temporary_path) == 0o600
    assert get_mode(tmp_path / "scan.dcm") == mode


def test_name_may_have_the_maximum_length(tmp_path):
    write_text(tmp_path / ("a" * 251 + ".png"), "content")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["content"]


def test_only_the_temporary_files_of_one_path_are_removed(tmp_path):
    abandoned_writers = [write_atomically(tmp_path / name) for name in ("a.png", "b.png")]
    first, second = (writer.__enter__() for writer in abandoned_writers)
    first.touch()
    second.touch()
    remove_temporary_files(tmp_path / "a.png")
    assert list(tmp_path.iterdir()) == [second]


def test_existing_cache_directory_becomes_private(tmp_path, monkeypatch):
    monkeypatch.setenv("SR_REGION_CACHE", str(tmp_path))
    (tmp_path / "scenes").mkdir()
    (tmp_path / "scenes").chmod(0o755)
    assert get_mode(get_cache_directory("scenes")) == 0o700
    assert get_mode(get_cache_directory("new")) == 0o700


def test_unusable_cache_error_names_the_path_and_the_variable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SR_REGION_CACHE", str(tmp_path / "file"))
    with pytest.raises(OSError, match=r"file/scenes .*Not a directory.* SR_REGION_CACHE"):
        get_cache_directory("scenes")
