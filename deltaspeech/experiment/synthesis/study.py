"""Training the network both ways, and measuring its predictions on held-out sentences."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import ttest_1samp
from threadpoolctl import threadpool_limits

from deltaspeech.corpus.arctic import PAUSE, Phones
from deltaspeech.corpus.corpus import Corpus
from deltaspeech.errors import InputError
from deltaspeech.experiment.report.table import aligned
from deltaspeech.experiment.synthesis.data import MEL, Sentence, read_sentences
from deltaspeech.gaussian.generation import generate, trajectory_score
from deltaspeech.gaussian.windows import NAMED, Windows
from deltaspeech.runtime.files import PathLike, write_text
from deltaspeech.runtime.outputs import Outputs
from deltaspeech.runtime.parsing import parse, rules_of, setting
from deltaspeech.runtime.threads import count_jobs

MEASURES = {
    "log_density": "log p, nats a frame",
    "distortion": "distortion, dB",
    "variance_ratio": "predicted / actual variance",
}
# The transform is orthonormal, so this turns a cepstral distance into an RMS over bands, in dB.
_DECIBELS = 10 / np.log(10) / np.sqrt(MEL.n_filters)


@dataclass(frozen=True)
class Options:
    windows: str = setting("hts", choices=[name for name in NAMED if NAMED[name].edges == "clamp"])
    epochs: int = setting(12, 1, 1000)
    seed: int = setting(0, 0, 2**32 - 1)


@dataclass(frozen=True, repr=False)
class Study:
    """`results` is what results.json holds. Printing it gives the table."""

    results: Mapping[str, Any]

    def __repr__(self) -> str:
        return "\n".join([self.results["note"], "", *aligned(self.rows())])

    def rows(self) -> list[list[str]]:
        """The table as text, with its heading first."""
        rows = [["trained as", *MEASURES.values()]]
        for name, row in self.results["systems"].items():
            rows.append([name, *(f"{row[key]:.3f}" for key in MEASURES)])
        gains = [self.results["differences"][key] for key in MEASURES]
        return [*rows, ["difference, 95% interval", *(f"{a:.3f} to {b:.3f}" for a, b in gains)]]


def run_study(
    parts: Sequence[Corpus], labels: Mapping[str, Phones], out: PathLike,
    settings: Mapping[str, Any], jobs: int | None, note: str,
) -> Study:  # fmt: skip
    """`parts` are the training, development and test sentences."""
    options = Options(**parse(settings, rules_of(Options)))
    if not find_spec("torch"):
        raise InputError(
            "synthesis needs PyTorch; in a clone of deltaspeech, run: pip install '.[neural]'"
        )
    if min(map(len, parts)) < 2:
        raise InputError("synthesis needs two sentences each for training, development and test")
    from deltaspeech.experiment.synthesis import network

    outputs = Outputs(out, "results", [path := Path(out, "results.json")])
    inventory = sorted({PAUSE, *(name for each in labels.values() for name in each.names)})
    train, dev, test = (read_sentences(part, labels, inventory, jobs) for part in parts)
    windows, found = NAMED[options.windows], {}
    with threadpool_limits(count_jobs(jobs)):
        for name in network.OBJECTIVES:
            model = network.fit(
                name, train, dev, len(inventory), windows, options.epochs, options.seed
            )
            found[name] = np.array([measures(s, *network.predict(model, s), windows) for s in test])
    ends = ttest_1samp(found["trajectory"] - found["independent"], 0).confidence_interval()
    study = Study({
        "note": f"{note} Trained on {len(train)} sentences and tested on {len(test)}.",
        "settings": vars(options),
        "systems": {name: dict(zip(MEASURES, own.mean(0).tolist())) for name, own in found.items()},
        "differences": dict(zip(MEASURES, np.column_stack(ends).tolist())),
    })  # fmt: skip
    with outputs.replacing():
        write_text(path, json.dumps(study.results, indent=1) + "\n")
    return study


def measures(
    sentence: Sentence, means: np.ndarray, variances: np.ndarray, windows: Windows
) -> tuple[float, float, float]:
    """The `MEASURES` of one sentence, whichever way its Gaussians were trained.

    The density is log p(c | s) of all frames. The other two compare the mean trajectory with the
    frames of speech: the distortion without C0, and the variances as a geometric mean over the
    coefficients.
    """
    density = trajectory_score(sentence.statics, means, variances, windows).normalized
    mean, spread = (each[sentence.speech] for each in generate(means, variances, windows))
    errors = sentence.statics[sentence.speech] - mean
    return (
        density / len(means),
        _DECIBELS * np.linalg.norm(errors[:, 1:], axis=1).mean(),
        np.exp(np.log(spread.mean(0) / np.mean(errors**2, axis=0)).mean()),
    )
