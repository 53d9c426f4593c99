"""What each kind of result is asked. Only the public API is used."""

import numpy as np

import bayeskme as bk

from .answers import METHOD, Within
from .inputs import AT, PAIRED, SEEN, Y


def embedding(result, at=AT, with_kernel=True):
    answers = {"values": result(at), "norm": result.norm()}
    if with_kernel:
        answers["kernel"] = result.kernel(at)
    if isinstance(result, bk.Posterior):
        answers |= {
            "centre": result.centre(at),
            "shrinkage": result.shrinkage,
            "interval": Within(result.interval(at), METHOD),
        }
        # A shrunk witness's ball covered too little, so its recorded radius is no standard.
        if type(result).__name__ != "Witness":
            answers["band"] = Within(result.band(at, prob=0.8), METHOD)
            answers["radius"] = Within(result.radius(), METHOD)
    return answers


def approximate_embedding(result):
    """Other landmarks or kept rows give nearly the same values, and an error of the same order."""
    answers = {
        "values": Within(result(AT), 0.03),
        "kernel": result.kernel(AT),
        "approximation_error": Within(result.approximation_error, 0.6),
    }
    if isinstance(result, bk.Posterior):
        answers["interval"] = Within(result.interval(AT), 0.03)
        answers["radius"] = Within(result.radius(), 0.3)
    return answers


def sketch(result):
    plain = bk.embed(result.update(Y), estimator="empirical")
    return {"rows": result.rows, "updated": approximate_embedding(plain)}


def _member(posterior, at):
    """Its estimate is the stored one. Its bands and its centre are those of today's model."""
    answers = embedding(posterior, at)
    return answers | {
        "centre": Within(answers["centre"]),
        "radius": Within(posterior.radius(), 1),
    }


def groups(result, labels=(0, 5), at=AT):
    return {
        "members": {label: _member(result[label], at) for label in labels},
        "pooled": result.pooled(at),
        "newcomer": result.embed(at)(at),
        "gram": Within(result.gram().to_numpy()[:3], METHOD),
        "distances": Within(result.distances().to_numpy()[:3], METHOD),
        "summary": Within(result.summary().drop(columns="lower"), METHOD),
    }


def permutation_test(result):
    return {
        "statistic": result.statistic,
        "pvalue": result.pvalue,
        "null": np.quantile(result.null, [0.1, 0.5, 0.9]),
        "exact": result.exact,
        "table": result.table,
        "kernel_error": result.kernel_error,
    }


def effect(result, at=AT):
    answers = {
        "estimate": result.estimate,
        "unbiased": result.unbiased,
        "plugin": result.plugin,
        "noise": result.noise,
        "normalized": result.normalized,
        "witness": embedding(result.witness, at, with_kernel=False),
    }
    if isinstance(result.witness, bk.Posterior):
        answers |= {
            "interval": Within(result.interval()),
            "normalized_interval": Within(result.interval(0.8, normalized=True)),
            "prob_greater": Within(result.prob_greater(result.plugin / 4)),
            "summary": Within(result.summary()),
        }
    return answers


def effect_and_columns(result, at=AT):
    return effect(result, at) | {"by_column": Within(result.by_column())}


def operator(result, at=PAIRED[:4]):
    function = bk.Embedding.from_points(AT[:2], kernel=result.kernel_x)
    image = result @ function
    return {
        "norm": result.norm(),
        "image": image(at),
        "adjoint": (result.T @ image)(AT),
        "inner": result.inner(image.outer(function)),
        "distance": (2 * result - image.outer(function)).distance(result),
        "singular_value": result.svd(1).values,
    }


def conditional(result, at=AT):
    return {
        "penalty": result.penalty,
        "kernel_x": result.kernel_x(at),
        "expect": result.expect(at),
        "expect_f": Within(result.expect(at, np.square)),
        "interval": result.interval(at),
        "at": result.at(at[:1])(PAIRED[:4]),
    }


def belief(result):
    return {"expect": result.expect(), "values": result(SEEN[:3])}


def tracker(model):
    last = model.filter([0.3, None, 0.8])[-1]
    return {
        "prior": belief(model.prior),
        "filter": belief(last),
        "update": belief(model.update(last, 1.0)),
        "forecast": belief(model.forecast(last, steps=2)[-1]),
        "observation": belief(model.predict_observation(last)),
    }


def network(model, gappy):
    return {
        "edges": [str(sorted(edge)) for edge in model.edges],
        "infer": model.infer({"colour": "red"})["mass"].expect(),
        "impute": model.impute(gappy),
    }
