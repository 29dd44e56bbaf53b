import pytest

import deltaspeech as ds
from deltaspeech.trellis.options import SearchOptions


@pytest.mark.parametrize(
    ("key", "value"),
    [("states", 1), ("states", 2.5), ("states", True), ("windows", "wide"), ("pause", 1.0),
     ("adapt", "perhaps"), ("lm_weight", float("nan")), ("seed", -1)],
)  # fmt: skip
def test_an_object_and_a_mapping_refuse_the_same_values_in_the_same_words(key, value):
    with pytest.raises(ds.InputError, match=key) as mapping:
        ds.Settings.of({key: value})
    with pytest.raises(ds.InputError) as direct:
        ds.Settings(**{key: value})
    assert str(direct.value) == str(mapping.value)


@pytest.mark.parametrize(
    ("given", "named"),
    [({"search": SearchOptions(max_active=0)}, "search.most"), ({"mel": "htk"}, "mel"),
     ({"options": {"lds": {"latnt": 2}}}, "did you mean latent"),
     ({"options": {"lsd": {"latent": 2}}}, "lsd")],
)  # fmt: skip
def test_the_parts_of_an_object_are_checked_too(given, named):
    with pytest.raises(ds.InputError, match=named):
        ds.Settings(**given)


def test_text_becomes_typed_values_and_earlier_values_stay():
    settings = ds.Settings.of({"states": " 8", "search.most": "50", "lds.latent": "3"})
    settings = settings.updated({"adapt": "no", "mel.high_hz": "3e3", "lds.n_iter": 1})
    assert (settings.states, settings.adapt, settings.search.max_active) == (8, False, 50)
    assert settings.mel.high_hz == 3000 and settings.options == {"lds": {"latent": 3, "n_iter": 1}}
    assert settings.record()["search"]["most"] == 50


@pytest.mark.parametrize(
    ("key", "limit"),
    [("arhmm.order", 64), ("trajectory.differences", 8), ("trajectory+full.differences", 8),
     ("hybrid.epochs", 1000), ("hybrid.width", 2048), ("hybrid.depth", 32)],
)  # fmt: skip
def test_a_size_past_a_systems_limit_is_refused_before_any_training(key, limit):
    ds.Settings.of({key: limit})
    with pytest.raises(ds.InputError, match=f"from 0 to {limit}, got"):
        ds.Settings.of({key: limit + 1})
