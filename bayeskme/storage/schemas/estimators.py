"""The stored form of estimators, whose fields are their options."""

from bayeskme.storage.schema import Schema

SCHEMAS = (
    Schema(
        "Bayes",
        "estimators.bayesian:Bayes",
        "reference band_ratio noise prior chains warmup draws target_accept",
    ),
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
