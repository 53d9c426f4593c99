import pickle

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme.kernels import Delta, Gaussian, Linear, Matern

KERNEL = Gaussian(2.0)
ROWS = np.random.default_rng(0).normal(size=(4000, 5))


def plain(X, **options):
    return bk.embed(X, estimator="empirical", **options)


@pytest.fixture(scope="module", params=[None, ROWS[:300] + 0.1], ids=["fourier", "landmarks"])
def empty(request):
    return bk.Sketch(KERNEL, rank=128, landmarks=request.param)


@pytest.mark.slow
def test_chunks_order_and_merging_make_no_difference(empty):
    whole, streamed = bk.embed(empty.update(ROWS)), empty
    for chunk in np.split(ROWS[::-1], [1, 1, 700, 2500]):
        streamed = streamed.update(chunk)
    merged = sum(empty.update(chunk) for chunk in np.split(ROWS, 4))
    assert (empty.rows, streamed.rows, merged.rows) == (0, 4000, 4000)
    for sketch in (streamed, merged):
        assert_allclose(bk.embed(sketch).interval(ROWS[:5]), whole.interval(ROWS[:5]), rtol=1e-7)


@pytest.mark.slow
def test_the_stated_error_is_the_real_one_and_beats_a_subsample(empty):
    exact, found = plain(ROWS, kernel=KERNEL), plain(empty.update(ROWS))
    assert found.distance(exact) == pytest.approx(found.approximation_error, rel=0.4)
    assert found.distance(exact) < 0.5 * plain(ROWS[:1024], kernel=KERNEL).distance(exact)
    assert "Approximate" in repr(found) and "Approximate" not in repr(exact)
    assert (2 * found - exact).approximation_error == pytest.approx(2 * found.approximation_error)


def test_a_short_stream_is_exact_even_with_repeats(empty):
    rows = ROWS[np.arange(30) % 20]
    post, exact = bk.embed(empty.update(rows)), bk.embed(rows, kernel=KERNEL)
    assert post.distance(exact) < 1e-6 and post.approximation_error == 0


@pytest.mark.slow
def test_a_long_stream_of_few_values_is_counted_exactly(rng):
    letters = rng.choice(list("abc"), 50_000, p=[0.7, 0.2, 0.1])
    post = bk.embed(bk.Sketch(Delta()).update(letters))
    shares = np.unique(letters, return_counts=True)[1] / 50_000
    assert_allclose(post(list("abc")), shares, atol=1e-4)
    lower, upper = post.interval(["a"])
    assert (upper - lower) / 2 == pytest.approx(1.645 * np.sqrt(0.21 / 50_000), rel=0.25)


def test_a_frequent_row_is_kept_whatever_its_hash():
    rows = np.where(np.arange(4000)[:, None] % 2, ROWS, 0.25)
    exact = plain(rows, kernel=KERNEL)
    fits = [plain(bk.Sketch(KERNEL, 128, seed=seed).update(rows)) for seed in range(4)]
    assert all(0.25 in fit.to_points()[0] for fit in fits)
    assert all(fit.distance(exact) < 1.5 * fit.approximation_error for fit in fits)


def test_memory_is_constant_even_if_every_label_is_new():
    sketch, sizes = bk.Sketch(Delta(), rank=8), []
    for start in range(0, 8000, 2000):
        sketch = sketch.update(pd.Categorical([f"{i:05}x" for i in range(start, start + 2000)]))
        sizes.append(len(pickle.dumps(sketch)))
    assert max(sizes) < 1.01 * min(sizes)


