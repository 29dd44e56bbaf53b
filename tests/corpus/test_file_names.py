import unicodedata

import pytest

from deltaspeech.corpus.corpus import Corpus

# The recording is wav/józef/하나.wav.
LAYOUTS = {
    "list.csv": {"list.csv": "path,text\nwav/józef/하나.wav,one"},
    "list.jsonl": {"list.jsonl": '{"path": "wav/józef/하나.wav", "text": "one"}'},
    "list.txt": {"list.txt": "wav/józef/하나|one"},
    "data": {"data/wav.scp": "a wav/józef/하나.wav", "data/text": "a one"},
    "words.mlf": {"words.mlf": '#!MLF!#\n"*/józef/하나.lab"\none\n.'},
    "etc/x.fileids": {"etc/x.fileids": "józef/하나", "etc/x.transcription": "one (하나)"},
    "wav": {"wav/józef/하나.txt": "one"},
    "": {"txt/józef/하나.en.srt": "1\n00:00:00,000 --> 00:00:01,000\none"},
}


@pytest.mark.parametrize("source", LAYOUTS)
@pytest.mark.parametrize(("audio_form", "text_form"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_file_names_match_in_any_normal_form(lay, source, audio_form, text_form):
    files = {
        unicodedata.normalize(text_form, name): unicodedata.normalize(text_form, content)
        for name, content in LAYOUTS[source].items()
    }
    audio_name = unicodedata.normalize(audio_form, "wav/józef/하나.wav")
    directory = lay(files | {audio_name: 1})
    (utterance,) = Corpus.load(directory / source)
    assert utterance.text == "one"
    assert utterance.path.samefile(directory / audio_name)


def test_kaldi_ids_are_joined_in_any_normal_form(lay):
    files = {"a.wav": 1, "wav.scp": "e\u0301 a.wav", "segments": "o\u0301 é 0 1", "text": "ó one"}
    assert [(item.id, item.text) for item in Corpus.load(lay(files))] == [("o\u0301", "one")]


def test_pattern_matches_in_any_normal_form(lay):
    corpus = Corpus.load(lay({"se\u0301ance_oui.wav": ""}), "séance_{text}.wav")
    assert corpus[0].text == "oui"
