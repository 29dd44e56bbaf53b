"""Which version of the user's code and of deltaspeech a Dask worker runs. All on loopback."""

import importlib
import os
import py_compile
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from distributed import LocalCluster

import deltaspeech as ds
from deltaspeech.runtime.shards import Shards, start_workers

ROOT = Path(ds.__file__).parents[1]
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
MAIN = "{}\ndef get_value(shard):\n    {}\n    return VALUE\n"
LAYOUTS = {
    "module": {"mine.py": MAIN.format("VALUE = @", "")},
    "import": {"mine.py": MAIN.format("from extra import VALUE", ""), "extra.py": "VALUE = @"},
    "lazy_import": {"mine.py": MAIN.format("", "from extra import VALUE"), "extra.py": "VALUE = @"},
    "computed_import": {
        "mine.py": MAIN.format("VALUE = __import__('extra').VALUE", ""),
        "extra.py": "VALUE = @",
    },
    "package": {
        "mine/__init__.py": "from .model import get_value",
        "mine/model.py": MAIN.format("from . import values\nVALUE = values.VALUE", ""),
        "mine/values.py": "VALUE = @",
    },
    "namespace_package": {
        "mine.py": MAIN.format("", "from extra.inner.values import VALUE"),
        "extra/inner/values.py": "VALUE = @",
    },
    "package_data": {
        "mine/__init__.py": MAIN.format(
            "from importlib.resources import read_text\nVALUE = int(read_text('mine', 'value'))", ""
        ),
        "mine/value": "@",
    },
}


def start_cluster():
    return LocalCluster(n_workers=0, processes=False, silence_logs=50, **LOOPBACK)


@contextmanager
def start_worker(cluster, directory, *options, package_root=ROOT):
    """Run a worker process with two threads, and wait until it has joined."""
    worker_count = len(cluster.scheduler.workers)
    command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, *options]
    command += ["--no-nanny", "--nthreads=2", "--host=127.0.0.1", "--no-dashboard"]
    command += ["--dashboard-address=127.0.0.1:0", f"--local-directory={directory}"]
    environment = os.environ | {"PYTHONPATH": str(package_root)}
    with subprocess.Popen(command, cwd=directory, env=environment) as process:
        try:
            cluster.wait_for_workers(worker_count + 1, timeout=120)
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with start_cluster() as cluster, start_worker(cluster, tmp_path_factory.mktemp("worker")):
        yield cluster.scheduler_address


@pytest.fixture
def import_version(tmp_path, monkeypatch):
    """Write files with `value` in place of @, and import `mine` as a new client process would."""

    def unload_modules():
        for name in [name for name in sys.modules if name.split(".")[0] in ("mine", "extra")]:
            del sys.modules[name]

    def write_and_import(files, value, directory=tmp_path):
        for name, source in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(source.replace("@", str(value)))
        monkeypatch.chdir(directory)
        monkeypatch.syspath_prepend(directory)
        unload_modules()
        return importlib.import_module("mine")

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield write_and_import
    unload_modules()


def run_function(address, function, *arguments):
    with start_workers(scheduler=address) as workers:
        return set(Shards.of(range(4), workers).map(function, *arguments))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_worker_runs_edited_code(address, import_version, tmp_path, layout):
    for value, directory in (1, tmp_path), (22, tmp_path), (3, tmp_path / "other"):
        module = import_version(LAYOUTS[layout], value, directory)
        assert run_function(address, module.get_value) == {value}


def test_worker_runs_reinstalled_model_package(address, import_version, tmp_path):
    source = "import deltaspeech as ds\nclass Model(ds.FrameModel):\n    value = @"
    for value in 1, 2:
        module = import_version({"mine.py": source}, value, tmp_path / "site-packages")
        assert run_function(address, lambda _, model: model.value, module.Model) == {value}


def test_edit_during_run_is_ignored(address, import_version):
    module = import_version(LAYOUTS["import"], 1)
    with start_workers(scheduler=address) as workers:
        Path("extra.py").write_text("VALUE = 22")
        assert list(Shards.of([0], workers).map(module.get_value)) == [1]


