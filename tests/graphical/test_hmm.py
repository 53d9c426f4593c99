import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeskme as bk
from bayeskme.graphical import SpectralHMM

MEANS, NOISE = np.array([-2.0, 0.0, 2.0]), 0.7
MOVES = 0.91 * np.roll(np.eye(3), 1, axis=1) + 0.03


def simulate(n, rng):
    states = [rng.integers(3)]
    for _ in range(n - 1):
        states.append(rng.choice(3, p=MOVES[states[-1]]))
    return MEANS[states] + NOISE * rng.normal(size=n)


def forward(series):
    """The exact probabilities of the states before each value is seen."""
    beliefs = [np.full(3, 1 / 3)]
    for value in series[:-1]:
        joint = beliefs[-1] * (1 if np.isnan(value) else stats.norm.pdf(value, MEANS, NOISE))
        beliefs.append(joint / joint.sum() @ MOVES)
    return np.array(beliefs)


def means(embeddings):
    return np.array([embedding.expect() for embedding in embeddings])


def rms(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.fixture(scope="module")
def model():
    return SpectralHMM().fit(simulate(700, np.random.default_rng(1)))


@pytest.mark.slow
def test_the_chosen_model_predicts_nearly_as_well_as_the_true_one(model, rng):
    new = simulate(600, rng)
    predictions, exact = model.predict(new), forward(new)
    assert model.rank == 3
    assert rms(means(predictions) - new) < 1.15 * rms(exact @ MEANS - new)
    middle = [p.expect(lambda x: np.abs(x) < 1) for p in predictions]
    chances = stats.norm.cdf(1, MEANS, NOISE) - stats.norm.cdf(-1, MEANS, NOISE)
    assert rms(middle - exact @ chances) < 0.5 * np.std(exact @ chances)


def test_a_forecast_follows_the_chain_and_is_prediction_through_gaps(model):
    history = [-2.0, 0.0, 2.0, -2.0, 0.0]
    found = means(model.forecast(history, steps=4))
    assert_allclose(found, forward(history + [np.nan] * 4)[5:] @ MEANS, atol=0.3)
    for gaps in (history + [None] * 4, pd.Series(history + [pd.NA] * 4, dtype="Float64")):
        assert_allclose(means(model.predict(gaps))[5:], found)
    assert abs(model.forecast(history, steps=500)[-1].expect()) < 0.15
    assert abs(model.forecast([])[0].expect()) < 0.15


def test_impossible_histories_leave_the_predictions_bounded(model, rng):
    assert np.abs(means(model.predict(rng.uniform(-3, 3, 500)))).max() < 5
    with pytest.warns(bk.BayesKMEWarning, match="in 1 of 3 rows, first in row 1"):
        assert np.abs(means(model.predict([0, 1e9, 0]))).max() < 3


def test_a_window_finds_states_that_one_symbol_cannot_tell_apart():
    symbols = list("aab" * 80)
    model = SpectralHMM(kernel=bk.kernels.Delta()).fit(symbols)
    assert model.window > 1
    found = [p.expect()["b"] for p in model.predict(list("baabaab"))[1:]]
    assert_allclose(found, [0, 0, 1, 0, 0, 1], atol=0.1)
    with pytest.warns(bk.BayesKMEWarning, match="only 2 dimension"):
        assert SpectralHMM(rank=3, window=1).fit(symbols).rank == 2


def test_independent_observations_give_rank_one_and_their_marginal(rng):
    series = rng.normal(size=200)
    model = SpectralHMM().fit(series)
    assert model.rank == 1 and model.forecast([1.0])[0].expect() == pytest.approx(
        series[1:-1].mean()
    )


def test_no_step_is_learned_across_the_end_of_a_sequence():
    runs = list("aaaabbbb" * 30)
    apart = SpectralHMM(rank=2, window=1).fit(runs, lengths=[4] * 60)
    assert apart.forecast(["a"])[0].expect()["b"] == pytest.approx(0, abs=1e-3)
    joined = SpectralHMM(rank=2, window=1).fit(runs)
    assert joined.forecast(["a"])[0].expect()["b"] == pytest.approx(0.25, abs=0.02)


def test_a_frames_columns_are_matched_by_name_and_their_units_do_not_matter(rng):
    level = simulate(120, rng)
    frame = pd.DataFrame({"x": level, "y": level**2, "high": level > 1})
    found = []
    for unit in (1, 1000):
        rows = frame.assign(y=unit * frame["y"])
        model = SpectralHMM(rank=3, window=1).fit(rows)
        found.append(model.forecast(rows[["high", "y", "x"]][:9] if unit > 1 else rows[:9]))
    assert found[0][0].expect()["x"] == pytest.approx(found[1][0].expect()["x"])
    with pytest.raises(bk.InputError, match="column 'x' has a missing .* row 0"):
        model.predict(rows.assign(x=np.nan))


def test_a_saved_or_pickled_model_gives_the_same_predictions(model, tmp_path):
    model.save(tmp_path / "model")
    for copy in (bk.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert repr(copy) == repr(model)
        assert_allclose(means(copy.predict(MEANS)), means(model.predict(MEANS)), rtol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: SpectralHMM(rank=0), "rank is 0"),
        (lambda _: SpectralHMM(window=1.5), "window is 1.5"),
        (lambda _: SpectralHMM().fit(range(10)), "12 are needed"),
        (lambda _: SpectralHMM(window=9).fit(range(20)), "shorter window"),
        (lambda _: SpectralHMM().fit(range(20), lengths=[5, 5]), "lengths adds up to 10"),
        (lambda _: SpectralHMM().fit([*range(20), None]), "row 20"),
        (lambda _: SpectralHMM().fit(np.ones(20)), "observations has rows that are all equal"),
        (lambda _: SpectralHMM().fit(range(20_000)), "limit"),
        (lambda model: model.forecast([0.0], steps=0), "steps is 0"),
        (lambda model: model.predict([None, np.inf]), "infinite"),
        (lambda model: model.predict(np.zeros((4, 2))), "2 column"),
    ],
)
def test_bad_input_is_refused(model, call, message):
    with pytest.raises(bk.InputError, match=message):
        call(model)
