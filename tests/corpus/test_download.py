import errno
import hashlib
import io
import subprocess
import sys
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from deltaspeech.corpus import download
from deltaspeech.corpus.download import SOURCES, Source, audio_digest, fetch
from deltaspeech.errors import InputError

SAMPLES = np.random.default_rng(0).integers(-9999, 9999, 4000, dtype=np.int16)


def wave(samples):
    soundfile.write(stream := io.BytesIO(), samples, 8000, format="WAV")
    return stream.getvalue()


FILES = {"top/wav/a.wav": wave(SAMPLES), "top/etc/words": b"a"}


def archive(files):
    """Bytes are a file's contents; a string is a link's target."""
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return stream.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.server.together.wait(10)
        if self.server.faults:
            self.wfile.write(self.server.faults.pop(0))
            return
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.server.body) + self.server.withheld))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the corpus "toy" on loopback. It is the only source, and the cache is empty."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.status, server.withheld, server.requests = archive(FILES), 200, 0, 0
        server.together, server.cache = threading.Barrier(1), tmp_path / "cache/deltaspeech"
        server.faults, server.delays = [], []  # Raw responses to send first; the client's sleeps.
        clock = SimpleNamespace(sleep=server.delays.append, time=time.time)
        monkeypatch.setattr("urllib3.util.retry.time", clock)
        (tmp_path / "flac").mkdir()
        soundfile.write(tmp_path / "flac/a.flac", SAMPLES, 8000)
        url = f"http://127.0.0.1:{server.server_port}/toy.tar.gz"
        source = Source(url, "wav", 1, audio_digest(tmp_path / "flac"), ("etc/words",))
        monkeypatch.setattr(download, "SOURCES", {"toy": source})
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("DELTASPEECH_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_missing_corpus_is_downloaded_once(server):
    assert fetch("toy") == fetch("toy") == server.cache / "toy"
    assert (server.cache / "toy/wav/a.wav").read_bytes() == FILES["top/wav/a.wav"]
    assert server.requests == 1 and list(server.cache.iterdir()) == [server.cache / "toy"]


def test_the_given_folder_then_the_data_variable_come_before_the_cache(server, tmp_path):
    (tmp_path / "data/toy").mkdir(parents=True)
    assert fetch("toy", tmp_path / "flac") == tmp_path / "flac"
    assert fetch("toy") == tmp_path / "data/toy"
    with pytest.raises(InputError, match="gone: no such folder"):
        fetch("toy", tmp_path / "gone")
    with pytest.raises(InputError, match="known corpora"):
        fetch("../toy")
    assert server.requests == 0


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"status": 404}, "404"),
        ({"withheld": 100}, "failed"),
        ({"body": archive(FILES)[:3000]}, "failed"),
        ({"body": b"<html>Sign in</html>"}, "not a tar archive"),
        ({"body": archive(FILES | {"top/wav/a.wav": wave(-SAMPLES)})}, "not the published"),
        ({"body": archive({"top/wav/a.wav": wave(SAMPLES)})}, "no etc/words"),
        ({"body": archive(FILES | {"top/../../escaped": b"x"})}, "outside the folder"),
    ],
)
def test_a_bad_download_leaves_nothing_and_the_next_try_works(server, monkeypatch, fault, cause):
    with monkeypatch.context() as patch, pytest.raises(InputError, match=cause):
        for name, value in fault.items():
            patch.setattr(server, name, value)
        fetch("toy")
    assert not list(server.cache.iterdir())
    assert (fetch("toy") / "etc/words").read_text() == "a"


def test_an_archive_cannot_write_through_a_link_or_an_absolute_path(server, tmp_path):
    server.body = archive(FILES | {str(tmp_path / "escaped"): b"x"})
    with pytest.raises(InputError, match="outside the folder"):
        fetch("toy")
    server.body = archive(FILES | {"top/link": str(tmp_path), "top/link/escaped": b"x"})
    assert not (fetch("toy") / "link").is_symlink()
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize(("algorithm", "name"), [("sha256", "SHA-256"), ("md5", "MD5")])
def test_an_archive_with_a_known_checksum_must_have_it(server, algorithm, name):
    published, server.body = server.body, archive(FILES | {"top/more": b"x"})
    digest = hashlib.new(algorithm, published).hexdigest()
    download.SOURCES["toy"] = replace(download.SOURCES["toy"], **{algorithm: digest})
    with pytest.raises(InputError, match=name):
        fetch("toy")
    server.body = published
    assert (fetch("toy") / "etc/words").read_text() == "a"


