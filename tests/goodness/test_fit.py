import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import bayeskme as bk
from bayeskme.goodness import densities
from bayeskme.goodness.draws import Draws
from bayeskme.goodness.stein import Stein
from bayeskme.report.arviz_adapter import from_groups


def normal(row):
    return -jnp.sum(row**2) / 2


def chains(rng, length=500, columns=3):
    noise = rng.normal(size=(4, length + 50, columns)) * 0.19**0.5
    return signal.lfilter([1], [1, -0.9], noise, axis=1)[:, 50:]


def model(y):
    rate = numpyro.sample("rate", dist.Gamma(2.0, 1.0))
    numpyro.deterministic("twice", 2 * rate)
    with numpyro.plate("groups", 2):
        numpyro.sample("within", dist.Uniform(0, rate))
    numpyro.sample("y", dist.Poisson(rate), obs=y)


def exact_draws(rng, shape=5.0):
    """Of `model`, given y = [1, 2]."""
    rate = rng.gamma(shape, 1 / 3, (2, 200))
    sites = {"rate": rate, "twice": 2 * rate, "within": rate[..., None] * rng.random((2, 200, 2))}
    return from_groups({"posterior": sites}, {}, {})


def test_every_stein_feature_has_mean_zero_under_the_model(rng):
    root = np.array([[1, 0], [0.8, 0.6]])
    rows = rng.normal(size=(20_000, 2)) @ root.T
    stein = Stein.of(rows, -rows @ np.linalg.inv(root @ root.T), ["a", "b"])
    marginal = stein.marginal_scores(np.arange(20_000) % 2)[0]
    assert np.std(marginal + rows) < 0.1 < 1 < np.std(stein.scores + rows)
    for looks, block in stein.views(marginal, rng):
        values = block.features(slice(None))[:, :14]
        assert np.abs(values.mean(axis=0) / values.std(axis=0)).max() * 20_000**0.5 < 4, looks


@pytest.mark.parametrize(
    ("low", "high", "f", "free", "score"),
    [
        (0, 9, lambda x: -x, np.log, lambda x: 1 - x),
        (-9, 0, lambda x: x, lambda x: -np.log(-x), lambda x: -1 - x),
        (0, 1, lambda x: 0 * x, lambda x: np.log(x / (1 - x)), lambda x: 1 - 2 * x),
        (
            -1,
            3,
            lambda x: jnp.log((x + 1) * (3 - x)),
            lambda x: np.log((x + 1) / (3 - x)),
            lambda x: 1 - x,
        ),
    ],
)
def test_bounds_are_found_and_taken_away(low, high, f, free, score):
    x = np.linspace(low, high, 22)[1:-1]
    found = densities.of_function(f, Draws.read(x, "raise"))
    assert_allclose(np.c_[found.free, found.scores], np.c_[free(x), score(x)], atol=1e-4)


@pytest.mark.filterwarnings("ignore:X's slowest column")
@pytest.mark.slow
def test_the_level_holds_on_rows_and_on_chains(rng):
    def pvalue(X):
        return bk.fit_test(X, log_density=normal, permutations=99).pvalue

    assert 0.02 < np.mean([pvalue(rng.normal(size=(40, 2))) <= 0.1 for _ in range(80)]) < 0.18
    assert np.mean([pvalue(chains(rng, 250, 2)) <= 0.1 for _ in range(20)]) <= 0.25


@pytest.mark.parametrize(
    ("change", "words"),
    [(lambda x: x + 0.6, "higher"), (lambda x: x - 0.6, "lower"), (lambda x: x * 0.6, "narrower")],
)
def test_the_parameter_that_is_off_is_named_in_chains_and_in_their_flat_table(rng, change, words):
    draws = chains(rng)
    draws[..., 1] = change(draws[..., 1])
    for X in (draws, draws.reshape(-1, 3)):
        test = bk.fit_test(X, log_density=normal)
        assert test.pvalue <= 0.01 and "effective" in repr(test)
        assert test.by_column()["change"].head(1).to_dict() == {1: words}


def test_only_the_shifted_one_of_two_correlated_columns_is_named(rng):
    covariance = np.array([[1, 0.9], [0.9, 1]])
    X = pd.DataFrame(rng.multivariate_normal([0, 0.3], covariance, 1000), columns=["a", "b"])
    test = bk.fit_test(X, log_density=lambda row: -row @ np.linalg.inv(covariance) @ row / 2)
    assert test.by_column()["change"].to_dict() == {"b": "higher", "a": "none"}
    bars = test.bars[1]
    assert bars.expected @ np.arange(len(bars.labels)) < bars.observed @ np.arange(len(bars.labels))
    mean_field = rng.normal(size=(200, 2)) * 0.19**0.5
    found = bk.fit_test(mean_field, log_density=lambda r: -r @ np.linalg.inv(covariance) @ r / 2)
    assert found.pvalue == 0.001


