import runpy

import pytest

import deltaspeech as ds
from deltaspeech.corpus import download
from deltaspeech.corpus.arctic import labelled_folder, read_phones
from deltaspeech.errors import InputError
from deltaspeech.runtime.inputs import bundled

ARCTIC = runpy.run_path(str(bundled("recipes") / "arctic.py"))


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """The sources that would have been downloaded."""
    sources = []
    monkeypatch.setattr(download, "_install", lambda source, folder: sources.append(source))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("DELTASPEECH_DATA", str(tmp_path))
    return sources


@pytest.mark.parametrize("header", ["", "#\n", "separator ;\nnfields 1\n#\r\n"])
def test_every_name_of_a_pause_is_one_pau(tmp_path, header):
    names = ["H#", "pau", "ao", "ssil", "t", "t ; stress 0", "ssil", "pau", "h#"]
    rows = [f"  0.{n}0 125 {name}\n" for n, name in enumerate(names, 1)]
    (tmp_path / "a.lab").write_text(header + "".join(rows))
    assert (phones := read_phones(tmp_path / "a.lab")).names == [
        "pau",
        "ao",
        "pau",
        "t",
        "t",
        "pau",
    ]
    assert phones.ends.tolist() == [0.2, 0.3, 0.4, 0.5, 0.6, 0.9]


def test_speakers_without_labels_or_archives_are_refused_before_any_download(asked, tmp_path):
    with pytest.raises(InputError, match="awb, bdl, clb, jmk, ksp, rms, slt"):
        ARCTIC["recipe"](speaker="aew")
    with pytest.raises(InputError, match="no phone labels"):
        ARCTIC["recipe"](data=tmp_path)
    with pytest.raises(InputError, match="the speakers are aew, ahw"):
        ds.fetch("cmu_us_xyz_arctic")
    assert not asked


def test_the_labelled_release_is_downloaded_only_if_no_copy_has_labels(asked, tmp_path):
    ds.fetch("cmu_us_slt_arctic")
    (tmp_path / "cmu_us_slt_arctic").mkdir()
    labelled_folder("slt", None)
    (tmp_path / "cmu_us_slt_arctic/lab").mkdir()
    assert labelled_folder("slt", None) == tmp_path / "cmu_us_slt_arctic"
    assert [(each.url.partition("/cmu_arctic/")[2], each.sha256[:8]) for each in asked] == [
        ("packed/cmu_us_slt_arctic.tar.bz2", "7c173297"),
        ("cmu_arctic/packed/cmu_us_slt_arctic-0.95-release.tar.bz2", "9fddec16"),
    ]
