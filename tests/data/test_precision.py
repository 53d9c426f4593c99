"""A cast to a narrower type is no change in the data, even where it leaves only zeros."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme.data.reading import read


def activations(rng, size=1e-31):
    """Two samples of a layer in which two units are dead, and move together."""
    both = rng.normal(size=(2, 200, 5))
    both[..., 1] += both[..., 0]
    both[..., :2] *= size
    return both


@pytest.mark.parametrize(
    ("cast", "size"),
    [
        (lambda rows: rows.astype("float16"), 1e-31),
        (lambda rows: rows.astype("float16"), 3e-8),
        (lambda rows: rows.astype("float16").astype("float32"), 1e-31),
        (lambda rows: pd.DataFrame(rows.astype("float16")), 1e-31),
        (lambda rows: rows.astype("float32"), 1e-60),
        (lambda rows: jnp.asarray(rows, jnp.bfloat16), 1e-60),
    ],
)
def test_underflow_is_no_difference(cast, size, rng):
    X, Y = activations(rng, size)
    assert bk.mmd_test(X, cast(Y), permutations=99).pvalue > 0.05
    assert bk.mmd_test(cast(Y), X, permutations=99).pvalue > 0.05


def test_a_small_unit_alone_hides_no_difference(rng):
    X, Y = activations(rng)
    Y[:, :2] = 0
    assert bk.mmd_test(X, Y, permutations=99).pvalue == 0.01


def test_a_fit_sees_the_same_rows_in_either_precision(rng):
    X, Y = activations(rng)
    half = Y.astype("float16")
    fine, coarse = (bk.embed(rows, estimator="empirical") for rows in (X, X.astype("float16")))
    assert fine(half).mean() == pytest.approx(fine(Y).mean(), abs=0.03)
    assert fine(Y * [0, 0, 1, 1, 1]).mean() > fine(Y).mean() + 0.06
    assert_allclose(fine(half[::-1]), fine(half)[::-1])
    assert_allclose(coarse(Y), coarse(half), atol=1e-3)


def test_whole_numbers_and_halves_are_not_taken_for_float16():
    assert read(np.arange(2000.0), "X").columns[0].step == 0
    assert read(np.arange(200) / 2, "X").columns[0].step == 0


@pytest.mark.parametrize("types", [("float64", "float16"), ("float16", "float64")])
def test_a_monitor_alarms_only_if_a_dead_unit_wakes(types, rng, tmp_path):
    X, Y = activations(rng)
    bk.Monitor(X.astype(types[0]), false_alarm_every=50).save(tmp_path / "monitor.bkme")
    monitor = bk.load(tmp_path / "monitor.bkme")
    for batch in np.split(Y.astype(types[1]), 4):
        monitor = monitor.update(batch)
    assert not monitor.history["alarm"].any()
    Y[:, 0] = 0.5
    assert monitor.update(Y.astype(types[1])).alarm
