import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

import deltaspeech as ds
from deltaspeech.acoustic.combined import Combined
from deltaspeech.acoustic.hybrid import Hybrid
from deltaspeech.acoustic.neural.network import Network
from deltaspeech.runtime.shards import Shards, Threads

SMALL = {"epochs": 1, "width": 16, "depth": 1}


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def trained(torch, data, task):
    data = replace(data, curve=[], units=task.first.tying.state_unit)
    return Hybrid.train(data), data.curve


def on_threads(data, jobs):
    return replace(data, shards=Shards.of(data.shards.map(lambda b: b), Threads(jobs)), curve=[])


def test_it_makes_fewer_errors_than_the_hmm_on_unseen_speakers(trained, task):
    model, curve = trained
    assert task.errors(model) < task.errors(task.first.hmm)
    assert curve[0] + 1 < curve[-1] < 0


def test_scores_are_scaled_log_posteriors_over_priors(trained, data):
    model, (statics, _) = trained[0], next(data.utterances())
    for frames in statics, statics[:1]:
        log_posteriors = model.frame_scores(frames) / 4 + 0.6 * model.log_priors
        np.testing.assert_allclose(logsumexp(log_posteriors, 1), 0, atol=1e-4)
    counts = np.bincount(np.hstack([states for _, states in data.utterances()])) + 1
    np.testing.assert_allclose(np.exp(model.log_priors), counts / counts.sum(), rtol=1e-5)


def test_the_seed_decides_the_model_and_the_number_of_threads_does_not(torch, data):
    one, three = (Hybrid.train(on_threads(data, jobs), **SMALL) for jobs in (1, 3))
    np.testing.assert_equal(tuple(one.network), tuple(three.network))
    other = Hybrid.train(replace(on_threads(data, 1), seed=1), **SMALL)
    statics, _ = next(data.utterances())
    assert not np.allclose(one.frame_scores(statics), other.frame_scores(statics))


def test_training_neither_reads_nor_changes_torchs_global_state(torch, data):
    def state():
        return torch.get_rng_state().tolist(), torch.get_num_threads(), torch.is_grad_enabled()

    plain, threads = Hybrid.train(on_threads(data, 1), **SMALL), torch.get_num_threads()
    torch.set_num_threads(3)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            before = state()
            model = Hybrid.train(on_threads(data, 2), **SMALL)
            assert state() == before
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(torch.float32)
    np.testing.assert_equal(tuple(model.network), tuple(plain.network))


def test_in_combined_the_network_runs_once_for_each_utterance(trained, task, data, monkeypatch):
    runs, embeddings = [], Network.embeddings
    monkeypatch.setattr(Network, "embeddings", lambda *a: runs.append(1) or embeddings(*a))
    network = trained[0].network
    fresh = replace(trained[0], network=network._replace(output_bias=network.output_bias + 1))
    first, model = task.first, Combined.train(data, task.first.hmm, fresh)
    batch = first.free(next(task.adapted.map(lambda shard: shard)))
    for weights in first.weights, first.weights.times(2):
        paths = model.candidates(batch, first.decoder, weights, 5)
    assert len(runs) == len(batch.statics) < len(paths)
    direct = [
        fresh.frame_scores(batch.statics[u])[np.arange(len(states)), states].sum()
        for u, states in zip(paths.utterance, paths.states)
    ]
    np.testing.assert_allclose(
        fresh.path_scores(batch.statics, paths), direct, rtol=1e-4, atol=0.01
    )


def test_a_saved_model_recognises_without_torch(torch, demo, tmp_path):
    settings = {"lm_weight": 10, "hybrid.epochs": 8}
    ds.train(demo[0][:25], "hybrid", out=tmp_path / "m", settings=settings)
    code = (
        "import sys; sys.modules['torch'] = None; import deltaspeech as ds; "
        "print(ds.load(sys.argv[1]).recognize(sys.argv[2]))"
    )
    command = [sys.executable, "-c", code, tmp_path / "m", demo[0][0].path]
    assert subprocess.check_output(command, text=True).strip() == demo[0][0].text


@pytest.mark.parametrize("field", Network._fields)
def test_a_stored_array_of_the_wrong_shape_or_with_nan_is_refused(trained, data, field):
    model, array = trained[0], getattr(trained[0].network, field)
    model.check_stored(data.n_states, 13)
    for bad in array[..., 1:], array * np.nan:
        with pytest.raises(ds.InputError, match="Network"):
            damaged = replace(model, network=model.network._replace(**{field: bad}))
            damaged.check_stored(data.n_states, 13)


@pytest.mark.parametrize(("command", "option"), [("train", "--system"), ("compare", "--systems")])
def test_without_torch_the_install_command_comes_before_the_corpus_is_read(
    cli, monkeypatch, tmp_path, command, option
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "torch", None)
    outcome = cli(command, "absent", option, "hybrid", "-o", "out")
    assert outcome.status and "'.[neural]'" in outcome.err
