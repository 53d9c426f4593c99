"""The stored form of posteriors."""

from bayeskme.storage.schema import Schema

POSTERIOR_FIELDS = (
    "kernel atoms coefficients approximation_error spread report plain_coefficients "
    "centre_coefficients seed risk shortfall height_shape data_weights unshrunk_mass answers"
)

SCHEMAS = (
    # The fields of an embedding; `spread`; `report`; `plain_coefficients` and
    # `centre_coefficients`, of the plain average and the prior's centre; `seed`, which fixes the
    # draws behind intervals; `risk`, the expected loss, and `shortfall`, at held-out rows, which
    # size the error in the height; `height_shape`, that error's coefficients, or null for the
    # estimate's own.
    Schema("Posterior", "embedding.posterior:Posterior", POSTERIOR_FIELDS, is_result=True),
    # The fields of a posterior; `prior_directions`, the prior within the draws' span;
    # `prior_variance`, at one point.
    Schema(
        "ProcessPosterior",
        "embedding.posterior:ProcessPosterior",
        f"{POSTERIOR_FIELDS} prior_directions prior_variance",
        is_result=True,
    ),
    # `method` and `centre`, in words; `rows`; `effective_rows`; `gain`; `scale`, the last factor;
    # `bands`; `draws`; `sampler`, the NUTS statistics; `centre_kind`, which is "fitted", "given",
    # "zero" or "other"; `model`, a BandFit or null.
    Schema(
        "FitReport",
        "embedding.fit_report:FitReport",
        "method centre rows effective_rows gain scale bands draws sampler centre_kind model",
    ),
    # `bands`; `prior`, which is "line" or a PriorSide; `seed`, for the prior's and
    # the predictive draws.
    Schema("BandFit", "bands.workflow:BandFit", "bands prior seed"),
    # For each band, its `eigenvalue`, `energy`, `noise` and `dof`; the prior's `level_scale`.
    Schema("BandData", "bands.likelihood:Bands", "eigenvalue energy noise dof level_scale"),
    # Of a user's prior: at the posterior's draws, `log_ratio` and each site's `log_prior`; its own
    # draws of the `sites` and of `prior_log_ratio`.
    Schema("PriorSide", "bands.workflow:PriorSide", "log_ratio log_prior sites prior_log_ratio"),
    # The fields of a posterior, with any source of draws as `spread`, and no bands.
    Schema(
        "DrawnPosterior", "embedding.posterior:DrawnPosterior", POSTERIOR_FIELDS, is_result=True
    ),
    # `columns`, (atoms, draws): each draw's coefficients, less their mean.
    Schema("ListedDraws", "embedding.spread:ListedDraws", "columns"),
    # `group` and `loading` sum the atoms into functions, and `directions` combines those; for each
    # direction, its `band`, `signal`, `sample_noise`, `centre_noise`, `prior_scale` and
    # `fixed_scale`; `factors`, draws for each band; `doubt`, the spread of a draw's log size, zero
    # if absent.
    Schema(
        "Spread",
        "embedding.spread:Spread",
        "group loading directions band factors signal sample_noise centre_noise prior_scale "
        "fixed_scale doubt",
    ),
)
