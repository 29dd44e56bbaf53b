"""A trained recogniser: front end, lexicon, grammar and acoustic model in one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, is_dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from deltaspeech.acoustic.protocol import Model
from deltaspeech.corpus.headers import MAX_SECONDS
from deltaspeech.corpus.tiers import TierNames
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.language.extension import Dictionary
from deltaspeech.recognizer.background import train_noise_model
from deltaspeech.recognizer.confidence import DEFAULT_CALIBRATION, Calibration
from deltaspeech.recognizer.destination import claim_model
from deltaspeech.recognizer.explaining import as_trajectory, explain_heard, explain_text
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.recognizer.inputs import Audio, Inputs, as_given, gather, is_array
from deltaspeech.recognizer.live import RecognitionStream
from deltaspeech.recognizer.model_file import read_tree, write_tree
from deltaspeech.recognizer.overrides import Phrases, with_language, with_search
from deltaspeech.recognizer.recordings import (
    LONGEST_RECORDING,
    transcribe_files,
    transcribe_recordings,
)
from deltaspeech.recognizer.results import ALTERNATIVES, Explanation, Recognition, failure, renamed
from deltaspeech.recognizer.segments import typical_states
from deltaspeech.recognizer.transcriber import Transcriber
from deltaspeech.recognizer.transcripts import prepare_text
from deltaspeech.recognizer.validation import check_parts
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.outputs import guarding
from deltaspeech.runtime.validation import check_types
from deltaspeech.trellis.graphs import Weights

if TYPE_CHECKING:
    from deltaspeech.recognizer.aligner import Alignment


@dataclass(frozen=True, repr=False)
class Recognizer:
    """Made by `train` or `load`.

    Audio is a path, or samples with their `sample_rate`: int16, int32, or floats in [-1, 1].
    """

    system: str
    first_pass: FirstPass
    model: Model
    weights: Weights
    normalize_text: bool  # whether transcripts were normalised in training
    calibration: Calibration | None = None

    def __repr__(self) -> str:
        needs = self.first_pass.front_end.needs
        return f"<Recognizer {self.system}: {len(self.vocabulary)} words, for {needs}>"

    @property
    def sample_rate(self) -> int:
        return self.first_pass.front_end.sample_rate

    @property
    def vocabulary(self) -> list[str]:
        """The words that the grammar can produce."""
        lexicon = self.first_pass.lexicon
        words = {lexicon.words[word] for word in self.first_pass.grammar.vocabulary}
        return sorted(filter(lexicon.is_spoken, words))

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write a model file. Only with `force` does it replace a file that is not a model."""
        if not is_dataclass(self.model):
            raise InputError(f"{self.system}: to be saved, a model must be a dataclass of arrays")
        with guarding(force=force), claim_model(path).replacing():
            write_tree(path, self)

    def using(
        self,
        *,
        lexicon: Dictionary | None = None,
        lm: PathLike | None = None,
        phrases: Phrases | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Recognizer:
        """A recogniser with the same acoustic model, which listens for other things.

        Parameters
        ----------
        lexicon
            Pronunciations, which take the place of the model's own and of guesses.
        lm, phrases
            An ARPA language model, or the only sentences that may be heard: a file with one on
            each line, or a list of strings.
        settings
            ``search.*`` settings, such as ``{"search.beam": 400}``.
        """
        first_pass = with_search(self.first_pass, settings or {})
        first_pass = with_language(first_pass, self.normalize_text, lexicon, lm, phrases)
        calibration = self.calibration
        if calibration and first_pass.grammar is not self.first_pass.grammar:
            # The error rates belong to the old grammar, and so do the odds of whole sentences.
            calibration = replace(calibration, error_rates=None)
            if first_pass.grammar.is_finite and not self.first_pass.grammar.is_finite:
                calibration = DEFAULT_CALIBRATION
        return replace(self, first_pass=first_pass, calibration=calibration)

    def recognize(self, audio: Audio, sample_rate: int | None = None) -> str:
        """The words in one recording: none, if the background model fits it better."""
        found = self._transcribe_one(audio, sample_rate, 0.0)
        if found.error:
            raise InputError(found.error)
        return found.text

    def transcribe(
        self,
        inputs: Inputs | ArrayLike,
        sample_rate: int | None = None,
        *,
        reject: float = 0.0,
        pattern: str | None = None,
        tier: TierNames = None,
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> list[Recognition]:
        """A result, with confidence and word times, for each utterance or file, or for one array.

        A recording of several utterances is cut at its pauses, and its result has one for each in
        `stretches`. There are no words where the background model wins, or under a confidence of
        `reject`. A labelled speaker's utterances share their adaptation; any other result depends
        on its own audio alone. Transcripts are ignored.
        """
        _check_reject(reject)
        given: Any = inputs
        if is_array(inputs, sample_rate):
            return [self._transcribe_one(given, sample_rate, reject)]
        utterances, ids, unreadable = gather(given, pattern, tier)
        results = transcribe_files(self._transcriber, utterances, reject, jobs, scheduler)
        return [*map(renamed, results, ids), *(failure(*pair) for pair in unreadable)]

    def stream(self, sample_rate: int, *, reject: float = 0.0) -> RecognitionStream:
        """For live audio: `push(samples)` and `flush()` return the utterances that have ended."""
        _check_reject(reject)
        return RecognitionStream(self._transcriber, sample_rate, reject)

    def align(
        self,
        utterances: Iterable[Utterance],
        jobs: int | None = None,
        scheduler: str | None = None,
        *,
        lexicon: Dictionary | None = None,
        language: str | None = None,
    ) -> "list[Alignment]":  # noqa: UP037  # `inspect.signature` would evaluate the lazy import.
        """The first pass's times for each transcript's words and units, in the corpus's order.

        The pronunciations of `lexicon`, and the transcripts' `language`, replace the model's own.
        """
        from deltaspeech.recognizer.aligner import align_utterances  # slow to import

        alignments, _ = align_utterances(
            self.first_pass, self.normalize_text, utterances, lexicon, language, jobs, scheduler
        )
        return alignments

    def explain(
        self, audio: Audio, text: str | None = None, sample_rate: int | None = None
    ) -> Explanation:
        """The best path, or the best for `text`, with its Gaussians, trajectory and scores."""
        return self.explain_candidates(audio, 1, text, sample_rate)[0]

    def explain_candidates(
        self,
        audio: Audio,
        n: int = ALTERNATIVES,
        text: str | None = None,
        sample_rate: int | None = None,
    ) -> list[Explanation]:
        """`explain` for up to n different texts, in this system's order.

        Without `text`, a recording that is cut into several stretches has one explanation: their
        best paths, end to end.
        """
        given = as_given(audio, sample_rate, self.first_pass, MAX_SECONDS)
        if text is None:
            return explain_heard(self._transcriber, given, n)
        speller, text = prepare_text(self.first_pass, self.normalize_text, text)
        return explain_text(self._transcriber, given, speller, text, n)

    def generate(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """The (T, D) mean trajectory of a text and its variances, in the normalised statics.

        Each word has its first pronunciation, and each state its mean duration.
        """
        first_pass, text = prepare_text(self.first_pass, self.normalize_text, text)
        model = as_trajectory(self.first_pass, self.model)
        states = typical_states(first_pass, text.split())
        mean, covariances = model.experts.moments(model.hmm.mixtures.heaviest[states])
        return mean, covariances[:, 0]

    @property
    def _transcriber(self) -> Transcriber:
        return Transcriber(self.first_pass, self.model, self.weights, self.calibration)

    def _transcribe_one(self, audio: Audio, sample_rate: int | None, reject: float) -> Recognition:
        given = as_given(audio, sample_rate, self.first_pass, LONGEST_RECORDING)
        recording = given.utterance, given.segments()
        return transcribe_recordings(self._transcriber, [[recording]], reject)[0]


def _check_reject(reject: float) -> None:
    if not 0 <= reject <= 1:
        raise InputError(f"reject: expected a confidence from 0 to 1, got {reject}")


def load(path: PathLike) -> Recognizer:
    """Open a model file."""
    recognizer = read_tree(path)
    if not isinstance(recognizer, Recognizer):
        raise InputError(f"{path}: a deltaspeech file, but not a model")
    try:
        check_types(recognizer)
        check_parts(recognizer.first_pass, recognizer.model, recognizer.weights)
        if recognizer.calibration:
            recognizer.calibration.check_stored()
    except InputError as error:
        raise InputError(f"{path}: the model has been altered or damaged ({error})") from None
    first_pass = recognizer.first_pass
    if first_pass.noise is None:  # Formats 1 to 3 did not store it.
        noise = train_noise_model(
            first_pass.front_end, first_pass.normalizer, first_pass.hmm.windows
        )
        recognizer = replace(recognizer, first_pass=replace(first_pass, noise=noise))
    return recognizer
