"""The stored form of the mixed model, and of `regress`. Each class says what its fields hold."""

from bayeskme.storage.schema import Schema
from bayeskme.storage.schemas.posterior import POSTERIOR_FIELDS

SCHEMAS = (
    Schema(
        "FormulaFit",
        "regression.result:Regression",
        "formula terms model rows size dof plain variances variance_draws tests units",
        is_result=True,
    ),
    Schema("FormulaRows", "regression.table:Rows", "outcomes predictors weights positions"),
    Schema(
        "Terms",
        "regression.terms:Terms",
        "like bases groupings each cells scale place layout means",
    ),
    Schema("Term", "regression.terms:Term", "name bases coding grouping"),
    Schema(
        "PredictorBasis", "regression.predictors:Basis", "text column function grid degree centred"
    ),
    Schema("Grouping", "regression.predictors:Grouping", "columns values"),
    Schema(
        "MixedModel",
        "mixed.model:MixedModel",
        "frame layout gram rows report turn part log_ratios covariances effects noise tail aligned "
        "levels seed",
    ),
    Schema(
        "Frame",
        "mixed.frame:Frame",
        "kernel points are_rows bounds on_anchors on_numbers origin centre functions eigenvalues "
        "band",
    ),
    Schema("ColumnLayout", "mixed.equations:Layout", "term weight count width"),
    Schema(
        "Levels", "mixed.levels:Levels", "columns offsets ratios noise lengths loadings dof slopes"
    ),
    Schema("Offsets", "mixed.levels:Offsets", "means sizes within"),
    Schema("Cells", "mixed.model:Cells", "means variances noise tail unlike"),
    Schema(
        "Answerer",
        "mixed.means:Answerer",
        "frame turn noise cells rows shares kept fitted are_whole",
    ),
    Schema(
        "CellPosterior",
        "mixed.cells:CellPosterior",
        f"{POSTERIOR_FIELDS} answerer holds_others",
        is_result=True,
    ),
)
