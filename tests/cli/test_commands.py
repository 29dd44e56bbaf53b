import json

import pytest


def test_recognize_prints_ids_and_words_or_json(cli, demo_model, demo):
    clip = demo[1][0]
    status, out, _ = cli("recognize", demo_model, clip.path)
    assert (status, out.split()[1:]) == (0, list(clip.words))
    record = json.loads(cli("recognize", demo_model, clip.path, "--json").out)
    assert (record["id"], record["path"], record["text"]) == (
        out.split()[0],
        str(clip.path),
        clip.text,
    )


def test_recognize_goes_on_past_bad_files_and_lists_them(cli, demo_model, demo, tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "junk.wav").write_bytes(b"not audio" * 50)
    bad = [tmp_path / name for name in ("empty.wav", "junk.wav", "gone.wav", "gone.csv")]
    status, out, err = cli("recognize", demo_model, *bad, demo[1][0].path)
    assert (status, len(out.splitlines())) == (2, 1)
    assert all(str(path) in err for path in bad)


def test_score_shows_three_scores_that_add_up(cli, demo_model, demo):
    record = json.loads(cli("score", demo_model, demo[1][0].path, "--json").out)
    assert record["normalized"] == pytest.approx(record["independent"] - record["log_z"])
    status, _, err = cli("score", demo_model, demo[1][0].path, "--text", "one eleven")
    assert status == 2 and "eleven" in err


@pytest.mark.parametrize("content", [None, b"", b"\x00\xffjunk"])
@pytest.mark.parametrize("command", ["recognize", "score", "train", "compare"])
def test_a_bad_model_or_manifest_is_named_and_nothing_is_written(
    cli, demo, tmp_path, command, content
):
    bad, out = tmp_path / "bad.csv", tmp_path / "out"
    if content is not None:
        bad.write_bytes(content)
    rest = ["--out", out] if command in ("train", "compare") else [demo[1][0].path]
    status, printed, err = cli(command, bad, *rest)
    assert (status, printed) == (2, "")
    assert str(bad) in err
    assert [path for path in tmp_path.iterdir() if path != bad] == []


def test_unreadable_training_audio_is_refused_or_skipped_on_request(
    cli, demo, tmp_path, write_manifest
):
    manifest = write_manifest(tmp_path / "train.csv", demo[0][:50])
    manifest.write_text(manifest.read_text() + "\ngone.wav,one,x")
    arguments = "train", manifest, "-o", tmp_path / "m", "--set", "lm_weight=14"
    status, _, err = cli(*arguments)
    assert status == 2 and "gone.wav" in err
    assert list(tmp_path.iterdir()) == [manifest]
    status, _, err = cli(*arguments, "--set", "skip_bad=true")
    assert status == 0 and "gone.wav" in err and (tmp_path / "m").is_file()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nope"], "demo"),
        (["demo", "--systems", "nope"], "trajectory"),
        (["demo", "--set", "state=3"], "did you mean states"),
        (["demo", "--set", "states=1"], "from 2 to 100"),
        (["demo", "--set", "trajectory.n_iter=x"], "whole number"),
        (["demo", "--set", "states"], "key=value"),
        (["demo", "--jobs", "0"], "at least 1"),
        (["demo", "--systems", "hmmlearn"], "isolated words"),
        (["fsdd", "--set", "split=x"], "official"),
    ],
)
def test_bad_usage_says_what_would_do(cli, tmp_path, arguments, message):
    status, _, err = cli("run", *arguments, "--out", tmp_path / "out")
    assert status == 2 and message in err
    assert not (tmp_path / "out").exists()
