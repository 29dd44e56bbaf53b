"""The conventional recogniser that every system starts from: it normalises, adapts and proposes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from deltaspeech.acoustic.algorithms.fmllr import Adapter
from deltaspeech.acoustic.algorithms.tying import SILENCE, Tying
from deltaspeech.acoustic.batch import AlignedBatch, Batch, SearchedBatch
from deltaspeech.acoustic.emissions.diagonal import Mixtures
from deltaspeech.acoustic.hmm import HMM
from deltaspeech.acoustic.protocol import Decoder
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.frontend.normalize import Normalizer
from deltaspeech.frontend.speech import FrontEnd
from deltaspeech.language.compile import compile_graphs
from deltaspeech.language.grammar import Grammar
from deltaspeech.language.letters import split_characters
from deltaspeech.language.lexicon import BACKGROUND, Lexicon
from deltaspeech.recognizer.background import Background, BackgroundRatios
from deltaspeech.recognizer.clips import Clips
from deltaspeech.runtime.ragged import Ragged
from deltaspeech.trellis.graphs import Graphs, Paths, Weights
from deltaspeech.trellis.lattices import Lattices
from deltaspeech.trellis.options import SearchOptions
from deltaspeech.trellis.truncation import allow_truncation

# With fewer frames than this, a group's normalisation says little about its speaker.
_SPEAKER_FRAMES = 500
_ADAPTING_MARGIN = 10.0  # of the lattices that adaptation chooses from, in grammar weights


@dataclass(frozen=True)
class AdaptedClips:
    """Clips with their statics normalised and adapted, and the paths that were adapted to."""

    clips: Clips
    statics: Ragged
    paths: Paths | None

    def batch(self, graphs: Graphs) -> Batch:
        batch = Batch(self.statics, graphs, self.clips.group)
        return batch if self.paths is None else batch.with_paths(self.paths)


@dataclass(frozen=True)
class SearchedClips(AdaptedClips):
    """Adapted clips with the lattices of the first pass that is to recognise them."""

    lattices: Lattices


@dataclass(frozen=True)
class TranscribedBatch(AlignedBatch):
    """A batch whose paths spell these utterances' transcripts."""

    utterances: tuple[Utterance, ...]

    def speakers(self) -> list[str | None]:
        return [self.utterances[u].speaker for u in self.paths.utterance]


def transcript_graphs(clips: Clips, lexicon: Lexicon, tying: Tying, pause: float) -> Graphs:
    """Each utterance's graph spells its transcript, all of whose words the lexicon must have."""
    distinct: dict[tuple[str, ...], int] = {}
    which = [distinct.setdefault(each.words, len(distinct)) for each in clips.utterances]
    grammar = Grammar.of_transcripts(
        [[lexicon.index[word] for word in words] for words in distinct]
    )
    return compile_graphs(grammar, lexicon, tying, pause).followed_by(np.array(which))


def _is_scant(statics: Ragged, group: np.ndarray) -> np.ndarray:
    """Return for each clip whether its group has too few frames to describe a speaker."""
    return np.bincount(group, statics.lengths)[group] < _SPEAKER_FRAMES


