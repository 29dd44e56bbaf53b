import os
import subprocess
import sys
from pathlib import Path

import pytest

import deltaspeech as ds

INNER = """
from deltaspeech.runtime.jit import inline

@inline
def factor():
    return {}
"""
OUTER = """
from kernels.inner import factor
from deltaspeech.runtime.jit import kernel

@kernel
def scaled(x):
    return factor() * x
"""
CALL = """
from kernels.outer import scaled
print(scaled({}), "compiled" if scaled.stats.cache_misses else "loaded")
"""
FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
"""


@pytest.fixture
def package(tmp_path):
    (folder := tmp_path / "kernels").mkdir()
    (folder / "inner.py").write_text(INNER.format(2))
    (folder / "outer.py").write_text(OUTER)
    return folder


@pytest.fixture
def start(package, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {
        "XDG_CACHE_HOME": str(tmp_path / "home"),
        "PYTHONPATH": str(Path(ds.__file__).parents[1]),
    }
    return lambda argument=7, before="": subprocess.Popen(
        [sys.executable, "-B", "-c", before + CALL.format(argument)],
        env=environment, cwd=tmp_path, text=True, stdout=subprocess.PIPE,
    )  # fmt: skip


def printed(process):
    return process.communicate()[0].strip()


def test_a_kernel_is_compiled_again_only_if_damaged_or_its_parts_change(start, package):
    assert [printed(start()), printed(start())] == ["14 compiled", "14 loaded"]
    (path,) = (package / "__pycache__").glob("*.nbc")
    path.write_bytes(path.read_bytes()[:-100])
    assert printed(start()) == "14 compiled"
    (package / "inner.py").write_text(INNER.format(3))
    assert printed(start()) == "21 compiled"
    assert len(list(path.parent.glob("*.nbc"))) == 1


def test_runs_that_compile_different_signatures_at_once_each_get_their_own(start, package):
    assert [printed(each) for each in [start(7), start(0.25)]] == ["14 compiled", "0.5 compiled"]
    assert len(list((package / "__pycache__").glob("*.nbi"))) == 2
    assert [printed(start(7)), printed(start(0.25))] == ["14 loaded", "0.5 loaded"]


# A file stands where each folder would go, since permissions do not stop root.
def test_a_read_only_package_caches_in_the_users_folder(start, package, tmp_path):
    (package / "__pycache__").touch()
    assert [printed(start()), printed(start())] == ["14 compiled", "14 loaded"]
    assert len(list((tmp_path / "home").rglob("*.nbc"))) == 1


def test_kernels_run_when_no_folder_is_writable(start, package, tmp_path):
    (package / "__pycache__").touch()
    (tmp_path / "home").touch()
    assert printed(start()) == "14 compiled"


def test_kernels_run_when_the_disk_is_full(start):
    assert printed(start(before=FULL_DISK)) == "14 compiled"
    assert [printed(start()), printed(start())] == ["14 compiled", "14 loaded"]


def test_a_cached_kernel_runs_without_the_compiler_which_still_serves_the_next_one(start):
    shown = CALL.format(7) + "import sys; print('numba.np.linalg' in sys.modules)"
    assert printed(start(before=shown)).split("\n") == ["14 compiled", "True", "14 compiled"]
    assert printed(start(0.25, shown)).split("\n") == ["14 loaded", "False", "0.5 compiled"]
