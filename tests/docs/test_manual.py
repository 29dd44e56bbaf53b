"""The manual's code runs as written, its links lead somewhere, and the reference is complete."""

import inspect
import json
import re
import shlex
from dataclasses import fields
from pathlib import Path
from urllib.parse import unquote

import matplotlib.pyplot as plt
import pytest

import deltaspeech as ds
from deltaspeech.acoustic.systems import SYSTEMS
from deltaspeech.cli import COMMANDS, app
from deltaspeech.recognizer.results import Explanation, Recognition

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", "CHANGELOG.md", "data/README.md"] + sorted(
    path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*.md")
)
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
DOWNLOADING = ("fsdd", "an4", "arctic", "librispeech")


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def offline_commands(block):
    """The arguments of each `deltaspeech` command in some shell lines."""
    for line in block.replace("\\\n", " ").splitlines():
        for command in line.split(" && "):
            program, *arguments = shlex.split(command, comments=True) or [""]
            if program != "deltaspeech" or (arguments[0] == "run" and arguments[1] in DOWNLOADING):
                continue
            # A later option wins. CI runs the whole demo from a wheel.
            yield arguments + ["--systems", "hmm"] * (arguments[:2] == ["run", "demo"])


@pytest.fixture
def follow(cli, capsys, tmp_path, monkeypatch):
    """Run a page's blocks in order in an empty folder; return its variables and what it printed."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")

    def run(page):
        names, printed = {"__name__": "__main__"}, ""
        for language, block in FENCED.findall(read(page)):
            if language == "python":
                exec(compile(block, page, "exec"), names)
                printed += capsys.readouterr().out
            for arguments in offline_commands(block) if language == "sh" else ():
                status, out, err = cli(*arguments)
                assert status == 0, f"deltaspeech {shlex.join(arguments)}\n{err}"
                printed += out
        return names, printed

    yield run
    plt.close("all")


def test_the_readme_runs(follow):
    follow("README.md")
    assert Path("exp/demo/report.html").is_file()


def test_the_tutorial_runs_and_gives_what_it_says(follow):
    names, printed = follow("docs/tutorial.md")
    assert "new/f2/f2_01 one eight" in printed.splitlines()
    assert ds.read_features("clip.npy").shape[1] == 39
    for path in re.findall(r"`((?:aligned|results)/\S+)`", read("docs/tutorial.md")):
        assert Path(path).is_file()
    assert len(set(names["choices"].values())) == 2
    results = json.loads(Path("results/results.json").read_text(encoding="utf-8"))
    assert all(test["p"] >= 0.05 for test in results["paired_tests"])


def test_the_normaliser_example_has_ten_lines_and_shows_what_it_says(follow):
    ((_, code),) = FENCED.findall(read("docs/normaliser.md"))
    assert len([line for line in code.splitlines() if line and "import " not in line]) <= 10
    _, printed = follow("docs/normaliser.md")
    wrong, right = ([*map(int, re.findall(r"-?\d+", line))] for line in printed.splitlines())
    assert right[0] > wrong[0] and right[1] != wrong[1] and right[2] > wrong[2]
    assert Path("trajectory.svg").is_file()


def test_the_page_on_recognition_runs(follow):
    names, _ = follow("docs/recognition.md")
    assert len(names["found"].stretches) >= 3


def test_the_page_on_arrays_runs(follow):
    names, _ = follow("docs/arrays.md")
    assert names["trajectory"].shape == names["sequences"][0].shape


def test_the_page_on_synthesis_runs(follow):
    pytest.importorskip("torch")
    names, _ = follow("docs/synthesis.md")
    assert names["livelier"].var(0) == pytest.approx(0.5) and not names["smooth"][1, 31:].any()


def anchors(text):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_lead_to_files_and_headings(page):
    prose = re.sub(r"`[^`\n]*`|^    .*", "", FENCED.sub("", read(page)), flags=re.MULTILINE)
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        name, _, anchor = unquote(link).partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(read(target))):
            broken.append(link)
    assert not broken


def section(heading):
    return read("docs/reference.md").partition(f"\n### {heading}\n")[2].partition("\n#")[0]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_synopsis_has_exactly_its_options(name):
    parameters = app.commands[name].params
    options = {option for each in parameters for option in each.opts if option.startswith("--")}
    assert set(re.findall(r"--[\w-]+", section(name).split("\n\n")[0])) == options


def test_the_reference_has_every_public_name_and_system_and_no_other_name():
    reference = read("docs/reference.md")
    assert set(re.findall(r"`ds\.(\w+)", reference)) == set(ds.__all__)
    assert not [system for system in SYSTEMS if f"`{system}`" not in reference]


def test_the_references_signatures_are_the_real_ones():
    calls = re.findall(r"^\| `(ds\.)?(\w+)\(([^)]*)\)` \|", read("docs/reference.md"), re.MULTILINE)
    assert calls
    for module, name, listed in calls:
        real = inspect.signature(getattr(ds if module else ds.Recognizer, name)).parameters
        assert re.findall(r"\w+", listed) == [each for each in real if each != "self"]


def test_the_reference_has_the_recognizers_methods_and_their_results_fields():
    members = {name for name in dir(ds.Recognizer) if not name.startswith("_")}
    members |= {each.name for kind in (Recognition, Explanation) for each in fields(kind)}
    assert members <= set(re.findall(r"`(\w+)", section("Recognizer")))
