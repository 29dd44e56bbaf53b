"""Save a small model of each system beside this file, with what it makes of a few demo clips.

Later versions must open these files and agree, so a released version's folder is never rewritten:
after a release, run this for the new version and keep the others.
"""

import json
from pathlib import Path

import deltaspeech as ds
from deltaspeech.acoustic.systems import SYSTEMS
from deltaspeech.recognizer.clips import Clips, speech_of

SETTINGS = {"states": 3, "mixtures": 1, "lm_weight": 10, "hybrid.width": 16, "hybrid.epochs": 60}
SETTINGS |= {"hmm+sat.full_dimensions": 12}
WORDS = {"one", "six"}


def output(recognizer: ds.Recognizer, clip: Path) -> tuple[str, float]:
    """The words, and the acoustic score that the system's own model gives them."""
    first_pass = recognizer.first_pass
    utterance = ds.Utterance("clip", clip)
    clips = Clips.of([utterance], [speech_of(utterance, first_pass.front_end)], [0])
    batch = first_pass.free(first_pass.adapt(clips))
    best = recognizer.model.candidates(batch, first_pass.decoder, recognizer.weights, 1)
    return recognizer.recognize(clip), float(best.acoustic[0])


def main() -> None:
    demo, folder = ds.fetch("demo"), Path(__file__).parent / ds.__version__
    train, test = (
        ds.Corpus.load(demo / f"{name}.csv").filter(lambda each: set(each.words) <= WORDS)
        for name in ("train", "test")
    )
    clips = [each.path for each in sorted(test, key=lambda each: -len(each.words))[:3]]
    expected = {}
    for system in SYSTEMS:
        model = ds.train(
            train, system, out=folder / f"{system}.model", settings=SETTINGS | {"adapt": True}
        )
        expected[system] = {
            clip.relative_to(demo).as_posix(): output(model, clip) for clip in clips
        }
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