def test_concurrent_runs_keep_their_versions(address, import_version, tmp_path):
    files = {
        "mine.py": "import time\ndef get_value(_):\n    time.sleep(0.01)\n    import extra\n"
        "    return extra.VALUE",
        "extra.py": "VALUE = @",
    }
    with start_workers(scheduler=address) as first, start_workers(scheduler=address) as second:
        results = []
        for value, workers in enumerate([first, second]):
            module = import_version(files, value, tmp_path / str(value))
            results.append(Shards.of(range(20), workers).map(module.get_value))
            assert next(results[-1]) == value
        with ThreadPoolExecutor(2) as pool:
            assert list(pool.map(set, results)) == [{0}, {1}]


def test_recompiled_module_is_refused(address, import_version, tmp_path):
    def run_version(value):
        (tmp_path / "source.py").write_text(f"VALUE = {value}")
        py_compile.compile(tmp_path / "source.py", tmp_path / "extra.pyc")
        module = import_version({"mine.py": LAYOUTS["import"]["mine.py"]}, value)
        return run_function(address, module.get_value)

    assert run_version(1) == {1}
    with pytest.raises(ds.InputError, match=r"compiled module extra.*restart the worker"):
        run_version(2)


def test_upgraded_library_is_refused(import_version, tmp_path):
    files = {
        "mine.py": MAIN.format(
            "", "import sys; sys.path.append('libraries'); from extra import VALUE"
        ),
        "libraries/extra.py": "VALUE = @",
        "libraries/extra-1.dist-info/METADATA": "",
    }
    with start_cluster() as cluster, start_worker(cluster, tmp_path):
        assert run_function(cluster.scheduler_address, import_version(files, 1).get_value) == {1}
        with pytest.raises(ds.InputError, match=r"extra\.py has changed.*restart the worker"):
            run_function(cluster.scheduler_address, import_version(files, 22).get_value)


def test_adaptive_cluster_scales_up_from_zero(import_version):
    module = import_version(LAYOUTS["module"], 1)
    with start_cluster() as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="20ms")
        assert run_function(cluster.scheduler_address, module.get_value) == {1}
    assert sys.modules["mine"] is module  # Worker threads share the client's modules.


def copy_package(directory):
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(ROOT / "deltaspeech", directory / "deltaspeech", ignore=ignore)


def test_worker_that_joins_later_with_edited_deltaspeech_is_refused(tmp_path):
    path = copy_package(tmp_path) / "gaussian/windows.py"
    source = path.read_text()
    path.write_text(source + "# edited\n")
    with start_cluster() as cluster:
        cluster.scale(1)
        with (
            start_workers(scheduler=cluster.scheduler_address) as workers,
            start_worker(cluster, tmp_path, package_root=tmp_path),
        ):
            with pytest.raises(ds.InputError, match="other source files"):
                list(Shards.of([0.01] * 100, workers).map(time.sleep))
            path.write_text(source)
            with pytest.raises(ds.InputError, match=r"has changed since.*restart the worker"):
                run_function(cluster.scheduler_address, abs)


def test_worker_that_preloaded_outdated_deltaspeech_is_refused(tmp_path):
    path = copy_package(tmp_path) / "runtime/threads.py"
    source = path.read_text()
    path.write_text(source + "# edited\n")
    preload = "--preload=deltaspeech.runtime.threads"
    with (
        start_cluster() as cluster,
        start_worker(cluster, tmp_path, preload, package_root=tmp_path),
    ):
        time.sleep(1)  # The resolution of the process's start time.
        path.write_text(source)
        with pytest.raises(ds.InputError, match="has changed since"):
            run_function(cluster.scheduler_address, abs)


def test_worker_without_deltaspeech_is_refused(tmp_path):
    (tmp_path / "deltaspeech.py").touch()  # Shadows any installed copy.
    with (
        start_cluster() as cluster,
        start_worker(cluster, tmp_path, package_root=tmp_path),
        pytest.raises(ds.InputError, match=r"has no deltaspeech.*install version"),
    ):
        run_function(cluster.scheduler_address, abs)
