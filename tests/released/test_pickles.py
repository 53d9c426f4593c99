"""Pickles of the `learn` estimators, which were release 0.1's way to keep them."""

import gzip
import pickle

import numpy as np
import pytest

from .answers import FOLDER, check
from .inputs import NEW_BAGS, TABLE, Y

NEW_ARRAY_BAGS = [bag[["mass"]].to_numpy() / 10 for bag in NEW_BAGS]


def _classified(model, bags):
    return {
        "predict": model.predict(bags),
        "decision_function": model.decision_function(bags),
        "chosen": [model.C_, model.scale_],
    }


def _regressed(model, bags):
    return {"predict": model.predict(bags), "chosen": [model.penalty_, model.scale_]}


def _transformed(model, rows):
    return {"transform": model.transform(rows), "names": model.get_feature_names_out()}


def _selected(model, rows):
    return {
        "ranking": model.ranking_,
        "hsic": model.hsic_,
        "names": model.get_feature_names_out(),
        "transform": np.asarray(model.transform(rows))[:2],
    }


# The questions for each, and the new data that they are about.
CASES = {
    "classifier": (_classified, NEW_BAGS),
    "classifier_rkme": (_classified, NEW_ARRAY_BAGS),
    "regressor": (_regressed, NEW_BAGS),
    "regressor_empirical": (_regressed, NEW_ARRAY_BAGS),
    "components": (_transformed, TABLE.head(4)),
    "components_james_stein": (_transformed, Y[:4]),
    "selector": (_selected, TABLE),
    "selector_empirical": (_selected, TABLE),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_released_pickle_predicts_as_it_did(name):
    ask, new = CASES[name]
    model = pickle.loads(gzip.decompress((FOLDER / f"learn-{name}.pickle.gz").read_bytes()))
    check("pickle", "learn", name, ask(model, new))
