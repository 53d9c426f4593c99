"""One short use of each dependency, for environments in which the tests would take too long.

The argument names the dependency that is old.
"""

import sys

import jax
import matplotlib
import numpy as np
import numpyro.distributions as dist
import pandas as pd

import bayeskme as bk

matplotlib.use("agg")
rows = pd.DataFrame({"x": np.random.default_rng(0).normal(size=12), "kind": ["a", "b"] * 6})
posterior = bk.embed(rows)
posterior.plot().figure.canvas.draw()
assert "posterior" in posterior.to_arviz(rows)

kernel = bk.kernels.Gaussian(1.0)
normal = bk.embed_distribution(dist.Normal(), kernel=kernel).to_jax()
assert jax.jit(jax.grad(lambda x: normal(x[None])[0]))(1.0) < 0
assert bk.learn.HSICSelector().get_params()

# The sampler takes longer to compile than all the rest takes to run.
if sys.argv[1] in ("jax", "numpyro"):
    assert bk.embed(rows, estimator="bayes").norm() > 0
