"""Corpora with their lists in ``etc/`` and their audio in ``wav/``: SphinxTrain's and Festvox's."""

import os
import re
from pathlib import Path, PurePosixPath

from deltaspeech.corpus.folders import audio_by_stem, is_audio, normalize_name
from deltaspeech.corpus.lines import numbered_lines
from deltaspeech.corpus.path_labels import remove_word_speakers
from deltaspeech.corpus.problems import Faults
from deltaspeech.corpus.utterance import Found, Utterance, escape_id
from deltaspeech.errors import InputError

PROMPTS = "txt.done.data"

_MARKERS = ("<s>", "</s>", "<sil>")
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_PROMPT = re.compile(r'\(\s*(\S+)\s+"(.*)"\s*\)')


def read_sphinx(lists: list[Path]) -> Found:
    """Read some ``.fileids`` of one tree, each joined by id to its transcription."""
    audio, faults, utterances = _Audio(lists[0]), Faults(), dict[str, Utterance]()
    for fileids in lists:
        transcription = fileids.with_suffix(".transcription")
        texts = _transcripts(transcription, faults) if transcription.exists() else {}
        listed = set()
        for number, line in numbered_lines(fileids):
            with faults.at(fileids, number):
                written = PurePosixPath(line.replace("\\", "/"))
                if not written.name:
                    raise InputError(f"expected a path below wav/, got {line!r}")
                stem = written.with_suffix("") if is_audio(written.name) else written
                if stem in listed:
                    raise InputError(f"{stem} is listed twice")
                listed.add(stem)
                # Where a name recurs in each speaker's folder, transcripts give the whole path.
                name = str(stem) if normalize_name(str(stem)) in texts else stem.name
                text, speaker = texts.get(normalize_name(name)), stem.parent.name or None
                new = Utterance(escape_id(name), audio.find(str(stem)), text, speaker)
                if (old := utterances.setdefault(name, new)).path != new.path:
                    raise InputError(f"{old.path} has the id {name} too")
                if texts and text is None:
                    raise InputError(f"{transcription.name} has no line that ends in ({name})")
    faults.check(lists[0].parent)
    if not utterances:
        raise InputError(f"{lists[0]}: the file is empty")
    layout = f"Sphinx, {' + '.join(fileids.name for fileids in lists)}"
    return Found(layout, remove_word_speakers(list(utterances.values())))


def read_festvox(prompts: Path) -> Found:
    """Read lines of ``( id "text" )``, all by the speaker that the tree is named after."""
    audio, faults, utterances = _Audio(prompts), Faults(), []
    for number, line in numbered_lines(prompts):
        with faults.at(prompts, number):
            if not (match := _PROMPT.fullmatch(line)):
                raise InputError(f'expected ( id "text" ), got {line[:60]!r}')
            text = " ".join(match[2].replace('\\"', '"').split())
            speaker = audio.folder.parent.name
            utterances.append(Utterance(match[1], audio.find(match[1]), text, speaker))
    faults.check(prompts)
    if not utterances:
        raise InputError(f"{prompts}: the file is empty")
    return Found("Festvox prompts", utterances)


class _Audio:
    """The files in the ``wav`` beside a list's folder, by their paths without extension."""

    def __init__(self, listing: Path) -> None:
        self.folder = Path(os.path.abspath(listing)).parent.parent / "wav"
        self.paths = audio_by_stem(self.folder)

    def find(self, stem: str) -> Path:
        """Return the file's path. A missing one is reported later, with other unreadable audio."""
        return self.paths.get(normalize_name(stem), self.folder / f"{stem}.wav")


def _transcripts(path: Path, faults: Faults) -> dict[str, str]:
    texts: dict[str, str] = {}
    for number, line in numbered_lines(path):
        with faults.at(path, number):
            text, bracket, name = line.rpartition("(")
            if not bracket or not name.endswith(")"):
                raise InputError(f"expected words and then (id), got {line[:60]!r}")
            if (name := normalize_name(name[:-1].strip())) in texts:
                raise InputError(f"{name} has a transcript already")
            words = (_VARIANT.sub("", w) for w in text.split() if w.lower() not in _MARKERS)
            texts[name] = " ".join(words)
    return texts