@pytest.mark.slow
def test_a_saved_sketch_of_mixed_frames_goes_on(penguins, tmp_path):
    table = penguins.sample(3000, replace=True, random_state=0)
    table["bill_depth_mm"] += np.linspace(0, 1, 3000)
    empty = bk.Sketch(bk.kernels.choose(penguins), rank=64)
    empty.update(table[:1500]).save(tmp_path / "half.bkme")
    resumed = bk.load(tmp_path / "half.bkme") + empty.update(table[1500:][table.columns[::-1]])
    bk.embed(resumed).save(tmp_path / "post.bkme")
    post, whole = bk.load(tmp_path / "post.bkme"), bk.embed(empty.update(table))
    assert_allclose(post.interval(penguins), whole.interval(penguins), rtol=1e-7)
    assert repr(post) == repr(whole) and post.distance(plain(table, kernel=post.kernel)) < 0.02


@pytest.mark.slow
def test_the_ball_includes_the_approximation():
    truth = bk.embed_distribution(dist.Normal(np.zeros(5), np.ones(5)), kernel=KERNEL)
    options = {"kernel": KERNEL, "rank": 8}
    samples = (np.random.default_rng(seed).normal(size=(30_000, 5)) for seed in range(8))
    posts = [bk.embed(rows, **options) for rows in samples]
    errors = np.array([post.distance(truth) for post in posts])
    assert errors.min() > np.sqrt(1 / 30_000)
    assert np.mean(errors <= [post.radius() for post in posts]) >= 0.75
    lower, upper = posts[0].expect_interval(lambda x: np.sin(20 * x[:, 0]))
    assert (upper - lower) / 2 == pytest.approx(1.645 * np.sqrt(0.5 / 1024), rel=0.25)


@pytest.mark.usefixtures("low_rank_path")
@pytest.mark.slow
def test_every_estimator_has_a_low_rank_path(estimator):
    rows, exact = ROWS[:3000, :2], plain(ROWS[:3000, :2], kernel=KERNEL)
    found = bk.embed(rows, kernel=KERNEL, estimator=estimator, rank=64)
    assert 0 < found.approximation_error < 1e-3
    assert_allclose(found(rows[:20]), exact(rows[:20]), atol=0.005)


@pytest.mark.parametrize("kernel", [Linear(), Matern(3.0) + Gaussian(1.0).on(0)], ids=repr)
@pytest.mark.usefixtures("low_rank_path")
def test_weights_and_other_kernels_at_low_rank(kernel):
    options = {"kernel": kernel, "weights": np.exp(ROWS[:, 0] / 2)}
    found = plain(ROWS, rank=64, **options)
    assert found.distance(plain(ROWS, **options)) < 2 * found.approximation_error + 1e-6


def test_misuse_is_refused(X):
    sketch = bk.Sketch(KERNEL, 8).update(X)
    for call, words in (
        (lambda: bk.Sketch(Gaussian()), "no bandwidth"),
        (lambda: bk.Sketch(Linear()), "landmarks="),
        (lambda: bk.embed(X, rank=0), "rank is 0"),
        (lambda: bk.embed(bk.Sketch(KERNEL)), "sketch = sketch.update"),
        (lambda: bk.embed(sketch, kernel=Gaussian(1.0)), "kernel cannot be chosen"),
        (lambda: sketch + bk.Sketch(KERNEL, 8, seed=1), "another seed"),
        (lambda: sketch + bk.Sketch(Gaussian(1.0), 8), "another kernel"),
        (lambda: sketch.update(X[:, 0]), "1 column"),
        (lambda: bk.mmd(sketch, X), "both be sketches"),
    ):
        with pytest.raises(bk.InputError, match=words):
            call()


@pytest.mark.usefixtures("low_rank_path")
def test_an_estimator_with_its_own_draws_gives_its_mean_at_low_rank(rng):
    class Bootstrap:
        def fit(self, X, kernel, *, weights, seed):
            return bk.Posterior.from_draws(X, [weights, weights], kernel=kernel)

    X = rng.normal(size=(3000, 2))
    own, plain = (bk.embed(X, estimator=each, rank=16) for each in (Bootstrap(), "empirical"))
    assert own.distance(plain) < 1e-6
