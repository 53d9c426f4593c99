"""The stored form of effect sizes."""

from bayeskme.storage.schema import Schema
from bayeskme.storage.schemas.posterior import POSTERIOR_FIELDS

SCHEMAS = (
    # The fields of a posterior. The first direction of its spread is the plain difference.
    Schema("Witness", "effects.witness:Witness", POSTERIOR_FIELDS, is_result=True),
    # `estimate`, `unbiased`, `plugin` and `noise`; `baseline`, which normalises them; `estimator`,
    # its name; `posterior`, or null; `atoms` and `coefficients`, of the witness; the rows `x` and
    # `y`; `approximation_error`; the rows' `weights` and `design`, or null; `kernel`; `sizes`;
    # `y_labels`, the index of Y's rows, or null.
    Schema(
        "MMDEffect",
        "effects.result:MMDEffect",
        "estimate unbiased plugin noise baseline estimator posterior atoms coefficients x y "
        "approximation_error weights design kernel sizes y_labels",
        is_result=True,
    ),
    # The fields of an MMD effect, with `kernel_x` and `kernel_y` for the last three.
    Schema(
        "HSICEffect",
        "effects.result:HSICEffect",
        "estimate unbiased plugin noise baseline estimator posterior atoms coefficients x y "
        "approximation_error weights design kernel_x kernel_y",
        is_result=True,
    ),
    # The fields of atoms, where each is a product of centred features; `width`, how many of the
    # columns are X's; `centring`, or null for the plain means.
    Schema(
        "CentredPairs",
        "effects.pairs:CentredPairs",
        "rows observed components positions width centring",
    ),
    # Each row's `stratum`, and its weight `within` that stratum's mean.
    Schema("Centring", "effects.centring:Centring", "stratum within"),
    # The samples' `labels`; their `unbiased` MMD² from the target, and its `covariance`; `draws`,
    # (sample, draw), of each one's own posterior, and the `baselines` that normalise them;
    # `kernel`; `sizes`, the target's first; `seed`; `approximation_error`.
    Schema(
        "Ranking",
        "effects.ranking_result:Ranking",
        "labels unbiased covariance draws baselines kernel sizes seed approximation_error",
        is_result=True,
    ),
    # `draws`, (chain, draw); `sampler`; the witness's `spread`, `report` and `seed`.
    Schema(
        "EffectPosterior",
        "effects.effect:EffectPosterior",
        "draws sampler spread report seed",
    ),
)
