import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme.kernels import Gaussian


class Scaled:
    def __init__(self, factor=0.9, fails_after=None):
        self.factor, self.fails_after, self.seen = factor, fails_after, []

    def fit(self, X, kernel, *, weights, seed):
        if len(self.seen) == self.fails_after:
            raise KeyboardInterrupt
        self.seen.append((X, kernel))
        return bk.Embedding.from_points(X, self.factor * weights, kernel=kernel)


def numbers(study):
    return study.samples.drop(columns="seconds")


MIXTURE = dist.MixtureSameFamily(
    dist.Categorical(np.array([0.3, 0.7])), dist.Normal(np.array([-2.0, 1.0]), np.array([0.5, 1.0]))
)


@pytest.mark.parametrize("population", [MIXTURE, np.arange(30.0) ** 0.5], ids=["mixture", "table"])
@pytest.mark.slow
def test_risks_match_their_closed_forms(population):
    study = bk.risk_study(
        population,
        n=[5, 20],
        estimators=[Scaled()],
        kernel=Gaussian(1),
        repeats=250,
        yardsticks=False,
    )
    embed = bk.embed_distribution if population is MIXTURE else bk.Embedding.from_points
    size = embed(population, kernel=Gaussian(1)).norm() ** 2
    table = study.table.set_index(["n", "estimator"])
    for n in (5, 20):
        plain = (1 - size) / n
        for label, risk in {
            "empirical": plain,
            "Scaled": 0.81 * plain + 0.01 * size,
        }.items():
            row = table.loc[n, label]
            assert abs(row["risk"] - risk) < 3.5 * row["risk_se"] + 1e-12
            assert abs(row["ratio"] - risk / plain) < 3.5 * row["ratio_se"] + 1e-12


def test_all_estimators_see_the_same_samples_and_the_loss_is_exact(X):
    first, second = Scaled(), Scaled(1.0)
    study = bk.risk_study(X, n=6, estimators={"a": first, "b": second}, repeats=8)
    truth = bk.embed(X, estimator="empirical")
    losses = study.samples.pivot(index="repeat", columns="estimator", values="loss")
    assert_allclose([rows for rows, _ in first.seen], [rows for rows, _ in second.seen])
    for (rows, kernel), (_, loss) in zip(first.seen, losses.iterrows(), strict=True):
        fits = [
            bk.embed(rows, kernel=kernel, estimator=bk.RKME(penalty=p))
            for p in [0, *np.logspace(-3, 1, 40)]
        ]
        assert loss["a"] == pytest.approx((0.9 * fits[0]).distance(truth) ** 2)
        assert loss["zero"] == pytest.approx(truth.norm() ** 2)
        assert loss["bayesian_bootstrap"] == pytest.approx(loss["empirical"])
        best = min(fit.distance(truth) ** 2 for fit in fits)
        assert 0.98 * best < loss["oracle_rkme"] <= best * (1 + 1e-6)
    wins = study.table.set_index("estimator")["wins"]
    assert wins["a"] == (losses["a"] < losses["empirical"]).mean() and wins["b"] == 0


class Bootstrap:
    def __init__(self):
        self.fits = []

    def fit(self, X, kernel, *, weights, seed):
        draws = np.random.default_rng(seed).dirichlet(np.ones(len(X)), 2000)
        self.fits.append(bk.Posterior.from_draws(X, draws, kernel=kernel))
        return self.fits[-1]


def test_a_users_draws_are_measured_like_the_bootstrap_yardstick(X):
    mine = Bootstrap()
    table = bk.risk_study(X, n=8, estimators=[mine], repeats=12).table.set_index("estimator")
    measures = ["radius", "interval_width", "interval_score", "pointwise_coverage"]
    assert_allclose(*table.loc[["Bootstrap", "bayesian_bootstrap"], measures].to_numpy(), rtol=0.06)
    assert table.loc["Bootstrap", "radius"] == pytest.approx(
        np.mean([f.radius() for f in mine.fits])
    )
    assert table.loc[["empirical", "james_stein_to_centre"], measures].isna().all(axis=None)


@pytest.mark.parametrize(("shift", "coverage", "score"), [(0, 1, 0.9), (0.55, 0, 0.9 + 20 * 0.1)])
def test_the_interval_score_is_the_width_plus_twenty_times_the_miss(shift, coverage, score):
    class Uniform:
        def fit(self, X, kernel, *, weights, seed):
            draws = shift + np.linspace(0.5, 1.5, 1001)[:, None]
            return bk.Posterior.from_draws([0.0], draws, kernel=kernel)

    # The kernel is all but constant, so μ is one everywhere, and a draw is its own weight.
    options = {"estimators": [Uniform()], "kernel": Gaussian(1e3), "yardsticks": False}
    study = bk.risk_study(dist.Normal(0.0, 1.0), n=3, repeats=2, **options)
    row = study.table.iloc[1]
    assert study.samples["pointwise_error"][1] == pytest.approx(shift**2, abs=1e-4)
    found = row[["pointwise_coverage", "interval_width", "interval_score"]].astype(float)
    assert_allclose(found, [coverage, 0.9, score], rtol=1e-3)


