"""Containers other than arrays and frames, types that only look alike, partitions and tracers."""

import dask.dataframe as dd
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr
from numpy.testing import assert_allclose

import bayeskme as bk
from bayeskme.data import text
from bayeskme.data.reading import NO_HINTS
from bayeskme.data.sources import Survey
from bayeskme.kernels import Delta, Gaussian, choose

FRAME = pd.DataFrame({"a": [1, 2, 4, 8], "b": [30, 10, 20, 70]})
SWAPPED = FRAME[["b", "a"]]


class Tensor:
    """An array of a library whose data types are its own, as PyTorch's are."""

    dtype = object()

    def __init__(self, values, needs_detaching=False):
        self.values, self.needs_detaching = np.asarray(values), needs_detaching
        self.shape, self.ndim = self.values.shape, self.values.ndim

    def __array__(self, dtype=None, copy=None):
        if self.needs_detaching:
            raise RuntimeError("requires grad")
        return self.values


FORMS = {
    "dicts": lambda: SWAPPED.to_dict("records"),
    "Dataset": lambda: SWAPPED.to_xarray(),
    "DataArray": lambda: xr.DataArray(SWAPPED),
    "unlabelled DataArray": lambda: xr.DataArray(FRAME.to_numpy()),
    "Int128": lambda: pl.DataFrame(SWAPPED.to_dict("list")).cast(pl.Int128),
    "tensor": lambda: Tensor(FRAME),
    "tensors": lambda: [Tensor(row) for row in FRAME.to_numpy()],
    "scalar tensors": lambda: [[Tensor(cell) for cell in row] for row in FRAME.to_numpy()],
    "series": lambda: [row for _, row in SWAPPED.iterrows()],
    "named tuples": lambda: list(SWAPPED.itertuples(index=False)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_columns_are_read_by_name_where_they_have_one(form):
    fit = bk.embed(FRAME, estimator="empirical")
    assert_allclose(fit(form()), fit(FRAME))
    assert bk.embed(form(), estimator="empirical").distance(fit) < 1e-7


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (xr.Dataset({"a": (("x", "y"), np.eye(2))}), "to_dataframe"),
        ([Tensor([1.0], needs_detaching=True)] * 2, "detach"),
        ([{"a": 1, "b": 2}, {"a": 3}], "column 'b' has a missing"),
        (scipy.sparse.dok_array((3, 3)), "toarray"),
    ],
    ids=["Dataset", "tensors", "dicts", "sparse"],
)
def test_what_cannot_be_read_says_how_to_convert_it(data, message):
    with pytest.raises(bk.InputError, match=message):
        choose(data)


def test_dicts_stay_objects_for_a_kernel_of_objects():
    assert_allclose(Delta()([{"a": 1}, {"b": 1}, {"a": 1}])[0], [1, 0, 1])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([1, 2], ["1", "2"]),
        ([1.0, 2.5], ["1", "2.50"]),
        ([True, False], ["True", "False"]),
        ([b"a", b"b"], ["a", "b"]),
        (pd.to_datetime(["2020-01-01", "2020-01-02"]), ["2020-01-01", "2020-01-02"]),
    ],
)
def test_categories_that_differ_only_in_type_warn(first, second):
    X, Y = (pd.DataFrame({"code": pd.Categorical(cells)}) for cells in (first, second))
    for samples in ((X, Y), (Y, X), (pd.concat([X, Y]).astype("category"),)):
        with pytest.warns(bk.BayesKMEWarning, match="'code' .* differ in type"):
            choose(*samples)
    with pytest.warns(bk.BayesKMEWarning, match="'code' .* differ in type"):
        a, b = (bk.Embedding.from_points(rows, kernel=Delta()) for rows in (X, Y))
        a.distance(b)


@pytest.mark.parametrize(
    "label",
    [
        "10-19",
        "1990-1994",
        "2020Q1",
        "May",
        "4B",
        "1st",
        "T1",
        "5 years",
        "A-12",
        "18 to 24",
        "2. No",
    ],
)
def test_ranges_and_codes_are_neither_dates_nor_numbers(label):
    assert not text.is_date(label) and not text.is_number(label)


@pytest.mark.parametrize("label", ["2020-03", "3/2020", "Jan 2020", "12:30", "2020年1月5日"])
def test_short_dates_are_dates(label):
    assert text.is_date(label)


@pytest.mark.parametrize("label", ["$1,200.50", "(30)", "12 €", "−4", "1e-3", "20 °C", "5µg", "<5"])
def test_decorated_numbers_are_numbers(label):
    assert text.is_number(label)


def survey(cells, parts):
    frame = dd.from_pandas(pd.DataFrame({"c": cells}), npartitions=parts)
    return Survey.of({"X": frame}, NO_HINTS, 64, seed=0)


def test_partitions_are_judged_as_one_column():
    assert len(survey(["A", "B", "C"] * 100 + ["1", "2"] * 50, 4).pilot) == 64
    survey(list("abcdef") * 4, 4)
    with pytest.raises(bk.InputError, match="numbers as text; see '2,5' in row 1 of partition 1"):
        survey(["1", "2", "3", "2,5"], 2)
    with pytest.warns(bk.BayesKMEWarning, match="identifier"):
        survey([f"id-{i}" for i in range(5000)], 3)
    with pytest.warns(bk.BayesKMEWarning, match="letter case"):
        survey(["red"] * 5 + ["Red"] * 5, 2)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: bk.embed(x),
        lambda x: bk.embed([x[0], x[1]]),
        lambda x: bk.embed([[x[0], 1.0], [2.0, 3.0]]),
        lambda x: bk.embed({"a": x}),
        lambda x: bk.embed(FRAME, weights=x),
        lambda x: bk.embed(FRAME, kernel=Gaussian(x[0])),
        lambda x: bk.embed(FRAME["a"], estimator="empirical")(x),
        lambda x: bk.embed(FRAME["a"], estimator="empirical")(x[0]),
        lambda x: bk.embed(FRAME["a"], estimator="empirical") * x[0],
        lambda x: bk.mmd(FRAME["a"], x),
        lambda x: bk.embed_groups(FRAME, by=x),
    ],
)
def test_a_tracer_is_pointed_to_bk_jax(call):
    with pytest.raises(bk.InputError, match="traced by JAX.*bk.jax"):
        jax.jit(call)(jnp.arange(1.0, 5.0))


@pytest.mark.parametrize("kind", [pa.Table, pa.RecordBatch])
def test_an_arrow_table_is_read_as_the_pandas_frame(kind):
    frame = FRAME.assign(g=list("xyxy")).set_axis([7, 3, 9, 4])
    table = kind.from_pandas(frame)
    fit = bk.embed(frame, estimator="empirical")
    assert bk.embed(table, estimator="empirical").columns == fit.columns
    assert_allclose(fit(table.select(["g", "b", "a"])), fit(frame))
    for by in ("g", ["g"], table["g"]):
        groups = bk.embed_groups(table, by=by, estimator="empirical")
        assert groups["y"].expect()[["a", "b"]].tolist() == pytest.approx([5, 40])
