"""Finding the times of transcripts' words and units, in recordings of any length.

A clip is first forced to follow all of its words. If it fits them badly, is long, or has a word
without a pronunciation, it is cut into passages that match their text, and those are forced.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from deltaspeech.corpus.corpus import Corpus
from deltaspeech.corpus.headers import Measured, measure
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.formats.subtitles import Cue
from deltaspeech.language.extension import Dictionary, guesses_of, warn_of_guesses
from deltaspeech.language.lexicon import SPOKEN_NOISE, Lexicon, unknown_words
from deltaspeech.language.tokenizer import Tokenizer
from deltaspeech.recognizer.first_pass import FirstPass
from deltaspeech.recognizer.forced import force_clips
from deltaspeech.recognizer.passages import LONGEST_CLIP, Mismatch, Passages, cut_utterances
from deltaspeech.recognizer.recordings import LONGEST_RECORDING
from deltaspeech.recognizer.results import Recognition, failure
from deltaspeech.recognizer.segments import Segment
from deltaspeech.recognizer.transcripts import prepare_transcripts
from deltaspeech.runtime.shards import Workers, start_workers

_MIN_CONCLUSIVE_SECONDS = 8.0  # in a shorter clip, a correct transcript may fit as chance does


@dataclass(frozen=True)
class Alignment(Recognition):
    """`text` and `words` hold those of a transcript's words that are spoken."""

    mismatches: tuple[Mismatch, ...] = ()
    guesses: tuple[tuple[str, str], ...] = ()  # the words that no dictionary had, and their units

    def record(self, *fields: str) -> dict[str, Any]:
        mismatches = [each._asdict() for each in self.mismatches]
        own = {"mismatches": mismatches} if "mismatches" in fields else {}
        return super().record(*fields) | own


def align_utterances(
    first_pass: FirstPass, normalize: bool, utterances: Iterable[Utterance],
    dictionary: Dictionary | None, language: str | None, jobs: int | None, scheduler: str | None,
) -> tuple[list[Alignment], Tokenizer]:  # fmt: skip
    """Return a result for each utterance, in order, and the tokenizer of their transcripts.

    Times count from the utterance's start.
    """
    corpus = Corpus(utterances)
    first_pass, texts, tokenizer = prepare_transcripts(
        first_pass, normalize, (each.text or "" for each in corpus), dictionary, language
    )
    listed = [replace(each, text=each.text and texts[each.text]) for each in corpus]
    lexicon = first_pass.lexicon
    causes = {each.id: cause for each in listed if (cause := _obstacle(each, lexicon))}
    words = {word for each in listed if each.id not in causes for word in each.words}
    guesses = guesses_of(lexicon, words) | dict.fromkeys(words - lexicon.index.keys(), SPOKEN_NOISE)
    warn_of_guesses(guesses)
    with start_workers(jobs, scheduler) as workers:
        measured, problems = measure((e for e in listed if e.id not in causes), LONGEST_RECORDING)
        found = _align(measured, first_pass, workers)
    causes |= dict(problems)
    alignments = [
        replace(
            found.get(each.id) or _as_alignment(failure(each, causes[each.id])),
            guesses=tuple((w, guesses[w]) for w in sorted(guesses.keys() & each.words)),
        )
        for each in listed
    ]
    return alignments, tokenizer


def moved[Timed: (Segment, Mismatch, Cue)](items: Iterable[Timed], seconds: float) -> list[Timed]:
    """Return the same items, `seconds` later."""
    return [
        each._replace(start=round(each.start + seconds, 6), end=round(each.end + seconds, 6))
        for each in items
    ]


def _obstacle(utterance: Utterance, lexicon: Lexicon) -> str:
    """Return why an utterance cannot be aligned, or an empty string."""
    if utterance.text is None:
        return f"{utterance.source}: has no transcript"
    if utterance.words and lexicon.index.keys().isdisjoint(utterance.words):
        return f"{utterance.source}: {unknown_words(sorted(set(utterance.words)), 'the model')}"
    return ""


