"""The estimators that go by a name, and the check of every `estimator=` argument."""

from typing import Any

from bayeskme.data.options import check_choice
from bayeskme.errors import InputError
from bayeskme.estimators.base import Estimator, EstimatorBase, completed
from bayeskme.estimators.bayesian import Bayes, EmpiricalBayes
from bayeskme.estimators.dirichlet import DirichletProcess
from bayeskme.estimators.empirical import Empirical
from bayeskme.estimators.james_stein import JamesStein
from bayeskme.estimators.rkme import RKME

NAMED: dict[str, EstimatorBase] = {
    "empirical": Empirical(),
    "james_stein": JamesStein(),
    "rkme": RKME(),
    "dirichlet_process": DirichletProcess(),
    "empirical_bayes": EmpiricalBayes(),
    "bayes": Bayes(),
}


def read_estimator(estimator: Any, argument: str = "estimator") -> EstimatorBase:
    """A name, a built-in estimator or the user's own, as one that answers all the same methods."""
    if isinstance(estimator, type):
        raise InputError(f"{argument} is the class {estimator.__name__}. Call it to make one.")
    if isinstance(estimator, Estimator):
        return completed(estimator)
    if isinstance(estimator, str):
        return NAMED[check_choice(estimator, argument, NAMED)]
    raise InputError(
        f"{argument} is a {type(estimator).__name__}. Pass one of {list(NAMED)}, or an object with "
        "the method fit(X, kernel, *, weights, seed)."
    )
