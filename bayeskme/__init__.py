"""Bayesian kernel mean embeddings: a better estimate than the plain average, with its error."""

import importlib as _importlib
import typing as _typing

from bayeskme.importing import importing_dependencies as _importing_dependencies

with _importing_dependencies():
    from bayeskme import kernels
    from bayeskme.embedding.distributions import embed_distribution
    from bayeskme.embedding.embedding import Embedding
    from bayeskme.embedding.operator import Operator
    from bayeskme.embedding.posterior import Posterior
    from bayeskme.embedding.sketch import Sketch
    from bayeskme.errors import BayesKMEWarning, InputError
    from bayeskme.estimators import bandwidth as _bandwidth
    from bayeskme.estimators.base import Estimator
    from bayeskme.estimators.bayesian import Bayes, EmpiricalBayes
    from bayeskme.estimators.dirichlet import DirichletProcess
    from bayeskme.estimators.embed import embed
    from bayeskme.estimators.empirical import Empirical
    from bayeskme.estimators.gaussian_process import GaussianProcess
    from bayeskme.estimators.james_stein import JamesStein, james_stein
    from bayeskme.estimators.rkme import RKME
    from bayeskme.estimators.spectral import Spectral
    from bayeskme.storage.loading import load

# It is offered with the kernels, but needs the layers above them.
kernels.infer = _bandwidth.infer

# The rest is imported when it is first used, which keeps `import bayeskme` quick.
if _typing.TYPE_CHECKING:
    from bayeskme import graphical
    from bayeskme import jax as jax
    from bayeskme import learn as learn
    from bayeskme.effects.effect_sizes import hsic, mmd
    from bayeskme.effects.ranking import rank_samples
    from bayeskme.effects.ranking_result import Ranking
    from bayeskme.effects.result import HSICEffect, MMDEffect
    from bayeskme.goodness.fit_test import fit_test
    from bayeskme.goodness.result import FitTest
    from bayeskme.groups.embed import embed_groups
    from bayeskme.groups.result import Groups
    from bayeskme.hypothesis.comparing import k_sample_test, mmd_test
    from bayeskme.hypothesis.independence import hsic_test
    from bayeskme.hypothesis.outcome import ConditionalTest
    from bayeskme.hypothesis.result import HSICTest, KSampleTest, MMDTest
    from bayeskme.monitoring.monitor import Monitor
    from bayeskme.operators.conditional import Conditional, conditional
    from bayeskme.operators.conditional_operator import ConditionalOperator
    from bayeskme.operators.covariance import Covariance, covariance
    from bayeskme.operators.rules import bayes_rule, chain_rule, sum_rule
    from bayeskme.regression.regress import regress
    from bayeskme.regression.result import Regression
    from bayeskme.screening.result import Screen
    from bayeskme.screening.screen import screen
    from bayeskme.shift.contrast import Contrast, contrast
    from bayeskme.shift.reweight import Shift, reweight
    from bayeskme.study.compare import Comparison, compare
    from bayeskme.study.result import RiskStudy
    from bayeskme.study.risk import risk_study

_LAZY_NAMES = {
    "hypothesis.outcome": ["ConditionalTest"],
    "effects.effect_sizes": ["hsic", "mmd"],
    "effects.result": ["HSICEffect", "MMDEffect"],
    "effects.ranking": ["rank_samples"],
    "effects.ranking_result": ["Ranking"],
    "hypothesis.comparing": ["k_sample_test", "mmd_test"],
    "hypothesis.independence": ["hsic_test"],
    "hypothesis.result": ["HSICTest", "KSampleTest", "MMDTest"],
    "goodness.fit_test": ["fit_test"],
    "goodness.result": ["FitTest"],
    "groups.embed": ["embed_groups"],
    "groups.result": ["Groups"],
    "regression.regress": ["regress"],
    "regression.result": ["Regression"],
    "screening.result": ["Screen"],
    "screening.screen": ["screen"],
    "monitoring.monitor": ["Monitor"],
    "operators.conditional": ["Conditional", "conditional"],
    "operators.conditional_operator": ["ConditionalOperator"],
    "operators.covariance": ["Covariance", "covariance"],
    "operators.rules": ["bayes_rule", "chain_rule", "sum_rule"],
    "shift.contrast": ["Contrast", "contrast"],
    "shift.reweight": ["Shift", "reweight"],
    "study.compare": ["Comparison", "compare"],
    "study.result": ["RiskStudy"],
    "study.risk": ["risk_study"],
}
_LAZY_PACKAGES = ("graphical", "jax", "learn")

__version__ = "0.3.0"

# `jax` is left out because a star import would hide JAX itself, and `learn` because it is slow.
__all__ = [
    "Bayes",
    "BayesKMEWarning",
    "Comparison",
    "Conditional",
    "ConditionalOperator",
    "ConditionalTest",
    "Contrast",
    "Covariance",
    "DirichletProcess",
    "Embedding",
    "Empirical",
    "EmpiricalBayes",
    "Estimator",
    "FitTest",
    "GaussianProcess",
    "Groups",
    "HSICEffect",
    "HSICTest",
    "InputError",
    "JamesStein",
    "KSampleTest",
    "MMDEffect",
    "MMDTest",
    "Monitor",
    "Operator",
    "Posterior",
    "RKME",
    "Ranking",
    "Regression",
    "RiskStudy",
    "Screen",
    "Shift",
    "Sketch",
    "Spectral",
    "bayes_rule",
    "chain_rule",
    "compare",
    "conditional",
    "contrast",
    "covariance",
    "embed",
    "embed_distribution",
    "embed_groups",
    "fit_test",
    "graphical",
    "hsic",
    "hsic_test",
    "james_stein",
    "k_sample_test",
    "kernels",
    "load",
    "mmd",
    "mmd_test",
    "rank_samples",
    "regress",
    "reweight",
    "risk_study",
    "screen",
    "sum_rule",
]


def __getattr__(name: str) -> _typing.Any:
    if name in _LAZY_PACKAGES:
        return _importlib.import_module(f"bayeskme.{name}")
    for module, names in _LAZY_NAMES.items():
        if name in names:
            globals()[name] = getattr(_importlib.import_module(f"bayeskme.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'bayeskme' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_LAZY_PACKAGES})
