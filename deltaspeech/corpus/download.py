"""Finding the public corpora on this machine, and downloading those that are missing."""

import hashlib
import os
import re
import shutil
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from deltaspeech.corpus import arctic_archives as arctic
from deltaspeech.corpus.folders import audio_files
from deltaspeech.errors import InputError
from deltaspeech.frontend.audio import read_audio
from deltaspeech.runtime.files import PathLike, sync, writing
from deltaspeech.runtime.inputs import bundled
from deltaspeech.runtime.progress import log, report, track
from deltaspeech.runtime.scratch import scratch_folder

MAX_UNPACKED_BYTES = 4 << 30
MAX_MEMBERS = 100_000
_MAX_RETRIES = 4
_BACKOFF_SECONDS = 1.0  # The delays are 0, 2, 4 and 8 times this.
_MAX_RETRY_AFTER_SECONDS = 60
_TRANSIENT_STATUSES = frozenset([408, 429, *range(500, 600)])


@dataclass(frozen=True)
class Source:
    """A tar archive with one top folder, and what that folder must hold.

    Archives that a host generates on request have no stable hash, so the check is on the contents:
    at least `n_recordings` under `audio`, all readable, with the `audio_digest` where one is known.
    Other downloads are checked against their published `sha256` or `md5` before they are opened.
    A source without `audio` is no archive: it is the one file that `files` names.
    """

    url: str
    audio: str | None = None
    n_recordings: int = 0
    digest: str | None = None
    files: tuple[str, ...] = ()
    sha256: str | None = None
    md5: str | None = None


SOURCES = {
    "fsdd": Source(
        "https://github.com/Jakobovski/free-spoken-digit-dataset/archive/"
        "d6938f9bf1545aa66d8489fc9f1385a7abd64282.tar.gz",
        "recordings",
        3000,
        "baaa7da4ceebdc0419a2e525e39e5a5d8bef1d952619bc953ee16d0f63336e9e",
    ),
    "an4": Source(
        "https://github.com/cmusphinx/an4/archive/b567d132f43304e70a2b2eca6077f22255311812.tar.gz",
        "wav",
        1078,
        "6b6f1ddc87c09e4740cfddc7d24557802acfe1956451c0a36c47f3a0377cf688",
        (
            "etc/an4.dic",
            "etc/an4_train.fileids",
            "etc/an4_train.transcription",
            "etc/an4_test.fileids",
            "etc/an4_test.transcription",
        ),
    ),
    "librispeech": Source(
        "https://www.openslr.org/resources/31/train-clean-5.tar.gz",
        "train-clean-5",
        1519,
        md5="5df7d4e78065366204ca6845bb08f490",
    ),
    "cmudict": Source(
        "https://raw.githubusercontent.com/cmusphinx/pocketsphinx/"
        "a60982363101704eca342e7e0920754090cd49b1/model/en-us/cmudict-en-us.dict",
        files=("cmudict-en-us.dict",),
        sha256="9de99dd2a24b63c653c1c30ab39388d05185cae36d0875f15c319b4ad6dc43af",
    ),
}


def fetch(name: str, data: PathLike | None = None) -> Path:
    """Return the folder of "fsdd", "an4", "librispeech", "cmu_us_SPEAKER_arctic" or "cmudict".

    That is `data` if given, else ``$DELTASPEECH_DATA/name`` if it exists, else a folder in the
    user's cache, which is downloaded the first time. ARCTIC with its phone labels is
    "cmu_us_SPEAKER_arctic-0.95-release", and "demo" is the bundled corpus.
    """
    if data is not None:
        if not os.path.isdir(data):
            raise InputError(f"{data}: no such folder; it should hold the {name} corpus")
        return Path(data)
    if name == "demo":
        return bundled("data") / name
    if re.fullmatch(r"\w[\w.-]*", name) and (copies := local_copies(name)):
        return copies[0]
    _install(_source(name), _cache() / name)
    return _cache() / name


def local_copies(name: str) -> list[Path]:
    """Return the folders of that name in ``$DELTASPEECH_DATA`` and in the cache, in this order."""
    root = os.environ.get("DELTASPEECH_DATA")
    roots = [Path(root).expanduser(), _cache()] if root else [_cache()]
    return [each / name for each in roots if (each / name).is_dir()]


def _cache() -> Path:
    import pooch

    cache = os.environ.get("XDG_CACHE_HOME")
    return Path(cache, "deltaspeech") if cache else pooch.os_cache("deltaspeech")


def audio_digest(folder: Path) -> str:
    """SHA-256 of the stems, rates and samples of a folder's audio: the same for WAV and FLAC."""
    digest = hashlib.sha256()
    names = sorted(audio_files(folder), key=os.path.splitext)
    for name in track(names, "Checking", len(names)):
        samples, rate = read_audio(folder / name)
        digest.update(os.fsencode(f"{os.path.splitext(name)[0]} {rate} {len(samples)}\n"))
        digest.update(samples.astype("<f4").data)
    return digest.hexdigest()


