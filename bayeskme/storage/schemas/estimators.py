"""The stored form of estimators, whose fields are their options, and of two rivals' results."""

from bayeskme.storage.schema import Schema
from bayeskme.storage.schemas.posterior import POSTERIOR_FIELDS

SCHEMAS = (
    Schema(
        "Bayes",
        "estimators.bayesian:Bayes",
        "reference band_ratio noise prior chains warmup draws target_accept",
    ),
    Schema("DirichletProcess", "estimators.dirichlet:DirichletProcess", "concentration reference"),
    Schema(
        "DirichletPosterior",
        "estimators.dirichlet:DirichletPosterior",
        POSTERIOR_FIELDS,
        is_result=True,
    ),
    Schema(
        "DirichletDraws", "estimators.dirichlet:DirichletDraws", "plain centre points size factors"
    ),
    Schema("Bandwidth", "estimators.bandwidth:Bandwidth", "kernel scale report", is_result=True),
    Schema("Empirical", "estimators.empirical:Empirical", ""),
    Schema(
        "EmpiricalBayes",
        "estimators.bayesian:EmpiricalBayes",
        "reference band_ratio noise",
    ),
    Schema(
        "GaussianProcess", "estimators.gaussian_process:GaussianProcess", "measure noise amplitude"
    ),
    Schema("JamesStein", "estimators.james_stein:JamesStein", "target rule"),
    Schema("RKME", "estimators.rkme:RKME", "penalty"),
    Schema("Spectral", "estimators.spectral:Spectral", "filter strength"),
)
