import os

import pytest

from deltaspeech.errors import InputError
from deltaspeech.runtime.files import atomic, write_text
from deltaspeech.runtime.inputs import read_text


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "new" / "a.txt"
    write_text(path, "old")
    with pytest.raises(KeyboardInterrupt), atomic(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert list(path.parent.iterdir()) == [path] and read_text(path) == "old"


def test_a_folder_is_not_overwritten(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        write_text(tmp_path, "text")


def test_a_byte_order_mark_and_crlf_read_as_the_clean_file(tmp_path):
    (tmp_path / "a").write_bytes("\ufeffé\r\nb\r\n".encode())
    assert read_text(tmp_path / "a") == "é\nb\n"


def test_unreadable_text_is_named_with_its_cause(tmp_path):
    (tmp_path / "latin").write_bytes("a\né\n".encode("latin-1"))
    with pytest.raises(InputError, match="latin, line 2: not UTF-8"):
        read_text(tmp_path / "latin")
    with pytest.raises(InputError, match="absent: No such file"):
        read_text(tmp_path / "absent")


def test_a_file_is_synced_whole_before_it_replaces_the_old_one(tmp_path, monkeypatch):
    write_text(path := tmp_path / "a", "old")
    seen = []
    monkeypatch.setattr(os, "fsync", lambda f: seen.append((os.fstat(f).st_size, read_text(path))))
    write_text(path, "newer")
    assert seen == [(5, "old")] and read_text(path) == "newer"
