"""The stored form of contrasts and shifts. Each class says what its fields hold.

A file has the rows and the recorded tables. The features behind further questions are made again.
"""

from bayeskme.storage.schema import Schema

SCHEMAS = (
    Schema(
        "Contrast",
        "shift.contrast:Contrast",
        "compared quantities estimates imbalance notes",
        is_result=True,
    ),
    Schema("Populations", "shift.populations:Populations", "samples over kernel seed"),
    Schema(
        "ComparedCells",
        "regression.contrasts:ComparedCells",
        "terms dof table predictors posteriors words",
    ),
    Schema("Quantities", "shift.quantities:Quantities", "names column"),
    Schema("Balance", "shift.quantities:Balance", "quantities before after"),
    Schema(
        "MeanEstimates",
        "shift.intervals:Estimates",
        "means deviations deviation dof skewness is_rate rows ranges outside loadings",
    ),
    Schema(
        "Shift",
        "shift.reweight:Shift",
        "samples balancing index_labels index_names is_indexed outside imbalance classes test seed",
        is_result=True,
    ),
    Schema("Outside", "shift.balancing:Outside", "rows share columns"),
    Schema("ClassShares", "shift.shares:Shares", "names label own unit draws influence"),
)
