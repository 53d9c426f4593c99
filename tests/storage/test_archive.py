import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayeskme as bk
from bayeskme import kernels as k
from bayeskme.storage.upgrades import CURRENT_FORMAT

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "größe $1.bkme"


def test_a_loaded_result_equals_the_saved_one(path, penguins, estimator):
    fit = bk.embed(penguins, estimator=estimator)
    fit.save(path)
    loaded = bk.load(str(path))
    assert (type(loaded), repr(loaded), loaded.columns) == (type(fit), repr(fit), fit.columns)
    assert_array_equal(loaded(penguins), fit(penguins))
    if isinstance(fit, bk.Posterior):
        assert_allclose(loaded.interval(penguins), fit.interval(penguins), rtol=1e-12)
        assert loaded.draws(2)[1].distance(fit.draws(2)[1]) < 1e-12
        pd.testing.assert_frame_equal(loaded.summary(), fit.summary())


def test_every_kernel_is_saved_whole(path, X):
    kernels = [2 * k.Matern([1, 2], nu=2.5) + k.RationalQuadratic(1, alpha=3).on(0) * k.Laplace(2)]
    kernels += [k.Polynomial(3, offset=2) + k.Linear() * k.Delta(similarity=0.3)]
    for kernel, rows in [*((each, X) for each in kernels), (k.Precomputed(X @ X.T), range(15))]:
        bk.Embedding.from_points(rows, kernel=kernel).save(path)
        assert_array_equal(bk.load(path).kernel(rows), kernel(rows))


def test_version_1_still_opens():
    post = bk.load(FIXTURES / "posterior-v1.bkme")
    expected = json.loads((FIXTURES / "posterior-v1.json").read_text())
    rows = pd.DataFrame(expected["rows"])
    assert post.columns == {"größe": "number", "group": "category"}
    assert_allclose(post(rows), expected["values"], rtol=1e-9)
    # Intervals and draws come from today's method, so the stored ones are only close.
    assert_allclose(post.interval(rows), expected["interval"], atol=0.08)
    lower, upper = np.quantile(post.sample_values(rows), [0.01, 0.99], axis=0)
    assert ((lower < expected["draw"]) & (expected["draw"] < upper)).all()
    assert post.radius() == pytest.approx(expected["radius"], rel=0.25)


def test_a_custom_kernel_is_passed_again(path):
    def overlap(a, b):
        return len(a & b)

    sets = [{1, 2}, {2, 3}, {1, "x"}, {(1, 2), 3}]
    post = bk.embed(sets, kernel=0.5 * k.Custom(overlap))
    post.save(path)
    with pytest.raises(bk.InputError, match=r"Custom\(overlap\)"):
        bk.load(path)
    for kernel in (post.kernel, k.Custom(overlap)):
        loaded = bk.load(path, kernel=kernel)
        assert_array_equal(loaded(sets), post(sets))
        assert list(loaded.to_points()[0]) == sets


def test_a_needless_kernel_is_not_silently_ignored(path, X):
    bk.embed(X).save(path)
    with pytest.raises(bk.InputError, match="the file holds Gaussian"):
        bk.load(path, kernel=k.Laplace(1))


def test_objects_that_need_pickle_are_refused_and_nothing_is_written(path):
    embedding = bk.Embedding.from_points([range(2), range(3)], kernel=k.Custom(lambda a, b: 1))
    with pytest.raises(bk.InputError, match="range.*Precomputed"):
        embedding.save(path)
    assert not list(path.parent.iterdir())


def test_an_interrupted_save_leaves_the_old_file(path, X, monkeypatch):
    bk.embed(X).save(path)
    before = path.read_bytes()

    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        bk.embed(X + 1).save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_cut_or_altered_files_are_called_damaged(path, X):
    bk.embed(X).save(path)
    whole = path.read_bytes()
    middle = len(whole) // 2
    altered = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for content in (b"", whole[:20], whole[:middle], whole[:-5], altered):
        path.write_bytes(content)
        with pytest.raises(bk.InputError, match="truncated or damaged"):
            bk.load(path)


def test_a_flipped_bit_in_any_header_is_harmless_or_called_damage(path):
    saved = bk.Embedding.from_points([0.0, 1.0], kernel=k.Gaussian(1.0))
    saved.save(path)
    whole = path.read_bytes()
    directory = whole.index(b"PK\x01\x02")
    for position in [*range(41), *range(directory, directory + 57), *range(-22, 0)]:
        for bit in (0, 3, 5, 7):
            altered = bytearray(whole)
            altered[position] ^= 1 << bit
            path.write_bytes(altered)
            try:
                assert_array_equal(bk.load(path).coefficients, saved.coefficients)
            except bk.InputError as error:
                assert "truncated or damaged" in str(error)


def test_a_custom_kernel_that_recurs_in_a_file_is_passed_once(path):
    kernel = k.Custom(lambda a, b: len(set(a) & set(b)))
    words = ["mean", "median", "mode", "range", "rank", "ratio"]
    groups = bk.embed_groups(words, by=[0, 0, 0, 1, 1, 1], kernel=kernel, estimator="empirical")
    groups.save(path)
    assert_allclose(bk.load(path, kernel=kernel).gram(), groups.gram())


def test_foreign_and_absent_files_are_called_so(path):
    with pytest.raises(bk.InputError, match="is not a file"):
        bk.load(path)
    other_zip = io.BytesIO()
    np.savez(other_zip, a=np.ones(3))
    for content in (b"a,b\n1,2\n", other_zip.getvalue()):
        path.write_bytes(content)
        with pytest.raises(bk.InputError, match="not a bayeskme file"):
            bk.load(path)


@pytest.mark.parametrize(
    ("version", "result", "message"),
    [
        (CURRENT_FORMAT + 1, None, "which is newer"),
        (1, {"type": "print", "fields": {}}, "does not know"),
        (1, {"array": "0.npy"}, "damaged"),
        (1, {"type": "Linear", "fields": {}}, "damaged"),
    ],
)
def test_newer_files_unknown_types_and_pickles_are_refused(path, version, result, message):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], dtype=object), allow_pickle=True)
    document = {"format": "bayeskme", "version": version, "result": result}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("result.json", json.dumps(document))
        archive.writestr("0.npy", pickled.getvalue())
    with pytest.raises(bk.InputError, match=message):
        bk.load(path)
