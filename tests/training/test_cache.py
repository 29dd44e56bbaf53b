import logging

import numpy as np
import pytest

import deltaspeech as ds
from deltaspeech.experiment import evaluation
from deltaspeech.runtime import sources
from deltaspeech.runtime.ragged import offsets_of
from deltaspeech.training import cache as stage_cache
from deltaspeech.training import job as jobs
from deltaspeech.training.cache import Cache, Unkeyed
from deltaspeech.training.job import start_job
from deltaspeech.training.pipeline import plan_training

SYSTEMS = ["trajectory", "lds", "hmm+mmi", "trajectory+mmi", "combined"]


def keys(corpus, lm=None, **settings):
    with start_job(settings, None, lm, 1, None) as job:
        trained = plan_training(corpus, None, SYSTEMS, job).fit.trained
        return {name: stage.key for name, stage in trained.items()}


def changed(before, after):
    return {name for name in before if before[name] != after[name]}


@pytest.mark.parametrize(
    ("settings", "retrained"),
    [
        ({"search.beam": 99, "passes": 2, "lm_weight": 5, "dev_fraction": 0.3}, set()),
        ({"grammar": "loop"}, {"hmm+mmi", "trajectory+mmi"}),
        ({"lds.latent": 3}, {"lds", "combined"}),
        ({"trajectory.n_iter": 3}, {"trajectory", "trajectory+mmi", "combined"}),
        ({"mixtures": 2}, {"hmm", *SYSTEMS}),
        ({"mel.lifter": 10}, {"hmm", *SYSTEMS}),
    ],
)
def test_a_setting_retrains_exactly_what_depends_on_it(demo, settings, retrained):
    assert changed(keys(demo[0]), keys(demo[0], **settings)) == retrained


def test_a_new_language_model_retrains_only_the_discriminative_systems(demo, tmp_path):
    arpa = "\\data\\\nngram 1=3\n\\1-grams:\n-1 one\n-1 two\n-1 </s>\n\\end\\\n"
    (tmp_path / "lm").write_text(arpa)
    assert changed(keys(demo[0]), keys(demo[0], tmp_path / "lm")) == {"hmm+mmi", "trajectory+mmi"}


def test_no_stage_of_training_or_testing_depends_on_a_plot():
    modules = sources.find_imported_modules(evaluation.__name__)
    packages = {name.rpartition(".")[0].rpartition(".")[2] for name in modules}
    assert {"trellis", "frontend"} <= packages
    assert not {"plots", "report", "cli", "estimators"} & packages


def test_a_stored_stage_spares_those_before_it_and_remembers_their_time(tmp_path, caplog):
    caplog.set_level(logging.INFO, "deltaspeech")

    def plan(lengths):
        cache = Cache(tmp_path)
        first = cache.stored("first", offsets_of, np.array(lengths))
        return cache.stored("second", offsets_of, first)

    assert plan([1, 2]).get().tolist() == [0, 0, 1, 4] and caplog.messages == ["first", "second"]
    seconds = plan([1, 2]).seconds()
    assert seconds > 0 and plan([1, 2]).seconds() == seconds and len(caplog.messages) == 2
    assert plan([1, 3]).get().tolist() == [0, 0, 1, 5]


def test_long_arrays_that_differ_in_the_middle_have_different_keys():
    cache, other = Cache(), np.arange(10_000) == 5000
    assert cache.shared(offsets_of, other).key != cache.shared(offsets_of, other & False).key
    assert cache.shared(offsets_of, Unkeyed(1)).key == cache.shared(offsets_of, Unkeyed(2)).key


def test_a_comparison_reads_each_header_once(demo, monkeypatch):
    measure, counted = jobs.measure, []
    monkeypatch.setattr(jobs, "measure", lambda each: counted.extend(each) or measure(each))
    ds.compare(demo[0][:40], demo[1][:5], ["hmm"], settings={"mixtures": 1}, jobs=1)
    assert len(counted) == 45


def test_a_resumed_run_reports_exactly_the_time_that_the_first_did(tmp_path):
    def seconds():
        cache = Cache(tmp_path)
        return cache.shared(abs, cache.stored("Negating", abs, cache.shared(abs, -1))).seconds()

    assert 0 < seconds() == seconds()


@pytest.mark.parametrize(
    ("library", "expected"), [("soxr", True), ("numba", True), ("av", True), ("matplotlib", False)]
)
def test_key_changes_with_version_of_library_that_stage_imports(
    demo, monkeypatch, library, expected
):
    before = keys(demo[0])
    get_version = stage_cache._get_version
    monkeypatch.setattr(stage_cache, "_fingerprint_code", stage_cache._fingerprint_code.__wrapped__)
    monkeypatch.setattr(
        stage_cache, "_get_version", lambda name: "999" if name == library else get_version(name)
    )
    assert changed(before, keys(demo[0])) == (before.keys() if expected else set())
