"""A set of utterances."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import overload

from deltaspeech.corpus.headers import clip_overshoots
from deltaspeech.corpus.layouts import read_layout
from deltaspeech.corpus.text import normalize_text
from deltaspeech.corpus.tiers import TierNames, TierSelection
from deltaspeech.corpus.utterance import Utterance
from deltaspeech.errors import InputError
from deltaspeech.formats.features import check_feature_sets
from deltaspeech.runtime.files import PathLike
from deltaspeech.runtime.inputs import note_inputs, noting_inputs


@dataclass(frozen=True, init=False, repr=False)
class Corpus(Sequence[Utterance]):
    """An immutable sequence of utterances with unique ids. No audio is decoded until it is used."""

    utterances: tuple[Utterance, ...]
    name: str
    layout: str = field(compare=False)  # how `load` understood the path
    strays: tuple[str, ...] = field(compare=False)  # recordings that it found and left out
    sources: tuple[Path, ...] = field(compare=False)  # the lists and transcripts that it read

    def __init__(
        self,
        utterances: Iterable[Utterance],
        name: str = "",
        layout: str = "",
        strays: tuple[str, ...] = (),
        sources: Iterable[Path] = (),
    ) -> None:
        by_id: dict[str, Utterance] = {}
        for utterance in utterances:
            if utterance.id in by_id:
                first = by_id[utterance.id].path
                raise InputError(f"{first} and {utterance.path} have the same id, {utterance.id}")
            by_id[utterance.id] = utterance
        object.__setattr__(self, "utterances", tuple(by_id.values()))
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "layout", layout)
        object.__setattr__(self, "strays", strays)
        object.__setattr__(self, "sources", tuple(sources))

    @classmethod
    def load(cls, path: PathLike, pattern: str | None = None, tier: TierNames = None) -> Corpus:
        """Read a manifest, a Kaldi or Sphinx corpus, a tree of recordings, or one recording.

        Transcripts are kept as they are written; see `normalized`.

        Parameters
        ----------
        path
            The corpus: a file or a directory.
        pattern
            Where a directory's paths hold the labels, as in ``"{speaker}/{text}_*.wav"``.
        tier
            The name or names of the annotation tiers to read, or the tag of subtitles such as
            ``talk.en.vtt``. ``*`` is a wildcard. Required where tiers cover the same times.
        """
        selection = TierSelection(tier)
        with noting_inputs() as read:
            layout, utterances, strays = read_layout(Path(path), pattern, selection)
        selection.check_names(path)
        check_feature_sets(utterance.path for utterance in utterances)
        note_inputs(sources := dict.fromkeys(Path(each).absolute() for each in read))
        return cls(clip_overshoots(utterances), str(Path(path)), layout, strays, sources)

    def normalized(self, language: str | None = None) -> Corpus:
        """Return the corpus with `normalize_text` for `language` applied to every transcript."""
        distinct = {utterance.text for utterance in self}
        texts = {text: text and normalize_text(text, language) for text in distinct}
        changed = (e if texts[e.text] == e.text else replace(e, text=texts[e.text]) for e in self)
        return Corpus(changed, self.name, self.layout, self.strays, self.sources)

    @property
    def speakers(self) -> list[str]:
        """The speaker labels that occur, sorted."""
        return sorted({each.speaker for each in self if each.speaker is not None})

    @property
    def files(self) -> list[Path]:
        """The recordings, and the lists and transcripts that the corpus was read from."""
        return [*self.sources, *(each.path for each in self)]

    def filter(self, predicate: Callable[[Utterance], object]) -> Corpus:
        return Corpus(filter(predicate, self), self.name, sources=self.sources)

    def __add__(self, other: Corpus) -> Corpus:
        names = dict.fromkeys(name for name in (self.name, other.name) if name)
        sources = dict.fromkeys(self.sources + other.sources)
        return Corpus((*self, *other), " + ".join(names), sources=sources)

    def __len__(self) -> int:
        return len(self.utterances)

    def __iter__(self) -> Iterator[Utterance]:
        return iter(self.utterances)

    @overload
    def __getitem__(self, index: int) -> Utterance: ...
    @overload
    def __getitem__(self, index: slice) -> Corpus: ...
    def __getitem__(self, index: int | slice) -> Utterance | Corpus:
        if isinstance(index, slice):
            return Corpus(self.utterances[index], self.name, sources=self.sources)
        return self.utterances[index]

    def __repr__(self) -> str:
        return f"<Corpus {self.name!r}: {len(self)} utterances, {len(self.speakers)} speakers>"