def test_weights_undo_a_proposal_and_clusters_count_once(rng):
    X = rng.normal(0.5, 1.2, size=400)
    weights = np.exp(((X - 0.5) / 1.2) ** 2 / 2 - X**2 / 2)
    copies, cluster = np.repeat(rng.normal(size=40), 10), np.arange(400) // 10
    order = rng.permutation(400)
    for rows, design in [(X, {"weights": weights}), (copies[order], {"clusters": cluster[order]})]:
        assert bk.fit_test(rows, log_density=normal).pvalue <= 0.01
        assert bk.fit_test(rows, log_density=normal, **design).pvalue > 0.05


def test_a_model_gives_its_own_density_with_supports_that_move(rng):
    y = np.array([1.0, 2.0])
    assert bk.fit_test(exact_draws(rng), model, model_args=(y,)).pvalue > 0.05
    table = bk.fit_test(exact_draws(rng, 6.0), model, model_kwargs={"y": y}).by_column()
    assert table["change"].to_dict() == {"rate": "higher", "within[0]": "none", "within[1]": "none"}
    with pytest.raises(bk.InputError, match="model cannot be called.*model_args"):
        bk.fit_test(exact_draws(rng), model)
    with pytest.raises(bk.InputError, match="model samples 'y'"):
        bk.fit_test(exact_draws(rng), model, model_args=(None,))


def test_an_array_that_jax_has_compiled_in_its_own_precision_does_no_harm(rng):
    scales = np.array([1.0, 2.0])
    kept = jax.jit(lambda row: normal(row / scales))
    kept(np.ones(2))
    assert bk.fit_test(rng.normal(size=(64, 2)) * scales, log_density=kept).pvalue > 0.05


@pytest.mark.slow
def test_an_mcmc_brings_its_model():
    mcmc = numpyro.infer.MCMC(
        numpyro.infer.NUTS(model), num_warmup=200, num_samples=1000, progress_bar=False
    )
    mcmc.run(jax.random.key(0), np.array([1.0, 2.0]))
    assert bk.fit_test(mcmc, model_args=(np.array([1.0, 2.0]),)).pvalue > 0.05
    assert bk.fit_test(mcmc, model_args=(np.array([2.0, 2.0]),)).pvalue <= 0.01


@pytest.mark.slow
def test_samples_see_the_weights_of_far_modes_and_counts(rng):
    modes = dist.MixtureSameFamily(
        dist.Categorical(jnp.ones(2) / 2), dist.Normal(jnp.array([-9.0, 9]))
    )
    X = rng.normal(size=200) + rng.choice([-9, 9], 200, p=[0.3, 0.7])
    assert bk.fit_test(X, modes).pvalue <= 0.01
    assert bk.fit_test(X, log_density=modes.log_prob).pvalue > 0.05
    counts = rng.poisson(3, 200)
    assert bk.fit_test(counts, dist.Poisson(3.0)).pvalue > 0.05
    found = bk.fit_test(counts * (rng.random(200) > 0.2), dist.Poisson(2.4)).by_column().iloc[0]
    assert found["where"] == "0" and found["expected"] == pytest.approx(np.exp(-2.4), abs=0.02)


def test_a_distribution_is_of_one_row_or_of_them_all(rng):
    means = np.linspace(0, 5, 60)
    X = means + rng.normal(size=60)
    for rows, own in [(X - means, dist.Normal(0.0, 1.0)), (X, dist.Normal(means, 1.0))]:
        assert bk.fit_test(rows, own, permutations=99).pvalue > 0.05
        assert bk.fit_test(rows + 1, own, permutations=99).by_column()["change"].item() == "higher"


def test_replicates_that_share_a_draw_are_not_pooled(rng):
    X, *tables = rng.normal(size=(100, 1)) + rng.normal(size=(100, 80)) / 3
    assert bk.mmd_test(X, np.concatenate(tables)[::10], permutations=99).pvalue == 0.01
    assert bk.fit_test(X, replicates=tables).pvalue > 0.05
    assert bk.fit_test(3 * X, replicates=iter(tables)).pvalue == 0.01


