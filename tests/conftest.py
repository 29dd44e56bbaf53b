import os
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
HAS_TORCH = find_spec("torch") is not None


@pytest.fixture(scope="session")
def shared():
    """Public corpora and other toolkits' outputs, which are not part of the repository."""
    if not SHARED.is_dir():
        pytest.skip("needs the corpora and reference files in ../shared")
    return SHARED


def fail_if_skipped(report):
    """In CI, a test may not skip for lack of an oracle, an extra or a program."""
    if report.skipped and os.environ.get("DELTASPEECH_TEST_ALL"):
        report.outcome = "failed"
        report.longrepr = f"skipped although DELTASPEECH_TEST_ALL is set: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    lacks_shared = "shared" in item.fixturenames and not SHARED.is_dir()
    return (
        report if lacks_shared or item.get_closest_marker("may_skip") else fail_if_skipped(report)
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Without torch, a test that goes through every system skips when it comes to `hybrid`."""
    try:
        return (yield)
    except Exception as error:
        if "'.[neural]'" in str(error) and not HAS_TORCH:
            pytest.skip("needs the extra neural")
        raise


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""
    from deltaspeech.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def demo():
    """A part of the demo corpus, as (train, test)."""
    import deltaspeech as ds

    train, test = (ds.Corpus.load(ds.fetch("demo") / f"{name}.csv") for name in ("train", "test"))
    return train.filter(lambda each: each.speaker in train.speakers[::2]), test[::4]


@pytest.fixture(scope="session")
def demo_model(demo, tmp_path_factory):
    """The path of an `hmm` recogniser trained on `demo`."""
    import deltaspeech as ds

    path = tmp_path_factory.mktemp("model") / "demo.model"
    ds.train(demo[0], out=path, settings={"lm_weight": 14})
    return path


@pytest.fixture(scope="session")
def write_manifest():
    def write(path, utterances):
        rows = [f"{each.path},{each.text},{each.speaker or ''}" for each in utterances]
        path.write_text("\n".join(["path,text,speaker", *rows]), encoding="utf-8")
        return path

    return write
