import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from deltaspeech.errors import InputError
from deltaspeech.runtime.files import write_text
from deltaspeech.runtime.inputs import read_text
from deltaspeech.runtime.outputs import Outputs, guarding, one_file
from deltaspeech.runtime.record import RECORD


def write(folder, names, text, settings="", kind="set", claimed=""):
    outputs = Outputs(folder, kind, [folder / name for name in [*names, *claimed]])
    with outputs.replacing(settings):
        for name in names:
            write_text(folder / name, text)


def held(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != RECORD}


def test_a_file_of_the_users_is_replaced_only_by_force(tmp_path):
    (tmp_path / "b").write_text("mine")
    with pytest.raises(InputError, match=r"(?s)b: exists.*--force"):
        write(tmp_path, "ab", "new")
    assert held(tmp_path) == {"b": "mine"}
    with guarding(force=True):
        write(tmp_path, "ab", "new")
    write(tmp_path, "ab", "newer")
    assert held(tmp_path) == {"a": "newer", "b": "newer"}


def test_a_change_is_known_by_contents_and_not_by_size_or_time(tmp_path):
    write(tmp_path, "ab", "old")
    os.utime(tmp_path / "a", (1, 1))
    before = (tmp_path / "b").stat()
    (tmp_path / "b").write_text("odd")
    os.utime(tmp_path / "b", ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(InputError, match="b: has been changed") as error:
        write(tmp_path, "ab", "new")
    assert "a: has" not in str(error.value)


def test_a_change_made_during_the_work_is_kept(tmp_path):
    write(tmp_path, "a", "old")
    with pytest.raises(InputError, match="changed"), one_file(tmp_path / "a").replacing():
        write_text(tmp_path / "a", "new")
        (tmp_path / "a").write_text("mine")
    assert held(tmp_path) == {"a": "mine"}


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize(("read", "written"), ["ab", "ba", "aa"])
def test_force_replaces_no_input_under_any_name(tmp_path, link, read, written):
    write(tmp_path, "a", "old")
    link(tmp_path / "a", tmp_path / "b")
    with guarding(force=True), pytest.raises(InputError, match="one of the inputs"):
        read_text(tmp_path / read)
        one_file(tmp_path / written)


def test_force_replaces_a_link_and_not_its_target_nor_a_pipe(tmp_path):
    (tmp_path / "a").write_text("mine")
    (tmp_path / "b").symlink_to("a")
    with guarding(force=True):
        write(tmp_path, "b", "new")
        assert held(tmp_path) == {"a": "mine", "b": "new"}
        os.mkfifo(tmp_path / "c")
        with pytest.raises(InputError, match="not an ordinary file"):
            one_file(tmp_path / "c")


def test_outdated_files_go_and_all_others_stay(tmp_path):
    write(tmp_path, "abcde", "old", "x")
    write(tmp_path, "f", "other", kind="other")
    write(tmp_path, "a", "new", "x", claimed="b")
    assert sorted(held(tmp_path)) == list("acdef")
    (tmp_path / "c").write_text("mine")
    with guarding(tmp_path / "d", force=True):
        write(tmp_path, "a", "new", "y")
    assert held(tmp_path) == {"a": "new", "c": "mine", "d": "old", "f": "other"}


@pytest.mark.parametrize("count", [2, 40])
def test_a_failure_before_the_swap_leaves_the_old_files(tmp_path, count):
    write(tmp_path, names := [*map(str, range(count))], "old")
    with pytest.raises(ZeroDivisionError), Outputs(tmp_path, "set", []).replacing():
        for name in names:
            write_text(tmp_path / name, "new")
        raise ZeroDivisionError
    assert held(tmp_path) == dict.fromkeys(names, "old")


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize("step", range(5))
def test_a_swap_that_is_stopped_loses_nothing_and_can_be_redone(tmp_path, monkeypatch, error, step):
    write(tmp_path, "abc", "old")
    replace, calls = os.replace, iter(range(99))

    def stopping(*paths):
        replace(*paths)
        if next(calls) == step:
            raise error

    monkeypatch.setattr(os, "replace", stopping)
    with pytest.raises(error):
        write(tmp_path, "abc", "new")
    assert sorted(held(tmp_path)) == list("abc")
    assert error is OSError or len(set(held(tmp_path).values())) == 1
    write(tmp_path, "ab", "newer")
    assert held(tmp_path) == {"a": "newer", "b": "newer"}


def test_two_runs_into_one_folder_never_leave_a_mixture(tmp_path, monkeypatch):
    ready, replace = threading.Barrier(2), os.replace

    def run(names):
        with Outputs(tmp_path, "set", [tmp_path / name for name in names]).replacing():
            for name in names:
                write_text(tmp_path / name, names)
            ready.wait(10)

    monkeypatch.setattr(os, "replace", lambda *paths: (time.sleep(0.01), replace(*paths)))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, ["abcd", "edcb"]))
    assert held(tmp_path) in (dict.fromkeys("abcd", "abcd"), dict.fromkeys("edcb", "edcb"))


def test_a_record_reaches_nothing_outside_its_folder_and_a_damaged_one_nothing(tmp_path):
    write(out := tmp_path / "out", "a", "old")
    (tmp_path / "mine").write_text("old")
    record = json.loads((out / RECORD).read_text())
    record["files"]["../mine"] = record["files"]["a"]
    (out / RECORD).write_text(json.dumps(record))
    write(out, "a", "new")
    assert (tmp_path / "mine").exists()
    (out / RECORD).write_text('{"files": {"a": 1}}')
    with pytest.raises(InputError, match="no record"):
        write(out, "a", "newer")