def test_studies_and_comparisons_keep_gaps(X, tmp_path):
    X = np.where(np.arange(30).reshape(15, 2) % 7, X, np.nan)
    options = {"estimators": ["james_stein"], "missing": "keep"}
    study, comparison = bk.risk_study(X, n=9, repeats=3, **options), bk.compare(X, **options)
    K = comparison.kernel(X)
    others = (1 - np.eye(15)) / 14
    plain = bk.compare(X, estimators="empirical", missing="keep").scores["empirical"]
    assert_allclose(plain, np.diag(2 * others @ K - others @ K @ others))
    assert study.table.set_index("estimator").loc["zero", "risk"] == pytest.approx(K.mean())
    for result in (study, comparison):
        result.save(tmp_path / "file")
        assert bk.load(tmp_path / "file").missing == "keep"


def test_a_function_gives_a_new_population_and_the_kernel_can_follow_the_sample():
    spy = Scaled()
    options = {"estimators": [spy], "kernel": Gaussian(), "kernel_from": "sample", "scale": 0.5}
    study = bk.risk_study(
        lambda rng: dist.Normal(rng.uniform(-1e3, 1e3), 1.0), n=8, repeats=4, **options
    )
    assert study.kernel is None and np.ptp([rows.mean() for rows, _ in spy.seen]) > 50
    assert all(kernel == bk.kernels.choose(rows, scale=0.5) for rows, kernel in spy.seen)


def test_an_interrupted_study_resumes_with_the_same_numbers(tmp_path, X):
    usual = {"n": 6, "repeats": 30, "yardsticks": False}

    def run(estimator, **options):
        return bk.risk_study(X, **usual | {"estimators": [estimator]} | options)

    with pytest.raises(KeyboardInterrupt):
        run(Scaled(fails_after=25), checkpoint=tmp_path)
    resumed = run(counting := Scaled(), checkpoint=tmp_path)
    assert len(counting.seen) == 10 + 1  # One stored repeat is redone, as a check.
    pd.testing.assert_frame_equal(numbers(resumed), numbers(run(Scaled())))
    (tmp_path / "n6-from10.npz").write_bytes(b"PK")
    longer = run(Scaled(), checkpoint=tmp_path, repeats=35)
    pd.testing.assert_frame_equal(numbers(longer), numbers(run(Scaled(), repeats=35)))
    for estimator, options in [
        (Scaled(0.8), {}),
        (Scaled(), {"seed": 1}),
        (Scaled(), {"kernel": Gaussian(9)}),
    ]:
        with pytest.raises(bk.InputError, match="holds another study"):
            run(estimator, checkpoint=tmp_path, **options)


@pytest.mark.slow
def test_a_cluster_gives_the_same_numbers():
    class Local:
        def fit(self, X, kernel, *, weights, seed):
            return bk.Embedding.from_points(X, 0.9 * weights, kernel=kernel)

    def population(rng):
        return dist.Normal(rng.normal(size=2) + 1e4 / 3, 1.0)

    options = {"n": [5, 8], "estimators": ["empirical_bayes", Local()], "repeats": 11}
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        remote = bk.risk_study(population, client=client, **options)
    pd.testing.assert_frame_equal(
        numbers(remote), numbers(bk.risk_study(population, **options)), rtol=1e-7
    )


def test_a_study_exports_and_saves(tmp_path, penguins):
    study = bk.risk_study(
        penguins, n=8, estimators={"a/b": "james_stein"}, repeats=40, yardsticks=False
    )
    draws = study.to_arviz().posterior["ratio"].sel(n=8, estimator="a/b")
    row = study.table.set_index("estimator").loc["a/b"]
    assert_allclose(
        np.quantile(draws, [0.05, 0.95]),
        row[["ratio_lower", "ratio_upper"]].astype(float),
        atol=row["ratio_se"] / 2,
    )
    study.save(tmp_path / "file")
    pd.testing.assert_frame_equal(bk.load(tmp_path / "file").table, study.table)


def test_progress_shows_only_when_asked_or_watched(X, capsys):
    for progress, shown in ((None, False), (True, True)):
        bk.risk_study(X, n=5, estimators=["empirical"], repeats=2, progress=progress)
        assert ("risk study" in capsys.readouterr().err) == shown


@pytest.mark.parametrize(
    "options",
    [{"n": []}, {"n": 2}, {"n": [2.5]}, {"repeats": 1}, {"kernel_from": "both"}, {"scale": 0}]
    + [{"client": "local"}, {"estimators": {"empirical": "rkme"}}, {"prob": 90}]
    + [{"missing": "drop"}, {"yardsticks": "False"}],
    ids=str,
)
def test_a_bad_option_is_named(X, options):
    with pytest.raises(bk.InputError, match=f"^{next(iter(options))} "):
        bk.risk_study(X, **options)


@pytest.mark.parametrize(
    ("population", "variance"), [(dist.Uniform(0, 1), 1 / 12), (dist.Bernoulli(0.1), 0.09)]
)
@pytest.mark.slow
def test_any_distribution_is_a_population(population, variance):
    """Under the linear kernel, the plain average's risk is the variance over n."""
    options = {"estimators": ["empirical"], "yardsticks": False, "kernel": bk.kernels.Linear()}
    study = bk.risk_study(population, n=10, repeats=100, **options)
    assert study.table["risk"].item() == pytest.approx(variance / 10, rel=0.35)