@dataclass(frozen=True)
class FirstPass:
    """`hmm` models adapted statics. If there is no adaptation, `unadapted` is None."""

    front_end: FrontEnd
    normalizer: Normalizer
    lexicon: Lexicon
    grammar: Grammar
    pause: float
    tying: Tying
    stay: np.ndarray  # (states,) self-loop probabilities
    hmm: HMM
    unadapted: HMM | None  # makes the first guess where there is too little audio to normalise
    passes: int  # of recognising and adapting
    weights: Weights
    search: SearchOptions
    noise: Mixtures | None = None  # the background's non-speech state
    truncation_cost: float | None = None  # nats for each state that a listed phrase ends without

    @cached_property
    def graphs(self) -> Graphs:
        graphs = compile_graphs(self.grammar, self.lexicon, self.tying, self.pause)
        return graphs.with_self_loops(self.stay)

    @cached_property
    def decoding_graphs(self) -> Graphs:
        """`graphs`, in which the last word of a listed phrase may be cut short."""
        if self.truncation_cost is None or not self.grammar.is_finite:
            return self.graphs
        return allow_truncation(self.graphs, self.truncation_cost)

    def with_decoding_graphs(self, graphs: Graphs) -> FirstPass:
        """Return a copy that searches `graphs`, and so does not compile its own."""
        copy = replace(self)
        vars(copy)["decoding_graphs"] = graphs
        return copy

    @cached_property
    def prefix_graphs(self) -> Graphs:
        """The graphs for endpointing, in which a path may end after any word."""
        if not self.grammar.has_nonfinal_nodes:
            return self.decoding_graphs
        return replace(self, grammar=self.grammar.allow_prefixes()).decoding_graphs

    @cached_property
    def background(self) -> Background:
        """The background for adapted statics."""
        units = [index for index, unit in enumerate(self.lexicon.units) if unit in BACKGROUND]
        is_labelled = np.isin(self.tying.state_unit, units)
        return Background(self.hmm, self.noise, self.silent, is_labelled)

    @cached_property
    def lone_background(self) -> Background:
        """The background for statics that are only normalised."""
        return replace(self.background, hmm=self.unadapted) if self.unadapted else self.background

    @property
    def silent(self) -> np.ndarray:
        return self.tying.state_unit == SILENCE

    @cached_property
    def adapter(self) -> Adapter:
        return Adapter(self.hmm, self.silent, self.normalizer.prior_frames)

    @property
    def decoder(self) -> Decoder:
        return Decoder(self.hmm, self.weights, self.search)

    @property
    def aligner(self) -> Decoder:
        return Decoder(self.hmm)

    def free(self, adapted: AdaptedClips) -> Batch:
        """The batch for recognition, which may follow any path that the grammar allows."""
        graphs = self.decoding_graphs.followed_by(np.zeros(len(adapted.statics)))
        if isinstance(adapted, SearchedClips):
            return SearchedBatch(adapted.statics, graphs, adapted.clips.group, adapted.lattices)
        return adapted.batch(graphs)

    def forced(self, adapted: AdaptedClips) -> Batch:
        """The batch for alignment, which must follow paths that spell its transcripts."""
        graphs = transcript_graphs(adapted.clips, self.lexicon, self.tying, self.pause)
        return adapted.batch(graphs.with_self_loops(self.stay))

    def adapt(self, clips: Clips) -> AdaptedClips:
        """Normalise, and adapt to what is recognised. No transcript is read."""
        normalized = self._normalized(clips)
        if self.unadapted is None:
            return normalized
        batch = self._adapted(self.free(normalized), self.decoder, self.passes)
        return AdaptedClips(clips, batch.statics, batch.paths)

    def compare_with_background(
        self, adapted: AdaptedClips, paths: Paths
    ) -> dict[int, BackgroundRatios]:
        """Score at most one path of each clip against the background, and key them by clip.

        A transform from little audio makes any sound resemble the words that it was fitted to, so
        such clips are scored without it.
        """
        is_scant = _is_scant(adapted.statics, adapted.clips.group)[paths.utterance]
        ratios: dict[int, BackgroundRatios] = {}
        for background, is_selected in (
            (self.lone_background, is_scant),
            (self.background, ~is_scant),
        ):
            if len(selected := np.flatnonzero(is_selected)):
                source = (
                    adapted if background is self.background else self._normalized(adapted.clips)
                )
                indices = paths.utterance[selected]
                scored = background.compare_paths(
                    source.statics.take(indices), paths.states.take(selected)
                )
                ratios.update(zip(indices.tolist(), scored))
        return ratios

    def align(self, clips: Clips) -> TranscribedBatch:
        """Normalise, adapt to the transcripts, and find their best paths."""
        batch = self.forced(self._normalized(clips))
        if self.unadapted is not None:
            batch = self._adapted(batch, self.aligner, 1)
        return TranscribedBatch(**vars(self.aligner.align(batch)), utterances=clips.utterances)

    def _normalized(self, clips: Clips) -> AdaptedClips:
        statics = self.normalizer.apply(clips.statics, clips.active, clips.group)
        return AdaptedClips(clips, statics, None)

    def _adapted(self, batch: Batch, decoder: Decoder, passes: int) -> AlignedBatch:
        """Search once, then estimate fMLLR transforms and rescore its lattices in turn."""
        assert self.unadapted is not None
        lengths = batch.statics.lengths
        scant = _is_scant(batch.statics, batch.group)
        margin = _ADAPTING_MARGIN * decoder.weights.scale if passes > 1 else 0.0
        parts = [
            (own, replace(decoder, model=model).lattices(batch.take(own), margin))
            for model, chosen in ((self.unadapted, scant), (self.hmm, ~scant))
            if len(own := np.flatnonzero(chosen))
        ]
        found = Lattices.join(parts, lengths)
        return self.adapter.adapt_within(batch, found, decoder.weights, passes)

    @cached_property
    def _unspoken(self) -> frozenset[str]:
        return frozenset(word for word in self.lexicon.words if not self.lexicon.is_spoken(word))

    def words(self, paths: Paths, path: int) -> tuple[str, ...]:
        """What a path says aloud."""
        said = (self.lexicon.words[word] for word in paths.label_sequence(path))
        return tuple(word for word in said if word not in self._unspoken)

    def split_tokens(self, words: Sequence[str]) -> tuple[str, ...]:
        """Return what errors are counted in: characters in scripts without spaces, else words.

        The labels of an isolated-word grammar stay whole in every script.
        """
        return tuple(words) if self.grammar.is_isolated else split_characters(words)

    def distinct(self, paths: Paths) -> dict[tuple[str, ...], int]:
        """For one utterance's paths, the first that says each text."""
        return {self.words(paths, path): path for path in reversed(range(len(paths)))}
