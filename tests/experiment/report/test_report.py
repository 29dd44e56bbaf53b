import json
import shutil
import sys
from dataclasses import dataclass, replace
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile

import deltaspeech as ds
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.experiment.report.examples import example_of
from deltaspeech.experiment.report.excerpts import Reason, choose_examples

NOTE = "Synthetic speech <i>&amp; $x^$"
HOSTILE = {
    "one": "<script>alert(1)</script>", "two": r"$\frac{$", "three": "=1+1", "four": "七つの海",
    "five": '"><img/src=x>', "six": "{{7*7}}", "seven": "שבע", "eight": "a\x01\\b",
}  # fmt: skip
SYSTEMS = ["hmm", "trajectory", "arhmm-0", "arhmm", "hmm+fa", "lds"]
SETTINGS = {"lm_weight": 10, "normalize_text": False, "units": "words", "trajectory.n_iter": 3}
FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
# Labels that leave their figure or lie on each other, and blocks that leave the page or collide.
FAULTS = """() => {
  const faults = [], box = e => e.getBoundingClientRect();
  const collide = (all, slack) => all.forEach((a, i) => all.slice(0, i).forEach(b => {
    const p = box(a), q = box(b);
    if (Math.min(p.right, q.right) - Math.max(p.left, q.left) > slack &&
        Math.min(p.bottom, q.bottom) - Math.max(p.top, q.top) > slack)
      faults.push(a.textContent + " on " + b.textContent);
  }));
  for (const svg of document.querySelectorAll("svg")) {
    const texts = [...svg.querySelectorAll("text")], s = box(svg);
    collide(texts.filter(t => Math.abs(t.getCTM().a * t.getCTM().b) < 0.01), 3);
    for (const t of texts)
      if (box(t).left < s.left - 2 || box(t).right > s.right + 2 || box(t).top < s.top - 2)
        faults.push(t.textContent + " is cut off");
  }
  collide([...document.querySelectorAll("h1, h2, h3, p, svg, figcaption, .scroll, audio")], 1);
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page is too wide");
  return faults;
}"""


def disguised(corpus):
    return ds.Corpus(
        replace(
            each,
            id=f"<b>${each.id}$",
            text=" ".join(HOSTILE.get(word, word) for word in each.words),
            speaker=f"=<u>${each.speaker}_$話者",
        )
        for each in corpus
    )


@pytest.fixture(scope="module")
def hostile(demo, tmp_path_factory):
    """With some test transcripts reversed, so that there are errors to show."""
    train, out = disguised(demo[0]), tmp_path_factory.mktemp("report")
    test = disguised(ds.Corpus.load(ds.fetch("demo") / "test.csv")[:45])
    test = ds.Corpus(
        replace(e, text=" ".join(e.words[::-1])) if i % 3 else e for i, e in enumerate(test)
    )

    def run():
        return ds.compare(train, test, SYSTEMS, out=out, settings=SETTINGS, note=NOTE)

    return SimpleNamespace(comparison=run(), out=out, run=run)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_opens_offline_with_no_overlap_and_hostile_text_stays_text(
    hostile, browser, width, scheme
):
    page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
    address, events, requests = (hostile.out / "report.html").as_uri(), [], []
    for event in "console", "pageerror", "dialog":
        page.on(event, lambda happened: events.append(happened))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    assert page.evaluate(FAULTS) == []
    assert page.locator("script, img, u").count() == 0
    text = page.inner_text("body")
    for example in hostile.comparison.examples:
        assert example.utterance.id in text
        assert example.utterance.text.replace("\x01", "\ufffd") in text
    ink = page.evaluate("getComputedStyle(document.querySelector('svg text')).fill")
    assert ink == {"light": "rgb(28, 28, 30)", "dark": "rgb(230, 230, 233)"}[scheme]
    seconds = page.evaluate(
        """Promise.all([...document.querySelectorAll("audio")].map(a => a.readyState ? a.duration :
        new Promise(done => { a.onloadedmetadata = a.onerror = () => done(a.duration) })))"""
    )
    paths = [example.utterance.path for example in hostile.comparison.examples]
    steps, smooth = seconds.pop(1), seconds.pop(1)  # The first example's means follow its audio.
    assert 0.2 < steps == smooth <= seconds[0] + 0.03
    assert seconds == pytest.approx([soundfile.info(path).duration for path in paths], abs=0.01)
    assert events == [] and [url for url in requests if not url.startswith("data:")] == [address]
    page.close()


def test_every_figure_and_table_carries_the_note(hostile):
    figures = {path.stem: path for path in (hostile.out / "figures").iterdir()}
    assert figures.keys() == {
        "question", "errors", "densities", "speakers", "confusions", "autocorrelation", "training",
        *(f"utterance-{n}" for n in range(1, 5)),
    }  # fmt: skip
    for path in figures.values():
        assert NOTE in "".join(ElementTree.parse(path).getroot().itertext())
    for name in "results.csv", "results.tex", "speakers.csv":
        assert "Synthetic speech" in (hostile.out / name).read_text(encoding="utf-8")
    assert (hostile.out / "report.html").stat().st_size < 1_500_000


