"""The stored form of embeddings and sketches."""

from bayeskme.storage.schema import Schema
from bayeskme.storage.schemas.posterior import POSTERIOR_FIELDS

SCHEMAS = (
    # `kernel`; `atoms`; `coefficients`, one for each atom; `approximation_error`, zero if absent;
    # `data_weights`, on the atoms, which answer questions about values, `unshrunk_mass` and
    # `answers`, each null if absent.
    Schema(
        "Embedding",
        "embedding.embedding:Embedding",
        "kernel atoms coefficients approximation_error data_weights unshrunk_mass answers",
        is_result=True,
    ),
    # Other `rows` and their `weights`, which answer questions about values; `keep_means`, whether
    # their means are those of the coefficients.
    Schema(
        "Answers",
        "embedding.implied:Answers",
        "rows weights keep_means",
        to_fields=lambda own: {
            "rows": own.points[0],
            "weights": own.points[1],
            "keep_means": own.keep_means,
        },
        from_fields=lambda kind, fields: kind.of(**fields),
    ),
    Schema(
        "SketchedPosterior",
        "estimators.sketched:SketchedPosterior",
        POSTERIOR_FIELDS,
        is_result=True,
    ),
    # `kernel`; `rank`; `landmarks`, or null; `missing`, "raise" if absent; `seed`; `_contents`,
    # null before the first row.
    Schema(
        "Sketch",
        "embedding.sketch:Sketch",
        "kernel rank landmarks missing seed _contents",
        is_result=True,
    ),
    # `rows`, whose features come first; `observed`, which of them are real data; `components`,
    # which follow; `positions`, the observed rows' numbers in the data, null if absent.
    Schema("Atoms", "embedding.atoms:Atoms", "rows observed components positions"),
    # Normals at `locations`, with the covariance F Fᵀ + diag(v) for `factor` F and `variance` v;
    # `tables`, the values and probabilities of discrete columns.
    Schema("Component", "embedding.component:Component", "locations factor variance tables"),
    # `kept`, a reservoir; the features' `sums`; `waves`, the Fourier frequencies and phases, or
    # null.
    Schema("Contents", "embedding.sketch:Contents", "kept sums waves"),
    # Distinct `rows` in the order of their SplitMix64 hashes under `seed`: the least `size`, then
    # frequent ones; their `weights`; of all rows seen, the `count`, the weights' `total`, their
    # `squares`, and a count-min `table`, which is null if absent or if no row was dropped.
    Schema(
        "Reservoir", "data.reservoir:Reservoir", "rows weights count total squares size seed table"
    ),
)
