import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme.kernels import Delta, Gaussian, Linear, Matern, Polynomial, choose


@pytest.fixture
def gappy(rng):
    rows = rng.normal(size=(1500, 2))
    rows[rng.random(rows.shape) < 0.2] = np.nan
    return rows


@pytest.mark.parametrize(
    "given",
    [
        Matern(1.0),
        Linear() + Polynomial(3, gamma="auto"),
        Gaussian(1.0).on(0) * Gaussian(2.0).on(1) + Delta(similarity=0.5).on(1),
    ],
    ids=["radial", "dot", "product"],
)
@pytest.mark.slow
def test_a_normal_meets_rows_with_gaps_as_its_draws_do(given, gappy, rng):
    kernel, at = choose(gappy, kernel=given, missing="keep"), np.vstack([gappy[:7], [np.nan] * 2])
    exact = bk.embed_distribution(dist.Normal(np.array([0.5, 0.0]), 0.7), kernel=kernel)
    values = kernel(at, rng.normal([0.5, 0], 0.7, (20_000, 2)))
    assert (abs(exact(at) - values.mean(axis=1)) < 4 * values.std(axis=1) / 140 + 1e-9).all()


@pytest.mark.parametrize("has_landmarks", [False, True])
def test_a_sketch_keeps_gaps(gappy, has_landmarks, tmp_path):
    options = {"landmarks": gappy[:200] if has_landmarks else None, "missing": "keep"}
    empty = bk.Sketch(Gaussian(1.5), 128, **options)
    empty.update(gappy[:700]).save(tmp_path / "half.bkme")
    sketch = bk.load(tmp_path / "half.bkme") + empty.update(gappy[700:])
    found = bk.embed(sketch, estimator="empirical")
    assert sketch.missing == "keep"
    assert_allclose(found(gappy[:9]), found.kernel(gappy[:9], gappy).mean(axis=1), atol=2e-3)
    with pytest.raises(bk.InputError, match="keep"):
        bk.Sketch(Gaussian(1.5), 16).update(gappy)
