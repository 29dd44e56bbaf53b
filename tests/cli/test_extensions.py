import pytest
import soundfile

import deltaspeech as ds


def test_generate_writes_the_format_of_the_extension(cli, demo_model, tmp_path):
    assert cli("generate", demo_model, "one", "-o", tmp_path / "a.flac").status == 0
    assert soundfile.info(tmp_path / "a.flac").format == "FLAC"
    status, _, err = cli("generate", demo_model, "one", "-o", tmp_path / "a.txt")
    assert status == 2 and "not written as .txt" in err


def test_model_is_not_saved_under_another_formats_extension(demo_model, tmp_path):
    with pytest.raises(ds.InputError, match=r"not written as \.onnx"):
        ds.load(demo_model).save(tmp_path / "a.onnx")


def test_videos_in_a_directory_are_recordings(tmp_path):
    names = ["a.MOV", "b.mkv", "c.avi", "d.mts"]
    for name in names:
        (tmp_path / name).touch()
    assert [utterance.path.name for utterance in ds.Corpus.load(tmp_path)] == names
