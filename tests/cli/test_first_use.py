"""What a newcomer types first."""

import json
import shlex
import shutil

import pytest

from deltaspeech.cli import COMMANDS, app


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_on_one_line_each_that_parse(cli, name):
    lines = [line.strip() for line in cli(name, "--help").out.splitlines()]
    examples = [line for line in lines if line.startswith(f"deltaspeech {name} ")]
    command = app.commands[name]
    assert examples and set(examples) <= {line.strip() for line in command.help.splitlines()}
    for example in examples:
        command.make_context(name, shlex.split(example)[2:])


def test_the_list_of_commands_cuts_no_summary_short(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert "..." not in cli("--help").out.partition("Commands:")[2]


def test_folds_may_be_the_speakers(cli, demo, tmp_path, write_manifest):
    two = demo[0].filter(lambda each: each.speaker in demo[0].speakers[:2])
    arguments = "compare", write_manifest(tmp_path / "a.csv", two), "-o", tmp_path
    status, _, err = cli(*arguments, "--folds", "few")
    assert status == 2 and "a number or 'speakers'" in err
    cli(*arguments, "--folds", "speakers", "--systems", "hmm", "--set", "lm_weight=14")
    results = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))
    assert results["split"] == "Cross-validated by speaker: 50 utterances in 2 folds."


@pytest.mark.parametrize("name", ["feats.csv", "feats.MAT"])
def test_a_file_name_in_another_format_does_not_become_a_folder(cli, demo, tmp_path, name):
    status, _, err = cli("features", demo[1][0].path, "-o", tmp_path / name)
    assert status == 2 and ".npy" in err
    assert not list(tmp_path.iterdir())


def test_the_folder_above_the_recordings_is_flagged_as_one_word(cli, demo, tmp_path):
    (tmp_path / "recordings").mkdir()
    shutil.copy(demo[1][0].path, tmp_path / "recordings")
    assert "the only word" in cli("info", tmp_path).out


def test_a_flat_folder_is_not_said_to_have_a_folder_per_speaker(cli, demo, tmp_path):
    shutil.copy(demo[1][0].path, tmp_path / "a.flac")
    (tmp_path / "a.txt").write_text("one")
    assert "(a transcript beside each recording)" in cli("info", tmp_path).out
