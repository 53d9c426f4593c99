import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import stats

from bayeskme.data.reading import read
from bayeskme.evidence.joint import Relations
from bayeskme.evidence.margins import GRID, Margins
from bayeskme.evidence.views import Views
from bayeskme.gram.matrices import bind


def mixed(rng, rows=300):
    x = rng.normal(size=(3, rows))
    table = pd.DataFrame({"a": np.exp(x[0]), "b": x[0] + x[1], "c": np.round(x[2])})
    table = table.assign(kind=rng.choice(list("uvw"), rows), b=table["b"].mask(x[2] > 1))
    return read(table, "table", missing="keep")


def test_a_cell_is_the_nearest_to_the_normal_score(rng):
    values = np.append(rng.lognormal(size=200), np.zeros(50))
    rows = read(values, "values")
    scores = stats.norm.ppf(stats.rankdata(values) / 251)
    assert_allclose(GRID[Margins.of(rows).cells(rows.values)[0]], scores, atol=1 / 16)


def test_a_columns_directions_are_uncorrelated_and_have_their_variances(rng):
    rows = mixed(rng)
    margins = Margins.of(rows)
    for j in (0, 2, 3):
        own = margins.variances[margins.starts[j] : margins.starts[j + 1]]
        found = np.cov(margins.features(rows, slice(j, j + 1)).T, bias=True)
        assert_allclose(found, np.diag(own), atol=1e-12)


def test_each_views_kernel_is_the_product_of_its_features(rng):
    rows = mixed(rng)
    later = rows.take(slice(20))
    margins = Margins.of(rows)
    views = Views((), margins, Relations.of(margins, rows), "keep")
    assert {*views.kinds} == {"values", "gaps", "residual", "spread", "pair"}
    for block in views.blocks():
        features = block.features(later)
        for view, own in zip(block.views, block.directions, strict=True):
            found, expected = (
                bind(views.kernel(view), later).inner(np.eye(20)),
                features[:, own] @ features[:, own].T,
            )
            centring = np.eye(20) - 1 / 20
            assert_allclose(centring @ found @ centring, centring @ expected @ centring, atol=0.02)
