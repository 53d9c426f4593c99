"""The mixed model's algebra, against dense matrices."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy import stats

import bayeskme as bk
from bayeskme.evidence.partial import Partial
from bayeskme.evidence.views import Block
from bayeskme.mixed.components import Band
from bayeskme.regression.held_out import log_densities

LOG_RATIOS = np.array([-1.0, 0.5, -0.5, 0.2, -2.0])


@pytest.fixture(scope="module")
def crossed():
    """Unequal nested blocks with slopes, and a crossed term in the border."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(90, 2)), columns=["x", "y"])
    table = table.assign(
        g=rng.integers(9, size=90), h=rng.integers(3, size=90), k=rng.integers(4, size=90)
    )
    fit = bk.regress(
        "y ~ x + (x | g) + (1 | g:h) + (1 | k)", table, kernel=bk.kernels.Linear(), permutations=1
    )
    design = (fit.terms.raw(fit.rows.predictors.values) @ fit.terms.coding).toarray()
    assert fit.model.layout.width > 2
    return fit, design, table["y"].to_numpy()


def covariance(fit, design, log_ratios):
    """Of the rows, with a vague intercept."""
    term = fit.model.layout.term
    return (
        np.eye(len(design)) + design * np.where(term < 0, 1e7, np.exp(log_ratios)[term]) @ design.T
    )


def test_the_likelihood_its_slopes_and_the_effects_are_the_dense_ones(crossed):
    fit, design, y = crossed
    equations, band = fit.model.equations, Band(design.T @ y[:, None], y @ y, 1.0)

    def dense(log_ratios):
        matrix = covariance(fit, design, log_ratios)
        return -(np.linalg.slogdet(matrix)[1] + 89 * np.log(y @ np.linalg.solve(matrix, y))) / 2

    ours = [
        equations.log_likelihood(band, equations.factor(each))
        for each in (LOG_RATIOS, 0 * LOG_RATIOS)
    ]
    assert ours[0] - ours[1] == pytest.approx(dense(LOG_RATIOS) - dense(0 * LOG_RATIOS), abs=1e-5)
    slopes = [
        (dense(LOG_RATIOS + step) - dense(LOG_RATIOS - step)) / 0.02 for step in 0.01 * np.eye(5)
    ]
    assert_allclose(equations.slopes(band, LOG_RATIOS, fit.model.layout)[0], slopes, atol=1e-3)

    factor, inverse = (
        equations.factor(LOG_RATIOS),
        np.linalg.inv(covariance(fit, design, LOG_RATIOS)),
    )
    assert_allclose(design @ factor.effects(band.cross)[:, 0], y - inverse @ y, atol=1e-6)
    sparse = scipy.sparse.csr_array(design)
    assert_allclose(factor.forms(sparse, sparse), 1 - inverse.diagonal(), atol=1e-6)


@pytest.mark.parametrize("cluster", [None, np.arange(90) % 7], ids=["rows", "clusters"])
def test_held_out_densities_are_the_conditional_normal_ones(crossed, cluster):
    fit, design, y = crossed
    arguments = scipy.sparse.csr_array(design), y[:, None], np.ones(90), LOG_RATIOS[None, None]
    found = log_densities(fit.model, *arguments, cluster)[0]
    precision = np.linalg.inv(covariance(fit, design, LOG_RATIOS))
    for number in (0, 3):
        own = np.flatnonzero((np.arange(90) if cluster is None else cluster) == number)
        given = np.linalg.inv(precision[np.ix_(own, own)])
        normal = stats.multivariate_normal(cov=given * (y @ precision @ y) / 89)
        assert found[number] == pytest.approx(normal.logpdf(given @ (precision @ y)[own]), abs=1e-4)


@pytest.mark.parametrize("levels", [3, 30], ids=["dense", "sparse"])
def test_a_partial_contrast_ranks_arrangements_as_least_squares_does(rng, levels):
    size = 120
    labels, stratum, nuisance = (
        np.eye(levels)[np.arange(size) % levels],
        np.arange(size) // 60,
        rng.normal(size=(size, 2)),
    )
    y, block = rng.normal(size=(size, 1)), Block.single(0, np.ones(1), np.asarray)
    contrast = Partial(scipy.sparse.csr_array(labels), levels - 1, nuisance, stratum, np.ones(size))
    order = np.array(
        [
            np.arange(size),
            *(np.r_[rng.permutation(60), 60 + rng.permutation(60)] for _ in range(30)),
        ]
    )
    scores = contrast.scores(block, contrast.residuals(y), order, [])[0]

    # Sparse marks move by the inverse of each order, which is as random.
    order = order if levels == 3 else np.argsort(order)
    others = np.c_[nuisance, np.eye(2)[stratum]]
    left = np.eye(size) - others @ np.linalg.pinv(others)
    explained = [
        np.sum((own @ np.linalg.lstsq(own, left @ y, 1e-8)[0]) ** 2)
        for own in (left @ labels[each] for each in order)
    ]
    assert stats.spearmanr(scores, explained).statistic > 0.9


def test_an_error_that_all_units_share_is_no_evidence(rng):
    marks, block = np.repeat([[1.0], [0.0]], 20, axis=0), Block.single(0, np.ones(30), np.asarray)
    values = rng.normal(size=(40, 30)) + 0.5 * marks * rng.normal(size=30)
    order, pvalues = np.array([np.arange(40), *(rng.permutation(40) for _ in range(199))]), []
    for shared in (None, 0.5 * marks):
        options = np.empty((40, 0)), np.zeros(40, dtype=int), np.ones(40), shared
        contrast = Partial(scipy.sparse.csr_array(marks), 1, *options)
        scores = contrast.scores(block, contrast.residuals(values), order, [])[0]
        pvalues.append(np.mean(scores >= scores[0]))
    assert pvalues[0] < 0.02 and pvalues[1] > 0.1