def test_a_missed_curve_shows_beside_the_covariates_in_every_form_of_replicates(rng):
    x = np.linspace(-2, 2, 80)
    X = pd.DataFrame(
        {"x": x, "site": list("ab") * 40, "y": 2 * np.abs(x) + rng.normal(size=80) / 3}
    )
    drawn = np.array([rng.permutation(X["y"]) for _ in range(40)])
    export = from_groups({"posterior_predictive": {"y": drawn.reshape(2, 20, 80)}}, {}, {})
    forms = {"y": drawn, "other": drawn[:, 0]}, export, [X.assign(y=own) for own in drawn]
    tests = [bk.fit_test(X, replicates=each) for each in forms]
    assert [test.pvalue for test in tests] == [1 / 41] * 3
    assert_allclose([test.statistic for test in tests], tests[0].statistic)
    assert (tests[0].by_column()["change"] == "none").all()


def test_gaps_and_categories_that_the_model_never_makes_are_named_and_drawn(rng):
    def table():
        return pd.DataFrame({"$n$": rng.normal(size=50), "c": rng.choice(list("ab"), 50)})

    X = table()
    X.loc[:14, "$n$"], X.loc[40:, "c"] = np.nan, "new"
    test = bk.fit_test(X, replicates=[table() for _ in range(39)], missing="keep")
    found = test.by_column()[["where", "observed", "expected"]].T.to_dict("list")
    assert found == {"$n$": ["missing", pytest.approx(0.3), 0], "c": ["new", pytest.approx(0.2), 0]}
    assert test.plot(column="$n$").get_xlabel() == "$n$"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: bk.fit_test(x), "nothing to test"),
        (lambda x: bk.fit_test(x, x), "model is a ndarray"),
        (lambda x: bk.fit_test(x, dist.Exponential(1.0)), r"row 3, \[-1.\], lies outside"),
        (lambda x: bk.fit_test(x, dist.Normal(np.zeros(2))), r"shape \(2,\)"),
        (lambda x: bk.fit_test(x, log_density=jnp.log), "row 3.*not finite"),
        (
            lambda x: bk.fit_test(x, log_density=lambda v: jnp.sqrt(v + 1)),
            "row 3.*no finite gradient",
        ),
        (lambda x: bk.fit_test(x, log_density=lambda v: np.exp(v)), "written in jax.numpy"),
        (lambda x: bk.fit_test(x.round(), log_density=normal), "counts or codes"),
        (lambda x: bk.fit_test(x + 1e9, log_density=normal), "so far from zero"),
        (lambda x: bk.fit_test({"c": list("ab") * 8}, log_density=normal), "holds category"),
        (lambda x: bk.fit_test(x, replicates=[x] * 5), "has 5 table"),
        (lambda x: bk.fit_test(x, replicates=x), "holds no tables"),
        (lambda x: bk.fit_test(x, replicates=[x[:5]] * 20), "replicates have 5"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(bk.InputError, match=words):
        call(np.where(np.arange(32) == 3, -1, np.linspace(0.1, 2, 32)))


@pytest.mark.slow
def test_a_density_that_falls_off_steeply_keeps_the_level(rng):
    """On the logarithm's scale an exponential's scores are skewed, so signs alone reject 12%."""

    def log_density(row):
        return -row.sum()

    samples = rng.exponential(size=(150, 100, 2))
    assert sum(bk.fit_test(X, log_density=log_density).pvalue <= 0.05 for X in samples) <= 11


def test_a_range_of_whole_numbers_names_both_its_ends(rng):
    X, *replicates = rng.poisson(40, size=(40, 400))
    X[(X >= 40) & (X < 42)] += rng.integers(-15, 15, np.sum((X >= 40) & (X < 42)))
    found = bk.fit_test(X, replicates=replicates).by_column().iloc[0]
    assert found["where"] == "40 to 41"
    assert found["observed"] == pytest.approx(np.isin(X, [40, 41]).mean())


@pytest.mark.slow
def test_the_narrow_kernel_keeps_the_level_with_as_many_directions_as_rows(rng):
    """Under stronger priors, its signs would reject 14%."""
    tests = (
        bk.fit_test(X, log_density=normal, permutations=99) for X in rng.normal(size=(250, 100, 2))
    )
    view = "all columns, under a narrow Stein kernel"
    assert np.mean([test.table["pvalue"][view] <= 0.05 for test in tests]) <= 0.085


def test_a_distribution_is_tested_by_signs_only_if_its_own_draws_pass(rng):
    class Flat(dist.Uniform):
        support = dist.constraints.real

        def log_prob(self, value):
            return 0 * value

    X, view = rng.random(60), "column 0, by its score"
    assert bk.fit_test(X, log_density=lambda x: 0 * x.sum()).pvalue > 0.05
    undeclared, declared = bk.fit_test(X, Flat()), bk.fit_test(X, dist.Uniform())
    assert view not in undeclared.table.index and view in declared.table.index
    assert min(undeclared.pvalue, declared.pvalue) > 0.05