def test_the_examples_are_scored_as_in_the_test(hostile):
    comparison = hostile.comparison
    assert comparison.about["speaker_adapted"] and len(comparison.examples) == 4
    for example in comparison.examples:
        name = example.utterance.id
        said = {system: tuple(found[name]) for system, found in comparison.hypotheses.items()}
        chosen = {system: own[0].explanation.text for system, own in example.candidates.items()}
        chosen |= {system: own[0]["text"] for system, own in example.listed.items()}
        assert len(chosen) == 2 and all(chosen[each] == " ".join(said[each]) for each in chosen)
        drawn = {system: tuple(w.label for w in row) for system, row in example.tiers.items()}
        del drawn["said"]
        assert drawn.items() <= said.items()
        assert len(set(drawn.values())) == len(drawn) == min(len(set(said.values())), 4)
        # The best path's score depends on every adapted frame.
        hmm = comparison.outcomes["hmm"][0]
        first_pass = hmm.recognizer.first_pass
        batch = first_pass.free(comparison.excerpts[0].alone(name))
        actual = first_pass.decoder.n_best(batch, 1).total(first_pass.weights)
        assert actual == pytest.approx(hmm.nbest[name][0][2], abs=0.02)
        assert np.array_equal(example.path.statics, batch.statics[0])


def test_a_choice_without_rivals_is_shown_with_the_nearest_that_were_pruned(hostile):
    comparison = hostile.comparison
    (excerpt,), outcomes = comparison.excerpts, {"hmm": comparison.outcomes["hmm"][0]}
    lists = [
        example_of(excerpt, name, Reason("", ("hmm",)), (), outcomes).candidates["hmm"]
        for name in excerpt.sample[:6]
    ]
    widened = [listed for listed in lists if not listed[-1].tested]
    assert widened
    for choice, *rivals in widened:
        assert choice.tested and all(each.total < choice.total - 59 for each in rivals)


def test_speakers_and_confusions_add_up_to_the_errors(hostile):
    comparison = hostile.comparison
    for system, row in comparison.systems.items():
        counts = np.sum(list(comparison.speakers[system].values()), 0)
        assert counts.tolist() == [row["errors"], row["tokens"]]
        assert comparison.confusions[system].total() == row["errors"] > 0


def test_an_autoregression_leaves_less_autocorrelation_than_an_hmm(hostile):
    found = hostile.comparison.autocorrelations
    assert list(found) == SYSTEMS
    assert abs(found["arhmm"][1]) + 0.2 < found["hmm"][1]


def test_a_resumed_run_writes_the_same_bytes_without_reading_the_test_set(hostile, monkeypatch):
    def written():
        return {path: path.read_bytes() for path in hostile.out.rglob("*.*")}

    before = written()
    monkeypatch.setattr("deltaspeech.training.job.read_clips", None)
    hostile.run()
    assert written() == before


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (
            {"hmm": "aabbba", "trajectory": "abaaba", "hmm+fa": "aaaaba", "lds": "aaaaab"},
            "2 trajectory does better than hmm, 1 trajectory does worse than hmm, "
            "4 lds does better than hmm+fa, 5 lds does worse than hmm+fa",
        ),
        (
            {"hmm": "aabbba", "trajectory": "aaabba", "hmm+sat": "aabbbb"},
            "2 trajectory does better than hmm, 5 the systems disagree, "
            "3 no system gets it right, 4 no system gets it right",
        ),
    ],
)
def test_each_systems_wins_and_losses_come_before_other_disagreements(said, expected):
    hypotheses = {system: dict(zip("012345", words)) for system, words in said.items()}
    chosen = choose_examples(list("012345"), dict.fromkeys("012345", "a"), hypotheses)
    assert ", ".join(f"{name} {reason.text}" for name, reason in chosen.items()) == expected


@dataclass(frozen=True)
class Own(ds.FrameModel):
    hmm: HMM
    parameters = 1

    @classmethod
    def train(cls, data):
        return cls(data.hmm)

    def frame_scores(self, statics):
        return self.hmm.frame_scores(statics)


def test_folds_of_features_without_speakers_under_a_users_model_get_a_report(
    demo, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "my_models", SimpleNamespace(Own=Own))
    corpus = []
    for number, each in enumerate(demo[0][:60]):
        np.save(path := tmp_path / f"{number}.npy", ds.mfcc(each.path))
        corpus.append(ds.Utterance(str(number), path, each.text))
    figures = tmp_path / "out/figures"
    figures.mkdir(parents=True)
    (figures / "mine.svg").touch()
    options = {"folds": 2, "out": figures.parent, "settings": {"lm_weight": 10}}
    comparison = ds.compare(ds.Corpus(corpus), systems=["my_models:Own"], **options)
    page = (figures.parent / "report.html").read_text(encoding="utf-8")
    assert "my_models:Own, the only system" in page and "(the first pass)" in page
    assert "<audio" not in page and "--set lm_weight=10.0" in page
    for fold in 1, 2:
        assert ds.load(tmp_path / f"out/models/fold-{fold}/my_models.Own.model").vocabulary
    lines = (tmp_path / "out/nbest/my_models.Own.jsonl").read_text().splitlines()
    assert {json.loads(line)["fold"] for line in lines} == {1, 2}
    with pytest.raises(ds.InputError, match="each of the 2 folds has its own"):
        comparison.recognizers["my_models:Own"]
    assert (figures / "mine.svg").exists() and not (figures / "speakers.svg").exists()


def test_a_long_utterance_is_shown_in_part(demo, tmp_path):
    clips = [soundfile.read(each.path) for each in demo[1]]
    soundfile.write(tmp_path / "long.wav", np.concatenate([x for x, _ in clips]), clips[0][1])
    long = ds.Utterance("long", tmp_path / "long.wav", " ".join(each.text for each in demo[1]))
    options = {"out": tmp_path, "settings": {"lm_weight": 10}}
    (example,) = ds.compare(demo[0][:75], ds.Corpus([long]), ["hmm"], **options).examples
    assert len(example.path.statics) == 3000 and not example.candidates
    assert (tmp_path / "report.html").stat().st_size < 500_000
    assert json.loads((tmp_path / "results.json").read_text())["paired_tests"] == []
