"""Against a real scheduler and worker processes, all on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import deltaspeech as ds
from deltaspeech.acoustic.systems import SYSTEMS
from deltaspeech.runtime import cluster as module
from deltaspeech.runtime import progress
from deltaspeech.runtime.shards import Shards, start_workers

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
SETTINGS = {"lm_weight": 10}
BRIEF = SETTINGS | {"hybrid.epochs": 4, "trajectory+full.n_iter": 12}


class Cluster:
    """It runs in a folder of its own, where the client's relative paths mean nothing."""

    def __init__(self, folder):
        self.folder, self.workers, file = folder, [], folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        for _ in range(1200):
            if file.exists() and file.read_text().endswith("}"):
                break
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]

    def _start(self, *arguments):
        paths = {"PYTHONPATH": str(Path(ds.__file__).parents[1]), "TMPDIR": str(self.folder)}
        with (self.folder / "log").open("a") as log:
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
            return subprocess.Popen(command, cwd=self.folder, env=os.environ | paths, stderr=log)

    def fill(self):
        self.workers = [each for each in self.workers if each.poll() is None]
        while len(self.workers) < 2:
            self.workers.append(self._start("worker", self.address, "--no-nanny", "--nthreads=1"))
        with start_workers(scheduler=self.address) as workers:
            workers.client.wait_for_workers(2, 60)
        return self

    def kill(self, process):
        process.kill()
        process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in *self.workers, self.scheduler:
            self.kill(process)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture
def cluster(running):
    return running.fill()


@pytest.fixture
def corpus(demo, tmp_path, monkeypatch):
    """With paths relative to the current folder."""
    monkeypatch.chdir(tmp_path)
    return ds.Corpus(
        ds.Utterance(each.id, shutil.copy(each.path, "."), each.text, each.speaker)
        for each in demo[0][:75]
    )


def test_every_system_gives_the_local_results(cluster, corpus):
    def results(**where):
        found = ds.compare(corpus[:50], corpus[50::3], list(SYSTEMS), settings=BRIEF, **where)
        rows = found.systems.items()
        untimed = {s: {k: v for k, v in row.items() if "seconds" not in k} for s, row in rows}
        return untimed, found.hypotheses

    assert results(scheduler=cluster.address) == results(jobs=2)


def test_a_worker_killed_midway_changes_no_bit_of_the_model(cluster, corpus):
    def kill(task, done, total):
        if (task, done) == ("Baum-Welch", 5) and cluster.workers[0].poll() is None:
            cluster.kill(cluster.workers[0])

    local = ds.train(corpus, out="local")
    with progress.listening(kill):
        ds.train(corpus, out="remote", scheduler=cluster.address)
    assert cluster.workers[0].poll() is not None
    assert Path("remote").read_bytes() == Path("local").read_bytes()
    assert local.transcribe(corpus, scheduler=cluster.address) == local.transcribe(corpus)
    assert local.align(corpus, scheduler=cluster.address) == local.align(corpus)


def test_shards_are_made_once_and_stay_on_both_workers(cluster):
    def made(number):
        time.sleep(0.02)
        return os.getpid(), os.urandom(8)

    with start_workers(scheduler=cluster.address) as workers:
        shards = Shards.of(range(12), workers).derive(made)
        first = list(shards.map(tuple))
        assert {pid for pid, _ in first} == {each.pid for each in cluster.workers}
        assert list(shards.map(tuple)) == first
        at_home = [shards.sum(lambda shard: int(shard[0] == os.getpid())) for _ in range(3)]
        assert sum(at_home) >= 27  # An idle worker may take over a few.


def test_shards_outlive_every_worker_that_held_them(cluster):
    parts = list(np.random.default_rng(0).lognormal(0, 20, (30, 4)))
    with start_workers(scheduler=cluster.address) as workers:
        shards = Shards.of(parts, workers).derive(np.multiply, 2).derive(np.sqrt)
        for worker in cluster.workers:
            cluster.kill(worker)
        cluster.fill()
        np.testing.assert_array_equal(
            shards.sum(np.cbrt), sum(np.cbrt((2 * p) ** 0.5) for p in parts)
        )


def test_the_client_runs_only_a_few_results_ahead(cluster, tmp_path):
    with start_workers(scheduler=cluster.address) as workers:
        results = Shards.of([tmp_path / str(n) for n in range(100)], workers).map(Path.touch)
        next(results)
        time.sleep(0.5)
        assert 1 <= len(list(tmp_path.iterdir())) <= 9


@pytest.mark.parametrize("out", ["feats", "feats.npz", "feats.ark"])
def test_features_and_messages_are_the_local_ones(cluster, corpus, tmp_path, out):
    Path("bad.wav").write_text("not audio")
    found = []
    for scheduler in None, cluster.address:
        with pytest.raises(ds.InputError, match=r"(?<!/)bad\.wav") as error:
            ds.write_features([*corpus[:9], "bad.wav"], f"out/{out}", scheduler=scheduler)
        files = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
        found.append((str(error.value), files))
        shutil.rmtree("out")
    assert found[0] == found[1] and len(found[0][1]) >= 2


def test_the_features_command_takes_a_scheduler(cluster, corpus, cli):
    assert cli("features", corpus[0].path, "-o", "x.npy", "--scheduler", cluster.address)[0] == 0
    np.testing.assert_array_equal(np.load("x.npy"), ds.features(corpus[0].path))


def test_an_error_in_a_task_reaches_the_caller(cluster):
    with start_workers(scheduler=cluster.address) as workers, pytest.raises(ZeroDivisionError):
        Shards.of([1, 2, 3], workers).derive(divmod, 0)


def test_workers_of_another_version_are_refused(cluster, monkeypatch, demo_model, demo):
    monkeypatch.setattr(module, "__version__", "99")
    with pytest.raises(ds.InputError, match="install version 99 there"):
        ds.load(demo_model).transcribe(demo[1], scheduler=cluster.address)


def test_a_cluster_without_workers_or_that_goes_away_gets_a_message(tmp_path, monkeypatch):
    with Cluster(tmp_path) as lone:
        with monkeypatch.context() as patch, pytest.raises(ds.InputError, match="has no workers"):
            patch.setattr(module, "WORKER_SECONDS", 0.2)
            start_workers(scheduler=lone.address).__enter__()
        lone.fill()
        monkeypatch.setattr(module, "CONNECT_SECONDS", 2)
        with (
            pytest.raises(ConnectionError, match="lost the scheduler"),
            start_workers(scheduler=lone.address) as workers,
        ):
            for _ in Shards.of([0.05] * 50, workers).map(time.sleep):
                lone.kill(lone.scheduler)


def test_a_silent_scheduler_or_a_missing_dask_gets_a_message(cli, demo_model, demo, monkeypatch):
    monkeypatch.setattr(module, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        command = "recognize", demo_model, demo[1][0].path, "--scheduler", address
        status, _, err = cli(*command)
        assert status == 2 and f"{address}: no Dask scheduler answers" in err
        monkeypatch.delitem(sys.modules, module.__name__)
        monkeypatch.setitem(sys.modules, "distributed", None)
        status, _, err = cli(*command)
        assert status == 2 and "[cluster]" in err
