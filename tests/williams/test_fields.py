import numpy as np
import pytest
from scipy import stats

from deltaspeech import InputError
from deltaspeech.williams.fields import MarkovField, MarkovMesh

MESH = MarkovMesh([[0, 0.6], [0.5, -0.3]], 0.7, 2.0, 1.5)
FIELD = MarkovField([[0.3, 2.0], [1.0, 0]], 2.0)


def dense_covariance(model, height, width):
    site = np.eye(height * width).reshape(height, width, -1)
    if model is FIELD:
        down, across = (np.diff(site, axis=axis).reshape(-1, height * width) for axis in (0, 1))
        return np.linalg.inv(0.3 * np.eye(height * width) + down.T @ down + 2 * across.T @ across)
    noise = site.copy()
    noise[1:, 1:] -= 0.6 * site[1:, :-1] + 0.5 * site[:-1, 1:] - 0.3 * site[:-1, :-1]
    noise[0, 1:] -= 0.8 * site[0, :-1]
    noise[1:, 0] -= 0.8 * site[:-1, 0]
    inverse = np.linalg.inv(noise.reshape(height * width, -1))
    return inverse * ([1.5] + [0.7] * (height * width - 1)) @ inverse.T


@pytest.mark.parametrize("model", [MESH, FIELD])
@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (4, 1), (4, 5)])
def test_density_equals_one_dense_gaussian(model, shape):
    image = np.random.default_rng(0).normal(size=shape)
    dense = stats.multivariate_normal(cov=dense_covariance(model, *shape))
    assert model.score(image) == pytest.approx(dense.logpdf(image.ravel() - 2))


@pytest.mark.parametrize("model", [MESH, FIELD])
def test_samples_have_the_dense_covariance(model):
    rng = np.random.default_rng(0)
    draws = np.array([model.sample((2, 3), rng).ravel() - 2 for _ in range(2000)])
    assert np.allclose(draws.T @ draws / 2000, dense_covariance(model, 2, 3), atol=0.15)


def test_fit_recovers_the_mesh():
    found = MarkovMesh.fit([MESH.sample((150, 200), 0), MESH.sample((30, 9), 1)])
    assert np.allclose(found.coefficients, MESH.coefficients, atol=0.02)
    assert found.variance == pytest.approx(0.7, rel=0.03)


def test_fit_recovers_the_field_and_gives_spare_experts_no_weight():
    images = [FIELD.sample((200, 300), 0), FIELD.sample((30, 9), 1)]
    assert np.allclose(MarkovField.fit(images).precisions, FIELD.precisions, rtol=0.1)
    assert np.allclose(
        MarkovField.fit(images, 2).precisions, np.pad(FIELD.precisions, (0, 1)), atol=0.08
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MarkovField([[0, 1], [1, 0]]).log_z((3, 3)), "no finite Z"),
        (lambda: MarkovField.fit([np.ones((5, 5))]), "one grey level"),
        (lambda: MarkovMesh.fit(np.eye(5)), "pass .image."),
        (lambda: MESH.score(np.ones((4, 4, 3))), "shape"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()