def _source(name: str) -> Source:
    if name in SOURCES:
        return SOURCES[name]
    if match := re.fullmatch(f"cmu_us_([a-z]+)_arctic({re.escape(arctic.LABELLED_SUFFIX)})?", name):
        speaker, labelled = match.groups()
        digests = arctic.LABELLED if labelled else arctic.RECORDINGS
        if speaker not in digests:
            raise InputError(f"{name}: no such archive; the speakers are {', '.join(digests)}")
        url = (arctic.LABELLED_URL if labelled else arctic.RECORDINGS_URL).format(name)
        files = ("etc/txt.done.data", "lab") if labelled else ("etc/txt.done.data",)
        return Source(url, "wav", 500, files=files, sha256=digests[speaker])
    raise InputError(
        f"{name}: the known corpora are {', '.join(SOURCES)} and cmu_us_SPEAKER_arctic"
    )


def _install(source: Source, folder: Path) -> None:
    """Download, unpack and check beside `folder`, which then appears whole, by one rename."""
    import requests

    log.info(f"Downloading {source.url} to {folder}")
    with writing(folder), scratch_folder(folder.parent) as scratch:
        archive, unpacked = Path(scratch, "archive"), Path(scratch, "unpacked")
        try:
            _download_with_retries(source, archive, unpacked)
        except (requests.RequestException, tarfile.TarError, zlib.error, EOFError, InputError) as e:
            cause = str(e).replace(f"{unpacked}{os.sep}", "")
            if isinstance(e, requests.ConnectionError):
                cause = "the server could not be reached"
            remedy = "unpack a copy yourself and pass its folder as --data"
            if source.audio is None:
                remedy = f"put a copy in the folder $DELTASPEECH_DATA/{folder.name}"
            raise InputError(
                f"{source.url}: the download failed ({cause}); try again, or {remedy}"
            ) from None
        sync([path for path in unpacked.rglob("*") if path.is_file()])
        try:
            unpacked.rename(folder)
        except OSError:
            if not folder.is_dir():  # If it is there, another run finished first.
                raise


def _download_with_retries(source: Source, archive: Path, unpacked: Path) -> None:
    """Download and extract `source`, retrying with exponential backoff after transient errors.

    urllib3 schedules the attempts. The loop is here because its own ends at the response headers.
    """
    import pooch
    import requests
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    retry = Retry(
        _MAX_RETRIES, backoff_factor=_BACKOFF_SECONDS, retry_after_max=_MAX_RETRY_AFTER_SECONDS
    )
    while True:
        meter, response = _Meter(), None
        try:
            download = pooch.HTTPDownloader(meter, chunk_size=1 << 16, timeout=60)
            download(source.url, str(archive), None)
            _extract_download(source, archive, unpacked)
            return
        except requests.RequestException as error:
            response = error.response
            is_permanent = response is not None and response.status_code not in _TRANSIENT_STATUSES
            if is_permanent or not retry.total:
                raise
        except (tarfile.TarError, zlib.error, EOFError, InputError) as error:
            # Without a Content-Length, a truncated body shows only as invalid content.
            if (meter.total and isinstance(error, InputError)) or not retry.total:
                raise
        log.info(f"The download failed; retrying, at most {retry.total} more times")
        shutil.rmtree(unpacked, ignore_errors=True)
        retry = retry.increment()
        try:
            retry.sleep(None if response is None else response.raw)
        except InvalidHeader:  # Retry-After is neither a number nor a date.
            retry.sleep()


def _extract_download(source: Source, archive: Path, unpacked: Path) -> None:
    """Verify the file `archive`, and put its contents in the directory `unpacked`."""
    import pooch

    for name, published in ("SHA-256", source.sha256), ("MD5", source.md5):
        algorithm = name.lower().replace("-", "")
        if published and pooch.file_hash(str(archive), algorithm) != published:
            raise InputError(f"its {name} is not the published one")
    if source.audio is None:
        unpacked.mkdir()
        archive.rename(unpacked / source.files[0])
    else:
        _unpack(archive, unpacked)
        _check(source, source.audio, unpacked)


def _unpack(archive: Path, folder: Path) -> None:
    """Write the plain files under the archive's top folder. Links and devices are never made."""
    if not tarfile.is_tarfile(archive):
        raise InputError("what arrived is not a tar archive")
    size = 0
    with tarfile.open(archive) as tar:
        for count, member in enumerate(tar, 1):
            path = PurePosixPath(member.name)
            if path.is_absolute() or ".." in path.parts or re.search(r"[\\:]", member.name):
                raise InputError(f"{member.name!r} would be written outside the folder")
            size += member.size
            if size > MAX_UNPACKED_BYTES or count > MAX_MEMBERS:
                raise InputError("the archive is far larger than this corpus")
            if member.isfile() and len(path.parts) > 1 and (stream := tar.extractfile(member)):
                target = folder.joinpath(*path.parts[1:])
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(stream, file)


def _check(source: Source, audio: str, folder: Path) -> None:
    for name in (audio, *source.files):
        if not (folder / name).exists():
            raise InputError(f"the archive has no {name}")
    if (found := len(audio_files(folder / audio))) < source.n_recordings:
        raise InputError(f"the archive has {found} recordings, not {source.n_recordings}")
    if source.digest not in (audio_digest(folder / audio), None):
        raise InputError("the recordings are not the published ones")


class _Meter:
    """Passes a download's progress on, through the interface that pooch expects of a bar."""

    total = done = 0

    def update(self, n_bytes: int) -> None:
        self.done += n_bytes
        if self.done < self.total:
            report("Downloading", self.done, self.total)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        report("Downloading", self.total, self.total)
