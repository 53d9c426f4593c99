"""The level of the tests, and the MMD² against other sums."""

import numpy as np
import pandas as pd
import peers
import two_samples
from parts import averaged, main
from scipy.spatial.distance import cdist

import bayeskme as bk

LEVEL, PERMUTATIONS = 0.05, 199


def rejects(test, X, Y, rng, **options):
    return test(X, Y, permutations=PERMUTATIONS, seed=rng, **options).pvalue <= LEVEL


@averaged(2000)
def level(rng):
    """The share of null data sets that the default tests reject at 0.05."""
    for name, draw in two_samples.NULLS.items():
        X, Y, _ = draw(rng)
        figures = {"mmd_test": rejects(bk.mmd_test, X, Y, rng, missing="keep")}
        if len(X) == len(Y):
            figures["hsic_test"] = rejects(bk.hsic_test, X, Y, rng, missing="keep")
        yield {"null": name}, figures


def agreement(repeats=3, seed=0):
    """How far the unbiased MMD² is from a brute-force sum, and from frouros."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(repeats):
        X, Y, sigma = rng.normal(size=(700, 10)), rng.normal(0.1, size=(400, 10)), rng.uniform(2, 5)
        pairs = (X, X), (Y, Y), (X, Y)
        XX, YY, XY = (np.exp(-cdist(*pair, "sqeuclidean") / (2 * sigma**2)) for pair in pairs)
        brute = sum(K[~np.eye(len(K), dtype=bool)].mean() for K in (XX, YY)) - 2 * XY.mean()
        ours = bk.mmd(X, Y, kernel=bk.kernels.Gaussian(sigma)).unbiased
        theirs = peers.call("frouros_mmd", X=X, Y=Y, sigma=sigma)["value"]
        rows.append({"mmd": ours, "brute_force": abs(ours - brute), "frouros": abs(ours - theirs)})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    main("differences", [agreement, level])
