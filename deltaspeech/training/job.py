"""What stays the same through a run: settings, dictionary, language model, workers and cache."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.headers import Measured, Problem, measure
from deltaspeech.corpus.problems import listing
from deltaspeech.corpus.survey import describe
from deltaspeech.corpus.tiers import TierNames
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.frontend.speech import FrontEnd
from deltaspeech.language.arpa import read_arpa
from deltaspeech.language.extension import Dictionary, read_entries
from deltaspeech.language.lexicon import Entries
from deltaspeech.language.ngrams import NGrams
from deltaspeech.language.tokenizer import Tokenizer
from deltaspeech.recognizer.clips import Clips, read_clips
from deltaspeech.runtime.files import PathLike, check_writable
from deltaspeech.runtime.inputs import note_inputs
from deltaspeech.runtime.progress import log
from deltaspeech.runtime.shards import Shards, Workers, start_workers
from deltaspeech.training.cache import Cache, Stage, Unkeyed
from deltaspeech.training.settings import Settings
from deltaspeech.training.tokenization import tokenize_transcripts


@dataclass(frozen=True)
class Job:
    settings: Settings
    entries: Entries | None
    ngrams: NGrams | None
    workers: Workers
    cache: Cache
    _headers: dict[Utterance, Measured | Problem] = field(default_factory=dict)

    def measure(self, corpus: Corpus) -> tuple[list[Measured], list[Problem]]:
        """The utterances' lengths and rates in order of id. Each header is read once in a run."""
        new = {each.id: each for each in corpus if each not in self._headers}
        measured, problems = measure(new.values())
        self._headers.update({each.utterance: each for each in measured})
        self._headers.update({new[each.id]: each for each in problems})
        known = [self._headers[each] for each in sorted(corpus, key=lambda each: each.id)]
        return (
            [each for each in known if isinstance(each, Measured)],
            [each for each in known if isinstance(each, Problem)],
        )

    def read(
        self, corpus: Corpus, front_end: FrontEnd | Stage[FrontEnd], pooled: bool
    ) -> Stage[tuple[Shards[Clips], list[Problem]]]:
        """The stage that puts a corpus through the front end, and lists what it cannot read."""
        skip_bad = self.settings.skip_bad
        return self.cache.shared(_read, corpus, front_end, pooled, skip_bad, Unkeyed(self))


def _read(
    corpus: Corpus, front_end: FrontEnd, pooled: bool, skip_bad: bool, job: Job
) -> tuple[Shards[Clips], list[Problem]]:
    measured, problems = job.measure(corpus)
    clips, more = read_clips(measured, front_end, pooled, job.workers)
    tolerate(problems + more, corpus, skip_bad)
    return clips, problems + more


@contextmanager
def start_job(
    settings: Settings | Mapping[str, Any] | None, lexicon: Dictionary | None, lm: PathLike | None,
    jobs: int | None, cache: PathLike | None, scheduler: str | None = None,
) -> Iterator[Job]:  # fmt: skip
    chosen = Settings.of(settings)
    if cache is not None:
        check_writable(Path(cache, "any.stage"))
    normalize = Tokenizer(chosen.normalize_text, chosen.language).normalize_word
    entries = None if lexicon is None else read_entries(lexicon, normalize)
    ngrams = None if lm is None else read_arpa(lm, normalize)
    with start_workers(jobs, scheduler) as workers:
        yield Job(chosen, entries, ngrams, workers, Cache(None if cache is None else Path(cache)))


def as_corpus(
    source: Corpus | PathLike,
    pattern: str | None,
    tier: TierNames,
    job: Job,
    train: Corpus | None = None,
) -> Corpus:
    """Load a corpus, pass it through `transcribed`, and describe it to the user."""
    corpus = source if isinstance(source, Corpus) else Corpus.load(source, pattern, tier)
    note_inputs(corpus.files)
    corpus = transcribed(corpus, job, train)
    log.info("%s", describe(corpus))
    return corpus


def check_transcribed(corpus: Corpus) -> None:
    name = corpus.name or "the corpus"
    if not corpus:
        raise InputError(f"{name}: has no utterances")
    if bare := [each.source for each in corpus if each.text is None]:
        message = listing(name, [f"{path}: has no transcript" for path in bare])
        skip = "\nTo go on with the other recordings, add --set skip_bad=true"
        raise InputError(
            f"{message}\nPut the words in a .txt file beside each recording, use a folder per "
            "word, or say where the file names hold them, as in --pattern '{text}_*.wav'"
            + (skip if len(bare) < len(corpus) else "")
        )


def transcribed(corpus: Corpus, job: Job, train: Corpus | None = None) -> Corpus:
    """The corpus as it is trained on or scored: every utterance has a normalised transcript.

    Noises stay in the transcripts if the lexicon pronounces them. With `skip_bad`, utterances
    whose transcripts are empty or missing are left out. A test or development set is tokenized
    like `train`, which is this function's result for the training set.
    """
    kept = list(corpus)
    empty = [each for each in kept if not each.words]
    if job.settings.skip_bad and 0 < len(empty) < len(kept):
        skipped = [f"{each.source}: left out: has no transcript" for each in empty]
        log.warning("%s", listing(corpus.name or "the corpus", skipped))
        kept = [each for each in kept if each.words]
    texts = [utterance.text for utterance in kept if utterance.text]
    tokenized = tokenize_transcripts(texts, job.entries, job.ngrams, job.settings, train)
    for index, utterance in enumerate(kept):
        if utterance.text and tokenized[utterance.text] != utterance.text:
            kept[index] = replace(utterance, text=tokenized[utterance.text])
    corpus = Corpus(kept, corpus.name, corpus.layout, corpus.strays)
    check_transcribed(corpus)
    return corpus


def tolerate(problems: Sequence[Problem], corpus: Corpus, skip_bad: bool) -> None:
    """Refuse a corpus with unreadable audio, unless the user has said to go on without it."""
    if not problems:
        return
    message = listing(corpus.name or "the corpus", [problem.message for problem in problems])
    if len(problems) == len(corpus):
        raise InputError(message)
    if not skip_bad:
        raise InputError(f"{message}\nTo go on with the other recordings, add --set skip_bad=true")
    log.warning("%s", message)


def dev_in_training(count: int, dev: Corpus) -> str:
    return (
        f"{count} of the {len(dev)} development utterances overlap the training set, "
        "so the weights are chosen on audio that the models have seen."
    )
