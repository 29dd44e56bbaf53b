import json
import shutil

import pytest

import deltaspeech as ds


@pytest.fixture
def annotated_directory(demo, tmp_path):
    """Twelve demo recordings, each with an ELAN export of a transcript and a reference tier."""
    directory = tmp_path / "corpus"
    directory.mkdir()
    for index, utterance in enumerate(demo[0][:12]):
        shutil.copy(utterance.path, directory / f"{index}.flac")
        samples, sample_rate = utterance.read()
        times = f"0.0\t{len(samples) / sample_rate:.2f}"
        rows = f"ref\tann\t{times}\tstory.{index}\ntx\tann\t{times}\t{utterance.text}\n"
        (directory / f"{index}.txt").write_text(rows)
    return directory


@pytest.mark.parametrize("command", ["info", "recognize", "align", "train", "compare"])
def test_command_asks_for_a_tier_and_passes_it_on(
    cli, demo_model, annotated_directory, tmp_path, command
):
    arguments = [command, *[demo_model] * (command in ("recognize", "align")), annotated_directory]
    if command in ("align", "train", "compare"):
        arguments += ["-o", tmp_path / "out"]
    status, _, stderr = cli(*arguments)
    assert status == 2 and "choose the transcript with --tier" in stderr
    status, _, stderr = cli(*arguments, "--tier", "tx", "--tier", "absent")
    assert status == 2 and "has no tier 'absent'" in stderr


def test_align_reads_the_selected_tier(cli, demo, demo_model, annotated_directory, tmp_path):
    assert (
        cli("align", demo_model, annotated_directory, "--tier", "tx", "-o", tmp_path / "a")[0] == 0
    )
    record = json.loads((tmp_path / "a/scores.jsonl").read_text().splitlines()[0])
    assert record["text"] == demo[0][0].text


def test_features_cuts_a_directory_by_tier(cli, annotated_directory, tmp_path):
    assert cli("features", annotated_directory, "--tier", "tx", "-o", tmp_path / "out")[0] == 0
    assert (tmp_path / "out/0@0.000.npy").exists()


def test_recognition_does_not_require_a_readable_transcript(demo, demo_model, tmp_path, caplog):
    shutil.copy(demo[0][0].path, tmp_path / "a.flac")
    (tmp_path / "a.eaf").write_text("<xml/>")
    (result,) = ds.load(demo_model).transcribe(tmp_path)
    assert result.text == demo[0][0].text
    assert "a.eaf" in caplog.text
