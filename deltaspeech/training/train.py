"""`ds.train`: one recogniser from one corpus."""

from collections.abc import Mapping
from typing import Any

from deltaspeech.acoustic.systems import model_class
from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.duplicates import count_overlapping
from deltaspeech.corpus.tiers import TierNames
from deltaspeech.language.extension import Dictionary
from deltaspeech.recognizer.destination import claim_model
from deltaspeech.recognizer.recognizer import Recognizer
from deltaspeech.runtime.files import PathLike, check_writable
from deltaspeech.runtime.outputs import guarding
from deltaspeech.runtime.progress import log
from deltaspeech.training.job import as_corpus, dev_in_training, start_job, tolerate
from deltaspeech.training.pipeline import plan_training, report_problems
from deltaspeech.training.settings import Settings


def train(
    corpus: Corpus | PathLike,
    system: str = "hmm",
    *,
    out: PathLike | None = None,
    dev: Corpus | PathLike | None = None,
    lexicon: Dictionary | None = None,
    lm: PathLike | None = None,
    pattern: str | None = None,
    tier: TierNames = None,
    settings: Settings | Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
) -> Recognizer:
    """Train a recogniser on a corpus, or on the corpus at a path.

    Parameters
    ----------
    out
        Where to save the model. Until then, finished stages are kept in a folder beside it, so that
        an interrupted call resumes.
    dev
        The corpus on which weights are chosen. By default, a part of `corpus`.
    lexicon, lm
        A pronunciation dictionary, or a mapping such as ``{"one": "W AH N"}``, and an ARPA
        language model. Without them, the units and the grammar follow from the transcripts.
    pattern, tier
        As in `Corpus.load`.
    settings
        As for ``--set``, such as ``{"states": 8, "trajectory.n_iter": 30}``.
    jobs, scheduler
        The number of threads, one for each core by default; or the address of a Dask scheduler.
    force
        Replace `out` even if deltaspeech did not write it, or it was changed since.
    """
    model_class(system)
    if out is not None:
        check_writable(out)
    cache = None if out is None else f"{out}.stages"
    with (
        guarding(corpus, dev, lexicon, lm, force=force),
        start_job(settings, lexicon, lm, jobs, cache, scheduler) as job,
    ):
        given = as_corpus(corpus, pattern, tier, job)
        held_out = None if dev is None else as_corpus(dev, pattern, tier, job, given)
        if out is not None:
            claim_model(out)
        if held_out and not job.settings.skip_bad:
            tolerate(job.measure(held_out)[1], held_out, skip_bad=False)
        if held_out and (shared := count_overlapping(held_out, given)):
            log.warning("%s", dev_in_training(shared, held_out))
        training = plan_training(given, held_out, [system], job)
        recognizer = training.calibrated(system)
        report_problems(training.fit, job.settings)
        if out is not None:
            recognizer.save(out)
            job.cache.clear()
    return recognizer
