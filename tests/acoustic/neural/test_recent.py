import numpy as np

from deltaspeech.acoustic.neural.recent import Recent


def test_the_least_recently_used_array_goes_when_the_bytes_run_out():
    recent, computed = Recent(20), []
    for key, size in zip("abacabzz", [10] * 6 + [21] * 2):
        found = recent.get(key, lambda k=key, n=size: computed.append(k) or np.zeros(n, np.uint8))
        assert len(found) == size
    assert "".join(computed) == "abcbzz"
