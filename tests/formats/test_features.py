import contextlib
import random
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from deltaspeech.errors import InputError
from deltaspeech.formats.features import read_feature_archive, read_features, read_stored
from deltaspeech.formats.kaldi import write_matrix

VALUES = np.random.default_rng(0).normal(size=(700, 3)).astype(np.float32)


def htk_file(values, qualifiers):
    """MFCC_E, compressed and with a checksum as asked, written the slow way."""
    rows, row_bytes, body = len(values), 4 * values.shape[1], values.astype(">f4").tobytes()
    if "C" in qualifiers:
        top, bottom = values.max(0), values.min(0)
        a, b = 2 * 32767 / (top - bottom), (top + bottom) * 32767 / (top - bottom)
        body = np.array([a, b], ">f4").tobytes() + np.round(a * values - b).astype(">i2").tobytes()
        rows, row_bytes = rows + 4, row_bytes // 2
    if "K" in qualifiers:
        check = 0
        for (word,) in struct.iter_unpack(">H", body):
            check = (check * 65536 + word) % 36897
        body += struct.pack(">H", check)
    kind = 0x46 + 0x400 * ("C" in qualifiers) + 0x1000 * ("K" in qualifiers)
    return struct.pack(">iihH", rows, 50000, row_bytes, kind) + body


@pytest.mark.parametrize("qualifiers", ["", "_C", "_K", "_C_K"])
def test_htk_files_are_read_compressed_and_with_a_checksum(tmp_path, qualifiers):
    (path := tmp_path / "a.mfc").write_bytes(htk_file(VALUES, qualifiers))
    values, hop, kind = read_stored(path)
    assert_allclose(values, VALUES, atol=1e-4)
    assert (hop, kind) == (pytest.approx(0.005), f"MFCC_E{qualifiers}")


def test_kaldis_compressed_and_text_archives_decode_as_kaldi_decodes_them(shared):
    folder = shared / "reference/kaldi"
    pairs = [(p, p.name.replace(".decoded", "")) for p in folder.glob("*.decoded.ark")]
    pairs += [(folder / p.name.replace(".txt", ""), p.name) for p in folder.glob("*.txt.ark")]
    assert len(pairs) == 13
    for plain, other in pairs:
        expected, result = read_feature_archive(plain), read_feature_archive(folder / other)
        assert list(result) == ["an251-fash-b", "cen7-fash-b"]
        for key in expected:
            assert_allclose(result[key], expected[key], rtol=1e-6, atol=2e-5)
    assert read_features(folder / "mfcc.ark:13").shape == (98, 13)


@pytest.mark.parametrize("values", [VALUES, np.asfortranarray(VALUES), VALUES.astype(">f8")])
def test_numpys_own_files_are_read(tmp_path, values):
    np.save(tmp_path / "a.npy", values)
    np.savez_compressed(tmp_path / "a.npz", x=values, y=values[:2])
    assert_array_equal(read_features(tmp_path / "a.npy"), VALUES)
    assert_array_equal(read_features(tmp_path / "a.npz:y"), VALUES[:2])
    with pytest.raises(InputError, match=r"name one, as in .*a\.npz:x"):
        read_features(tmp_path / "a.npz")


def test_a_pickled_array_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[None]]), allow_pickle=True)
    with pytest.raises(InputError, match="expected real numbers"):
        read_features(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.htk", htk_file(VALUES, "")[:-4], "cut short"),
        ("a.htk", htk_file(VALUES, "K")[:-2] + b"\xff\xff", "checksum"),
        ("a.htk", struct.pack("<iihH", 9, 100000, 52, 6), "big-endian"),
        ("a.htk", struct.pack(">iihH", 2**31 - 1, 100000, 52, 6), "limits"),
        ("a.ark", b"a \0BFM " + struct.pack("<bibi", 4, 2**31 - 1, 4, 13), "limits"),
        ("a.ark", b"a \0BFM " + struct.pack("<bibi", 4, 10**7, 4, 13), "entry 'a': cut short"),
        ("a.ark", b"a \0BFV \4\0\0\0\0", "not a matrix"),
        ("a.ark", b"a [\n 1 2\n 3 ]", "as many in each row"),
        ("a.ark", b"a [\n 1 2\n", "no closing"),
        ("a.ark", b"a [ 1 ]\na [ 2 ]\n", "two matrices"),
        ("a.ark", b"", "no matrices"),
        ("a.npz", b"text", "not an npz"),
    ],
    ids=range(12),
)
def test_a_faulty_file_is_named_with_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_features(tmp_path / name)


def samples(folder):
    small = VALUES[:4]
    np.save(folder / "a.npy", small)
    np.savez_compressed(folder / "a.npz", a=small)
    with open(folder / "a.ark", "wb") as file:
        file.write(b"a ")
        write_matrix(file, [small])
    yield from ((path.name, path.read_bytes()) for path in sorted(folder.iterdir()))
    yield from (("a.htk", htk_file(small, qualifiers)) for qualifiers in ("", "C", "CK"))
    yield "a.ark", b"a  [\r\n  1 2.5 \r\n  -3 4e2 ]\r\n"
    for kind, size in (b"CM", 36), (b"CM2", 24), (b"CM3", 12):
        yield "a.ark", b"a \0B%s " % kind + struct.pack("<ffii", -1, 2, 4, 3) + bytes(range(size))


@pytest.mark.filterwarnings("ignore:.*(escape|literal|alias|Python 2)")
def test_any_damage_gives_a_matrix_or_our_error(tmp_path):
    rng = random.Random(0)
    for name, content in samples(tmp_path):
        (path := tmp_path / name).write_bytes(content)
        assert read_features(path).size in (4, 12)
        for _ in range(300):
            damaged = bytearray(content)
            for _ in range(rng.randint(1, 3)):
                at = rng.randrange(len(damaged))
                damaged[at : at + rng.choice([1, 1, 1, 0, 4])] = [
                    rng.choice([0, 127, 255, rng.randrange(256)])
                ]
            path.unlink()
            path.write_bytes(damaged[: rng.choice([None, None, rng.randrange(len(damaged))])])
            with contextlib.suppress(InputError):
                assert read_features(path).ndim == 2
