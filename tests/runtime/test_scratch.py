import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from deltaspeech.runtime import scratch
from deltaspeech.runtime.shards import Shards, start_workers


def test_only_what_dead_processes_left_is_swept(tmp_path):
    code = "from deltaspeech.runtime.scratch import partial_name as n; print(n(), n())"
    file, folder = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    remote, stale = (f".deltaspeech-00000000-1-{digit * 12}.partial" for digit in "01")
    kept = {scratch.partial_name(), remote, ".mine.partial"}
    (tmp_path / folder).mkdir()
    for name in *kept, file, stale, f"{folder}/shard":
        (tmp_path / name).touch()
    for name in stale, ".mine.partial":
        os.utime(tmp_path / name, (0, 0))
    scratch.sweep(tmp_path)
    assert set(os.listdir(tmp_path)) == kept


@pytest.mark.may_skip
@pytest.mark.skipif(not os.path.ismount("/dev/shm"), reason="needs a folder in memory")
def test_a_temporary_folder_in_memory_is_used_only_if_asked_for(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/dev/shm")
    monkeypatch.delenv("TMPDIR", raising=False)
    assert scratch.scratch_root() != Path("/dev/shm")
    monkeypatch.setenv("TMPDIR", "/dev/shm")
    assert scratch.scratch_root() == Path("/dev/shm")


def test_shards_stay_in_memory_when_no_folder_is_writable(monkeypatch):
    def nowhere():
        raise FileNotFoundError

    monkeypatch.setattr(tempfile, "gettempdir", nowhere)
    with start_workers(1) as workers:
        assert Shards.of([1, 2], workers).derive(pow, 2).sum(abs) == 5