def test_a_single_file_is_checked_and_gets_a_folder_of_its_own(server):
    digest = hashlib.sha256(b"a AH").hexdigest()
    download.SOURCES["toy"] = Source(download.SOURCES["toy"].url, files=("a.dict",), sha256=digest)
    with pytest.raises(InputError, match=r"SHA-256.*\$DELTASPEECH_DATA/toy"):
        fetch("toy")
    server.body = b"a AH"
    assert (fetch("toy") / "a.dict").read_text() == "a AH"


def test_an_oversized_archive_is_refused(server, monkeypatch):
    monkeypatch.setattr(download, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="far larger"):
        fetch("toy")


def test_two_runs_at_once_both_get_the_whole_corpus(server):
    server.together = threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(fetch, ["toy", "toy"])
    assert server.requests == 2 and list(server.cache.iterdir()) == [first] == [second]
    assert (first / "wav/a.wav").read_bytes() == FILES["top/wav/a.wav"]


@pytest.mark.parametrize("name", ["fsdd", "an4"])
def test_the_recorded_digests_are_those_of_the_corpora(shared, name):
    source, folder = SOURCES[name], shared / "corpora" / name
    assert audio_digest(folder / source.audio) == source.digest
    assert all((folder / file).is_file() for file in source.files)


def test_the_recorded_checksum_is_that_of_the_dictionary(shared):
    source = SOURCES["cmudict"]
    content = (shared / "corpora/cmudict" / source.files[0]).read_bytes()
    assert hashlib.sha256(content).hexdigest() == source.sha256


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_ctrl_c_or_a_full_disk_while_unpacking_leaves_nothing(server, monkeypatch, fault):
    def fail(*streams):
        raise fault

    with monkeypatch.context() as patch, pytest.raises(type(fault)):
        patch.setattr(download.shutil, "copyfileobj", fail)
        fetch("toy")
    assert not list(server.cache.iterdir())
    assert (fetch("toy") / "etc/words").read_text() == "a"


def test_a_killed_download_is_not_taken_for_the_corpus_and_is_cleared_away(server):
    code = (
        "import os; from deltaspeech.corpus import download as d\n"
        f"d.SOURCES = {{'toy': d.{download.SOURCES['toy']!r}}}\n"
        "d._check = lambda *_: os.kill(os.getpid(), 9)\n"
        "d.fetch('toy')"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    assert [path.suffix for path in server.cache.iterdir()] == [".partial"]
    assert [fetch("toy")] == list(server.cache.iterdir()) and server.requests == 2


TRUNCATED_BODY = archive(FILES)[:3000]
TRANSIENT_FAULTS = {
    "closed": b"",
    "500": b"HTTP/1.0 500 Error\r\n\r\n",
    "503": b"HTTP/1.0 503 Error\r\nRetry-After: soon\r\n\r\n",
    "429": b"HTTP/1.0 429 Error\r\n\r\n",
    "short": b"HTTP/1.0 200 OK\r\nContent-Length: 9000\r\n\r\n" + TRUNCATED_BODY,
    "chunked": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nffff\r\n" + TRUNCATED_BODY,
    "no_length": b"HTTP/1.0 200 OK\r\n\r\n" + TRUNCATED_BODY,
    "empty": b"HTTP/1.0 200 OK\r\n\r\n",
}


@pytest.mark.parametrize("fault", TRANSIENT_FAULTS)
def test_transient_fault_is_retried_with_backoff(server, fault):
    server.faults = [TRANSIENT_FAULTS[fault]] * 4
    assert (fetch("toy") / "wav/a.wav").read_bytes() == FILES["top/wav/a.wav"]
    assert server.requests == 5 and server.delays == [2, 4, 8]


def test_retries_are_limited_and_honour_retry_after(server):
    server.faults = [b"HTTP/1.0 429 Error\r\nRetry-After: %d\r\n\r\n" % n for n in (7, 9999)]
    server.status = 502
    with pytest.raises(InputError, match="502"):
        fetch("toy")
    assert server.requests == 5 and server.delays == [7, 60, 4, 8]


@pytest.mark.parametrize(("status", "body"), [(404, b"x"), (403, b"x"), (200, b"<html></html>")])
def test_permanent_fault_is_not_retried(server, status, body):
    server.status, server.body = status, body
    with pytest.raises(InputError, match="download failed"):
        fetch("toy")
    assert server.requests == 1