def _align(
    measured: Sequence[Measured], first_pass: FirstPass, workers: Workers
) -> dict[str, Alignment]:
    """Force the short clips, cut the rest and those that fit badly, and force their passages."""
    known = first_pass.lexicon.index.keys()
    clips = [e for e in measured if e.seconds <= LONGEST_CLIP and known >= set(e.utterance.words)]
    forced, poor = force_clips(clips, first_pass, workers)
    found = {name: _as_alignment(each) for name, each in forced.items()}
    rest = {
        e.utterance.id: e
        for e in measured
        if e.utterance.id in poor or e.utterance.id not in forced
    }
    if not rest:
        return found

    cut, problems = cut_utterances(list(rest.values()), first_pass, workers)
    found |= {name: _as_alignment(failure(rest[name].utterance, why)) for name, why in problems}
    weak_names = [name for name in cut if _is_weak_match(rest[name], forced.get(name), cut[name])]
    for name in weak_names:
        found[name] = _judge_weak_match(rest[name], forced.get(name), cut.pop(name))
    cut = {name: each for name, each in cut.items() if each.mismatches or name not in forced}
    parts = [
        rest[name]._replace(utterance=clip, seconds=(clip.end or 0.0) - clip.start)
        for name, each in cut.items()
        for clip in each.clips
    ]
    aligned = force_clips(parts, first_pass, workers)[0]
    for name, passages in cut.items():
        own = [aligned[clip.id] for clip in passages.clips]
        found[name] = _joined(rest[name], passages, own, forced.get(name), first_pass)
    return found


def _is_weak_match(item: Measured, forced: Recognition | None, passages: Passages) -> bool:
    """Return whether the passages are too likely to be chance matches to be aligned.

    `forced` is the alignment of the whole clip, if it has one. Plausible passages are enough for a
    short clip, and for one that cannot be forced because it has spoken noise.
    """
    if passages.is_significant or not item.utterance.words:
        return False
    return not (passages.is_plausible and (item.seconds < _MIN_CONCLUSIVE_SECONDS or not forced))


def _judge_weak_match(item: Measured, forced: Recognition | None, passages: Passages) -> Alignment:
    """Mark a clip as doubtful if the evidence is inconclusive, and fail any other utterance."""
    utterance = item.utterance
    fits_throughout = passages.is_plausible and not passages.mismatches
    if forced and forced.error:
        return _as_alignment(forced)
    if forced and (fits_throughout or item.seconds < _MIN_CONCLUSIVE_SECONDS):
        doubt = Mismatch("doubtful", 0.0, round(item.seconds, 6), utterance.text or "")
        return replace(_as_alignment(forced), mismatches=(doubt,))
    cause = "none of the transcript was found in the audio: it fits no better than random words"
    return _as_alignment(failure(utterance, f"{utterance.source}: {cause}"))


def _joined(
    item: Measured, passages: Passages, parts: Sequence[Recognition], forced: Recognition | None,
    first_pass: FirstPass,
) -> Alignment:  # fmt: skip
    """One alignment from the passages'. `forced` is that of the whole clip, if it has one."""
    utterance, done = item.utterance, [each for each in parts if not each.error]
    if not done and utterance.words:
        return _judge_weak_match(item, forced, passages)
    words, mismatches = list(passages.noises), list(passages.mismatches)
    units = [each._replace(label=SPOKEN_NOISE) for each in words]
    fit, frames = float(passages.fits.sum()), float(len(passages.fits))
    for clip, part in zip(passages.clips, parts):
        offset = clip.start - utterance.start
        if part.error:
            whole_clip = Mismatch("unspoken", clip.start, clip.end or 0.0, clip.text or "")
            mismatches += moved([whole_clip], -utterance.start)
        words += moved(part.words, offset)
        units += moved(part.units, offset)
        own = sum(unit.end - unit.start for unit in part.units) / first_pass.front_end.hop
        fit, frames = fit + (part.score or 0.0) * own, frames + own
    # A clip keeps the score of its whole transcript, which is what shows a wrong one.
    score = forced.score if forced and not forced.error else fit / max(frames, 1.0)
    text = " ".join(word.label for word in _in_order(words))
    confidence = forced.confidence if forced else fmean([e.confidence for e in parts] or [0.0])
    return Alignment(
        utterance.id, utterance.path, text, confidence, score, _in_order(words), _in_order(units),
        ((text, 1.0),), mismatches=tuple(sorted(mismatches, key=lambda each: each.start)),
    )  # fmt: skip


def _in_order(segments: Iterable[Segment]) -> tuple[Segment, ...]:
    """Sort segments, and trim any that rounding has let overlap the next passage's first."""
    ordered = sorted(segments, key=lambda each: each.start)
    limits = [each.start for each in ordered[1:]] + [float("inf")]
    return tuple(each._replace(end=min(each.end, limit)) for each, limit in zip(ordered, limits))


def _as_alignment(found: Recognition) -> Alignment:
    return Alignment(**vars(found))
