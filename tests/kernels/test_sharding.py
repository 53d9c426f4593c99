import subprocess
import sys

import pytest

PROGRAM = """
import jax, numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec
jax.config.update("jax_num_cpu_devices", 2)
import bayeskme as bk

rows, kernel = np.random.default_rng(0).normal(size=(8, 2)), bk.kernels.Gaussian(1.0)
mesh = jax.make_mesh((2,), ("rows",), axis_types=(AxisType.Explicit,))
sharded = jax.device_put(rows, NamedSharding(mesh, PartitionSpec("rows")))
for call in (
    lambda x: bk.embed(x, kernel=kernel, estimator="empirical").to_jax()(x),
    lambda x: bk.jax.hsic(x, x, kernel, kernel),
    jax.jit(lambda x: kernel(x)),
    jax.jit(jax.grad(lambda x: bk.jax.mmd_squared(x, rows + 1, kernel))),
):
    np.testing.assert_allclose(call(sharded), call(rows.astype("float32")), atol=1e-5)
"""


@pytest.mark.slow
def test_rows_spread_over_devices_give_the_same_answers():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
