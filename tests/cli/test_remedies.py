import errno

import numpy as np
import pytest

from deltaspeech.cli.remedies import naming_remedies
from deltaspeech.recognizer import transcriber


def exhaust(*arguments, **keywords):
    return np.empty(2**58, np.uint8)


def advice(command_line, error=MemoryError()):  # noqa: B008
    with pytest.raises(MemoryError) as caught, naming_remedies(command_line.split()):
        raise error
    return str(caught.value)


@pytest.mark.parametrize(
    ("command_line", "named", "not_named"),
    [
        ("recognize m a.wav --lm=big.arpa", "language model", "--jobs"),
        ("recognize m a.wav --phrases p.txt", "fewer phrases", "language model"),
        ("train c --set arhmm.order=64 --set seed=1", "lower arhmm.order\n", "seed"),
        ("run an4 --vary=gaussians=10,20", "fewer points", "language model"),
        ("score m a.wav", "shorter recording", "--scheduler"),
        ("align m c", "with their transcripts", "search"),
        ("generate m one", "shorter text", "recording"),
    ],
)
def test_the_advice_follows_the_command_and_its_options(command_line, named, not_named):
    assert named in advice(command_line) and not_named not in advice(command_line)


def test_only_a_lack_of_memory_gets_advice():
    torch = RuntimeError("DefaultCPUAllocator: can't allocate memory")
    assert advice("score", torch) == advice("score", OSError(errno.ENOMEM, "")) == advice("score")
    for error in RuntimeError("a fault"), OSError(errno.ENOSPC, "full"):
        with pytest.raises(type(error)), naming_remedies(["score"]):
            raise error


@pytest.mark.parametrize("jobs", [1, 2])
def test_fewer_threads_are_advised_only_if_there_were_several(
    cli, demo, demo_model, monkeypatch, jobs
):
    monkeypatch.setattr(transcriber, "recognitions", exhaust)
    status, _, err = cli("recognize", demo_model, *(e.path for e in demo[1]), "--jobs", jobs)
    assert status == 1 and "out of memory" in err and ("--jobs" in err) == (jobs > 1)


def test_a_model_that_does_not_fit_is_not_called_damaged(cli, demo, demo_model, monkeypatch):
    monkeypatch.setattr("zipfile.ZipFile.read", exhaust)
    status, _, err = cli("score", demo_model, demo[1][0].path)
    assert status == 1 and "the model does not fit" in err and "recording" not in err


def test_a_feature_file_that_does_not_fit_is_to_be_split(cli, tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", np.eye(3))
    monkeypatch.setattr("deltaspeech.formats.npy.read_values", exhaust)
    status, _, err = cli("info", tmp_path / "a.npy")
    assert status == 1 and "split it" in err
